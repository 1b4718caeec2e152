//! The settings that decide on which nodes a process gets its pages.

use crate::{NodeId, Tid};
use minicbor::{Decode, Encode};

/// A memory policy that names nodes. The default policy, and `local`, name none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct NodePolicy {
    /// How the nodes are used.
    #[cbor(n(0), decode_with = "crate::tagged::or_default")]
    pub mode: PolicyMode,
    /// The nodes, in order.
    #[n(1)]
    pub nodes: Vec<NodeId>,
}

/// How a policy uses its nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(index_only)]
pub enum PolicyMode {
    /// Pages come only from them.
    #[n(0)]
    Bind,
    /// Pages come from them while they have room.
    #[default]
    #[n(1)]
    Prefer,
    /// Pages are dealt to them in turn.
    #[n(2)]
    Interleave,
}

/// What a running process has been given to run in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Surroundings {
    /// When it started, in the kernel's ticks since boot. That tells it from any other process that
    /// gets its pid.
    #[n(0)]
    pub start_ticks: u64,
    /// The nodes from which its cpuset lets it have memory. The list is empty if that is not known.
    #[n(1)]
    pub allowed_nodes: Vec<NodeId>,
    /// The systemd service that it is part of.
    #[n(2)]
    pub service: Option<String>,
    /// The policy of each thread that has one.
    #[n(3)]
    pub thread_policies: Vec<(Tid, NodePolicy)>,
}

impl Surroundings {
    /// Tells whether the process may have memory on a node, as far as is known.
    pub fn allows(&self, node: NodeId) -> bool {
        self.allowed_nodes.is_empty() || self.allowed_nodes.contains(&node)
    }
}

/// How full one node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct NodeFill {
    /// The node in question.
    #[n(0)]
    pub node: NodeId,
    /// Its memory that is not in use.
    #[n(1)]
    pub free_bytes: u64,
    /// Its memory that holds cached files.
    #[n(2)]
    pub cache_bytes: u64,
    /// How often since the recording began a page was wanted here, and taken from another node.
    #[n(3)]
    pub overflows: u64,
}
