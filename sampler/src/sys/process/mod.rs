//! Starts a program and stands between it and whoever started us, and controls this process's own
//! signals, limits and CPUs.

mod affinity;
mod child;
mod own;
mod signal_set;
mod signals;
mod witness;

pub use affinity::{affinity, set_affinity, set_affinity_of};
pub(crate) use affinity::{this_thread, widest_affinity};
pub use child::{HeldChild, RunningChild, detach, exists, exit_like};
pub(super) use own::file_size_limit;
pub(crate) use own::locked_memory_limit;
pub use own::{
    OwnUsage, outlast_the_program, own_usage, prepare_to_record, raise_descriptor_limit, user_id,
};
pub use signals::{catch_interrupts, is_asked_to_end, take_signals_again, was_interrupted};
