//! Makes a new recording's folder and log, or joins the recording of an ancestor process.
//!
//! The *log* is a sparse file, divided into chunks, which every process of the recording maps and
//! appends events to. The *recorder* is a separate process that takes samples and reads the log.

use super::file::{self, HeaderState, UnpublishedLog};
use crate::runtime::sys::{self, Errno, RawFile};
use crate::runtime::text::{PathText, warn};
use crate::runtime::{arch, clock, environment, procfs};
use memprof_settings::{self as settings, OutputName};
use memprof_trace::arch::ARCHITECTURE;
use memprof_trace::folder::LIFETIMES;
use memprof_trace::log::header::{HeaderField, NewLog, Stage};
use memprof_trace::log::{CHUNK_BYTES, FIRST_CHUNK, MAX_LOG_BYTES};
use memprof_trace::machine::Machine;
use std::sync::OnceLock;

/// How many names are tried for a new recording: `name`, `name.1`, `name.2` and so on.
const MAX_NAMES: u32 = 10_000;

/// It is set only during start-up, which one thread runs, so nothing ever waits on it.
static CREATED_FOLDER: OnceLock<PathText> = OnceLock::new();

/// Returns the recording's folder if this program created it, and `None` if it joined one.
pub fn created() -> Option<&'static PathText> {
    CREATED_FOLDER.get()
}

/// What came of opening an ancestor's log.
pub enum JoinOutcome {
    /// It is this process's log too.
    Joined,
    /// It is of another version, or has ended, as it has for a shell that outlives the recording.
    Closed,
}

/// Joins the recording in `folder`.
// It is kept out of line so that its path is off the stack while a recording is created.
#[inline(never)]
pub fn join_recording(folder: &[u8]) -> Result<JoinOutcome, Errno> {
    let file = RawFile::open(log_path(folder).c_str(), libc::O_RDWR)?;
    let log = UnpublishedLog::map(&file, HeaderState::Written)?;

    let header = log.header();
    if !header.is_this_version() || !takes_new_processes(header.stage()) {
        return Ok(JoinOutcome::Closed);
    }
    clock::set_uses_tsc(header.get(HeaderField::UsesTsc) == 1);
    log.publish();
    Ok(JoinOutcome::Joined)
}

fn takes_new_processes(stage: Stage) -> bool {
    matches!(
        stage,
        Stage::Starting | Stage::LifetimesOnly | Stage::Recording
    )
}

/// Starts a new recording of the program with this file name, and returns its folder.
///
/// If it cannot, it tells the user why.
// It is kept out of line so that its paths are off the stack while the recorder is launched.
#[inline(never)]
pub fn create_recording(program: &[u8]) -> Option<&'static PathText> {
    let wanted = PathText::absolute(output_name(program).bytes());

    for suffix in 0..MAX_NAMES {
        let mut folder = wanted.clone();
        if suffix > 0 {
            folder.push_format(format_args!(".{suffix}"));
        }

        match create_in(&folder) {
            Ok(()) => return Some(CREATED_FOLDER.get_or_init(|| folder)),
            Err(Errno(libc::EEXIST)) => continue,
            Err(cause) => {
                warn(format_args!(
                    "not recording: cannot write {folder}: {cause}; set {} to another folder",
                    settings::OUTPUT
                ));
                return None;
            }
        }
    }

    warn(format_args!(
        "not recording: 10,000 recordings are named {wanted}; delete some"
    ));
    None
}

/// Returns the folder that the user asked for, or else the default one.
fn output_name(program: &[u8]) -> PathText {
    let mut buffer = [0; procfs::HOST_NAME_BYTES];
    let host = procfs::host_name(&mut buffer);
    let parts = OutputName {
        program: core::str::from_utf8(program).unwrap_or("program"),
        pid: sys::pid(),
        host: core::str::from_utf8(host).unwrap_or("host"),
        rank: settings::RANK_VARIABLES
            .into_iter()
            .find_map(environment::text),
    };

    let mut name = PathText::new();
    // Writing to a fixed text never fails.
    _ = parts.write(environment::text(settings::OUTPUT), &mut name);
    name
}

fn log_path(folder: &[u8]) -> PathText {
    PathText::concat(&[folder, b"/", LIFETIMES.as_bytes()])
}

/// Creates the log in `folder`, which may exist already. It fails with `EEXIST` if that has a log.
fn create_in(folder: &PathText) -> Result<(), Errno> {
    let path = log_path(folder.bytes());
    if path.is_truncated() || folder.is_truncated() {
        return Err(Errno(libc::ENAMETOOLONG));
    }

    let is_new_folder = match sys::make_private_folder(folder.c_str()) {
        Ok(()) => true,
        Err(Errno(libc::EEXIST)) => false,
        Err(cause) => return Err(cause),
    };
    let file = RawFile::open(path.c_str(), libc::O_RDWR | libc::O_CREAT | libc::O_EXCL)?;

    let result = set_up_log(&file);
    if result.is_err() {
        // This is only tidying: the error to report is the first one.
        _ = sys::remove_file(path.c_str());
        if is_new_folder {
            _ = sys::remove_folder(folder.c_str());
        }
    }
    result
}

/// Turns an empty file into this process's log.
fn set_up_log(file: &RawFile) -> Result<(), Errno> {
    let bytes = make_sparse(file)?;
    let log = UnpublishedLog::map(file, HeaderState::Blank)?;

    let min_size = min_size_setting();
    let uses_tsc = clock::tsc_is_usable();
    clock::set_uses_tsc(uses_tsc);
    log.header().initialise(&NewLog {
        bytes,
        uses_tsc,
        now: clock::point(),
        min_size,
        pid_namespace: procfs::pid_namespace(),
        machine: Machine {
            page_size: arch::kernel_page_size(),
            architecture: ARCHITECTURE,
            boot_id: procfs::boot_id(),
        },
    });

    log.publish();
    Ok(())
}

/// Makes the file as long as it may be, and returns that length. It takes no disk space yet.
fn make_sparse(file: &RawFile) -> Result<u64, Errno> {
    // Going past this limit would kill the program with SIGXFSZ.
    let mut bytes = MAX_LOG_BYTES.min(sys::soft_limit(libc::RLIMIT_FSIZE));

    // The file must have room for `FIRST_CHUNK`, the first chunk that holds events.
    // The file system may have a lower limit of its own.
    while bytes / CHUNK_BYTES as u64 > FIRST_CHUNK {
        if file.set_length(bytes).is_ok() {
            return Ok(bytes);
        }
        bytes /= 2;
    }
    Err(Errno(libc::EFBIG))
}

/// Returns the size of the smallest heap block that the user wants logged.
fn min_size_setting() -> u64 {
    let Some(text) = environment::text(settings::MIN_SIZE) else {
        return 0;
    };
    let Some(size) = settings::parse_size(text) else {
        warn(format_args!(
            "{}={text} is not a size such as 4096, 4k or 1MiB; tracking every block",
            settings::MIN_SIZE
        ));
        return 0;
    };
    size
}

/// Shortens the sparse file as the process exits, if there is no recorder to do it and no other
/// process has written to it.
// It is kept out of line so that its path is off the stack while the exit is logged.
#[inline(never)]
pub fn trim_if_unattended() {
    /// This is room for what the process logs in its last moments.
    const SPARE_CHUNKS: u64 = 256;

    let Some(header) = file::header() else {
        return;
    };
    let Some(folder) = created() else {
        return;
    };
    // `LifetimesOnly` means that no recorder came. `LastImage` rises with each recorded fork or
    // exec, so it is 1 only if this program has been the log's sole writer.
    if header.stage() != Stage::LifetimesOnly || header.get(HeaderField::LastImage) != 1 {
        return;
    }

    let wanted_chunks = header.get(HeaderField::NextChunk) + SPARE_CHUNKS;
    let chunks = wanted_chunks.min(header.get(HeaderField::CapacityChunks));
    header.set(HeaderField::CapacityChunks, chunks);
    // A log that stays long is just as readable, and its holes take no space.
    _ = sys::truncate(
        log_path(folder.bytes()).c_str(),
        chunks * CHUNK_BYTES as u64,
    );
}
