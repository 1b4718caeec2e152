//! Follows values through the machine code of one function.
//!
//! Debug information says which variable a register holds, but an optimised program keeps most
//! pointers in registers that no variable is said to be in. So each value is traced to where it
//! came from: an argument, a call, a load, or a sum of others.
//!
//! `x86_64` turns instructions into `step`s, which fall into `blocks`. `solve` runs those on a
//! `state`, to build the `graph`.

mod blocks;
mod graph;
mod solve;
mod state;
mod step;
mod x86_64;

pub use graph::{Definition, FlowGraph, NodeId, Term};
pub use solve::solve;
pub use state::State;
pub use step::{CallTarget, Register};
pub use x86_64::{
    ARGUMENTS, FRAME_POINTER, LONGEST_INSTRUCTION, PAIR_BYTES, RESULTS, STACK_POINTER, decode,
    slot_of_stub,
};
