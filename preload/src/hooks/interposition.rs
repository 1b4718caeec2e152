//! Finds out whether the program's calls reach our hooks, takes back a hook that is not wanted,
//! and puts in those that are not exported.
//!
//! These use the loader's symbol tables and its lock, so they are only for the constructor.

use crate::runtime::arch::{self, PAGE_BYTES};
use crate::runtime::{next, sys};
use crate::stack::dynamic::Symbol;
use crate::stack::elf::LoadedElf;
use crate::stack::modules;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use libc::{Dl_info, Elf64_Sym};
use object::elf::SHN_UNDEF;

unsafe extern "C" {
    /// The linker puts this at the start of this library.
    static __ehdr_start: u8;
}

static HAS_OWN_ALLOCATOR: AtomicBool = AtomicBool::new(false);

/// Returns whether the program's calls go to another malloc than our hook: one that is inside the
/// executable, or that was preloaded before us.
pub fn has_own_allocator() -> bool {
    HAS_OWN_ALLOCATOR.load(Relaxed)
}

/// Works out the answer for [`has_own_allocator`].
pub fn detect_own_allocator() {
    HAS_OWN_ALLOCATOR.store(!reaches_our_hook(c"malloc"), Relaxed);
}

/// Tells whether the program's calls to a function come to this library first.
pub fn reaches_our_hook(name: &CStr) -> bool {
    let Some(function) = next::find_symbol(libc::RTLD_DEFAULT, name) else {
        return false;
    };

    // An executable that takes a function's address has an undefined symbol for it, at a stub that
    // leads to us.
    if symbol_at(function).is_some_and(|symbol| symbol.st_shndx == SHN_UNDEF) {
        return true;
    }
    modules::same_module(function, address_in_this_library())
}

/// Takes back one of our exports, so that libraries loaded later bind as if it had never been
/// there.
///
/// If that cannot be done the hook stays, and passes its calls on.
pub fn withdraw(name: &CStr) {
    if let Some(own) = LoadedElf::of_library(&raw const __ehdr_start as u64)
        && let Some(symbol) = name.to_str().ok().and_then(|name| own.exported(name))
    {
        // The loader passes over a symbol whose value is 0.
        set_value(own, symbol, 0);
    }
}

/// Has whatever is bound to one of a module's symbols from now on get `hook` instead.
pub fn redirect(module: LoadedElf, symbol: &Symbol, hook: u64) {
    set_value(module, symbol, hook.wrapping_sub(module.bias));
}

/// Goes through what the other modules have been bound to in `provider`, and puts in any hook that
/// `hook_for` has for such a function.
pub fn rebind(provider: LoadedElf, hook_for: impl Fn(u64) -> Option<u64>) {
    let provided = provider.extent();
    let others = modules::known().filter(|module| module.extent() != provided);
    for module in others.filter_map(|module| module.elf()) {
        for word in module.bound_words().filter(|word| word.is_multiple_of(8)) {
            // SAFETY: the loader has written the word, which is aligned and in a loaded module.
            let function = unsafe { (word as *const u64).read_volatile() };
            if provided.contains(&function)
                && let Some(hook) = hook_for(function)
            {
                overwrite(module, word, hook);
            }
        }
    }
}

fn set_value(module: LoadedElf, symbol: &Symbol, value: u64) {
    overwrite(module, &raw const symbol.st_value as u64, value);
}

/// Changes a word that the loader uses in a module. If that cannot be done, it stays as it is.
fn overwrite(module: LoadedElf, word: u64, value: u64) {
    let Some(protection) = module.protection_at(word) else {
        return;
    };
    let page = arch::round_down_to_page(word as usize);
    // SAFETY: the page is private, and all that could be done with it before still can throughout.
    unsafe {
        if sys::protect(page, PAGE_BYTES, protection | libc::PROT_WRITE).is_err() {
            return;
        }
        (word as *mut u64).write_volatile(value);
        // A page that stays writable does no harm.
        _ = sys::protect(page, PAGE_BYTES, protection);
    }
}

fn address_in_this_library() -> usize {
    address_in_this_library as *const () as usize
}

/// Returns the entry of the function at this address, in the symbol table that the loader uses.
fn symbol_at(function: usize) -> Option<&'static Elf64_Sym> {
    const RTLD_DL_SYMENT: i32 = 1;

    let mut info = MaybeUninit::<Dl_info>::uninit();
    let mut entry = core::ptr::null_mut();
    // SAFETY: it writes at most one `Dl_info` and one pointer.
    let found = unsafe {
        libc::dladdr1(
            function as *const _,
            info.as_mut_ptr(),
            &mut entry,
            RTLD_DL_SYMENT,
        )
    };
    // SAFETY: the entry is null, or is in a module that stays loaded.
    unsafe { entry.cast::<Elf64_Sym>().as_ref() }.filter(|_| found != 0)
}
