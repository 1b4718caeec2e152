//! Everything in this crate that depends on the instruction set is here: the registers that a
//! sample carries, the time-stamp counter, and the emulator that recovers data addresses.
//!
//! System calls are made by their names in `libc`, which has the numbers for each instruction set.

pub mod recover;
mod registers;
#[allow(unsafe_code)]
pub mod tsc;

pub use registers::{PERF_IP_MASK, PERF_REGISTER_MASK, Registers};

/// Returns an address inside the instruction that set off a watchpoint, given the instruction
/// pointer in its sample. The trap comes once that instruction has finished.
pub fn watched_instruction(sampled_ip: u64) -> u64 {
    sampled_ip.wrapping_sub(1)
}
