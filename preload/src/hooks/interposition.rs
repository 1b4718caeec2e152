//! Finds out whether the program's calls reach our hooks, and takes back a hook that is not wanted.
//!
//! Both use the loader's symbol tables and its lock, so they are only for the constructor.

use crate::runtime::arch::{self, PAGE_BYTES};
use crate::runtime::{next, sys};
use crate::stack::elf::LoadedElf;
use crate::stack::modules;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use libc::{Dl_info, Elf64_Sym};
use object::elf::SHN_UNDEF;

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
    if let Some(symbol) = DynamicSymbol::at(function) {
        // SAFETY: the symbol is in a module that stays loaded.
        let section = unsafe { (*symbol.entry).st_shndx };
        if section == SHN_UNDEF {
            return true;
        }
    }
    modules::same_module(function, address_in_this_library())
}

/// Takes back one of our exports, so that libraries loaded later bind as if it had never been
/// there.
///
/// If that cannot be done the hook stays, and passes its calls on.
pub fn withdraw(name: &CStr) {
    let Some(symbol) = own_export(name) else {
        return;
    };
    // SAFETY: the entry is in this library's own table.
    let value = unsafe { &raw mut (*symbol.entry).st_value };
    let page = arch::round_down_to_page(value as usize);

    // SAFETY: the page is private and holds no code, and it stays readable throughout.
    unsafe {
        if sys::protect(page, PAGE_BYTES, libc::PROT_READ | libc::PROT_WRITE).is_err() {
            return;
        }
        // The loader passes over a symbol whose value is 0.
        value.write_volatile(0);
        // A page that stays writable does no harm.
        _ = sys::protect(page, PAGE_BYTES, libc::PROT_READ);
    }
}

/// Returns the symbol to which `name` binds, if that is ours and lies in a read-only segment.
fn own_export(name: &CStr) -> Option<DynamicSymbol> {
    let symbol = DynamicSymbol::at(next::find_symbol(libc::RTLD_DEFAULT, name)?)?;
    let module = LoadedElf::of_library(symbol.module_start)?;

    let is_ours = module
        .extent()
        .contains(&(address_in_this_library() as u64));
    if !is_ours || !module.is_read_only(symbol.entry as u64) {
        return None;
    }
    Some(symbol)
}

fn address_in_this_library() -> usize {
    address_in_this_library as *const () as usize
}

/// A function's entry in the symbol table that the loader uses.
struct DynamicSymbol {
    entry: *mut Elf64_Sym,
    /// Where the module that has the table is loaded.
    module_start: u64,
}

impl DynamicSymbol {
    fn at(function: usize) -> Option<DynamicSymbol> {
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
        if found == 0 || entry.is_null() {
            return None;
        }

        // SAFETY: the call has succeeded, and so has written it.
        let info = unsafe { info.assume_init() };
        Some(DynamicSymbol {
            entry: entry.cast(),
            module_start: info.dli_fbase as u64,
        })
    }
}
