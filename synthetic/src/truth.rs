//! What really happened in a synthetic run, counted without any of the product's own code.

use crate::scenario::{FirstToucher, ObjectSpec, ObjectUse, Pinning, Scenario};
use memprof_trace::NodeId;
use std::collections::BTreeMap;

/// The counts that a report of a synthetic run must give.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Truth {
    /// Each object's, in the order of the scenario.
    pub objects: Vec<ObjectTruth>,
    /// How often each worker was sampled.
    pub samples_by_worker: Vec<u64>,
    /// The samples that fell on an object, by the node of their CPU and then of their page.
    pub samples_by_nodes: BTreeMap<(NodeId, NodeId), u64>,
    /// The samples that caught a thread waiting.
    pub waiting: u64,
}

/// What happened to one object.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectTruth {
    /// The name that a report gives it.
    pub name: String,
    /// How it was used and placed in the parallel phases.
    pub pattern: TruePattern,
    /// How many blocks it had.
    pub allocations: u64,
    /// Their bytes.
    pub bytes: u64,
    /// The page faults that were reported on it.
    pub faults: u64,
    /// Its samples whose page was on their CPU's node.
    pub local: u64,
    /// Its samples whose page was in another node's DRAM.
    pub remote: u64,
    /// Its samples whose page was in slow memory.
    pub tiered: u64,
    /// How many of all those were writes.
    pub writes: u64,
}

impl ObjectTruth {
    /// Returns how many samples fell on it.
    pub fn samples(&self) -> u64 {
        self.local + self.remote + self.tiered
    }
}

/// The pattern that an object was made to have. `docs/reports.md` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TruePattern {
    /// It lies where it is used.
    Local,
    /// Each block has one node that uses it, and lies elsewhere.
    RemoteAfterAllocation,
    /// Each thread has its own part, and the parts lie elsewhere.
    Partitioned,
    /// The nodes use it in turn.
    Alternating,
    /// All nodes read it at once.
    ConcurrentReadMostly,
    /// All nodes read and write it at once.
    ConcurrentReadWrite,
    /// It lies in slow memory.
    SlowTier,
    /// Threads write different bytes of the same cache lines.
    FalseSharing,
}

impl TruePattern {
    /// Returns the name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            TruePattern::Local => "local",
            TruePattern::RemoteAfterAllocation => "remote-after-allocation",
            TruePattern::Partitioned => "partitioned",
            TruePattern::Alternating => "alternating",
            TruePattern::ConcurrentReadMostly => "concurrent-read-mostly",
            TruePattern::ConcurrentReadWrite => "concurrent-read-write",
            TruePattern::SlowTier => "slow-tier",
            TruePattern::FalseSharing => "false-sharing",
        }
    }

    /// Works out an object's pattern. The first arm that fits wins. The main thread is on node 0.
    pub(crate) fn of(object: &ObjectSpec, scenario: &Scenario) -> TruePattern {
        let only_home = match object.first_toucher {
            FirstToucher::MainThread => Some(NodeId(0)),
            FirstToucher::BoundTo(node) => Some(node),
            FirstToucher::ItsUser | FirstToucher::Interleaved => None,
        };
        let lies_with_its_user =
            object.first_toucher == FirstToucher::ItsUser && scenario.pinning != Pinning::Wandering;
        match object.used {
            ObjectUse::FalselyShared => TruePattern::FalseSharing,
            _ if only_home.is_some_and(|node| scenario.machine.is_slow(node)) => {
                TruePattern::SlowTier
            }
            _ if scenario.machine.cpu_nodes == 1 => TruePattern::Local,
            ObjectUse::ByNode(node) if only_home == Some(node) => TruePattern::Local,
            ObjectUse::Private
            | ObjectUse::Partitioned
            | ObjectUse::UnevenlyPartitioned
            | ObjectUse::ByNode(_)
                if lies_with_its_user =>
            {
                TruePattern::Local
            }
            ObjectUse::Private | ObjectUse::ByNode(_) => TruePattern::RemoteAfterAllocation,
            ObjectUse::Partitioned | ObjectUse::UnevenlyPartitioned => TruePattern::Partitioned,
            ObjectUse::InTurns(_) => TruePattern::Alternating,
            ObjectUse::SharedReads => TruePattern::ConcurrentReadMostly,
            ObjectUse::SharedWrites | ObjectUse::DynamicChunks => TruePattern::ConcurrentReadWrite,
        }
    }
}
