//! Reads the time-stamp counter (TSC), which the preload library uses as its cheap clock.

use memprof_trace::Ticks;
use memprof_trace::arch::{CLOCK_SOURCES_PATH, TSC_SHIFT, tsc_is_trustworthy};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// Returns the counter's value.
pub fn read() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// Converts a value of the counter into the unit in which the library stores times.
pub fn to_ticks(counter: u64) -> Ticks {
    Ticks(counter >> TSC_SHIFT)
}

/// Returns whether the kernel has found the counter to be steady, and the same on every CPU.
pub fn is_trustworthy() -> bool {
    match std::fs::read(OsStr::from_bytes(CLOCK_SOURCES_PATH.to_bytes())) {
        Ok(clock_sources) => tsc_is_trustworthy(&clock_sources),
        Err(error) => {
            log::info!("cannot read the kernel's clock sources, so the TSC is not used: {error}");
            false
        }
    }
}
