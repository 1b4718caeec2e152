//! The bounded model of a run: exact totals, and a set of kept samples for detail.
//!
//! A recording streams past once. The totals in a [`Profile`] are summed on the way, and are exact.
//! The samples themselves are kept only up to a limit, so that the size of a profile follows the
//! number of objects and threads in a run, and not its length. A filter streams the recording
//! again.
//!
//! | Module | Job |
//! |---|---|
//! | `model` | The types that a profile is made of |
//! | `gather` | Sums one recording's joined records |
//! | `keep` | Chooses the samples that stay |
//! | `draft`, `merge` | Combine recordings |
//! | `naming` | Gives objects their names, variables and types |
//! | `load` | Does all that for recordings on disk |
//! | `live`, `follow` | Do it again and again for a running program |
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod draft;
mod filter;
mod follow;
mod gather;
mod keep;
mod live;
mod load;
mod merge;
mod model;
mod naming;
mod options;

pub use filter::Filter;
pub use follow::Follower;
pub use live::{LiveJoin, LiveProfile};
pub use memprof_join::read_setup;
pub use memprof_symbols::{
    Frame, FrameId, StackTable, is_openmp_runtime, is_parallel_runtime, is_system_library,
    read_unchanged_source, short_function,
};
pub use model::*;
pub use options::{LoadOptions, SampleLimit};
