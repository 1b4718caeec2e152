//! What runs when the loader has loaded this library, and when the process exits normally.

use super::{
    affinity, bootstrap, cpp, extensions, interposition, processes, thread_creation, thread_names,
};
use crate::log::{file, folder};
use crate::placement::{mappings, retention, rules, treatment};
use crate::process::{lifecycle, size_limits, threads};
use crate::runtime::{environment, next};
use crate::startup::begin::start_once;
use core::ffi::c_char;
use memprof_settings as settings;
use memprof_trace::log::event::RareEvent;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = on_exit;

/// Does the part of start-up that would be unsafe inside a hook, whose caller may be `dlsym`,
/// `setenv` or `pthread_atfork` itself.
extern "C" fn on_load() {
    start_once();
    resolve_real_functions();
    interposition::detect_own_allocator();
    if !interposition::has_own_allocator() {
        extensions::install();
    }
    // While blocks are kept, even a small allocation that fails must be seen and tried again.
    if !retention::is_in_force() {
        size_limits::pass_small_calls_through(rules::min_size());
    }

    // This is how the program's descendants find the recording.
    if let Some(folder) = folder::created() {
        environment::set(settings::RECORDING, folder.bytes());
    }
    if rules::are_in_force() {
        prepare_placing();
    }
    if file::header().is_some() {
        prepare_logging();
    }
}

extern "C" fn on_exit() {
    retention::before_exit();
    treatment::before_exit();
    lifecycle::before_exit();
}

/// Looks up every function that we stand in front of. `dlsym` takes the loader's lock, and so must
/// not run later, inside a hook.
fn resolve_real_functions() {
    next::resolve_memory_functions();
    if interposition::reaches_our_hook(c"free") && interposition::reaches_our_hook(c"realloc") {
        bootstrap::serve_all_look_ups();
    }
    cpp::resolve_or_withdraw();
    affinity::resolve();
    processes::resolve();
    thread_creation::resolve();
    thread_names::resolve();
}

/// A plan may give parts of one mapping different memory policies, which splits it. The handlers
/// join the parts before a fork, since a child's could never be joined, and split them again after.
fn prepare_placing() {
    // SAFETY: the handlers live as long as the process.
    unsafe {
        libc::pthread_atfork(
            Some(mappings::before_fork),
            Some(mappings::after_fork_in_parent),
            None,
        );
    }
}

fn prepare_logging() {
    // SAFETY: the handlers live as long as the process.
    unsafe {
        libc::pthread_atfork(
            Some(lifecycle::before_fork),
            None,
            Some(lifecycle::after_fork_in_child),
        );
    }

    size_limits::skip_small_frees();
    // This takes the thread's *stream*, its way into the log, even if there is nothing to write.
    // Doing so logs the start of a child that was forked before the handlers were there.
    threads::with_stream(|stream| {
        if interposition::has_own_allocator() {
            stream.log(&RareEvent::OwnAllocator);
        }
    });
}

/// AddressSanitizer would otherwise refuse to start behind a preloaded library.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
