//! Exported symbols that must see, or keep, the caller's registers exactly as they were.

use memprof_unwind::FrameRegisters;

/// The stack pointer and the frame pointer as they were when a hook was entered.
///
/// [`hook_with_caller`] passes them in two argument registers, as C would pass this struct.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    sp: *const u64,
    bp: u64,
}

impl Caller {
    /// Returns the address in the program to which the hook will return.
    #[inline(always)]
    pub fn return_address(self) -> u64 {
        // SAFETY: on entry to a function, the stack pointer points at its return address.
        unsafe { *self.sp }
    }

    /// Returns the frame of the function that called the hook.
    #[inline(always)]
    pub fn frame(self) -> FrameRegisters {
        FrameRegisters {
            ip: self.return_address(),
            sp: self.sp.wrapping_add(1) as u64,
            bp: self.bp,
        }
    }
}

/// Exports a C function of one to three integer arguments, which jumps to `$target` with a
/// [`Caller`] after them: `hook_with_caller!(calloc(count, size) => on_calloc)`.
///
/// The arguments' names are only counted, to find the next two free registers. With `private`, the
/// function has four arguments and is not exported.
macro_rules! hook_with_caller {
    ($name:ident($first:ident) => $target:path) => {
        hook_with_caller!(#[unsafe(no_mangle)] $name, sp in "rsi", bp in "rdx", $target);
    };
    ($name:ident($first:ident, $second:ident) => $target:path) => {
        hook_with_caller!(#[unsafe(no_mangle)] $name, sp in "rdx", bp in "rcx", $target);
    };
    ($name:ident($first:ident, $second:ident, $third:ident) => $target:path) => {
        hook_with_caller!(#[unsafe(no_mangle)] $name, sp in "rcx", bp in "r8", $target);
    };
    (private $name:ident => $target:path) => {
        hook_with_caller!($name, sp in "r8", bp in "r9", $target);
    };
    ($(#[$export:meta])? $name:ident, sp in $sp:literal, bp in $bp:literal, $target:path) => {
        #[unsafe(naked)]
        $(#[$export])?
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                concat!("mov ", $sp, ", rsp"),
                concat!("mov ", $bp, ", rbp"),
                "jmp {}",
                ".cfi_endproc",
                sym $target,
            )
        }
    };
}
pub(crate) use hook_with_caller;

/// Exports `$name`, which calls `$before` and then jumps to the address that it returns, with every
/// integer argument intact.
///
/// This forwards variadic functions too, and leaves no frame of ours on the stack.
macro_rules! hook_then_jump {
    ($name:ident, $before:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            // A variadic call has a count in rax. Seven words also align the stack for the call.
            core::arch::naked_asm!(
                ".cfi_startproc",
                ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                "call {}",
                "mov r11, rax",
                ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                "jmp r11",
                ".cfi_endproc",
                sym $before,
            )
        }
    };
}
pub(crate) use hook_then_jump;
