//! Starts a program and stands between it and whoever started us, and controls this process's own
//! signals, limits and CPUs.

mod affinity;
mod child;
mod own;
mod signal_set;
mod signals;
mod witness;

pub use affinity::{affinity, set_affinity};
pub use child::{HeldChild, RunningChild, detach, exists, exit_like};
pub(super) use own::file_size_limit;
pub use own::{OwnUsage, own_usage, prepare_to_record, user_id};
pub use signals::{catch_interrupts, take_signals_again, was_interrupted};
