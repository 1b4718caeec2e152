//! Says on which node a rule wants each page of one block.

use memprof_plan::{PlanAction, PlanRule};
use memprof_sampler::ProcessMapping;
use memprof_trace::NodeId;
use memprof_trace::machine::PageSize;
use memprof_trace::topology::Topology;
use std::num::NonZero;
use std::ops::Range;

/// A block is dealt out in huge pages, which move whole, if each node gets this many.
const ENOUGH_HUGE_PAGES_FOR_A_NODE: u64 = 4;

/// One rule, as it applies to one block.
pub struct BlockLayout<'a> {
    rule: &'a PlanRule,
    /// The pages that the rule places.
    pub pages: Range<u64>,
    /// The block's position among the rule's.
    number: usize,
    /// This many consecutive bytes go to one node.
    turn_bytes: u64,
}

impl<'a> BlockLayout<'a> {
    /// `pages` are all the block's, and `number` is its position among the rule's blocks.
    pub fn new(
        rule: &'a PlanRule,
        pages: Range<u64>,
        number: usize,
        page_size: PageSize,
    ) -> BlockLayout<'a> {
        let huge_bytes = page_size.huge_page_bytes();
        let enough_bytes = rule.nodes.len() as u64 * ENOUGH_HUGE_PAGES_FOR_A_NODE * huge_bytes;
        let turn_bytes = if pages.end - pages.start >= enough_bytes {
            huge_bytes
        } else {
            page_size.bytes()
        };
        let pages = match rule.part.zip(NonZero::new(page_size.bytes())) {
            Some((part, page_bytes)) => part.of(pages, page_bytes),
            None => pages,
        };
        BlockLayout {
            rule,
            pages,
            number,
            turn_bytes,
        }
    }

    /// Keeps each page of this size whole, since the kernel moves no part of one.
    pub fn with_pages_of(mut self, page_bytes: u64) -> BlockLayout<'a> {
        self.turn_bytes = self.turn_bytes.max(page_bytes);
        self
    }

    /// Returns the node for the page at `address` of `mapping`, which is on `current` now.
    pub fn node_for(
        &self,
        address: u64,
        mapping: &ProcessMapping,
        current: NodeId,
        topology: &Topology,
    ) -> NodeId {
        let nodes = &self.rule.nodes;
        match self.rule.action {
            PlanAction::InTurn => nodes[self.number % nodes.len()],
            PlanAction::Split => {
                let turn_start =
                    (address / self.turn_bytes * self.turn_bytes).max(self.pages.start);
                let offset = u128::from(turn_start - self.pages.start);
                let length = u128::from(self.pages.end - self.pages.start);
                self.node_at((offset * u128::from(self.all_weight()) / length) as u64)
            }
            PlanAction::Interleave | PlanAction::WeightedInterleave => {
                // Processes that map a file at different addresses must agree on its pages.
                let position = match mapping.backing() {
                    Some(backing) => backing.offset + (address - mapping.range.start),
                    None => address,
                };
                self.node_at(position / self.turn_bytes % self.all_weight())
            }
            _ if nodes.contains(&current) => current,
            _ => nearest(nodes, current, topology),
        }
    }

    fn weights(&self) -> impl Iterator<Item = u64> {
        let weights = (0..self.rule.nodes.len()).map(|index| self.rule.weights.get(index));
        weights.map(|weight| weight.copied().unwrap_or(1).into())
    }

    fn all_weight(&self) -> u64 {
        self.weights().sum()
    }

    /// Returns the node whose share has this position, which is below the sum of the weights.
    fn node_at(&self, position: u64) -> NodeId {
        let mut weight_so_far = 0;
        let earlier_nodes = self.weights().take_while(|weight| {
            weight_so_far += weight;
            weight_so_far <= position
        });
        self.rule.nodes[earlier_nodes.count()]
    }
}

fn nearest(nodes: &[NodeId], current: NodeId, topology: &Topology) -> NodeId {
    let distances = topology
        .node(current)
        .map_or(&[][..], |node| &node.distances);
    let to_wanted = distances.iter().filter(|(node, _)| nodes.contains(node));
    to_wanted
        .min_by_key(|&&(_, distance)| distance)
        .map_or(nodes[0], |&(node, _)| node)
}

#[cfg(test)]
mod tests {
    use super::*;
    use memprof_plan::RuleSubject;

    /// Returns the node of each page of a block of eight, as a digit.
    fn nodes_under(action: PlanAction, weights: &[u8]) -> String {
        let rule = PlanRule {
            program: None,
            subject: RuleSubject::Variable("table".into()),
            action,
            nodes: vec![NodeId(1), NodeId(2)],
            weights: weights.to_vec(),
            part: None,
        };
        let layout = BlockLayout::new(&rule, 0..8 * 4096, 1, PageSize::FOUR_KIB);
        let node_of = |page: u64| {
            layout.node_for(
                page * 4096,
                &ProcessMapping::default(),
                NodeId(0),
                &Topology::default(),
            )
        };
        (0..8).map(|page| node_of(page).to_string()).collect()
    }

    #[test]
    fn each_action_lays_a_block_out_as_the_library_does() {
        assert_eq!(nodes_under(PlanAction::Prefer, &[]), "11111111");
        assert_eq!(nodes_under(PlanAction::InTurn, &[]), "22222222");
        assert_eq!(nodes_under(PlanAction::Interleave, &[]), "12121212");
        assert_eq!(
            nodes_under(PlanAction::WeightedInterleave, &[3, 1]),
            "11121112"
        );
        assert_eq!(nodes_under(PlanAction::Split, &[3, 1]), "11111122");
    }
}
