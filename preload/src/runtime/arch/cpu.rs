//! The few things that need an instruction of their own.

use core::arch::asm;
use memprof_unwind::FrameRegisters;

/// Returns the time-stamp counter.
#[inline(always)]
pub fn cycle_counter() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// Makes a system call. It returns a negated error number on failure, and leaves `errno` alone.
///
/// # Safety
/// The arguments must be valid for that system call. Those that are left out are 0.
#[inline]
pub unsafe fn syscall<const N: usize>(number: i64, arguments: [usize; N]) -> isize {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the caller vouches for the arguments, and the kernel clobbers only rcx and r11.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") argument(0),
            in("rsi") argument(1),
            in("rdx") argument(2),
            in("r10") argument(3),
            in("r8") argument(4),
            in("r9") argument(5),
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// Returns the calling function's own frame, which can be unwound until that function returns.
///
/// It is for hooks that have no argument registers to spare for a `Caller`.
#[inline(always)]
pub fn current_frame() -> FrameRegisters {
    let ip;
    let sp;
    let bp;
    // SAFETY: it only copies registers.
    unsafe {
        asm!(
            "mov rax, rbp",
            "mov rcx, rsp",
            "lea rdx, [rip]",
            out("rax") bp,
            out("rcx") sp,
            out("rdx") ip,
            options(nomem),
        );
    }
    FrameRegisters { ip, sp, bp }
}

/// Calls `function(argument)` on the stack that ends at `top`, and comes back to this one.
///
/// # Safety
/// `top` must be the 16-byte-aligned end of memory that nothing else uses, and that is enough for
/// `function`.
pub unsafe fn call_on_stack<T>(argument: &mut T, function: extern "C" fn(&mut T), top: *mut u8) {
    // SAFETY: the callee preserves r12, which brings the stack pointer back.
    unsafe {
        asm!(
            "mov r12, rsp",
            "mov rsp, {top}",
            "call {function}",
            "mov rsp, r12",
            top = in(reg) top,
            function = in(reg) function,
            in("rdi") argument,
            out("r12") _,
            clobber_abi("C"),
        );
    }
}
