//! The process as the log knows it.
//!
//! An *image* is one process from its fork or exec until its next exec or its exit. The log numbers
//! images from 1, across all the processes of a recording.

use super::pool::StreamPool;
use crate::log::file;
use crate::runtime::{procfs, sys};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use memprof_trace::Pid;
use memprof_trace::log::event::FOREIGN_PID;
use memprof_trace::log::header::{HeaderField, LogHeader};

/// The number that no image has.
pub const NO_IMAGE: u32 = 0;

static CURRENT: AtomicPtr<ProcessImage> = AtomicPtr::new(core::ptr::null_mut());
/// Unlike the rest, this survives a fork.
static LATEST_NUMBER: AtomicU32 = AtomicU32::new(NO_IMAGE);

/// The state of the whole process.
///
/// It lives in memory that the kernel zeroes in a forked child, so that even a raw `clone`, which
/// runs no fork handler, is noticed.
pub struct ProcessImage {
    number: AtomicU32,
    pid: AtomicU32,
    logged_pid: AtomicU32,
    has_exited: AtomicBool,
    /// The streams through which the process's threads write to the log.
    pub streams: StreamPool,
}

/// Makes the process's state, with no number yet. Returns `None` if there is no memory for it.
pub fn create() -> Option<&'static ProcessImage> {
    let memory = sys::map_wiped_on_fork(size_of::<ProcessImage>())?;
    CURRENT.store(memory.as_ptr().cast(), Release);
    current()
}

/// Returns the process's state, once start-up has made it.
pub fn current() -> Option<&'static ProcessImage> {
    // SAFETY: it is null, or a mapping that is never unmapped and for which zero is valid.
    unsafe { CURRENT.load(Acquire).as_ref() }
}

/// Takes the next number for an image from the log, or returns `None` if there is no log.
pub fn reserve_number() -> Option<u32> {
    Some(file::header()?.increment(HeaderField::LastImage) as u32)
}

/// Returns the number of the parent's image, in a forked child that has no number of its own yet.
pub fn inherited_number() -> u32 {
    LATEST_NUMBER.load(Relaxed)
}

impl ProcessImage {
    /// Returns the image's number, or `None` if the process is not recorded or has just been
    /// forked.
    pub fn number(&self) -> Option<u32> {
        let number = self.number.load(Acquire);
        (number != NO_IMAGE).then_some(number)
    }

    /// Gives the image its number, and returns the pid by which the log knows the process.
    ///
    /// It returns `None` if another thread got there first.
    pub fn begin(&self, number: u32) -> Option<Pid> {
        let pid = sys::pid();
        let logged_pid = if is_in_foreign_namespace(file::header()?) {
            FOREIGN_PID | number
        } else {
            pid
        };

        self.number
            .compare_exchange(NO_IMAGE, number, AcqRel, Acquire)
            .ok()?;
        self.pid.store(pid, Relaxed);
        self.logged_pid.store(logged_pid, Relaxed);
        LATEST_NUMBER.store(number, Relaxed);
        Some(Pid(logged_pid))
    }

    /// Returns the pid by which the log knows the process.
    pub fn logged_pid(&self) -> Pid {
        Pid(self.logged_pid.load(Relaxed))
    }

    /// Returns whether this is the calling process's own state. It is not in a vfork child, which
    /// runs in its parent's memory and must leave that alone.
    pub fn is_this_process(&self) -> bool {
        self.pid.load(Relaxed) == sys::pid()
    }

    /// Notes that the process is exiting. Returns true only the first time.
    pub fn begin_exit(&self) -> bool {
        !self.has_exited.swap(true, AcqRel)
    }

    /// Forgets the parent's state in a forked child. Since Linux 4.14 the kernel has done so too.
    pub fn reset_after_fork(&self) {
        self.streams.clear();
        self.has_exited.store(false, Relaxed);
        self.number.store(NO_IMAGE, Release);
    }
}

/// Returns whether this process's pid would mean something else to the recorder.
fn is_in_foreign_namespace(header: LogHeader) -> bool {
    const UNKNOWN: u64 = 0;

    let ours = procfs::pid_namespace();
    let recorders = header.get(HeaderField::PidNamespace);
    ours != UNKNOWN && recorders != UNKNOWN && ours != recorders
}
