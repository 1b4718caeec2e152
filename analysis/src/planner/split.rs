//! Divides a block into parts, each for the node that works on it.
//!
//! A block is first cut into many equal *slices*. The node that uses a slice most is its *owner*,
//! and a run of slices with one owner is a part.

use crate::counting::Frequencies;
use memprof_profile::{Profile, Sample};
use memprof_trace::NodeId;

/// A block has this many slices, which suits two, three, four, five, six or eight equal parts.
pub const SLICES: usize = 240;
/// Parts whose lengths are all within this many slices of an even share are taken to be equal.
const EVEN_WITHIN_SLICES: usize = 3;

/// The parts of a block, in order of address.
#[derive(Debug, PartialEq)]
pub struct Split {
    /// The node of each part.
    pub nodes: Vec<NodeId>,
    /// The length of each part in slices. The list is empty if all are about equal.
    pub weights: Vec<u8>,
}

/// Returns the slice of its block that a sample fell on.
pub fn slice_of(profile: &Profile, sample: &Sample) -> usize {
    let block = profile.instance_of(sample);
    let offset = u128::from(sample.address.0.wrapping_sub(block.start.0));
    let slice = offset * SLICES as u128 / u128::from(block.size.max(1));
    slice.min(SLICES as u128 - 1) as usize
}

impl Split {
    /// Takes the owner of each slice, which is `None` for a slice that has no samples.
    pub fn from_owners(owners: &[Option<NodeId>]) -> Split {
        let slices = 0..owners.len();
        let filled: Vec<NodeId> = slices
            .filter_map(|slice| nearest_owner(owners, slice))
            .collect();

        let mut nodes = Vec::new();
        let mut weights = Vec::new();
        for part in without_strays(&filled).chunk_by(|left, right| left == right) {
            nodes.push(part[0]);
            weights.push(part.len() as u8);
        }

        let even_length = owners.len() / nodes.len().max(1);
        let mut lengths = weights.iter().map(|&length| usize::from(length));
        if lengths.all(|length| length.abs_diff(even_length) <= EVEN_WITHIN_SLICES) {
            weights.clear();
        }
        Split { nodes, weights }
    }
}

/// Returns the owner of the nearest slice that has one.
fn nearest_owner(owners: &[Option<NodeId>], slice: usize) -> Option<NodeId> {
    let mut by_distance = Vec::new();
    for (other_slice, &owner) in owners.iter().enumerate() {
        if let Some(owner) = owner {
            by_distance.push((other_slice.abs_diff(slice), owner));
        }
    }
    let (_, owner) = by_distance.into_iter().min()?;
    Some(owner)
}

/// A lone slice comes of a stray sample, so each slice takes the usual owner of it and its
/// neighbours.
fn without_strays(owners: &[NodeId]) -> Vec<NodeId> {
    let mut smoothed = Vec::new();
    for slice in 0..owners.len() {
        let neighbours = &owners[slice.saturating_sub(1)..owners.len().min(slice + 2)];
        let counts: Frequencies<NodeId> = neighbours.iter().map(|&owner| (owner, 1)).collect();
        smoothed.extend(counts.most_frequent());
    }
    smoothed
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Splits a block that is node 1's from `edge` on, with some gaps and one stray slice.
    fn split_at(edge: usize) -> Split {
        let mut owners = vec![Some(NodeId(0)); SLICES];
        owners[edge..].fill(Some(NodeId(1)));
        owners[20] = Some(NodeId(1));
        for gap in (3..SLICES).step_by(7) {
            owners[gap] = None;
        }
        Split::from_owners(&owners)
    }

    #[test]
    fn a_split_fills_gaps_ignores_strays_and_keeps_uneven_weights() {
        let even = split_at(121);
        assert_eq!(even.nodes, [NodeId(0), NodeId(1)]);
        assert!(even.weights.is_empty());

        let uneven = split_at(60);
        assert_eq!(uneven.nodes, [NodeId(0), NodeId(1)]);
        assert_eq!(uneven.weights, [60, 180]);
    }
}
