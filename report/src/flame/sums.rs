//! Sums a list of weighted call stacks, so that each stack has its own weight and that of all the
//! stacks that it calls.
//!
//! A profile can have millions of stacks, so this holds only 16 bytes for each, in flat arrays.
//!
//! The table stores each stack as one frame on top of a shorter stack, which is its *caller*. The
//! empty stack has id 0.

use super::weights::WeightedStack;
use memprof_profile::{ObjectIndex, StackTable};
use memprof_trace::StackId;

/// The sum of some entries of the list.
#[derive(Clone, Copy)]
pub struct WeightSum {
    /// The sum of their weights.
    pub weight: u64,
    /// The position in the list of the earliest of them. It gives the output its order.
    pub first_entry: u32,
}

impl WeightSum {
    /// This is the sum of no entries.
    pub const NONE: WeightSum = WeightSum {
        weight: 0,
        first_entry: u32::MAX,
    };

    /// Adds another sum's entries.
    pub fn add(&mut self, other: WeightSum) {
        self.weight = self.weight.saturating_add(other.weight);
        self.first_entry = self.first_entry.min(other.first_entry);
    }
}

/// An entry of the list that draws an object on top of its stack.
pub struct ObjectOnStack {
    stack: StackId,
    /// The object to draw.
    pub object: ObjectIndex,
    /// The entry's weight and position.
    pub sum: WeightSum,
}

/// The sum for each stack of a table, and the way from each stack to those that it calls.
pub struct StackSums<'a> {
    table: &'a StackTable,
    /// The two halves of each stack's [`WeightSum`], by its id. One array would have padding.
    weights: Vec<u64>,
    first_entries: Vec<u32>,
    /// Every stack that has weight, other than the empty one, sorted by its caller.
    by_caller: Vec<StackId>,
    /// These are sorted by their stack.
    objects: Vec<ObjectOnStack>,
}

impl<'a> StackSums<'a> {
    /// Sums a list whose stacks are all in `table`.
    pub fn new(table: &'a StackTable, list: impl Iterator<Item = WeightedStack>) -> StackSums<'a> {
        // An empty list, which is common, needs room only for the empty stack.
        let mut list = list.peekable();
        let stack_count = match list.peek() {
            Some(_) => table.stack_count(),
            None => 1,
        };
        let mut sums = StackSums {
            table,
            weights: vec![0; stack_count],
            first_entries: vec![WeightSum::NONE.first_entry; stack_count],
            by_caller: Vec::new(),
            objects: Vec::new(),
        };

        for (position, entry) in (0..).zip(list) {
            sums.add_entry(position, entry);
        }
        sums.add_to_callers();

        sums.objects.sort_unstable_by_key(|entry| entry.stack);
        sums.by_caller
            .sort_unstable_by_key(|&stack| caller_of(table, stack));
        sums
    }

    fn add_entry(&mut self, position: u32, entry: WeightedStack) {
        let stack = entry.stack;
        let sum = WeightSum {
            weight: entry.weight,
            first_entry: position,
        };
        self.add(stack, sum);
        if let Some(object) = entry.object {
            self.objects.push(ObjectOnStack { stack, object, sum });
        }
    }

    /// A stack's id is greater than its caller's, so going down the ids finishes each stack's sum
    /// before it is passed on.
    fn add_to_callers(&mut self) {
        for index in (1..self.weights.len()).rev() {
            let stack = StackId::at(index);
            let sum = self.sum(stack);
            if sum.weight > 0 {
                self.add(caller_of(self.table, stack), sum);
                self.by_caller.push(stack);
            }
        }
    }

    fn add(&mut self, stack: StackId, more: WeightSum) {
        let mut sum = self.sum(stack);
        sum.add(more);
        self.weights[stack.index()] = sum.weight;
        self.first_entries[stack.index()] = sum.first_entry;
    }

    /// Returns the sum of the entries at a stack and at all the stacks that it calls.
    pub fn sum(&self, stack: StackId) -> WeightSum {
        WeightSum {
            weight: self.weights[stack.index()],
            first_entry: self.first_entries[stack.index()],
        }
    }

    /// Returns the stacks that have weight, and are `caller` with one more frame.
    pub fn callees(&self, caller: StackId) -> impl Iterator<Item = StackId> {
        let stacks = &self.by_caller;
        let start = stacks.partition_point(|&stack| caller_of(self.table, stack) < caller);
        let from_start = stacks[start..].iter().copied();
        from_start.take_while(move |&stack| caller_of(self.table, stack) == caller)
    }

    /// Returns the entries that draw an object on top of this very stack.
    pub fn objects_on(&self, stack: StackId) -> impl Iterator<Item = &ObjectOnStack> {
        let start = self.objects.partition_point(|entry| entry.stack < stack);
        let from_start = self.objects[start..].iter();
        from_start.take_while(move |entry| entry.stack == stack)
    }
}

/// The empty stack counts as its own caller.
fn caller_of(table: &StackTable, stack: StackId) -> StackId {
    table.split(stack).map_or(stack, |(_, caller)| caller)
}
