//! Everything in this crate that depends on the instruction set is here: the registers that a
//! sample carries, the time-stamp counter, and the emulator that recovers data addresses.
//!
//! System calls are made by their names in `libc`, which has the numbers for each instruction set.

pub mod recover;
mod registers;
#[allow(unsafe_code)]
pub mod tsc;

use iced_x86::{FlowControl, Instruction};
use memprof_unwind::FrameRegisters;
pub use registers::{PERF_IP_MASK, PERF_REGISTER_MASK, Registers};

/// Returns an address inside the instruction that set off a watchpoint, given the instruction
/// pointer in its sample. The trap comes once that instruction has finished.
pub fn watched_instruction(sampled_ip: u64) -> u64 {
    sampled_ip.wrapping_sub(1)
}

/// Returns a frame to unwind from, given the registers that `instruction` has left. There is none
/// after a return, whose address is no longer on the stack.
pub fn frame_after(instruction: &Instruction, left: FrameRegisters) -> Option<FrameRegisters> {
    let (ip, sp) = match instruction.flow_control() {
        FlowControl::Next => (instruction.next_ip(), left.sp),
        FlowControl::Return => return None,
        // A call has pushed its return address, and a jump has pushed nothing.
        _ => {
            let pushed = -i64::from(instruction.stack_pointer_increment());
            (instruction.ip(), left.sp.wrapping_add_signed(pushed))
        }
    };
    Some(FrameRegisters { ip, sp, ..left })
}
