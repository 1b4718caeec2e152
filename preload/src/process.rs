//! The process as the log knows it: its image number, which every fork renews, and its end.

use crate::log::{self, Stream};
use crate::{clock, recorder, signal_source, startup, sys, thread};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use memprof_trace::Pid;
use memprof_trace::joined::Usage;
use memprof_trace::log::event::{FOREIGN_PID, RareEvent};
use memprof_trace::log::header::HeaderField;

/// Kept in memory that the kernel zeroes in a forked child, so that even a raw `clone` is noticed.
pub struct Process {
    image: AtomicU32,
    pid: AtomicU32,
    logged_pid: AtomicU32,
    has_exited: AtomicBool,
    pub streams: AtomicPtr<Stream>,
}

static PROCESS: AtomicPtr<Process> = AtomicPtr::new(core::ptr::null_mut());
/// Survives a fork, and so names the parent.
static LATEST_IMAGE: AtomicU32 = AtomicU32::new(0);

pub fn current() -> Option<&'static Process> {
    // SAFETY: it is null, or a mapping that is never unmapped and for which zero is valid.
    unsafe { PROCESS.load(Acquire).as_ref() }
}

/// Begins the image of a program that has just been executed, and returns its pid as the log knows it.
pub fn begin() -> Option<Pid> {
    prepare()?.become_image(new_image()?)
}

/// All that a process needs if it is not being recorded.
pub fn prepare() -> Option<&'static Process> {
    PROCESS.store(
        sys::map_wiped_on_fork(size_of::<Process>())?
            .as_ptr()
            .cast(),
        Release,
    );
    current()
}

fn new_image() -> Option<u32> {
    Some(log::header()?.increment(HeaderField::LastImage) as u32)
}

/// `None` if the process is not being recorded.
pub fn image() -> Option<u32> {
    startup::ensure_started();
    match current()?.image.load(Acquire) {
        0 => begin_child(new_image()?),
        image => Some(image),
    }
}

pub fn pid_namespace() -> u64 {
    let mut link = [0; 32];
    let digits = sys::read_link(c"/proc/self/ns/pid", &mut link)
        .iter()
        .filter(|byte| byte.is_ascii_digit());
    digits.fold(0, |number, digit| {
        number
            .wrapping_mul(10)
            .wrapping_add(u64::from(digit - b'0'))
    })
}

impl Process {
    /// `None` if another thread got there first.
    fn become_image(&self, image: u32) -> Option<Pid> {
        let (pid, ours, recorders) = (
            sys::pid(),
            pid_namespace(),
            log::header()?.get(HeaderField::PidNamespace),
        );
        let logged_pid = if ours == recorders || ours == 0 || recorders == 0 {
            pid
        } else {
            FOREIGN_PID | image
        };
        self.image
            .compare_exchange(0, image, AcqRel, Acquire)
            .ok()?;
        self.pid.store(pid, Relaxed);
        self.logged_pid.store(logged_pid, Relaxed);
        LATEST_IMAGE.store(image, Relaxed);
        Some(Pid(logged_pid))
    }

    pub fn logged_pid(&self) -> Pid {
        Pid(self.logged_pid.load(Relaxed))
    }

    /// False in a vfork child, which runs in its parent's memory and must leave it alone.
    fn is_this_process(&self) -> bool {
        self.pid.load(Relaxed) == sys::pid()
    }
}

fn begin_child(image: u32) -> Option<u32> {
    let (process, parent) = (current()?, LATEST_IMAGE.load(Relaxed));
    if let Some(pid) = process.become_image(image) {
        thread::local().log(RareEvent::Forked { pid, parent });
    }
    Some(process.image.load(Acquire))
}

pub extern "C" fn before_fork() {
    let local = thread::local();
    let child = new_image().unwrap_or(0);
    local.forking.set(child);
    local.log(RareEvent::Forking { child });
}

pub extern "C" fn in_forked_child() {
    let (local, Some(process)) = (thread::local(), current()) else {
        return;
    };
    if process.is_this_process() {
        return;
    }
    // Before Linux 4.14 nothing has been wiped.
    process.streams.store(core::ptr::null_mut(), Relaxed);
    process.has_exited.store(false, Relaxed);
    process.image.store(0, Release);
    local.begin(0);
    if let Some(image) = Some(local.forking.take())
        .filter(|&image| image != 0)
        .or_else(new_image)
    {
        begin_child(image);
    }
}

pub fn before_exec() {
    let Some(header) = log::header() else { return };
    header.set(HeaderField::LatestExec, clock::time().0);
    header.increment(HeaderField::ExecsPending);
    if current().is_some_and(Process::is_this_process) {
        thread::local().log(RareEvent::Exec);
        recorder::flush(false);
    }
}

/// Other threads and later destructors may still allocate, so logging goes on.
pub fn before_exit() {
    let (Some(process), Some(header)) = (
        current().filter(|process| process.is_this_process()),
        log::header(),
    ) else {
        return;
    };
    if process.has_exited.swap(true, AcqRel) {
        return;
    }
    let local = thread::local();
    local.with_stream(|stream| {
        thread::log_name(stream, local.tid());
        signal_source::warn_if_displaced(stream);
        stream.rare(&RareEvent::Exit(usage()));
    });
    header.note_time(clock::point());
    // In a container the recorder dies with the first process, so that one always waits.
    recorder::flush(process.image.load(Relaxed) == 1);
    log::trim_if_unattended();
}

fn usage() -> Usage {
    let mut words = [0u64; size_of::<libc::rusage>() / 8];
    // SAFETY: the kernel writes one `rusage`, which starts with the user and system `timeval`s.
    _ = unsafe {
        sys::call(
            libc::SYS_getrusage,
            [libc::RUSAGE_SELF as usize, words.as_mut_ptr() as usize],
        )
    };
    let nanoseconds =
        |seconds: u64, microseconds: u64| seconds * 1_000_000_000 + microseconds * 1000;
    Usage {
        user_ns: nanoseconds(words[0], words[1]),
        kernel_ns: nanoseconds(words[2], words[3]),
    }
}
