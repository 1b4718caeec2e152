//! Exported symbols that must see, or keep, the caller's registers exactly as they were.

/// Exports `$name`, which jumps to `$target` with a `Caller` after its `$count` integer arguments.
macro_rules! hook_with_caller {
    ($name:ident, 1, $target:path) => { hook_with_caller!($name, "rsi", "rdx", $target); };
    ($name:ident, 2, $target:path) => { hook_with_caller!($name, "rdx", "rcx", $target); };
    ($name:ident, 3, $target:path) => { hook_with_caller!($name, "rcx", "r8", $target); };
    ($name:ident, $sp:literal, $bp:literal, $target:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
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

/// Exports `$name`, which calls `$before` and then jumps to the address that it returns, with every integer
/// argument intact. This forwards variadic functions, and leaves no frame of ours on the stack.
macro_rules! hook_then_jump {
    ($name:ident, $before:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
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
