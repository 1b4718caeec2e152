//! Gives the calling thread a *stream*, a way into the log, and logs the thread's start and end.
//!
//! A running thread has a stream of its own. It borrows one from the process's pool when that is
//! not at hand: in a signal handler that interrupted a hook, or after the thread's logged end.
//!
//! Borrowing is also how we notice a thread or a forked child that no hook has told us about.
//! The log knows each process by its *image* number, which a fork changes. So a thread whose state
//! has another number than the process's is new or has been forked, and its state is reset.

use super::pool::StreamLease;
use super::stream::LogStream;
use super::thread_state::{self, LoggedThread, ThreadLife};
use super::{image, signal_handler, signal_timer};
use crate::log::file;
use crate::runtime::sys::{self, Errno};
use crate::runtime::{arch, this_thread};
use core::ffi::c_void;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use memprof_trace::log::event::{RareEvent, StackSlot};
use memprof_trace::{Address, Tid};

const NO_KEY: u32 = u32::MAX;
/// The pthread key whose destructor tells us that a thread is ending.
static END_KEY: AtomicU32 = AtomicU32::new(NO_KEY);

// The key's value in a thread says which round of destructors it is waiting for.
const FIRST_ROUND: usize = 1;
const SECOND_ROUND: usize = 2;

/// Runs `write` with a stream that nothing else is writing, if the process is being recorded.
#[inline(always)]
pub fn with_stream(write: impl FnOnce(&mut LogStream)) {
    let thread = thread_state::current();
    let own = thread.take_open_stream();
    let is_own = own.is_some();
    let Some(mut stream) = own.or_else(|| borrow_stream(thread)) else {
        return;
    };

    write(&mut stream);

    if is_own {
        thread.put_stream(stream);
    } else {
        return_stream(thread, stream);
    }
}

/// Logs an event of this thread, if the process is being recorded.
pub fn log_event(event: &RareEvent) {
    with_stream(|stream| stream.log(event));
}

/// Runs `work` with a stream that it can unwind with, whether or not the process is being recorded.
pub fn with_stream_for_unwinding(work: impl FnOnce(&mut LogStream)) {
    if file::header().is_some() {
        with_stream(work);
    } else if let Some(process) = image::current()
        && let Some(mut stream) = process.streams.lend_closed()
    {
        work(&mut stream);
        stream.release();
    }
}

#[cold]
fn borrow_stream(thread: &LoggedThread) -> Option<StreamLease> {
    let image = image_number()?;
    if thread.image() != image {
        thread.reset(image);
    }
    image::current()?.streams.lend(image, thread.tid())
}

/// A thread that we did not see start keeps the first stream that it borrows.
#[cold]
fn return_stream(thread: &LoggedThread, stream: StreamLease) {
    if thread.life.get() == ThreadLife::Unseen {
        begin_thread(thread, stream, None);
    } else {
        stream.release();
    }
}

/// Returns the number by which the log knows this process, or `None` if it is not being recorded.
///
/// A child that was forked without running the fork handlers gets its number here.
pub fn image_number() -> Option<u32> {
    let process = image::current()?;
    if let Some(number) = process.number() {
        return Some(number);
    }
    begin_child(image::reserve_number()?);
    process.number()
}

/// Gives a forked child its number and logs its start, unless another thread has just done so.
pub fn begin_child(number: u32) {
    let parent = image::inherited_number();
    if let Some(process) = image::current()
        && let Some(pid) = process.begin(number)
    {
        log_event(&RareEvent::Forked { pid, parent });
    }
}

/// Logs the start of the calling thread, makes `stream` its own, and starts to sample it.
///
/// `created_at` names, in that stream, the stack that called `pthread_create`.
pub fn begin_thread(thread: &LoggedThread, mut stream: StreamLease, created_at: Option<StackSlot>) {
    thread.life.set(ThreadLife::Running);
    stream.set_thread(thread.tid());

    let stack = this_thread::stack();
    stream.log(&RareEvent::ThreadStart {
        stack_low: Address(stack.start),
        stack_high: Address(stack.end),
        thread_pointer: Address(arch::thread_pointer()),
        created_at,
    });
    log_name(&mut stream, thread.tid());
    thread.put_stream(stream);

    call_at_thread_end(FIRST_ROUND);
    if start_sampling(thread).is_err() {
        log_event(&RareEvent::Warning {
            text: b"a thread was not sampled because it could get no timer; raise ulimit -i",
            loses_data: true,
        });
    }
}

/// Starts to sample the calling thread by timer signals, if the recorder has asked for that.
/// It fails if the kernel refuses a timer.
// It is kept out of line so that the kernel's structs are off the stack while an event is logged.
#[inline(never)]
fn start_sampling(thread: &LoggedThread) -> Result<(), Errno> {
    // A forked child has its parent's id here, but no timer.
    thread.signal_timer.forget();

    let Some(period_ns) = signal_timer::period_ns() else {
        return Ok(());
    };
    if !thread.signal_stack.install() {
        return Ok(());
    }
    signal_handler::install();
    thread.signal_timer.start(thread.tid(), period_ns)
}

/// Logs the name that the calling thread, whose id is `tid`, has now.
pub fn log_name(stream: &mut LogStream, tid: Tid) {
    let mut buffer = [0; _];
    let name = sys::thread_name(&mut buffer);
    stream.log(&RareEvent::ThreadName { tid, name });
}

/// Arranges to hear when threads end. If the program has too many keys already, we do without.
pub fn watch_thread_ends() {
    /// glibc has room for this many keys in each thread. To set a later one, it calls malloc.
    const KEYS_THAT_NEED_NO_ALLOCATION: u32 = 32;

    let mut key = 0;
    // SAFETY: it writes one key, and takes no lock.
    let error = unsafe { libc::pthread_key_create(&mut key, Some(on_thread_end)) };
    if error == 0 && key < KEYS_THAT_NEED_NO_ALLOCATION {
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

extern "C" fn on_thread_end(round: *mut c_void) {
    // Other keys' destructors run after ours and often free, so wait for the next round.
    if round as usize == FIRST_ROUND {
        call_at_thread_end(SECOND_ROUND);
        return;
    }

    let thread = thread_state::current();
    thread.signal_timer.stop();
    thread.signal_stack.remove();

    with_stream(|stream| {
        log_name(stream, thread.tid());
        stream.log(&RareEvent::ThreadEnd);
    });
    thread.life.set(ThreadLife::Ended);
    if let Some(stream) = thread.take_stream() {
        stream.release();
    }
}
