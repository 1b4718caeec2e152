//! The exported functions. Each passes the call on unchanged and logs what it did.

mod annotations;
mod bootstrap;
mod cpp;
pub mod heap;
mod mappings;
mod processes;
pub mod signal_stack;
pub mod threads;
pub mod withdraw;

use crate::log::Stream;
use crate::next;
use crate::stack::modules;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use memprof_trace::log::event::RareEvent;

/// These always exist, so looking them up does not allocate.
pub fn resolve_memory_functions() {
    heap::resolve();
    mappings::resolve();
}

pub fn resolve_all() {
    resolve_memory_functions();
    cpp::resolve();
    processes::resolve_all();
    threads::resolve();
    HAS_OWN_ALLOCATOR.store(!malloc_is_ours(), Relaxed);
}

static HAS_OWN_ALLOCATOR: AtomicBool = AtomicBool::new(false);

fn has_own_allocator() -> bool {
    HAS_OWN_ALLOCATOR.load(Relaxed)
}

/// An allocator inside the executable, or preloaded before us, gets the program's calls first.
pub fn check_interposition(stream: &mut Stream) {
    heap::skip_small_frees();
    if has_own_allocator() {
        stream.rare(&RareEvent::OwnAllocator);
    }
}

fn malloc_is_ours() -> bool {
    let Some(malloc) = next::find(libc::RTLD_DEFAULT, c"malloc") else {
        return false;
    };
    // An executable that takes malloc's address has an undefined symbol for it, at a stub that leads to us.
    // SAFETY: the symbol is in a module that stays loaded.
    let is_stub =
        withdraw::symbol_at(malloc).is_some_and(|(symbol, _)| unsafe { (*symbol).st_shndx } == 0);
    is_stub || modules::same_module(malloc, malloc_is_ours as *const () as usize)
}

/// AddressSanitizer would otherwise refuse to start behind a preloaded library.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const core::ffi::c_char {
    c"verify_asan_link_order=0".as_ptr()
}
