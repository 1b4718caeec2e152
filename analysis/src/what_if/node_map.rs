//! Gives a node to each part of some memory, or to each stretch of time.
//!
//! An access has a position along some *axis*, within some *scope*. A map cuts each scope's axis
//! into *pieces*, each of which has one node.

use crate::traffic::Access;
use memprof_profile::Instance;
use memprof_trace::NodeId;
use memprof_trace::machine::PageSize;
use std::ops::Range;

/// On the axis of offsets, this is the position of a block's end, whatever its size.
pub const WHOLE_BLOCK: u64 = 1 << 48;

/// What has pieces of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Each process has, for all its blocks together.
    Process,
    /// Each block has.
    Block,
}

/// What is cut into pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axis {
    /// Nothing is, so each scope has one node.
    Undivided,
    /// A block is, by the offset of each page as a fraction of the block's size.
    Offset,
    /// The blocks are, whole, in order of address.
    BlockAddress,
    /// Time is.
    Time,
}

/// A place along the axis of one scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The number of the process or the block.
    pub scope: u32,
    /// The distance along the axis.
    pub along: u64,
}

/// How accesses are given positions.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// What has pieces of its own.
    pub scope: Scope,
    /// What is cut into pieces.
    pub axis: Axis,
    /// The size of the pages, which cannot be cut.
    pub page_size: PageSize,
}

impl Layout {
    /// Returns the position of an access.
    pub fn position(self, access: &Access) -> Position {
        let scope = match self.scope {
            Scope::Process => access.block.process.0,
            Scope::Block => access.block_id,
        };
        let along = match self.axis {
            Axis::Undivided => 0,
            Axis::Offset => self.offset_of_page(access),
            Axis::BlockAddress => access.block.start.0,
            Axis::Time => access.sample.time.0,
        };
        Position { scope, along }
    }

    /// Goes by the middle of the page, so that all of a page has one position.
    fn offset_of_page(self, access: &Access) -> u64 {
        let page_bytes = self.page_size.bytes();
        let middle = self.page_size.page_of(access.sample.address) * page_bytes + page_bytes / 2;
        relative_offset(access.block, middle)
    }
}

fn relative_offset(block: &Instance, address: u64) -> u64 {
    let fraction = address.saturating_sub(block.start.0) as f64 / block.size.max(1) as f64;
    ((fraction * WHOLE_BLOCK as f64) as u64).min(WHOLE_BLOCK - 1)
}

/// A stretch of one axis, which lasts until the next one starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Where it starts. The first of each scope starts at 0.
    pub start: Position,
    /// Its node.
    pub node: NodeId,
}

/// A node for each position in some scopes.
#[derive(Clone, Debug)]
pub struct NodeMap {
    /// How accesses are given positions.
    pub layout: Layout,
    /// The pieces, in order.
    pub pieces: Vec<Piece>,
}

impl NodeMap {
    /// Returns the node for an access, unless the map knows nothing of its scope.
    pub fn node_of(&self, access: &Access) -> Option<NodeId> {
        node_at(&self.pieces, self.layout.position(access))
    }

    /// Tells whether the map cuts the block of an access somewhere within these addresses.
    pub fn cuts_within(&self, access: &Access, addresses: &Range<u64>) -> bool {
        let count_begun_by = |address| {
            let position = Position {
                along: relative_offset(access.block, address),
                ..self.layout.position(access)
            };
            self.pieces.partition_point(|piece| piece.start <= position)
        };
        self.layout.axis == Axis::Offset
            && count_begun_by(addresses.start) != count_begun_by(addresses.end)
    }

    /// Returns the pieces of each scope in turn.
    pub fn by_scope(&self) -> impl Iterator<Item = &[Piece]> {
        self.pieces
            .chunk_by(|left, right| left.start.scope == right.start.scope)
    }
}

/// Returns the node of the piece that a position is in. `pieces` are in order.
pub fn node_at(pieces: &[Piece], position: Position) -> Option<NodeId> {
    let begun = pieces.partition_point(|piece| piece.start <= position);
    let piece = pieces[..begun].last()?;
    (piece.start.scope == position.scope).then_some(piece.node)
}

/// Cuts the blocks of one scope into equal parts, one for each of `nodes`. Neighbouring parts on
/// one node become one piece.
pub fn equal_parts(scope: u32, nodes: &[NodeId]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for (part, &node) in (0..).zip(nodes) {
        let along = WHOLE_BLOCK / nodes.len() as u64 * part;
        let start = Position { scope, along };
        pieces.push(Piece { start, node });
    }
    pieces.dedup_by_key(|piece| piece.node);
    pieces
}
