//! Finding or making the recording's folder.

use super::file;
use crate::sys::{self, Errno, File};
use crate::text::{Path, Text, warn};
use crate::{clock, environment, process};
use core::sync::atomic::Ordering::Relaxed;
use memprof_settings::{self as settings, OutputName};
use memprof_trace::folder::LIFETIMES;
use memprof_trace::log::header::{HeaderField, LogHeader, NewLog, Stage};
use memprof_trace::log::{CHUNK_BYTES, FIRST_CHUNK, MAX_LOG_BYTES};
use std::sync::OnceLock;

/// Set only during start-up, which one thread runs, so nothing ever waits on it.
static FOLDER: OnceLock<Path> = OnceLock::new();

pub fn folder() -> Option<&'static Path> {
    FOLDER.get()
}

fn log_path(folder: &[u8]) -> Path {
    Path::of(&[folder, b"/", LIFETIMES.as_bytes()])
}

/// Joins an ancestor's recording. `Ok(false)` if that has ended, as it has for a shell that outlives it.
pub fn join_recording(folder: &[u8]) -> Result<bool, Errno> {
    let file = File::open(log_path(folder).c_str(), libc::O_RDWR)?;
    file::attach(&file, |header| {
        clock::USES_TSC.store(header.get(HeaderField::UsesTsc) == 1, Relaxed);
        header.is_this_version()
            && matches!(
                header.stage(),
                Stage::Starting | Stage::LifetimesOnly | Stage::Recording
            )
    })
}

/// Starts a new recording, or says why it cannot.
pub fn create_recording(program: &[u8]) -> bool {
    let wanted = Path::absolute(output_name(program).bytes());
    for suffix in 0..10_000 {
        let mut folder = wanted.clone();
        if suffix > 0 {
            folder.push(Text::<8>::format(format_args!(".{suffix}")).bytes());
        }
        match create_in(&folder) {
            Ok(()) => return FOLDER.set(folder).is_ok(),
            Err(Errno(libc::EEXIST)) => continue,
            Err(cause) => {
                warn(format_args!(
                    "not recording: cannot write {folder}: {cause}; set {} to another folder",
                    settings::OUTPUT
                ));
                return false;
            }
        }
    }
    warn(format_args!(
        "not recording: 10,000 recordings are named {wanted}; delete some"
    ));
    false
}

fn output_name(program: &[u8]) -> Path {
    let (mut host, mut name) = ([0; 65], Path::new());
    let host = sys::read_file(c"/proc/sys/kernel/hostname", &mut host).trim_ascii();
    let parts = OutputName {
        program: core::str::from_utf8(program).unwrap_or("program"),
        pid: sys::pid(),
        host: core::str::from_utf8(host).unwrap_or("host"),
        rank: settings::RANK_VARIABLES
            .into_iter()
            .find_map(environment::text),
    };
    _ = parts.write(environment::text(settings::OUTPUT), &mut name);
    name
}

fn create_in(folder: &Path) -> Result<(), Errno> {
    let path = log_path(folder.bytes());
    if path.overflowed || folder.overflowed {
        return Err(Errno(libc::ENAMETOOLONG));
    }
    let made = sys::make_private_folder(folder.c_str());
    made.or_else(|cause| {
        if cause == Errno(libc::EEXIST) {
            Ok(0)
        } else {
            Err(cause)
        }
    })?;
    let file = File::open(path.c_str(), libc::O_RDWR | libc::O_CREAT | libc::O_EXCL)?;
    let attached = make_sparse(&file)
        .and_then(|bytes| file::attach(&file, |header| initialise(header, bytes)));
    if attached.is_err() {
        sys::remove(path.c_str(), 0);
        if made.is_ok() {
            sys::remove(folder.c_str(), libc::AT_REMOVEDIR);
        }
    }
    attached.map(drop)
}

/// Going past `RLIMIT_FSIZE` would kill the program with SIGXFSZ.
fn make_sparse(file: &File) -> Result<u64, Errno> {
    let mut bytes = MAX_LOG_BYTES.min(sys::soft_limit(libc::RLIMIT_FSIZE));
    while bytes / CHUNK_BYTES as u64 > FIRST_CHUNK {
        if file.set_length(bytes).is_ok() {
            return Ok(bytes);
        }
        bytes /= 2;
    }
    Err(Errno(libc::EFBIG))
}

fn initialise(header: LogHeader, bytes: u64) -> bool {
    let min_size = environment::text(settings::MIN_SIZE).map_or(0, |text| {
        settings::parse_size(text).unwrap_or_else(|| {
            warn(format_args!(
                "{}={text} is not a size such as 4096, 4k or 1MiB; tracking every block",
                settings::MIN_SIZE
            ));
            0
        })
    });
    let uses_tsc = clock::tsc_is_usable();
    clock::USES_TSC.store(uses_tsc, Relaxed);
    header.initialise(&NewLog {
        bytes,
        uses_tsc,
        now: clock::point(),
        min_size,
        pid_namespace: process::pid_namespace(),
        machine: memprof_trace::machine::Machine::default(),
    });
    true
}

/// With no recorder to do it, the only process shortens the sparse file, leaving room for its last moments.
pub fn trim_if_unattended() {
    const SPARE_CHUNKS: u64 = 256;
    let (Some(header), Some(folder)) = (file::header(), folder()) else {
        return;
    };
    if header.stage() == Stage::LifetimesOnly && header.get(HeaderField::LastImage) == 1 {
        let chunks = (header.get(HeaderField::NextChunk) + SPARE_CHUNKS)
            .min(header.get(HeaderField::CapacityChunks));
        header.set(HeaderField::CapacityChunks, chunks);
        sys::truncate(
            log_path(folder.bytes()).c_str(),
            chunks * CHUNK_BYTES as u64,
        );
    }
}
