//! Each thread's own state, from its first hook to its end.

use crate::log::Stream;
use crate::{arch, process, signal_source, sys};
use core::cell::Cell;
use core::ffi::c_void;
use core::ops::Range;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, compiler_fence};
use memprof_trace::log::event::{RareEvent, StackSlot};
use memprof_trace::{Address, Tid};

/// All zeros is a thread that has not yet been seen.
pub struct Local {
    /// Taken out while it is being written, so that a signal handler finds none and borrows another.
    stream: Cell<Option<NonNull<Stream>>>,
    life: Cell<Life>,
    /// The image in which `life` and `tid` hold; a fork makes them stale.
    image: Cell<u32>,
    tid: Cell<Tid>,
    /// Inside the real allocator, whose own calls to malloc and mmap are not the program's.
    pub in_allocator: Cell<bool>,
    pub in_dlsym: Cell<bool>,
    stack_low: Cell<u64>,
    stack_high: Cell<u64>,
    /// The image reserved for the child of a fork that this thread is making.
    pub forking: Cell<u32>,
    pub pinned_by: Cell<Option<&'static crate::placement::Rule>>,
    pub sampler: signal_source::ThreadSampler,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
enum Life {
    Unseen = 0,
    Running,
    Ended,
}

const _: () = assert!(size_of::<Local>() <= arch::THREAD_LOCAL_BYTES);
const NO_KEY: u32 = u32::MAX;
static END_KEY: AtomicU32 = AtomicU32::new(NO_KEY);

#[inline(always)]
pub fn local() -> &'static Local {
    // SAFETY: the storage is large and aligned enough, zero is valid for every field, and `Local` is not `Sync`.
    unsafe { &*arch::thread_local().cast() }
}

pub struct InAllocator {
    local: &'static Local,
    pub nested: bool,
}

impl Drop for InAllocator {
    #[inline(always)]
    fn drop(&mut self) {
        self.local.in_allocator.set(self.nested);
    }
}

impl Local {
    #[inline(always)]
    pub fn enter_allocator(&'static self) -> InAllocator {
        InAllocator {
            local: self,
            nested: self.in_allocator.replace(true),
        }
    }

    /// The thread's own stack; empty if it is not known.
    #[inline(always)]
    pub fn stack(&self) -> Range<u64> {
        self.stack_low.get()..self.stack_high.get()
    }

    pub fn set_stack(&self, stack: Range<u64>) {
        self.stack_low.set(stack.start);
        self.stack_high.set(stack.end);
    }

    pub fn tid(&self) -> Tid {
        self.tid.get()
    }

    /// Runs `write` with a stream that nothing else is writing, if the process is being recorded.
    #[inline(always)]
    pub fn with_stream(&self, write: impl FnOnce(&mut Stream)) {
        let own = self.stream.take();
        compiler_fence(SeqCst);
        // SAFETY: streams are never unmapped, and taking ours out of the cell made this the only reference.
        let own = own.filter(|stream| unsafe { stream.as_ref() }.is_open());
        let Some(mut stream) = own.or_else(|| self.borrow_stream()) else {
            return;
        };
        // SAFETY: as above, or the pool has lent it to us alone.
        write(unsafe { stream.as_mut() });
        compiler_fence(SeqCst);
        match own {
            Some(_) => self.stream.set(own),
            None => self.return_stream(stream),
        }
    }

    /// The busiest hooks' way: only with the thread's own stream, which may be closed. Returns whether `write` did its work.
    #[inline(always)]
    pub fn try_own_stream(&self, write: impl FnOnce(&mut Stream) -> bool) -> bool {
        let Some(mut own) = self.stream.take() else {
            return false;
        };
        compiler_fence(SeqCst);
        // SAFETY: streams are never unmapped, and taking ours out of the cell made this the only reference.
        let is_done = write(unsafe { own.as_mut() });
        compiler_fence(SeqCst);
        self.stream.set(Some(own));
        is_done
    }

    pub fn log(&self, event: RareEvent) {
        self.with_stream(|stream| stream.rare(&event));
    }

    #[cold]
    fn borrow_stream(&self) -> Option<NonNull<Stream>> {
        let image = process::image()?;
        if self.image.get() != image {
            self.begin(image);
        }
        Stream::acquire(image, self.tid.get())
    }

    /// A thread that we did not see start keeps the first stream that it borrows.
    #[cold]
    fn return_stream(&self, mut stream: NonNull<Stream>) {
        // SAFETY: it is still lent to us alone.
        let borrowed = unsafe { stream.as_mut() };
        if self.life.get() == Life::Unseen {
            self.keep(borrowed, None);
        } else {
            borrowed.release();
        }
    }

    /// Starts afresh: in a new thread, or in the one thread of a forked child.
    pub fn begin(&self, image: u32) {
        self.stream.set(None);
        self.tid.set(sys::tid());
        self.life.set(Life::Unseen);
        self.image.set(image);
    }

    /// Makes `stream` this thread's until it ends.
    pub fn keep(&self, stream: &mut Stream, created_at: Option<StackSlot>) {
        self.life.set(Life::Running);
        stream.set_writer(self.tid.get());
        let (stack_low, stack_high) = (
            Address(self.stack_low.get()),
            Address(self.stack_high.get()),
        );
        let thread_pointer = Address(arch::thread_pointer());
        stream.rare(&RareEvent::ThreadStart {
            stack_low,
            stack_high,
            thread_pointer,
            created_at,
        });
        log_name(stream, self.tid.get());
        compiler_fence(SeqCst);
        self.stream.set(Some(stream.into()));
        call_at_thread_end(1);
        self.sampler.start(self.tid.get());
    }
}

pub fn log_name(stream: &mut Stream, tid: Tid) {
    let mut name = [0u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    _ = unsafe {
        sys::call(
            libc::SYS_prctl,
            [libc::PR_GET_NAME as usize, name.as_mut_ptr() as usize],
        )
    };
    stream.rare(&RareEvent::ThreadName {
        tid,
        name: name.split(|&byte| byte == 0).next().unwrap_or_default(),
    });
}

pub fn watch_thread_ends() {
    const KEYS_THAT_NEED_NO_ALLOCATION: u32 = 32;
    let mut key = 0;
    // SAFETY: it writes one key, and takes no lock.
    if unsafe { libc::pthread_key_create(&mut key, Some(thread_ends)) } == 0
        && key < KEYS_THAT_NEED_NO_ALLOCATION
    {
        END_KEY.store(key, Relaxed);
    }
}

fn call_at_thread_end(round: usize) {
    let key = END_KEY.load(Relaxed);
    if key != NO_KEY {
        // SAFETY: the key is ours, and the value is never used as a pointer.
        unsafe { libc::pthread_setspecific(key, round as *const c_void) };
    }
}

extern "C" fn thread_ends(round: *mut c_void) {
    // Other keys' destructors run after ours and often free, so wait for the next round.
    if round as usize == 1 {
        return call_at_thread_end(2);
    }
    let local = local();
    local.sampler.stop();
    local.with_stream(|stream| {
        log_name(stream, local.tid());
        stream.rare(&RareEvent::ThreadEnd);
    });
    local.life.set(Life::Ended);
    if let Some(mut stream) = local.stream.take() {
        // SAFETY: taking it out of the cell made this the only reference.
        unsafe { stream.as_mut() }.release();
    }
}
