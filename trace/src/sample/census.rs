//! A *census* looks at all the pages of some processes: which exist, and on which nodes.
//!
//! It describes a mapping by *probes*. In a mapping of ordinary size each page is one. In a very
//! large one only some pages are looked at, and each stands for a stretch of several.

use crate::policy::NodePolicy;
use crate::{NodeId, Pid, Time};
use minicbor::{Decode, Encode};
use std::ops::Range;

/// One census. A page that several of its processes have is in only one of them.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Census {
    /// When it began. It says nothing of memory that was allocated later.
    #[n(0)]
    pub began: Time,
    /// The mappings of each process that have any pages, in order of address.
    #[n(1)]
    pub processes: Vec<(Pid, Vec<MappingCensus>)>,
    /// For how long the use of pages has been watched, if it has.
    #[n(2)]
    pub watched_ns: Option<u64>,
}

/// The pages of one mapping.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct MappingCensus {
    /// Its addresses.
    #[n(0)]
    pub range: Range<u64>,
    /// How many bytes each probe stands for.
    #[n(1)]
    pub probe_bytes: u64,
    /// A [`Probe`] for each such stretch, from the mapping's start.
    #[cbor(n(2), with = "minicbor::bytes")]
    pub probes: Vec<u8>,
    /// The process cannot write to it.
    #[n(3)]
    pub is_read_only: bool,
    /// The bytes of the pages that were used while they were watched.
    #[n(4)]
    pub used_bytes: Option<u64>,
    /// Its own policy, if that is not simply the process's.
    #[n(5)]
    pub policy: Option<NodePolicy>,
}

/// What was found at one page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe(pub u8);

impl Probe {
    /// There is no page, or it is counted elsewhere.
    pub const ABSENT: Probe = Probe(0);
    /// There is a page, and its node is not known.
    pub const SOMEWHERE: Probe = Probe(u8::MAX);

    /// Returns the probe of a page on this node.
    pub fn on(node: NodeId) -> Probe {
        u8::try_from(node.0.saturating_add(1)).map_or(Probe::SOMEWHERE, Probe)
    }

    /// Returns the page's node, if there is a page and that is known.
    pub fn node(self) -> Option<NodeId> {
        let is_known = self != Probe::ABSENT && self != Probe::SOMEWHERE;
        is_known.then(|| NodeId(u16::from(self.0) - 1))
    }
}
