//! The hooks for C++'s `new` and `delete`.
//!
//! The operators of jemalloc, tcmalloc and mimalloc do not call malloc, so they are logged here.
//! With any other allocator these hooks are *withdrawn* at start-up: their symbols are hidden from
//! the loader, so that they do not replace a plugin's own operators. They still serve whatever
//! was bound to them before that.
//!
//! Every form of the operators has at most three integer arguments, and ignores any that it does
//! not have. So one hook passes three on, whatever they are.

use super::retained_heap::Request;
use super::{heap, heap_calls, interposition};
use crate::placement::retention::{self, BlockForm, DeleteFunction, UnsizedDelete};
use crate::process::allocator;
use crate::runtime::arch::{Caller, hook_with_caller};
use crate::runtime::next::{self, NextFunction, c_name};
use crate::runtime::{sys, this_thread};
use core::ffi::{CStr, c_void};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

type NewFunction = unsafe extern "C-unwind" fn(usize, usize, usize) -> *mut c_void;

/// The real definition of one form of `new` or `delete`.
struct RealOperator<F> {
    function: NextFunction<F>,
    /// Whether it is in the allocator's library, and so bypasses malloc and free.
    is_the_allocators: AtomicBool,
}

impl<F: Copy> RealOperator<F> {
    /// # Safety
    /// The operator called `name` must be callable as an `F`.
    const unsafe fn new(name: &'static CStr) -> Self {
        RealOperator {
            // SAFETY: the caller vouches for the type.
            function: unsafe { NextFunction::new(name) },
            is_the_allocators: AtomicBool::new(false),
        }
    }

    /// Looks the operator up, and withdraws our hook for it unless it is the allocator's.
    fn resolve_or_withdraw(&self) {
        if self.function.address().is_some_and(allocator::defines) {
            self.is_the_allocators.store(true, Relaxed);
        } else {
            interposition::withdraw(self.function.name());
        }
    }
}

/// How a form of `new` aligns its blocks.
#[derive(Clone, Copy)]
enum NewAlignment {
    /// It aligns them as malloc does.
    Usual,
    /// Its second argument is the alignment.
    Given,
}

/// One form of `new`.
struct NewOperator {
    real: RealOperator<NewFunction>,
    alignment: NewAlignment,
    /// The form that does the same but returns null for failure, which may be this one.
    nothrow: &'static NewOperator,
    /// The form of `delete` that goes with it and takes no size.
    delete: &'static RealOperator<DeleteFunction>,
}

impl NewOperator {
    /// Returns what a call asks for. `second` is its second argument.
    #[inline(always)]
    fn request(&self, size: usize, second: usize) -> Request {
        let alignment = match self.alignment {
            NewAlignment::Usual => BlockForm::PLAIN.alignment,
            NewAlignment::Given => second,
        };
        let delete = Some(UnsizedDelete(&self.delete.function));
        Request::of_form(size, BlockForm { alignment, delete })
    }
}

#[inline(always)]
fn on_new(
    operator: &NewOperator,
    size: usize,
    second: usize,
    third: usize,
    caller: Caller,
) -> *mut c_void {
    let Some(real) = operator.real.function.get() else {
        return stand_in_for_new(operator, size, second, third, caller);
    };

    // SAFETY: these are the program's arguments. `bad_alloc` may unwind through us.
    let call_real = move || unsafe { real(size, second, third) };
    if !operator.real.is_the_allocators.load(Relaxed) {
        return call_real();
    }

    if retention::is_in_force()
        && let Some(block) = new_without_throwing(operator, size, second, caller)
    {
        return block.as_ptr();
    }
    heap_calls::allocate(operator.request(size, second), caller, call_real)
}

/// Tries the form of `new` that does not throw. An exception would pass us by, and the blocks that
/// a plan is keeping would not be given back for a second try.
#[inline(never)]
fn new_without_throwing(
    operator: &NewOperator,
    size: usize,
    second: usize,
    caller: Caller,
) -> Option<NonNull<c_void>> {
    /// It stands in for `std::nothrow`, which is empty.
    static NOTHROW: u8 = 0;

    let nothrow = &operator.nothrow.real;
    if core::ptr::eq(operator, operator.nothrow) || !nothrow.is_the_allocators.load(Relaxed) {
        return None;
    }
    let real = nothrow.function.get()?;

    let tag = &raw const NOTHROW as usize;
    let alignment_or_tag = match operator.alignment {
        NewAlignment::Usual => tag,
        NewAlignment::Given => second,
    };
    // SAFETY: these are the program's arguments, and then the tag that this form takes.
    let call_real = move || unsafe { real(size, alignment_or_tag, tag) };
    NonNull::new(heap_calls::allocate(
        operator.request(size, second),
        caller,
        call_real,
    ))
}

/// Does what `new` does, in a program that started with no C++ library.
#[cold]
fn stand_in_for_new(
    operator: &NewOperator,
    size: usize,
    second: usize,
    third: usize,
    caller: Caller,
) -> *mut c_void {
    // Even an object of no bytes must have an address of its own.
    let bytes = size.max(1);
    // A program with its *own* allocator is one whose calls to malloc never reach our hook.
    let block = if interposition::has_own_allocator() {
        match operator.alignment {
            // SAFETY: it is a plain call to the program's own allocator.
            NewAlignment::Usual => unsafe { libc::malloc(bytes) },
            // SAFETY: it is a plain call to the program's own allocator.
            NewAlignment::Given => unsafe { libc::memalign(second, bytes) },
        }
    } else {
        match operator.alignment {
            NewAlignment::Usual => heap::on_malloc(bytes, caller),
            NewAlignment::Given => heap::on_memalign(second, bytes, caller),
        }
    };

    // Only the real operator can run the new-handler and throw.
    if block.is_null()
        && let Some(real) = find_late_new(operator.real.function.name())
    {
        // SAFETY: these are the program's arguments.
        return unsafe { real(size, second, third) };
    }
    block
}

/// Looks for a form of `new` in a C++ library that has been loaded since the program started.
///
/// This takes the loader's lock, but only when memory has run out, and then there is no other
/// way to throw.
fn find_late_new(name: &CStr) -> Option<NewFunction> {
    let _not_logged = this_thread::enter_allocator();
    for library in [c"libstdc++.so.6", c"libc++.so.1"] {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
        // SAFETY: with `RTLD_NOLOAD` it only finds a library that is already loaded.
        let handle = sys::keeping_errno(|| unsafe { libc::dlopen(library.as_ptr(), flags) });
        if !handle.is_null()
            && let Some(address) = next::find_symbol(handle, name)
        {
            // SAFETY: the symbol is a form of `new`.
            return Some(unsafe { core::mem::transmute::<usize, NewFunction>(address) });
        }
    }
    None
}

#[inline(always)]
fn on_delete(
    operator: &RealOperator<DeleteFunction>,
    block: *mut c_void,
    second: usize,
    third: usize,
    caller: Caller,
) {
    let Some(real) = operator.function.get() else {
        stand_in_for_delete(block, caller);
        return;
    };

    // SAFETY: these are the program's arguments.
    let call_real = || unsafe { real(block, second, third) };
    if operator.is_the_allocators.load(Relaxed) {
        heap_calls::release(block, call_real);
    } else {
        call_real();
    }
}

/// Does what `delete` does, in a program that started with no C++ library.
#[inline(always)]
fn stand_in_for_delete(block: *mut c_void, caller: Caller) {
    if interposition::has_own_allocator() {
        // SAFETY: the stand-in for `new` got the block from the program's own malloc.
        unsafe { libc::free(block) };
    } else {
        heap::on_free(block, caller);
    }
}

/// Exports a hook for each mangled name, from a module of that name.
macro_rules! operator_hooks {
    (
        new { $($new:ident: $alignment:ident, else $nothrow:ident, freed by $freer:ident;)* }
        delete { $($delete:ident,)* }
    ) => {
        $(
            #[allow(non_snake_case)]
            mod $new {
                use super::*;

                pub(super) static OPERATOR: NewOperator = NewOperator {
                    // SAFETY: the type covers every form of `new`.
                    real: unsafe { RealOperator::new(c_name!($new)) },
                    alignment: NewAlignment::$alignment,
                    nothrow: &super::$nothrow::OPERATOR,
                    delete: &super::$freer::OPERATOR,
                };

                hook_with_caller!($new(size, second, third) => hook);

                extern "C-unwind" fn hook(
                    size: usize,
                    second: usize,
                    third: usize,
                    caller: Caller,
                ) -> *mut c_void {
                    on_new(&OPERATOR, size, second, third, caller)
                }
            }
        )*

        $(
            #[allow(non_snake_case)]
            mod $delete {
                use super::*;

                pub(super) static OPERATOR: RealOperator<DeleteFunction> =
                    // SAFETY: the type covers every form of `delete`.
                    unsafe { RealOperator::new(c_name!($delete)) };

                hook_with_caller!($delete(block, second, third) => hook);

                extern "C" fn hook(
                    block: *mut c_void,
                    second: usize,
                    third: usize,
                    caller: Caller,
                ) {
                    on_delete(&OPERATOR, block, second, third, caller);
                }
            }
        )*

        /// Looks every operator up, and withdraws our hooks for those that are not the allocator's.
        pub fn resolve_or_withdraw() {
            $($new::OPERATOR.real.resolve_or_withdraw();)*
            $($delete::OPERATOR.resolve_or_withdraw();)*
        }
    };
}

// `nw` is `new` and `na` is `new[]`; `dl` is `delete` and `da` is `delete[]`. The arguments follow:
// `Pv` is a pointer and `m` is a size. After `else` comes the form that does not throw.
operator_hooks! {
    new {
        _Znwm: Usual, else _ZnwmRKSt9nothrow_t, freed by _ZdlPv;
        _Znam: Usual, else _ZnamRKSt9nothrow_t, freed by _ZdaPv;
        _ZnwmRKSt9nothrow_t: Usual, else _ZnwmRKSt9nothrow_t, freed by _ZdlPv;
        _ZnamRKSt9nothrow_t: Usual, else _ZnamRKSt9nothrow_t, freed by _ZdaPv;
        _ZnwmSt11align_val_t: Given,
            else _ZnwmSt11align_val_tRKSt9nothrow_t, freed by _ZdlPvSt11align_val_t;
        _ZnamSt11align_val_t: Given,
            else _ZnamSt11align_val_tRKSt9nothrow_t, freed by _ZdaPvSt11align_val_t;
        _ZnwmSt11align_val_tRKSt9nothrow_t: Given,
            else _ZnwmSt11align_val_tRKSt9nothrow_t, freed by _ZdlPvSt11align_val_t;
        _ZnamSt11align_val_tRKSt9nothrow_t: Given,
            else _ZnamSt11align_val_tRKSt9nothrow_t, freed by _ZdaPvSt11align_val_t;
    }
    delete {
        _ZdlPv,
        _ZdaPv,
        _ZdlPvm,
        _ZdaPvm,
        _ZdlPvRKSt9nothrow_t,
        _ZdaPvRKSt9nothrow_t,
        _ZdlPvSt11align_val_t,
        _ZdaPvSt11align_val_t,
        _ZdlPvmSt11align_val_t,
        _ZdaPvmSt11align_val_t,
        _ZdlPvSt11align_val_tRKSt9nothrow_t,
        _ZdaPvSt11align_val_tRKSt9nothrow_t,
    }
}
