//! The exported functions. Each passes the call on unchanged and logs what it did.

mod annotations;
mod bootstrap;
mod cpp;
pub mod heap;
mod mappings;
mod processes;
pub mod signal_stack;
pub mod threads;

use crate::log::Stream;
use crate::next;
use crate::stack::modules;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use memprof_trace::log::event::Rare;

pub fn resolve_all() {
    heap::resolve();
    cpp::resolve();
    mappings::resolve();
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
        stream.rare(&Rare::OwnAllocator);
    }
}

fn malloc_is_ours() -> bool {
    /// `RTLD_DL_SYMENT`
    const WANT_SYMBOL: i32 = 1;
    let Some(malloc) = next::find(libc::RTLD_DEFAULT, c"malloc") else { return false };
    let (mut info, mut symbol) = (core::mem::MaybeUninit::uninit(), core::ptr::null_mut());
    // SAFETY: it writes one `Dl_info`, and a pointer to a symbol of a module that stays loaded.
    let is_stub = unsafe {
        libc::dladdr1(malloc as *const _, info.as_mut_ptr(), &mut symbol, WANT_SYMBOL) != 0
            && symbol.cast::<libc::Elf64_Sym>().as_ref().is_some_and(|symbol| symbol.st_shndx == 0)
    };
    // An executable that takes malloc's address has an undefined symbol for it, at a stub that leads to us.
    is_stub || modules::same_module(malloc, malloc_is_ours as *const () as usize)
}
