//! Divides a function's steps into blocks.

use super::graph::NodeId;
use super::state::{Cell, State};
use super::step::{Control, Step};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

/// A run of steps that is entered only at its top.
#[derive(Default)]
pub struct Block {
    /// The positions of its steps.
    pub steps: Range<usize>,
    pub predecessors: Vec<usize>,
    pub successors: Vec<usize>,
    /// The node of each cell in which different values have been seen to arrive.
    pub merged: FxHashMap<Cell, NodeId>,
    /// The values at its end, once it has been reached.
    pub exit: Option<State>,
}

impl Block {
    /// Returns the values that it passes to a successor, with what its last branch has found out.
    pub fn exit_to(&self, successor: &Block, steps: &[Step]) -> Option<Cow<'_, State>> {
        let mut state = Cow::Borrowed(self.exit.as_ref()?);
        if let Some(test) = steps[self.steps.clone()]
            .last()
            .and_then(|last| last.null_test)
            && let Some(first) = steps.get(successor.steps.start)
            && first.address == test.if_null
            && let Some(null) = state.operand(test.tested)
            && !state.nulls.contains(&null)
        {
            state.to_mut().nulls.push(null);
        }
        Some(state)
    }
}

/// Returns the position of the step at an address.
pub fn position_of(steps: &[Step], address: u64) -> Option<usize> {
    steps
        .binary_search_by_key(&address, |step| step.address)
        .ok()
}

/// Returns the position of the block that has the step at a position.
pub fn block_of(blocks: &[Block], step: usize) -> usize {
    blocks.partition_point(|block| block.steps.end <= step)
}

/// Returns the positions of the steps that may follow one, apart from those of a computed jump.
fn followers(steps: &[Step], step: &Step) -> impl Iterator<Item = usize> {
    let addresses = match step.control {
        Control::Next | Control::Padding | Control::Call(_) => [Some(step.next_address), None],
        Control::Branch(target) => [Some(step.next_address), Some(target)],
        Control::Jump(target) => [Some(target), None],
        Control::ComputedJump | Control::Return | Control::End => [None, None],
    };
    let addresses = addresses.into_iter().flatten();
    addresses.filter_map(|address| position_of(steps, address))
}

/// Returns the blocks in the order of their code, with the ways between them.
pub fn find_blocks(steps: &[Step], entry_step: usize) -> Vec<Block> {
    let mut starts = BTreeSet::from([0, entry_step, steps.len()]);
    for (position, step) in steps.iter().enumerate() {
        let next = steps.get(position + 1);
        let runs_on = matches!(
            step.control,
            Control::Next | Control::Padding | Control::Call(_)
        );
        if !runs_on || next.is_some_and(|next| next.address != step.next_address) {
            starts.insert(position + 1);
            starts.extend(followers(steps, step));
        }
    }
    let starts = Vec::from_iter(starts);
    let block_between = |pair: &[usize]| Block {
        steps: pair[0]..pair[1],
        ..Block::default()
    };
    let mut blocks: Vec<Block> = starts.windows(2).map(block_between).collect();

    let mut computed_jumps = Vec::new();
    for from in 0..blocks.len() {
        let last = &steps[blocks[from].steps.end - 1];
        for follower in followers(steps, last) {
            let to = block_of(&blocks, follower);
            link(&mut blocks, from, to);
        }
        if last.control == Control::ComputedJump {
            computed_jumps.push(from);
        }
    }
    link_cases(&mut blocks, steps, entry_step, &computed_jumps);
    blocks
}

/// Tables of jumps are not read. A block that nothing else leads to is taken to be a case of one.
fn link_cases(blocks: &mut Vec<Block>, steps: &[Step], entry_step: usize, jumps: &[usize]) {
    // All the jumps lead to one empty block, so that the links do not grow with their product.
    let hub = blocks.len();
    blocks.push(Block {
        steps: steps.len()..steps.len(),
        ..Block::default()
    });
    for &jump in jumps {
        link(blocks, jump, hub);
    }

    let is_padding = |block: &Block| {
        let mut own_steps = steps[block.steps.clone()].iter();
        own_steps.all(|step| step.control == Control::Padding)
    };
    let is_gap = |block: &Block| block.predecessors.is_empty() && is_padding(block);
    for case in 0..hub {
        let block = &blocks[case];
        let is_unreached = block.predecessors.iter().all(|&from| is_gap(&blocks[from]));
        if is_unreached && !is_padding(block) && block.steps.start != entry_step {
            link(blocks, hub, case);
        }
    }
}

fn link(blocks: &mut [Block], from: usize, to: usize) {
    blocks[from].successors.push(to);
    blocks[to].predecessors.push(from);
}
