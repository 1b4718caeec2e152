//! The thread pointer, and what lies around it.
//!
//! It points at glibc's control block for the thread. The thread-local variables of the modules
//! that the program starts with lie just below it, and so does this library's own storage.

use super::pages::PAGE_BYTES;
use core::arch::{asm, global_asm};
use core::ops::Range;

/// The size of the storage that this library has in each thread.
pub const THREAD_STORAGE_BYTES: usize = 128;

// `thread_local!` in a shared library goes through `__tls_get_addr`, which can call malloc.
global_asm!(
    ".section .tbss.memprof_local,\"awT\",@nobits",
    ".globl memprof_local",
    ".hidden memprof_local",
    ".type memprof_local,@object",
    ".balign 16",
    "memprof_local: .zero {bytes}",
    ".text",
    bytes = const THREAD_STORAGE_BYTES,
);

/// Returns this thread's storage, which is aligned to 16 bytes and starts as zeros.
#[inline(always)]
pub fn thread_storage() -> *mut u8 {
    let address;
    // SAFETY: this is the ELF ABI's initial-exec sequence. It reads only the thread pointer and an
    // offset that the loader has set.
    unsafe {
        asm!(
            "mov {0}, fs:0",
            "add {0}, [rip + memprof_local@GOTTPOFF]",
            out(reg) address,
            options(nostack, pure, nomem),
        );
    }
    address
}

/// Returns the address of this thread's control block.
pub fn thread_pointer() -> u64 {
    let address;
    // SAFETY: the ABI keeps the block's own address in its first word.
    unsafe { asm!("mov {}, fs:0", out(reg) address, options(nostack, pure, nomem)) };
    address
}

/// Returns the addresses of this thread's control block and of its thread-local variables, which
/// take `variable_bytes`.
pub fn thread_locals_extent(variable_bytes: u64) -> Range<u64> {
    /// This is about the size of glibc's `struct pthread`, which varies between its versions.
    const CONTROL_BLOCK_BYTES: u64 = 2304;
    thread_pointer() - variable_bytes..thread_pointer() + CONTROL_BLOCK_BYTES
}

/// Returns the top of this thread's stack, if glibc mapped it: it puts the control block there.
pub fn top_of_glibc_stack() -> u64 {
    thread_pointer().next_multiple_of(PAGE_BYTES as u64)
}
