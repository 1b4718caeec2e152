//! Threads: their stacks, their names, and the place that created them.

use super::heap::forward;
use crate::log::Stream;
use crate::next::next_functions;
use crate::{arch, placement, process, signal_source, sys, thread};
use core::ffi::{CStr, c_char, c_int, c_void};
use core::mem::MaybeUninit;
use libc::{pthread_attr_t, pthread_t};
use memprof_trace::Tid;
use memprof_trace::log::event::{RareEvent, StackSlot};

type Routine = extern "C-unwind" fn(*mut c_void) -> *mut c_void;

next_functions! {
    CREATE = c"pthread_create": fn(*mut pthread_t, *const pthread_attr_t, Routine, *mut c_void) -> c_int;
    SET_NAME = c"pthread_setname_np": fn(pthread_t, *const c_char) -> c_int;
}

#[derive(Clone, Copy)]
pub struct Launch {
    routine: Option<Routine>,
    argument: *mut c_void,
    /// The top of a stack that the program supplies, or else 0.
    stack_top: u64,
    stack_bytes: u64,
    created_at: StackSlot,
    number: u32,
}

#[unsafe(no_mangle)]
extern "C" fn pthread_create(
    out: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    let stream = match process::image() {
        Some(image) => Stream::acquire(image, sys::tid()),
        None => placement::is_active()
            .then(Stream::acquire_closed)
            .flatten(),
    };
    let Some(mut pointer) = stream else {
        return forward!(CREATE(out, attributes, routine, argument), libc::EAGAIN);
    };
    // SAFETY: the stream is ours until the new thread starts, and again if it never does.
    let stream = unsafe { pointer.as_mut() };
    let (stack_top, stack_bytes) = stack_of(attributes);
    let created_at = stream.stack(arch::current_frame());
    let error = placement::threads::creating(|number| {
        stream.launch = Launch {
            routine: Some(routine),
            argument,
            stack_top,
            stack_bytes,
            created_at,
            number,
        };
        forward!(
            CREATE(out, attributes, run, pointer.as_ptr().cast()),
            libc::EAGAIN
        )
    });
    if error != 0 {
        // SAFETY: as above.
        unsafe { pointer.as_mut() }.release();
    }
    signal_source::install_handler();
    error
}

/// `pthread_getattr_np` would give this from inside the thread, but it allocates.
fn stack_of(attributes: *const pthread_attr_t) -> (u64, u64) {
    let (mut defaults, mut low, mut given_bytes, mut bytes) =
        (MaybeUninit::uninit(), core::ptr::null_mut(), 0, 0);
    // SAFETY: the attributes are the program's or freshly initialised, and these calls only read them.
    unsafe {
        libc::pthread_attr_init(defaults.as_mut_ptr());
        let attributes = if attributes.is_null() {
            defaults.as_ptr()
        } else {
            attributes
        };
        libc::pthread_attr_getstack(attributes, &mut low, &mut given_bytes);
        libc::pthread_attr_getstacksize(attributes, &mut bytes);
    }
    // glibc keeps the top, and works out `low` from it even if that is null.
    ((low as u64).wrapping_add(given_bytes as u64), bytes as u64)
}

/// Ends in a tail call, so that the thread's stack is as it would be without us.
extern "C-unwind" fn run(stream: *mut c_void) -> *mut c_void {
    match begin(stream.cast()) {
        (Some(routine), argument) => routine(argument),
        (None, _) => core::ptr::null_mut(),
    }
}

#[inline(never)]
fn begin(stream: *mut Stream) -> (Option<Routine>, *mut c_void) {
    // SAFETY: the creating thread has handed it over.
    let (stream, local) = (unsafe { &mut *stream }, thread::local());
    let Launch {
        routine,
        argument,
        stack_top,
        stack_bytes,
        created_at,
        number,
    } = stream.launch;
    // glibc puts the control block at the top of a stack that it maps itself.
    let top = if stack_top == 0 {
        arch::thread_pointer().next_multiple_of(sys::PAGE as u64)
    } else {
        stack_top
    };
    local.set_stack(top.saturating_sub(stack_bytes)..top);
    placement::threads::begin(number);
    match process::image() {
        Some(image) => {
            local.begin(image);
            local.keep(stream, Some(created_at));
        }
        None => stream.release(),
    }
    (routine, argument)
}

/// The id of a thread's CPU clock is the only public place that holds its tid.
fn tid_of(target: pthread_t) -> Option<Tid> {
    let mut clock = 0;
    // SAFETY: the program has passed this thread to a call that requires a valid one.
    (unsafe { libc::pthread_getcpuclockid(target, &mut clock) } == 0)
        .then_some(Tid(!(clock >> 3) as u32))
}

#[unsafe(no_mangle)]
extern "C" fn pthread_setname_np(target: pthread_t, name: *const c_char) -> c_int {
    let error = forward!(SET_NAME(target, name), libc::ENOSYS);
    if let Some(tid) = (error == 0).then(|| tid_of(target)).flatten() {
        // SAFETY: the real call has just accepted this name.
        let name = unsafe { CStr::from_ptr(name) }.to_bytes();
        thread::local().log(RareEvent::ThreadName { tid, name });
    }
    error
}

/// Not forwarded, because an older `dlsym` finds the versions of these functions that take no size.
fn set_affinity(task: usize, bytes: usize, cpus: *const c_void) -> c_int {
    // SAFETY: these are the program's arguments, and the kernel only reads the mask.
    let result = unsafe { sys::call(libc::SYS_sched_setaffinity, [task, bytes, cpus as usize]) };
    placement::threads::affinity_changed();
    result.map_or_else(|error| error.0, |_| 0)
}

#[unsafe(no_mangle)]
extern "C" fn sched_setaffinity(task: libc::pid_t, bytes: usize, cpus: *const c_void) -> c_int {
    let error = set_affinity(task as usize, bytes, cpus);
    if error == 0 {
        return 0;
    }
    sys::set_errno(error);
    -1
}

#[unsafe(no_mangle)]
extern "C" fn pthread_setaffinity_np(
    target: pthread_t,
    bytes: usize,
    cpus: *const c_void,
) -> c_int {
    tid_of(target).map_or(libc::ESRCH, |tid| set_affinity(tid.0 as usize, bytes, cpus))
}
