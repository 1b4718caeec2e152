//! Lends out the process's *streams*, each of which is a way into the log for one writer at a time.
//!
//! A stream that is given back is lent again, so threads that have ended leave nothing behind. The
//! pool is a list that only grows, and so needs no lock.

use super::stream::LogStream;
use crate::log::file;
use crate::runtime::sys;
use core::cell::UnsafeCell;
use core::ffi::c_void;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};
use memprof_trace::Tid;
use memprof_trace::log::LossCause;
use memprof_trace::log::header::HeaderField;

/// All the streams of one process. All zeros is an empty pool.
pub struct StreamPool {
    newest: AtomicPtr<PoolEntry>,
}

/// It has a mapping of its own, which is never unmapped but which a fork zeroes.
#[repr(C)]
struct PoolEntry {
    is_lent: AtomicBool,
    older: AtomicPtr<PoolEntry>,
    stream: UnsafeCell<LogStream>,
}

impl StreamPool {
    /// Lends a stream to thread `tid`. `image` is the number by which the log knows the process.
    ///
    /// If there is no memory for one, it counts an event as lost.
    pub fn lend(&self, image: u32, tid: Tid) -> Option<StreamLease> {
        let header = file::header()?;

        let mut stream = match self.lend_idle() {
            Some(idle) => idle,
            None => {
                let number = header.increment(HeaderField::LastStream) as u32;
                let Some(mut new) = self.lend_new() else {
                    header.note_loss_cause(LossCause::NoAddressSpace);
                    header.increment(HeaderField::LostEvents);
                    return None;
                };
                new.open(number, image);
                new
            }
        };
        stream.set_thread(tid);
        Some(stream)
    }

    /// Lends a stream that writes nothing, in a process that applies a placement plan but has no
    /// log. Such a stream still has the working space for unwinding stacks.
    pub fn lend_closed(&self) -> Option<StreamLease> {
        self.lend_idle().or_else(|| self.lend_new())
    }

    /// Forgets every stream, as a forked child must.
    pub fn clear(&self) {
        self.newest.store(core::ptr::null_mut(), Relaxed);
    }

    fn lend_idle(&self) -> Option<StreamLease> {
        let mut candidate = self.newest.load(Acquire);
        loop {
            // SAFETY: it is null or an entry, and entries are never unmapped.
            let entry = unsafe { candidate.as_ref() }?;
            // Looking first avoids a write to the cache line of a stream that is in use.
            if !entry.is_lent.load(Relaxed) && !entry.is_lent.swap(true, Acquire) {
                return Some(StreamLease(entry));
            }
            candidate = entry.older.load(Relaxed);
        }
    }

    fn lend_new(&self) -> Option<StreamLease> {
        let memory = sys::map_wiped_on_fork(size_of::<PoolEntry>())?.cast::<PoolEntry>();
        // SAFETY: the memory is new and is never unmapped, and zero is valid for every field.
        let entry = unsafe { memory.as_ref() };
        entry.is_lent.store(true, Relaxed);

        let mut newest = self.newest.load(Acquire);
        loop {
            entry.older.store(newest, Relaxed);
            match self
                .newest
                .compare_exchange(newest, memory.as_ptr(), AcqRel, Acquire)
            {
                Ok(_) => return Some(StreamLease(entry)),
                Err(newer) => newest = newer,
            }
        }
    }
}

/// The sole right to use one stream. Dropping it does not give the stream back.
#[repr(transparent)]
pub struct StreamLease(&'static PoolEntry);

impl StreamLease {
    /// Gives the stream back to the pool.
    pub fn release(self) {
        self.0.is_lent.store(false, Release);
    }

    /// Turns the lease into a pointer that C can pass to another thread.
    pub fn into_raw(self) -> *mut c_void {
        &raw const *self.0 as *mut c_void
    }

    /// Turns such a pointer into a lease again.
    ///
    /// # Safety
    /// It must have come from [`Self::into_raw`], and may be turned back only once.
    pub unsafe fn from_raw(pointer: *mut c_void) -> StreamLease {
        // SAFETY: the caller vouches that it points at an entry.
        StreamLease(unsafe { &*pointer.cast() })
    }
}

impl Deref for StreamLease {
    type Target = LogStream;

    #[inline(always)]
    fn deref(&self) -> &LogStream {
        // SAFETY: there is only one lease of a stream at a time.
        unsafe { &*self.0.stream.get() }
    }
}

impl DerefMut for StreamLease {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut LogStream {
        // SAFETY: there is only one lease of a stream at a time.
        unsafe { &mut *self.0.stream.get() }
    }
}
