//! The ways in which the pages of some objects could be placed.

use super::node_map::{Axis, NodeMap};
use memprof_trace::NodeId;
use rustc_hash::FxHashMap;

/// Where some objects' pages are to go.
#[derive(Clone, Debug)]
pub enum Placement {
    /// Each page stays with the thread that touches it first, or else where it is.
    AsTouched,
    /// Each block goes to the node of the thread that allocates it.
    WithAllocator,
    /// The pages go to these nodes in turn. There is at least one.
    Over(Vec<NodeId>),
    /// Each process, block, part or stretch of time has a node.
    Mapped(NodeMap),
    /// Each node has a copy.
    Copied,
}

impl Placement {
    /// Tells whether pages change node as time goes on.
    pub fn moves_pages(&self) -> bool {
        matches!(self, Placement::Mapped(map) if map.layout.axis == Axis::Time)
    }
}

/// A placement, with what is needed to score it fairly.
#[derive(Clone, Debug)]
pub struct Fix {
    /// Where the pages are to go.
    pub placement: Placement,
    /// A placement flatters the accesses that it was fitted to. This has the node that each of them
    /// gets when the fitting leaves it out, wherever that differs, by the access's id.
    pub held_out: FxHashMap<u32, NodeId>,
    /// Each part is filled by the thread that is to use it, so that the set-up is local too.
    pub is_filled_by_users: bool,
}

impl From<Placement> for Fix {
    fn from(placement: Placement) -> Fix {
        Fix {
            placement,
            held_out: FxHashMap::default(),
            is_filled_by_users: false,
        }
    }
}
