//! The model of a run's memory traffic: which node reaches which, and what that costs.
//!
//! | Module | Job |
//! |---|---|
//! | `access`, `view` | Put each kept sample's thread and page on measured or imagined nodes |
//! | `assumption`, `inference`, `huge_pages` | Imagine those nodes, for a prediction |
//! | `phases`, `set_up`, `cache` | Mark the accesses that are serial, fill a block, or hit |
//! | `stragglers` | Marks those of a thread that finishes parallel work alone |
//! | `crew` | Finds the threads that do the work |
//! | `distances`, `flow` | Say what one access costs, and what many cost together |
//! | `routes` | Sums the traffic between each pair of nodes |

mod access;
mod assumption;
mod cache;
mod crew;
mod distances;
mod flow;
mod huge_pages;
mod inference;
mod phases;
mod routes;
mod set_up;
mod stragglers;
mod view;

pub(crate) use access::{
    Access, by_block, frequencies_of, kept_places, weight_of, weighted_places,
};
pub use assumption::{Assumption, ImaginedMachine, SeatingRule};
pub use cache::LINE_BYTES;
pub(crate) use cache::{is_cache_resident, peak_bytes};
pub(crate) use crew::Post;
pub(crate) use flow::Flow;
pub use huge_pages::HugePageSetting;
pub use phases::{PhaseKind, PhaseName};
pub(crate) use phases::{by_phase, shortest_stretch_ns};
pub(crate) use routes::TrafficSum;
pub use routes::{RouteShare, Traffic};
pub(crate) use view::NodeView;
