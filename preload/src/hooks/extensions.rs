//! The hooks for what an allocator offers besides malloc's family, such as `mallocx`.
//!
//! Programs ask whether these functions exist, to learn which allocator they have. So this library
//! exports none of them. At start-up, the real allocator's own symbols are pointed at the hooks.
//!
//! Each has at most four integer arguments, so one hook passes four on, whatever they are.

use super::retained_heap::Request;
use super::{heap_calls, interposition, resizing};
use crate::runtime::arch::{Caller, hook_with_caller};
use crate::runtime::next::MALLOC;
use crate::stack::modules;
use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use object::elf::STT_FUNC;

type Arguments = [usize; 4];
/// The forms of `new` among them may throw.
type RealFunction = unsafe extern "C-unwind" fn(usize, usize, usize, usize) -> *mut c_void;

/// Which arguments give the size of a block.
#[derive(Clone, Copy)]
enum Size {
    At(usize),
    /// It is the product of the argument at this position and the next.
    ProductAt(usize),
}

impl Size {
    #[inline(always)]
    fn of(self, arguments: Arguments) -> usize {
        let at = |position: usize| arguments.get(position).copied().unwrap_or(0);
        match self {
            Size::At(position) => at(position),
            Size::ProductAt(position) => at(position).saturating_mul(at(position + 1)),
        }
    }
}

/// What a function does. One that takes a block takes it first.
#[derive(Clone, Copy)]
enum Effect {
    Allocates(Size),
    /// It stores the block where its first argument points, and returns 0 or an error.
    AllocatesInto(Size),
    Resizes(Size),
    /// It resizes a block without moving it, as far as it can, and returns the size that it got.
    ResizesInPlace(Size),
    Frees,
}

struct Extension {
    name: &'static str,
    hook: unsafe extern "C" fn(),
    /// The allocator's function. It is set before anything can reach the hook.
    real: AtomicU64,
}

#[inline(always)]
fn call(
    extension: &Extension,
    effect: Effect,
    arguments: Arguments,
    caller: Caller,
) -> *mut c_void {
    let [first, second, third, fourth] = arguments;
    // SAFETY: the address is the allocator's function's, and these are the program's arguments.
    let real = move || unsafe {
        let real = core::mem::transmute::<u64, RealFunction>(extension.real.load(Relaxed));
        real(first, second, third, fourth)
    };
    // Flags may ask for anything, so no kept block may serve. An alignment of 0 sees to that.
    let request = |size: Size| Request::aligned(size.of(arguments), 0);
    let old = first as *mut c_void;
    let result = &Cell::new(null_mut());

    match effect {
        Effect::Allocates(size) => return heap_calls::allocate(request(size), caller, real),
        Effect::Resizes(size) => return resizing::resize_by(real, old, size.of(arguments), caller),
        Effect::Frees => heap_calls::release(old, || result.set(real())),
        Effect::AllocatesInto(size) => {
            heap_calls::allocate(request(size), caller, move || {
                result.set(real());
                if result.get() as c_int != 0 {
                    return null_mut();
                }
                // SAFETY: the allocator has just written it.
                unsafe { *(first as *const *mut c_void) }
            });
        }
        Effect::ResizesInPlace(size) => {
            let size = size.of(arguments);
            let as_realloc = move || {
                result.set(real());
                if result.get() as usize >= size {
                    old
                } else {
                    null_mut()
                }
            };
            resizing::resize_by(as_realloc, old, size, caller);
        }
    }
    result.get()
}

/// Defines a hook for each name, in a module of that name, and a list of them all.
macro_rules! extensions {
    ($($effect:expr => $($name:ident),+;)*) => {
        $($(
            mod $name {
                use super::*;

                pub(super) static EXTENSION: Extension = Extension {
                    name: stringify!($name),
                    hook: entry,
                    real: AtomicU64::new(0),
                };

                hook_with_caller!(private entry => hook);

                extern "C-unwind" fn hook(
                    first: usize,
                    second: usize,
                    third: usize,
                    fourth: usize,
                    caller: Caller,
                ) -> *mut c_void {
                    call(&EXTENSION, $effect, [first, second, third, fourth], caller)
                }
            }
        )+)*

        static ALL: &[&Extension] = &[$($(&$name::EXTENSION,)+)*];
    };
}

extensions! {
    // C23
    Effect::Frees => free_sized, free_aligned_sized;

    // jemalloc
    Effect::Allocates(Size::At(0)) => mallocx;
    Effect::Resizes(Size::At(1)) => rallocx;
    Effect::ResizesInPlace(Size::At(1)) => xallocx;
    Effect::Frees => dallocx, sdallocx;

    // tcmalloc
    Effect::Allocates(Size::At(0)) =>
        tc_malloc, tc_malloc_skip_new_handler, tc_valloc, tc_pvalloc, tc_new, tc_newarray,
        tc_new_nothrow, tc_newarray_nothrow, tc_new_aligned, tc_newarray_aligned,
        tc_new_aligned_nothrow, tc_newarray_aligned_nothrow;
    Effect::Allocates(Size::At(1)) => tc_memalign;
    Effect::Allocates(Size::ProductAt(0)) => tc_calloc;
    Effect::AllocatesInto(Size::At(2)) => tc_posix_memalign;
    Effect::Resizes(Size::At(1)) => tc_realloc;
    Effect::Frees =>
        tc_free, tc_cfree, tc_free_sized, tc_free_aligned_sized, tc_delete, tc_deletearray,
        tc_delete_nothrow, tc_deletearray_nothrow, tc_delete_sized, tc_deletearray_sized,
        tc_delete_aligned, tc_deletearray_aligned, tc_delete_aligned_nothrow,
        tc_deletearray_aligned_nothrow, tc_delete_sized_aligned, tc_deletearray_sized_aligned;

    // mimalloc
    Effect::Allocates(Size::At(0)) =>
        mi_malloc, mi_zalloc, mi_malloc_small, mi_zalloc_small, mi_malloc_aligned,
        mi_zalloc_aligned, mi_malloc_aligned_at, mi_zalloc_aligned_at, mi_valloc, mi_pvalloc,
        mi_new, mi_new_nothrow, mi_new_aligned, mi_new_aligned_nothrow;
    Effect::Allocates(Size::At(1)) => mi_memalign, mi_aligned_alloc;
    Effect::Allocates(Size::ProductAt(0)) =>
        mi_calloc, mi_mallocn, mi_calloc_aligned, mi_calloc_aligned_at, mi_new_n;
    Effect::AllocatesInto(Size::At(2)) => mi_posix_memalign;
    Effect::Resizes(Size::At(1)) =>
        mi_realloc, mi_rezalloc, mi_realloc_aligned, mi_rezalloc_aligned, mi_realloc_aligned_at,
        mi_rezalloc_aligned_at, mi_expand, mi_new_realloc;
    Effect::Resizes(Size::ProductAt(1)) =>
        mi_reallocn, mi_recalloc, mi_reallocarray, mi_recalloc_aligned, mi_new_reallocn;
    Effect::Frees => mi_free, mi_free_size, mi_free_aligned, mi_free_size_aligned;
}

/// Hooks those of the functions that the real allocator has. The modules must be known.
pub fn install() {
    let malloc = MALLOC.address().unwrap_or(0) as u64;
    let Some(allocator) = modules::containing(malloc).and_then(|module| module.elf()) else {
        return;
    };

    let mut has_any = false;
    for extension in ALL {
        if let Some(symbol) = allocator.exported(extension.name)
            && symbol.st_type() == STT_FUNC
        {
            extension.real.store(allocator.address_of(symbol), Relaxed);
            interposition::redirect(allocator, symbol, extension.hook as usize as u64);
            has_any = true;
        }
    }
    if has_any {
        interposition::rebind(allocator, |function| {
            let extension = ALL
                .iter()
                .find(|extension| extension.real.load(Relaxed) == function)?;
            Some(extension.hook as usize as u64)
        });
    }
}
