//! Everything that depends on the instruction set.

#[macro_use]
mod entry;

use core::arch::{asm, global_asm, naked_asm};
use memprof_trace::arch::REGISTERS;
use memprof_unwind::FrameRegisters;

pub const THREAD_LOCAL_BYTES: usize = 128;

// `thread_local!` in a shared library goes through `__tls_get_addr`, which can call malloc.
global_asm!(
    ".section .tbss.memprof_local,\"awT\",@nobits",
    ".globl memprof_local",
    ".hidden memprof_local",
    ".type memprof_local,@object",
    ".balign 16",
    "memprof_local: .zero {bytes}",
    ".text",
    bytes = const THREAD_LOCAL_BYTES,
);

/// This thread's zero-initialised storage.
#[inline(always)]
pub fn thread_local() -> *mut u8 {
    let address;
    // SAFETY: the initial-exec sequence from the ELF TLS ABI; it only reads the GOT and the thread pointer.
    unsafe {
        asm!("mov {0}, fs:0", "add {0}, [rip + memprof_local@GOTTPOFF]", out(reg) address, options(nostack, pure, nomem));
    }
    address
}

/// The thread's control block; static thread-local variables lie just below it.
pub fn thread_pointer() -> u64 {
    let address;
    // SAFETY: the ABI keeps the block's own address in its first word.
    unsafe { asm!("mov {}, fs:0", out(reg) address, options(nostack, pure, nomem)) };
    address
}

#[inline(always)]
pub fn cycle_counter() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// Returns a negated error number on failure, and leaves `errno` alone.
///
/// # Safety
/// The arguments must be valid for that system call.
#[inline]
pub unsafe fn syscall<const N: usize>(number: i64, arguments: [usize; N]) -> isize {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the caller vouches for the arguments; the kernel clobbers only rcx and r11.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// The stack and frame pointers as a hook was entered, which `hook_with_caller!` passes as two more arguments.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    sp: *const u64,
    bp: u64,
}

impl Caller {
    #[inline(always)]
    pub fn frame(self) -> FrameRegisters {
        // SAFETY: on entry to a function, the stack pointer points at its return address.
        let ip = unsafe { *self.sp };
        FrameRegisters {
            ip,
            sp: self.sp as u64 + 8,
            bp: self.bp,
        }
    }
}

/// The calling function's own frame, for hooks with no argument registers to spare.
#[inline(always)]
pub fn current_frame() -> FrameRegisters {
    let (ip, sp, bp);
    // SAFETY: it only copies registers.
    unsafe {
        asm!("mov rax, rbp", "mov rcx, rsp", "lea rdx, [rip]", out("rax") bp, out("rcx") sp, out("rdx") ip, options(nomem));
    }
    FrameRegisters { ip, sp, bp }
}

/// The interrupted code's registers, in the signal ring's order, and its frame.
pub fn interrupted(context: &libc::ucontext_t) -> ([u64; REGISTERS], FrameRegisters) {
    use libc::*;
    let get = |register: i32| context.uc_mcontext.gregs[register as usize] as u64;
    let order = [
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP, REG_EFL,
    ];
    let registers = core::array::from_fn(|index| {
        order
            .get(index)
            .map_or_else(thread_pointer, |&name| get(name))
    });
    (
        registers,
        FrameRegisters {
            ip: get(REG_RIP),
            sp: get(REG_RSP),
            bp: get(REG_RBP),
        },
    )
}

/// Where a signal handler returns to. Debuggers recognise these exact bytes.
#[unsafe(naked)]
pub extern "C" fn signal_return() {
    naked_asm!("mov rax, 15", "syscall")
}

/// # Safety
/// `top` must be the 16-byte-aligned end of memory that nothing else uses, and that is enough for `function`.
pub unsafe fn call_on_stack<T>(argument: &mut T, function: extern "C" fn(&mut T), top: *mut u8) {
    // SAFETY: the callee preserves r12, which brings the stack pointer back.
    unsafe {
        asm!(
            "mov r12, rsp", "mov rsp, {top}", "call {function}", "mov rsp, r12",
            top = in(reg) top, function = in(reg) function, in("rdi") argument, out("r12") _, clobber_abi("C"),
        );
    }
}
