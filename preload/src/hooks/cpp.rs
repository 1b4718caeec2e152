//! C++ `new` and `delete`.
//!
//! Those of jemalloc, tcmalloc and mimalloc do not call malloc, so they are logged here. With any other allocator
//! these hooks are withdrawn at start-up, or they would take the place of a plugin's own operators. They still serve
//! whatever was bound to them before that.

use super::heap::{self, Block};
use crate::arch::Caller;
use crate::next::{self, Next, c_name};
use crate::thread;
use core::ffi::CStr;

/// Every form passes at most three integer arguments, and ignores any that it does not have.
type New = unsafe extern "C-unwind" fn(usize, usize, usize) -> Block;
type Delete = unsafe extern "C" fn(Block, usize, usize);

struct NewForm {
    next: Next<New>,
    name: &'static CStr,
    is_aligned: bool,
}

#[inline(always)]
fn new(form: &NewForm, arguments: [usize; 3], caller: Caller) -> Block {
    let [size, second, third] = arguments;
    let Some(real) = form.next.get() else {
        return stand_in_for_new(form, arguments, caller);
    };
    // SAFETY: these are the program's arguments. `bad_alloc` unwinds through us, dropping the guard on its way.
    let call = || unsafe { real(size, second, third) };
    if form.next.is_the_allocators() {
        heap::allocating(size, caller, call)
    } else {
        call()
    }
}

#[cold]
fn stand_in_for_new(form: &NewForm, [size, second, third]: [usize; 3], caller: Caller) -> Block {
    let block = match (super::has_own_allocator(), form.is_aligned) {
        (false, false) => heap::on_malloc(size.max(1), caller),
        (false, true) => heap::on_memalign(second, size.max(1), caller),
        // SAFETY: plain calls to the program's own allocator.
        (true, aligned) => unsafe {
            if aligned {
                libc::memalign(second, size.max(1))
            } else {
                libc::malloc(size.max(1))
            }
        },
    };
    // Only the real operator can run the new-handler and throw.
    match block.is_null().then(|| late_operator(form.name)).flatten() {
        // SAFETY: the symbol is this very form of the operator.
        Some(real) => unsafe { core::mem::transmute::<usize, New>(real)(size, second, third) },
        None => block,
    }
}

fn late_operator(name: &CStr) -> Option<usize> {
    [c"libstdc++.so.6", c"libc++.so.1"]
        .into_iter()
        .find_map(|library| {
            // SAFETY: with `RTLD_NOLOAD` it only finds a library that is already loaded.
            let handle =
                unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
            (!handle.is_null()).then(|| next::find(handle, name))?
        })
}

#[inline(always)]
fn delete(next: &Next<Delete>, block: Block, second: usize, third: usize, caller: Caller) {
    match next.get() {
        Some(real) => {
            let _inside = next.is_the_allocators().then(|| {
                heap::before_free(block);
                thread::local().enter_allocator()
            });
            // SAFETY: these are the program's arguments.
            unsafe { real(block, second, third) }
        }
        // SAFETY: the stand-in for `new` got the block from the program's own malloc.
        None if super::has_own_allocator() => unsafe { libc::free(block) },
        None => heap::on_free(block, caller),
    }
}

macro_rules! operators {
    (new: $($new:ident $aligned:literal),*; delete: $($delete:ident),*) => {
        $(#[allow(non_snake_case)]
        mod $new {
            use super::*;
            const NAME: &CStr = c_name!($new);
            // SAFETY: `New` covers every form.
            pub static FORM: NewForm = NewForm { next: unsafe { Next::new(NAME) }, name: NAME, is_aligned: $aligned };
            hook_with_caller!($new, 3, hook);
            extern "C-unwind" fn hook(size: usize, second: usize, third: usize, caller: Caller) -> Block {
                new(&FORM, [size, second, third], caller)
            }
        })*
        $(#[allow(non_snake_case)]
        mod $delete {
            use super::*;
            // SAFETY: `Delete` covers every form.
            pub static NEXT: Next<Delete> = unsafe { Next::new(c_name!($delete)) };
            hook_with_caller!($delete, 3, hook);
            extern "C" fn hook(block: Block, second: usize, third: usize, caller: Caller) {
                delete(&NEXT, block, second, third, caller);
            }
        })*

        pub fn resolve() {
            $($new::FORM.next.keep_hook_if_the_allocators();)*
            $($delete::NEXT.keep_hook_if_the_allocators();)*
        }
    };
}

operators! {
    new: _Znwm false, _Znam false, _ZnwmRKSt9nothrow_t false, _ZnamRKSt9nothrow_t false,
        _ZnwmSt11align_val_t true, _ZnamSt11align_val_t true,
        _ZnwmSt11align_val_tRKSt9nothrow_t true, _ZnamSt11align_val_tRKSt9nothrow_t true;
    delete: _ZdlPv, _ZdaPv, _ZdlPvm, _ZdaPvm, _ZdlPvRKSt9nothrow_t, _ZdaPvRKSt9nothrow_t,
        _ZdlPvSt11align_val_t, _ZdaPvSt11align_val_t, _ZdlPvmSt11align_val_t, _ZdaPvmSt11align_val_t,
        _ZdlPvSt11align_val_tRKSt9nothrow_t, _ZdaPvSt11align_val_tRKSt9nothrow_t
}
