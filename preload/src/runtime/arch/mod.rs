//! Everything that depends on the instruction set or on the page size. Only x86-64 is built.

mod cpu;
mod entry;
mod pages;
mod sanitizers;
mod signals;
mod thread_pointer;

use core::ffi::CStr;
pub use cpu::{call_on_stack, current_frame, cycle_counter, syscall};
pub use entry::Caller;
pub(crate) use entry::{hook_then_jump, hook_with_caller};
pub use pages::{
    ADDRESS_LIMIT, HUGE_PAGE_BYTES, PAGE_BYTES, holds_huge_page, is_page_aligned, kernel_page_size,
    pages_inside, round_down_to_page, round_up_to_page,
};
pub use sanitizers::has_sanitizer;
pub use signals::{SignalAction, interrupted_frame, interrupted_registers, signal_frame_bytes};
pub use thread_pointer::{
    THREAD_STORAGE_BYTES, thread_locals_extent, thread_pointer, thread_storage, top_of_glibc_stack,
};

/// Returns words as the log stores them, which is in little-endian order, without copying them.
pub fn little_endian_bytes(words: &[u64]) -> &[u8] {
    // SAFETY: these are the same bytes, and x86-64 keeps them in that order.
    unsafe { core::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}

/// Returns the version that glibc gives one of malloc's family, or `None` for any other function.
pub fn version_of_heap_function(name: &CStr) -> Option<&'static CStr> {
    match name.to_bytes() {
        b"aligned_alloc" => Some(c"GLIBC_2.16"),
        b"malloc"
        | b"free"
        | b"calloc"
        | b"realloc"
        | b"posix_memalign"
        | b"memalign"
        | b"valloc"
        | b"pvalloc"
        | b"malloc_usable_size" => Some(c"GLIBC_2.2.5"),
        _ => None,
    }
}

/// The two versions that glibc has of a function whose arguments have changed.
pub struct ChangedFunction {
    /// The version that only very old programs call.
    pub obsolete: &'static CStr,
    /// The version whose arguments our hook has.
    pub current: &'static CStr,
}

/// Returns `None` unless the arguments of this function, which we hook, have changed.
pub fn changed_function(name: &CStr) -> Option<ChangedFunction> {
    let sets_affinity = matches!(
        name.to_bytes(),
        b"sched_setaffinity" | b"pthread_setaffinity_np"
    );
    sets_affinity.then_some(ChangedFunction {
        obsolete: c"GLIBC_2.3.3",
        current: c"GLIBC_2.3.4",
    })
}
