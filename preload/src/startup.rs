//! Starting to record: at the first hook after libc is ready, or else in our constructor.

use crate::stack::modules;
use crate::text::{Path, file_name, warn};
use crate::{arch, environment, hooks, log, placement, process, recorder, sys, thread};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use memprof_settings as settings;
use memprof_trace::log::codec::MAX_TEXT_BYTES;
use memprof_trace::log::event::{MapKind, RareEvent};
use memprof_trace::log::header::HeaderField;
use memprof_trace::{Address, Pid, folder};

static STARTED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = constructor;
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destructor;

unsafe extern "C" {
    static __libc_stack_end: u64;
}

/// What follows is unsafe inside a hook, whose caller may be `setenv` or `pthread_atfork` itself.
extern "C" fn constructor() {
    ensure_started();
    hooks::resolve_all();
    hooks::heap::pass_small_calls_through();
    if let Some(folder) = log::folder() {
        environment::set(settings::RECORDING, folder.bytes());
    }
    if placement::is_active() {
        // SAFETY: the handlers live as long as the process.
        unsafe {
            libc::pthread_atfork(
                Some(placement::mappings::before_fork),
                Some(placement::mappings::after_fork_in_parent),
                None,
            )
        };
    }
    if log::header().is_some() {
        // SAFETY: the handlers live as long as the process.
        unsafe {
            libc::pthread_atfork(
                Some(process::before_fork),
                None,
                Some(process::in_forked_child),
            )
        };
        thread::local().with_stream(hooks::check_interposition);
    }
}

extern "C" fn destructor() {
    process::before_exit();
}

pub fn ensure_started() {
    if !STARTED.load(Acquire) && !environment::pointer().is_null() && !STARTED.swap(true, AcqRel) {
        sys::keeping_errno(start);
    }
}

#[cold]
#[inline(never)]
fn start() {
    if let Some(plan) = environment::bytes(settings::PLACING)
        .filter(|_| environment::bytes(settings::RECORDING).is_none())
    {
        hooks::heap::stop_tracking();
        return start_placing(plan);
    }
    let started = open_recording()
        .then(process::begin)
        .flatten()
        .zip(log::header());
    let Some((pid, header)) = started else {
        return hooks::heap::stop_tracking();
    };
    _ = header
        .word(HeaderField::ExecsPending)
        .fetch_update(AcqRel, Acquire, |pending| pending.checked_sub(1));
    hooks::heap::track_from(header.get(HeaderField::MinSize) as usize);
    thread::watch_thread_ends();
    log_start(pid);
    let folder = log::folder()
        .map(Path::bytes)
        .or_else(|| environment::bytes(settings::RECORDING));
    placement::start(&Path::of(&[
        folder.unwrap_or_default(),
        b"/",
        folder::PLAN.as_bytes(),
    ]));
}

fn start_placing(plan: &[u8]) {
    process::prepare();
    note_main_stack();
    log::Stream::with_closed(|stream| _ = modules::log_all(stream.writer()));
    placement::start(&Path::of(&[plan]));
}

fn note_main_stack() {
    if sys::tid().0 == sys::pid() {
        // SAFETY: the loader sets it before any other code runs.
        let top = unsafe { __libc_stack_end }.next_multiple_of(sys::PAGE as u64);
        thread::local().set_stack(top - sys::soft_limit(libc::RLIMIT_STACK).min(1 << 30)..top);
    }
}

fn open_recording() -> bool {
    let mut path = [0; 1024];
    let program = file_name(sys::read_link(c"/proc/self/exe", &mut path));
    if matches!(program, b"memprof" | b"memreport")
        && environment::bytes(settings::RECORD_SELF).is_none()
    {
        return false;
    }
    match environment::bytes(settings::RECORDING).map(log::join_recording) {
        Some(Ok(true)) => return true,
        // This is a descendant that has lost its privileges or its folder. The recording will say what it lacks.
        Some(Err(_)) => return false,
        Some(Ok(false)) | None => {}
    }
    let created = log::create_recording(program);
    if let Some(header) = log::header() {
        recorder::launch(header);
        let mut message = Path::new();
        header
            .message_bytes()
            .for_each(|byte| message.push(&[byte]));
        if !message.bytes().is_empty() {
            warn(format_args!("{message}"));
        }
    }
    created
}

fn log_start(pid: Pid) {
    /// The part of glibc's thread control block that lies above the thread pointer.
    const CONTROL_BLOCK_BYTES: u64 = 2304;
    note_main_stack();
    thread::local().with_stream(|stream| {
        let mut command = [0; MAX_TEXT_BYTES];
        stream.rare(&RareEvent::Start {
            pid,
            command: sys::read_file(c"/proc/self/cmdline", &mut command),
        });
        let below = modules::log_all(stream.writer());
        let (start, length) = (
            Address(arch::thread_pointer() - below),
            below + CONTROL_BLOCK_BYTES,
        );
        stream.rare(&RareEvent::Map {
            start,
            length,
            kind: MapKind::ThreadLocals,
            label: b"",
            stack: None,
        });
    });
}
