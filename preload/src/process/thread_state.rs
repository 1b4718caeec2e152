//! The state that each thread has for logging, for sampling and for a plan.
//!
//! Only the thread itself uses it, but a signal handler may interrupt it anywhere and call a hook.

use super::pool::StreamLease;
use super::signal_stack::SignalStack;
use super::signal_timer::SignalTimer;
use crate::runtime::{sys, this_thread};
use core::cell::Cell;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;
use memprof_trace::Tid;

/// One thread's state. All zeros is a thread that has not been seen yet.
pub struct LoggedThread {
    /// The thread's own way into the log. It is taken out while it is being written, so that a
    /// signal handler finds none and borrows another.
    stream: Cell<Option<StreamLease>>,
    /// How much of the thread's life has been logged.
    pub life: Cell<ThreadLife>,
    image: Cell<u32>,
    tid: Cell<Tid>,
    /// The number that the log will know a child by, while this thread is forking. Otherwise 0.
    pub child_image: Cell<u32>,
    /// Whether a plan has chosen the thread's CPUs.
    pub is_pinned: Cell<bool>,
    /// If so, the number by which the plan names the thread.
    pub pinned_as: Cell<u32>,
    /// The timer that makes the `signal` source sample this thread.
    pub signal_timer: SignalTimer,
    /// The stack on which those samples are taken.
    pub signal_stack: SignalStack,
}

const _: () = assert!(size_of::<LoggedThread>() <= this_thread::SPARE_STORAGE_BYTES);

/// How much of a thread's life has been logged.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum ThreadLife {
    /// Nothing has, not even its start.
    Unseen = 0,
    /// Its start has, and it has a stream of its own.
    Running,
    /// Its end has. Whatever it still does is logged to borrowed streams.
    Ended,
}

/// Returns the calling thread's state.
#[inline(always)]
pub fn current() -> &'static LoggedThread {
    // SAFETY: the storage is large and aligned enough, and zero is valid for every field. The type
    // is not `Sync`, so the reference stays in this thread.
    unsafe { &*this_thread::spare_storage().cast() }
}

impl LoggedThread {
    /// Starts afresh, in a new thread or in the one thread of a forked child.
    pub fn reset(&self, image: u32) {
        self.stream.set(None);
        self.tid.set(sys::tid());
        self.life.set(ThreadLife::Unseen);
        self.image.set(image);
    }

    /// Returns the number by which the log knew the process at the last reset. If that has changed,
    /// the process has been forked and the rest of this state is stale.
    pub fn image(&self) -> u32 {
        self.image.get()
    }

    /// Returns the thread's id, as it was at the last reset.
    pub fn tid(&self) -> Tid {
        self.tid.get()
    }

    /// Takes the thread's own stream out, unless it has none or it is being written. A fork
    /// may have closed it.
    #[inline(always)]
    pub fn take_stream(&self) -> Option<StreamLease> {
        let stream = self.stream.take();
        // A signal handler must see the empty place before we touch the stream.
        compiler_fence(SeqCst);
        stream
    }

    /// Does as [`Self::take_stream`] does, but lets go of a stream that a fork has closed.
    #[inline(always)]
    pub fn take_open_stream(&self) -> Option<StreamLease> {
        self.take_stream().filter(|stream| stream.is_open())
    }

    /// Makes `stream` the thread's own, or puts it back.
    #[inline(always)]
    pub fn put_stream(&self, stream: StreamLease) {
        // A signal handler must not find the stream until we have finished with it.
        compiler_fence(SeqCst);
        self.stream.set(Some(stream));
    }
}
