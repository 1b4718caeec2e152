//! Tells whether the program has a sanitizer, without asking the loader.

use core::arch::asm;

/// Tells whether a sanitizer's runtime is loaded. Each of them defines this one function.
pub fn has_sanitizer() -> bool {
    let address: usize;
    // SAFETY: it reads a word that the loader has set, to 0 if no module has the symbol.
    unsafe {
        asm!(
            ".weak __sanitizer_set_report_path",
            "mov {0}, [rip + __sanitizer_set_report_path@GOTPCREL]",
            out(reg) address,
            options(nostack, pure, nomem),
        );
    }
    address != 0
}
