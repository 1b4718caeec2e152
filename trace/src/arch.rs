//! What the log's layout takes from the instruction set. Only x86-64 is built so far.

use crate::machine::Architecture;
use std::ffi::CStr;

/// The instruction set that this build records.
pub const ARCHITECTURE: Architecture = Architecture::X86_64;

/// How many registers a signal sample carries: the general ones in the order of their encoding
/// (rax, rcx, rdx, rbx, rsp and so on), then rip, the flags and the base of fs.
pub const REGISTERS: usize = 19;

/// A tick is the time-stamp counter shifted right by this much. The log stores the ticks between
/// events, and with coarser ticks most gaps fit the few bits of its shortest encoding.
pub const TSC_SHIFT: u32 = 3;

/// The file in which the kernel lists the clock sources that it offers.
pub const CLOCK_SOURCES_PATH: &CStr =
    c"/sys/devices/system/clocksource/clocksource0/available_clocksource";

/// Tells from the text of [`CLOCK_SOURCES_PATH`] whether the time-stamp counter is steady and
/// agrees between CPUs. The kernel withdraws `tsc` from the list when it finds it unstable.
pub fn tsc_is_trustworthy(available_clock_sources: &[u8]) -> bool {
    available_clock_sources
        .split(u8::is_ascii_whitespace)
        .any(|name| name == b"tsc")
}
