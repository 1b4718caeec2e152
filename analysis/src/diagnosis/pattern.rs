//! Names a pattern of use, from the placement that would suit it.
//!
//! An access's *excess* is how much longer it takes than a local one, as a share of that. An
//! object's *set-up* is its first filling.

use crate::traffic::{Access, NodeView, weighted_places};
use crate::what_if::{Ownership, Reading};

/// A change is not worth making if it saves less than this share of the time that the memory's
/// accesses take. Between two sockets, that is when about one in ten more of them would be local.
pub const WORTH_FIXING: f64 = 0.1;

/// How an object is used after its set-up, as far as that bears on where it should lie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    /// It lies about as well as it can.
    Local,
    /// Each block has one user, and lies on another node.
    RemoteAfterAllocation,
    /// Nodes use it in turn.
    Alternating,
    /// Nodes read it at once, and nothing writes it meanwhile.
    ConcurrentReadMostly,
    /// Nodes read and write it at once, and none has a part of its own.
    ConcurrentReadWrite,
    /// Each thread or node works on a part of its own.
    Partitioned,
    /// It is used from a slow tier of memory.
    SlowTier,
    /// The samples are too few, or say too little.
    #[default]
    InsufficientData,
}

impl Pattern {
    /// Names the pattern of accesses that are not local enough, and that were read in this way.
    pub(super) fn of(accesses: &[&Access], reading: &Reading, is_written: bool) -> Pattern {
        let places = weighted_places(accesses.iter().copied());
        if places.tiered > places.remote {
            return Pattern::SlowTier;
        }
        match reading {
            Reading::Owned(scored) => match scored.ownership {
                Ownership::Blocks => Pattern::RemoteAfterAllocation,
                Ownership::Parts => Pattern::Partitioned,
                Ownership::Turns => Pattern::Alternating,
            },
            Reading::Shared if is_written => Pattern::ConcurrentReadWrite,
            Reading::Shared => Pattern::ConcurrentReadMostly,
            Reading::Undecided(_) => Pattern::InsufficientData,
        }
    }
}

/// Tells whether even making all of these accesses local would not be worth it.
pub fn are_local_enough(view: &NodeView, accesses: &[&Access]) -> bool {
    let mut weight = 0.0;
    let mut excess = 0.0;
    for access in accesses {
        weight += access.weight();
        excess += access.weight() * view.distances.excess_of(access);
    }
    excess <= WORTH_FIXING * (weight + excess)
}
