//! Sets the library going, at the first hook after libc is ready or else in our constructor.
//!
//! A process does one of three things. It is *recorded*: it logs its objects, and applies the
//! recording's plan if there is one. Or it is only *placed*: it applies a plan and logs nothing. Or
//! it is left alone, because it is one of our own commands or because there can be no log.

use super::recorder;
use crate::log::folder::{self, JoinOutcome};
use crate::log::{file, storage};
use crate::placement::activation;
use crate::process::stream::LogStream;
use crate::process::{image, last_words, size_limits, threads};
use crate::runtime::sys::Errno;
use crate::runtime::text::{PATH_BYTES, PathText};
use crate::runtime::{arch, environment, procfs, sys, this_thread};
use crate::stack::modules;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use memprof_settings as settings;
use memprof_trace::folder::PLAN;
use memprof_trace::log::codec::MAX_TEXT_BYTES;
use memprof_trace::log::event::{MapKind, RareEvent};
use memprof_trace::log::header::{HeaderField, LogHeader};
use memprof_trace::{Address, Pid};

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    /// The stack pointer with which the process started.
    static __libc_stack_end: usize;
}

/// Starts the library, unless that has been done or libc is not ready.
///
/// It never waits: while one thread is starting it, the calls of others go unlogged.
#[inline(always)]
pub fn ensure_started() {
    if !HAS_STARTED.load(Acquire) {
        start_if_ready();
    }
}

#[cold]
#[inline(never)]
fn start_if_ready() {
    // Before glibc 2.34, a sanitizer reaches our hooks from `dlsym`, as it sets up the functions
    // that it stands in front of. Calling one of those would crash.
    if !arch::has_sanitizer() {
        start_once();
    }
}

/// Starts the library, unless that has been done or libc is not ready. Any sanitizer must be ready.
pub fn start_once() {
    let is_libc_ready = !environment::list().is_null();
    if is_libc_ready && !HAS_STARTED.swap(true, AcqRel) {
        sys::keeping_errno(start);
    }
}

/// `PLACING` is the variable that names a plan to apply with no log, and `RECORDING` the one that
/// names the folder of an ancestor's recording. If both are set, the recording wins.
fn start() {
    if environment::bytes(settings::RECORDING).is_none()
        && let Some(plan) = environment::bytes(settings::PLACING)
    {
        size_limits::log_nothing();
        start_placing(plan);
    } else if let Some(header) = open_recording()
        && let Some(pid) = begin_image()
    {
        start_recording(header, pid);
    } else {
        size_limits::log_nothing();
    }
}

// The steps that have large buffers are kept out of line, so that those are not all on the stack at
// once.

/// Applies the compiled plan in the file at `plan`, with no recording.
#[inline(never)]
fn start_placing(plan: &[u8]) {
    // Without this state no stack can be unwound, and then no rule matches a block.
    image::create();
    note_main_stack();
    threads::with_stream_for_unwinding(|stream| modules::add_initial(stream.writer()));
    activation::activate(PathText::concat(&[plan]).c_str());
}

/// Joins the recording of an ancestor process, or else creates one and starts its recorder.
#[inline(never)]
fn open_recording() -> Option<LogHeader<'static>> {
    let mut buffer = [0; PATH_BYTES];
    let is_our_command = matches!(
        procfs::executable_name(&mut buffer),
        b"memprof" | b"memreport"
    );
    if is_our_command && environment::bytes(settings::RECORD_SELF).is_none() {
        return None;
    }

    let mut outer = None;
    if let Some(inherited) = environment::bytes(settings::RECORDING) {
        match folder::join_recording(inherited) {
            Ok(JoinOutcome::Joined) => return file::header(),
            Ok(JoinOutcome::Closed) => {}
            Ok(JoinOutcome::Apart(recording)) => outer = Some(recording),
            // This is a rank on a host that does not share the folder.
            Err(Errno(libc::ENOENT)) if folder::own_rank().is_some() => {}
            // This is a descendant that has lost its privileges or its folder. The recording will
            // say what it lacks.
            Err(_) => return None,
        }
    }

    let created = folder::create_recording(procfs::program_name(&mut buffer), outer)?;
    let header = file::header()?;
    recorder::launch(header, created);
    Some(header)
}

/// Gives the process its number in the log, and returns the pid by which the log knows it.
///
/// The log numbers *images*: an image is a process from its fork or exec until its next exec.
fn begin_image() -> Option<Pid> {
    let process = image::create()?;
    process.begin(image::reserve_number()?)
}

#[inline(never)]
fn start_recording(header: LogHeader, pid: Pid) {
    // The hooks for exec raise this count, so that the recorder waits for the new program. An error
    // means that no exec was announced, as none is for the first program.
    let pending_execs = header.word(HeaderField::ExecsPending);
    _ = pending_execs.fetch_update(AcqRel, Acquire, |pending| pending.checked_sub(1));

    size_limits::log_from(header.get(HeaderField::MinSize) as usize);
    last_words::prepare(header);
    threads::watch_thread_ends();
    note_main_stack();
    threads::with_stream(|stream| {
        log_command(stream, pid);
        modules::add_initial(stream.writer());
        log_thread_locals(stream);
    });

    activate_recordings_plan();
}

#[inline(never)]
fn log_command(stream: &mut LogStream, pid: Pid) {
    let mut buffer = [0; MAX_TEXT_BYTES];
    let command = procfs::command_line(&mut buffer);
    stream.log(&RareEvent::Start { pid, command });
}

/// Logs this thread's thread-local variables as an object. The loaded modules must be known.
fn log_thread_locals(stream: &mut LogStream) {
    let variable_bytes = modules::known()
        .filter_map(|module| module.elf())
        .map(|elf| elf.thread_local_bytes())
        .sum();
    let extent = arch::thread_locals_extent(variable_bytes);

    stream.log(&RareEvent::Map {
        start: Address(extent.start),
        length: extent.end - extent.start,
        kind: MapKind::ThreadLocals,
        backing: None,
        label: b"",
        stack: None,
    });
}

/// Applies the compiled plan in the recording's folder, if there is one.
#[inline(never)]
fn activate_recordings_plan() {
    let folder = match folder::created() {
        Some(created) => Some(created.bytes()),
        None => environment::bytes(settings::RECORDING),
    };
    if let Some(folder) = folder {
        activation::activate(storage::live_path(folder, PLAN).c_str());
    }
}

/// Notes where the stack is, if this is the main thread.
fn note_main_stack() {
    /// A stack whose limit is higher, or that has none, is taken to be this large.
    const MOST_BYTES: u64 = 1 << 30;

    if sys::tid().0 != sys::pid() {
        return;
    }
    // SAFETY: the loader sets it before any other code runs.
    let top = arch::round_up_to_page(unsafe { __libc_stack_end }) as u64;
    let bytes = sys::soft_limit(libc::RLIMIT_STACK).min(MOST_BYTES);
    // SAFETY: the kernel keeps this much room for the main stack, which is mapped up to its top.
    unsafe { this_thread::set_stack(top - bytes..top) };
}
