//! Takes one of our exports back, so that libraries loaded later bind as if it had never been there.

use crate::stack::elf::Image;
use crate::{next, sys};
use core::ffi::CStr;
use core::mem::MaybeUninit;

/// The symbol table entry for a function, and the start of its module.
pub fn symbol_at(function: usize) -> Option<(*mut libc::Elf64_Sym, u64)> {
    /// `RTLD_DL_SYMENT`
    const WANT_SYMBOL: i32 = 1;
    let (mut info, mut symbol) = (
        MaybeUninit::<libc::Dl_info>::uninit(),
        core::ptr::null_mut(),
    );
    // SAFETY: on success it has written one `Dl_info` and one pointer.
    unsafe {
        let is_found = libc::dladdr1(
            function as *const _,
            info.as_mut_ptr(),
            &mut symbol,
            WANT_SYMBOL,
        ) != 0;
        (is_found && !symbol.is_null())
            .then(|| (symbol.cast(), info.assume_init().dli_fbase as u64))
    }
}

/// The loader passes over a symbol whose value is 0.
pub fn withdraw(name: &CStr) -> Option<()> {
    let (symbol, module) = symbol_at(next::find(libc::RTLD_DEFAULT, name)?)?;
    let is_ours = |image: &Image| image.extent().contains(&(withdraw as *const () as u64));
    Image::of_library(module)
        .filter(is_ours)
        .filter(|image| image.is_read_only(symbol as u64))?;
    // SAFETY: the entry is in this library's own table, in a private page that holds no code.
    unsafe {
        let value = &raw mut (*symbol).st_value;
        let protect = |access: i32| {
            sys::call(
                libc::SYS_mprotect,
                [
                    value as usize & !(sys::PAGE - 1),
                    sys::PAGE,
                    access as usize,
                ],
            )
            .ok()
        };
        protect(libc::PROT_READ | libc::PROT_WRITE)?;
        value.write_volatile(0);
        protect(libc::PROT_READ).map(drop)
    }
}
