//! A census of pages, once the join has given them to their objects.

use crate::policy::NodePolicy;
use crate::{NodeId, OriginId, ProcessId, Time};
use minicbor::{Decode, Encode};
use std::ops::Range;

/// All the memory that had pages at one moment.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct JoinedCensus {
    /// When it was taken.
    #[n(0)]
    pub time: Time,
    /// The pages of each origin in each process, but for those of modules.
    #[n(1)]
    pub origins: Vec<OriginPages>,
    /// The pages of executables and libraries, which only their symbols can divide further.
    #[n(2)]
    pub modules: Vec<ModulePages>,
    /// The rest of what is known of each process.
    #[n(3)]
    pub processes: Vec<ProcessPages>,
    /// For how long the use of pages had been watched, if it had.
    #[n(4)]
    pub watched_ns: Option<u64>,
}

/// The figures of one process that belong to no one origin.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct ProcessPages {
    /// The process in question.
    #[n(0)]
    pub process: ProcessId,
    /// Its bytes in nothing that the join knew of.
    #[n(1)]
    pub unknown_bytes: u64,
    /// No more than this was used of its pages, and of the shared memory that it maps.
    #[n(2)]
    pub used_bytes: u64,
    /// The pages of its smallest origins, if it has too many to list.
    #[n(3)]
    pub of_small_origins: BytesByNode,
}

/// The pages that one origin's blocks have in one process.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct OriginPages {
    /// Where the blocks come from.
    #[n(0)]
    pub origin: OriginId,
    /// The process that has them.
    #[n(1)]
    pub process: ProcessId,
    /// Their bytes on each node.
    #[n(2)]
    pub bytes: BytesByNode,
    /// How many of those bytes are in ranges that the program has named.
    #[n(3)]
    pub named_bytes: u64,
    /// How many of them were used, if that was watched.
    #[n(4)]
    pub used: UsedBytes,
    /// The policy of a mapping that they lie in, if one has its own.
    #[n(5)]
    pub policy: Option<NodePolicy>,
    /// Their addresses, if they are mappings of which only the kernel has spoken.
    #[n(6)]
    pub addresses: Vec<Range<u64>>,
}

/// The pages that an executable or a library has in one mapping.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct ModulePages {
    /// The origin that stands for the module.
    #[n(0)]
    pub origin: OriginId,
    /// The process that has them.
    #[n(1)]
    pub process: ProcessId,
    /// Consecutive pages on one node, by the addresses of the file's own tables, in order.
    #[n(2)]
    pub runs: Vec<(Range<u64>, Option<NodeId>)>,
    /// They are code or constants.
    #[n(3)]
    pub is_read_only: bool,
    /// How many of their bytes were used, if that was watched.
    #[n(4)]
    pub used: UsedBytes,
    /// The mapping's policy, if it has its own.
    #[n(5)]
    pub policy: Option<NodePolicy>,
}

/// Bytes by the node that has them, in order of the nodes. `None` is a node that is not known.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(transparent)]
pub struct BytesByNode(#[n(0)] pub Vec<(Option<NodeId>, u64)>);

impl BytesByNode {
    /// Counts some more bytes on a node.
    pub fn add(&mut self, node: Option<NodeId>, bytes: u64) {
        match self.0.binary_search_by_key(&node, |&(node, _)| node) {
            Ok(position) => self.0[position].1 = self.0[position].1.saturating_add(bytes),
            Err(position) => self.0.insert(position, (node, bytes)),
        }
    }

    /// Adds all of another's bytes.
    pub fn merge(&mut self, other: &BytesByNode) {
        for &(node, bytes) in &other.0 {
            self.add(node, bytes);
        }
    }

    /// Returns the bytes on all the nodes together.
    pub fn total(&self) -> u64 {
        let amounts = self.0.iter().map(|&(_, bytes)| bytes);
        amounts.fold(0, u64::saturating_add)
    }
}

/// Bounds on how much of some memory was used. The kernel counts only for a whole mapping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct UsedBytes {
    /// This much was, even if all the rest of the mapping was too.
    #[n(0)]
    pub at_least: u64,
    /// No more than this was.
    #[n(1)]
    pub at_most: u64,
}

impl UsedBytes {
    /// Returns the bounds for a whole mapping.
    pub fn exactly(bytes: u64) -> UsedBytes {
        UsedBytes {
            at_least: bytes,
            at_most: bytes,
        }
    }

    /// Returns the bounds for `part_bytes` of the `whole_bytes` that these bounds are for.
    pub fn of_part(self, part_bytes: u64, whole_bytes: u64) -> UsedBytes {
        let other_bytes = whole_bytes.saturating_sub(part_bytes);
        let at_most = self.at_most.min(part_bytes);
        UsedBytes {
            at_least: self.at_least.saturating_sub(other_bytes).min(at_most),
            at_most,
        }
    }

    /// Adds the bounds of some other pages.
    pub fn add(&mut self, other: UsedBytes) {
        self.at_least = self.at_least.saturating_add(other.at_least);
        self.at_most = self.at_most.saturating_add(other.at_most);
    }
}
