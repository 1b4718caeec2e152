//! How the kernel calls a signal handler, and what it tells it about the interrupted code.

use super::thread_pointer::thread_pointer;
use core::arch::naked_asm;
use memprof_trace::arch::REGISTERS;
use memprof_unwind::FrameRegisters;

/// The kernel's `struct sigaction`, which is laid out differently from the C library's.
#[derive(Default)]
#[repr(C)]
pub struct SignalAction {
    /// The address of the handler, or else `SIG_DFL` or `SIG_IGN`.
    pub handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

impl SignalAction {
    /// Returns an action that calls `handler` with the signals in `mask` blocked.
    pub fn new(handler: usize, flags: i32, mask: u64) -> SignalAction {
        const SA_RESTORER: u64 = 0x0400_0000;
        SignalAction {
            handler,
            flags: flags as u64 | SA_RESTORER,
            restorer: return_from_signal as *const () as usize,
            mask,
        }
    }
}

/// A handler returns to here, which calls `rt_sigreturn`. Debuggers recognise these exact bytes.
#[unsafe(naked)]
extern "C" fn return_from_signal() {
    naked_asm!("mov rax, 15", "syscall")
}

/// Returns how much stack the kernel needs to save every register for one handler.
///
/// It sets `errno` on a kernel that does not say.
pub fn signal_frame_bytes() -> usize {
    const AT_MINSIGSTKSZ: u64 = 51;
    /// This is enough for AVX-512, the largest state known to a kernel that is too old to say.
    const LEAST_BYTES: usize = 3584;

    // SAFETY: it only reads the auxiliary vector.
    let reported = unsafe { libc::getauxval(AT_MINSIGSTKSZ) };
    LEAST_BYTES.max(reported as usize)
}

/// Returns the frame that a signal interrupted.
pub fn interrupted_frame(context: &libc::ucontext_t) -> FrameRegisters {
    FrameRegisters {
        ip: register(context, libc::REG_RIP),
        sp: register(context, libc::REG_RSP),
        bp: register(context, libc::REG_RBP),
    }
}

/// Returns the registers of the code that a signal interrupted, in the order that a sample has.
pub fn interrupted_registers(context: &libc::ucontext_t) -> [u64; REGISTERS] {
    [
        register(context, libc::REG_RAX),
        register(context, libc::REG_RCX),
        register(context, libc::REG_RDX),
        register(context, libc::REG_RBX),
        register(context, libc::REG_RSP),
        register(context, libc::REG_RBP),
        register(context, libc::REG_RSI),
        register(context, libc::REG_RDI),
        register(context, libc::REG_R8),
        register(context, libc::REG_R9),
        register(context, libc::REG_R10),
        register(context, libc::REG_R11),
        register(context, libc::REG_R12),
        register(context, libc::REG_R13),
        register(context, libc::REG_R14),
        register(context, libc::REG_R15),
        register(context, libc::REG_RIP),
        register(context, libc::REG_EFL),
        thread_pointer(),
    ]
}

#[inline(always)]
fn register(context: &libc::ucontext_t, index: i32) -> u64 {
    context.uc_mcontext.gregs[index as usize] as u64
}
