//! Makes a new recording's folder and log, or joins the recording of an ancestor process.
//!
//! The *log* is a sparse file, divided into chunks, which every process of the recording maps and
//! appends events to. The *recorder* is a separate process that takes samples and reads the log.

use super::file::{self, HeaderState, UnpublishedLog};
use super::storage::{self, NEW_FILE, live_path, path_in};
use crate::runtime::sys::{self, Errno, RawFile};
use crate::runtime::text::{PathText, warn};
use crate::runtime::{arch, clock, environment, procfs};
use core::sync::atomic::AtomicU64;
use memprof_settings::{self as settings, OutputName};
use memprof_trace::arch::ARCHITECTURE;
use memprof_trace::folder::LIFETIMES;
use memprof_trace::log::header::{HEADER_WORDS, HeaderField, LogHeader, NewLog, Stage};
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
    /// It is of another host or another launch, so this process needs a recording inside it.
    Apart(OuterRecording),
}

/// A recording inside which another is to be made.
#[derive(Clone, Copy)]
pub struct OuterRecording {
    folder: &'static [u8],
    /// The size of the smallest block that it tracks, if that could be read.
    min_size: Option<u64>,
}

/// Joins the recording in `folder`.
// It is kept out of line so that its path is off the stack while a recording is created.
#[inline(never)]
pub fn join_recording(folder: &'static [u8]) -> Result<JoinOutcome, Errno> {
    if let Some(refusal) = look_from_afar(folder)? {
        return Ok(refusal);
    }
    let file = RawFile::open(live_path(folder, LIFETIMES).c_str(), libc::O_RDWR)?;
    let log = UnpublishedLog::map(&file, HeaderState::Written)?;

    let header = log.header();
    if !takes_new_processes(header.stage()) {
        return Ok(JoinOutcome::Closed);
    }
    clock::set_uses_tsc(header.get(HeaderField::UsesTsc) == 1);
    log.publish();
    Ok(JoinOutcome::Joined)
}

/// Returns why a recording cannot be joined, if its header shows that. It maps nothing, since the
/// atomics of a mapped file do not reach other hosts.
#[inline(never)]
fn look_from_afar(folder: &'static [u8]) -> Result<Option<JoinOutcome>, Errno> {
    let file = RawFile::open(path_in(folder, LIFETIMES).c_str(), libc::O_RDONLY)?;
    let mut words = [const { AtomicU64::new(0) }; HEADER_WORDS];
    // SAFETY: the words are ours alone, and any bits are valid atomics.
    let bytes =
        unsafe { core::slice::from_raw_parts_mut(words.as_mut_ptr().cast(), size_of_val(&words)) };
    file.read(bytes)?;
    let header = LogHeader(&words);

    let apart = |min_size| Some(JoinOutcome::Apart(OuterRecording { folder, min_size }));
    if !header.is_written() {
        return Ok(apart(None));
    }
    if !header.is_this_version() || !takes_new_processes(header.stage()) {
        return Ok(Some(JoinOutcome::Closed));
    }

    // A process that has no `/proc` cannot tell, and is far more likely to be on the same host.
    let boot_ids = header.machine().boot_id.zip(procfs::boot_id());
    let is_other_host = boot_ids.is_some_and(|(its, ours)| its != ours);
    let is_other_launch = ![0, header.get(HeaderField::Launch)].contains(&own_launch());
    if is_other_host || is_other_launch {
        return Ok(apart(Some(header.get(HeaderField::MinSize))));
    }
    Ok(None)
}

fn own_launch() -> u64 {
    settings::launch_number(environment::text)
}

/// Returns this process's rank in a parallel job, if it has one.
pub fn own_rank() -> Option<&'static str> {
    settings::RANK_VARIABLES
        .into_iter()
        .find_map(environment::text)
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
pub fn create_recording(
    program: &[u8],
    outer: Option<OuterRecording>,
) -> Option<&'static PathText> {
    let wanted = PathText::absolute(output_name(program, outer).bytes());
    let min_size = outer
        .and_then(|outer| outer.min_size)
        .unwrap_or_else(min_size_setting);

    for suffix in 0..MAX_NAMES {
        let mut folder = wanted.clone();
        if suffix > 0 {
            folder.push_format(format_args!(".{suffix}"));
        }

        match create_in(&folder, min_size) {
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
fn output_name(program: &[u8], outer: Option<OuterRecording>) -> PathText {
    let mut buffer = [0; procfs::HOST_NAME_BYTES];
    let host = procfs::host_name(&mut buffer);
    let parts = OutputName {
        program: core::str::from_utf8(program).unwrap_or("program"),
        pid: sys::pid(),
        host: core::str::from_utf8(host).unwrap_or("host"),
        rank: own_rank(),
    };

    let mut name = PathText::new();
    let mut pattern = environment::text(settings::OUTPUT);
    if let Some(outer) = outer {
        name.push(outer.folder);
        name.push(b"/");
        pattern = None;
    }
    // Writing to a fixed text never fails.
    _ = parts.write(pattern, &mut name);
    name
}

/// Creates the log in `folder`, which may exist already. It fails with `EEXIST` if that has a log.
fn create_in(folder: &PathText, min_size: u64) -> Result<(), Errno> {
    let path = path_in(folder.bytes(), LIFETIMES);
    if path.is_truncated() || folder.is_truncated() {
        return Err(Errno(libc::ENAMETOOLONG));
    }

    let is_new_folder = match sys::make_private_folder(folder.c_str()) {
        Ok(()) => true,
        Err(Errno(libc::EEXIST)) => false,
        Err(cause) => return Err(cause),
    };
    let file = RawFile::open(path.c_str(), NEW_FILE)?;

    let mut live_log = None;
    if !storage::suits_a_log(&file) {
        live_log = storage::create_elsewhere(folder);
    }
    let result = match &live_log {
        Some(live_log) => set_up_log(live_log, Some(&file), min_size),
        None => set_up_log(&file, None, min_size),
    };
    if result.is_err() {
        storage::remove_any_live_folder(folder);
        // This is only tidying: the error to report is the first one.
        _ = sys::remove_file(path.c_str());
        if is_new_folder {
            _ = sys::remove_folder(folder.c_str());
        }
    }
    result
}

/// Turns an empty file into this process's log. If that is in a live folder, `stand_in` is the file
/// that has its name in the recording, and gets a copy of its header.
fn set_up_log(file: &RawFile, stand_in: Option<&RawFile>, min_size: u64) -> Result<(), Errno> {
    let bytes = make_sparse(file)?;
    let log = UnpublishedLog::map(file, HeaderState::Blank)?;

    let uses_tsc = clock::tsc_is_usable();
    clock::set_uses_tsc(uses_tsc);
    log.header().set(HeaderField::Launch, own_launch());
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
    if let Some(stand_in) = stand_in {
        copy_header(log.header(), stand_in)?;
    }

    log.publish();
    Ok(())
}

#[inline(never)]
fn copy_header(header: LogHeader, file: &RawFile) -> Result<(), Errno> {
    file.write(header.to_bytes().as_flattened())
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
        live_path(folder.bytes(), LIFETIMES).c_str(),
        chunks * CHUNK_BYTES as u64,
    );
}
