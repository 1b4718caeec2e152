//! The lowest layer stands in for the standard library, little of which is safe inside a hook.

pub mod arch;
pub mod bit_mask;
pub mod clock;
pub mod environment;
pub mod next;
pub mod permanent_list;
pub mod procfs;
pub mod sys;
pub mod text;
pub mod this_thread;
