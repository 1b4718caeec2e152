//! The hook for `pthread_create`, which learns where a thread's stack is and what code created it.
//!
//! The creator borrows a *stream*, a way into the log, and logs its own stack there. It hands the
//! stream to the new thread, which logs its start before it runs the program's function.
//!
//! A *plan* may pin threads to CPUs, and names each by its `number` in the order of creation. With
//! a plan but no log, the stream is a *closed* one, which writes nothing and only carries `launch`.
//! An `image` is the number by which the log knows this process.

use crate::placement::{pinning, retention, rules};
use crate::process::pool::StreamLease;
use crate::process::stream::{ThreadLaunch, ThreadRoutine};
use crate::process::{image, signal_handler, thread_state, threads};
use crate::runtime::next::{forward, next_functions};
use crate::runtime::{arch, sys, this_thread};
use crate::startup::begin::ensure_started;
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use libc::{pthread_attr_t, pthread_t};

next_functions! {
    /// Looks up the real `pthread_create`.
    pub fn resolve;

    CREATE = c"pthread_create":
        fn(*mut pthread_t, *const pthread_attr_t, ThreadRoutine, *mut c_void) -> c_int;
}

#[unsafe(no_mangle)]
extern "C" fn pthread_create(
    out: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: ThreadRoutine,
    argument: *mut c_void,
) -> c_int {
    ensure_started();
    let Some(mut stream) = stream_for_new_thread() else {
        return forward!(CREATE(out, attributes, routine, argument), else libc::EAGAIN);
    };
    let stack = requested_stack(attributes);
    let created_at = stream.stack_slot(arch::current_frame());

    let error = pinning::create_thread(|number| {
        stream.launch = ThreadLaunch {
            routine: Some(routine),
            argument,
            stack_top: stack.top,
            stack_bytes: stack.bytes,
            created_at,
            number,
        };
        create_with_stream(out, attributes, stream)
    });

    // When glibc creates its first thread, it installs its own handler for the signal by which we
    // may be sampling. So ours has to be put back.
    signal_handler::install();
    error
}

/// Returns `None` if the thread is of no interest, because there is neither a log nor a plan.
fn stream_for_new_thread() -> Option<StreamLease> {
    let streams = &image::current()?.streams;
    match threads::image_number() {
        Some(image) => streams.lend(image, sys::tid()),
        None if rules::are_in_force() => streams.lend_closed(),
        None => None,
    }
}

/// Creates a thread that takes `stream` over, and runs what its `launch` says.
fn create_with_stream(
    out: *mut pthread_t,
    attributes: *const pthread_attr_t,
    stream: StreamLease,
) -> c_int {
    let handed_over = stream.into_raw();
    let create = || match CREATE.get() {
        // SAFETY: the first two are the program's arguments. `run_thread` expects a stream that it
        // alone owns, and we have given this one up.
        Some(create) => unsafe { create(out, attributes, run_thread, handed_over) },
        None => libc::EAGAIN,
    };

    let mut error = create();
    // There may have been no room for the thread's stack.
    if error == libc::EAGAIN {
        let attempt = || Some(create()).filter(|&error| error != libc::EAGAIN);
        error = retention::retry_with_nothing_kept(attempt).unwrap_or(libc::EAGAIN);
    }
    if error != 0 {
        // SAFETY: there is no new thread, so the stream is ours again.
        unsafe { StreamLease::from_raw(handed_over) }.release();
    }
    error
}

/// What a thread's attributes say about its stack.
struct RequestedStack {
    /// The top of a stack that the program supplies, or 0 if glibc is to map one.
    top: u64,
    bytes: u64,
}

/// `pthread_getattr_np` would give this from inside the thread, but it allocates.
fn requested_stack(attributes: *const pthread_attr_t) -> RequestedStack {
    let mut defaults = MaybeUninit::uninit();
    // SAFETY: it only fills the struct in.
    unsafe { libc::pthread_attr_init(defaults.as_mut_ptr()) };
    let attributes = if attributes.is_null() {
        defaults.as_ptr()
    } else {
        attributes
    };

    let mut low = null_mut();
    let mut given_bytes = 0;
    let mut bytes = 0;
    // SAFETY: the attributes are the program's or freshly initialised, and are only read.
    unsafe {
        libc::pthread_attr_getstack(attributes, &mut low, &mut given_bytes);
        libc::pthread_attr_getstacksize(attributes, &mut bytes);
    }

    RequestedStack {
        // glibc keeps the top, and works out `low` from it even if that is null.
        top: (low as u64).wrapping_add(given_bytes as u64),
        bytes: bytes as u64,
    }
}

/// The call that the program asked for a new thread to make.
struct ProgramsRoutine {
    routine: Option<ThreadRoutine>,
    argument: *mut c_void,
}

/// Runs in the new thread. It ends in a tail call, so that the stack is as it would be without us.
extern "C-unwind" fn run_thread(handed_over: *mut c_void) -> *mut c_void {
    // SAFETY: the creating thread has given the stream up to us.
    let stream = unsafe { StreamLease::from_raw(handed_over) };
    let ProgramsRoutine { routine, argument } = set_up_thread(stream);
    match routine {
        Some(routine) => routine(argument),
        None => null_mut(),
    }
}

// It is kept out of line, because its variables would prevent that tail call.
#[inline(never)]
fn set_up_thread(stream: StreamLease) -> ProgramsRoutine {
    let launch = stream.launch;

    let stack_top = match launch.stack_top {
        0 => arch::top_of_glibc_stack(),
        supplied => supplied,
    };
    let stack = stack_top.saturating_sub(launch.stack_bytes)..stack_top;
    // SAFETY: it is the stack that this thread was created with.
    unsafe { this_thread::set_stack(stack) };
    pinning::pin_as(launch.number);

    match threads::image_number() {
        Some(image) => {
            let thread = thread_state::current();
            thread.reset(image);
            threads::begin_thread(thread, stream, Some(launch.created_at));
        }
        None => stream.release(),
    }

    ProgramsRoutine {
        routine: launch.routine,
        argument: launch.argument,
    }
}
