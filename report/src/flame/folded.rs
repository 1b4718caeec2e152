//! Turns a flame graph's tree into folded stacks, the text that flame graph tools read.
//!
//! Each node that has weight of its own, beyond its children's, is a line `outer;inner weight`.
//! The names are those on its path from the root, and only the root's own line names the root.
//!
//! A `Tree` makes its nodes, or branches, on demand, and a `PrunedTree` holds only the widest. A
//! branch merges the call stacks that have the same functions.

use super::metric::Metric;
use super::pruned::PrunedTree;
use super::tree::{Branch, Tree};
use crate::{Report, printable};
use memprof_profile::{FrameId, StackTable};
use memprof_trace::StackId;
use rustc_hash::FxHashMap;
use std::io::{self, Write};
use std::rc::Rc;

/// Writes the folded stacks of a metric. A report with a diff writes the diff's stacks instead.
pub fn write_folded(report: &Report, metric: Metric, out: &mut dyn Write) -> io::Result<()> {
    if let Some(diff) = &report.diff {
        for line in diff.folded() {
            writeln!(out, "{line}")?;
        }
        return Ok(());
    }

    for (path, weight) in Tree::new(report, metric).paths() {
        writeln!(out, "{path} {weight}")?;
    }
    Ok(())
}

/// A line whose text has not been made yet, since a million texts would not fit in memory.
struct PendingLine {
    /// The node's name.
    name: Rc<str>,
    /// One of the stacks of its parent. They all have the same functions.
    callers: StackId,
    own_weight: u64,
    /// The earliest position, in the list that the tree was made from, of a stack in this node or
    /// its descendants. The lines are sorted by this, and then by `depth`.
    first_entry: u32,
    depth: u32,
}

/// A node that has yet to be visited.
struct Unvisited {
    branch: Branch,
    callers: StackId,
}

impl<'a> Tree<'a> {
    /// Returns `outer;inner` for each node that has weight of its own, and that weight.
    pub fn paths(self) -> impl Iterator<Item = (String, u64)> + use<'a> {
        let mut speller = PathSpeller {
            table: self.stack_table(),
            functions: FxHashMap::default(),
        };
        let mut lines = self.pending_lines();
        lines.sort_unstable_by_key(|line| (line.first_entry, line.depth));

        let lines = lines.into_iter();
        lines.map(move |line| (speller.path(&line), line.own_weight))
    }

    /// Visits every node, depth first, so that few are held at once.
    fn pending_lines(mut self) -> Vec<PendingLine> {
        let mut lines = Vec::new();
        let mut unvisited = vec![Unvisited {
            branch: self.root(),
            callers: StackId::default(),
        }];

        while let Some(Unvisited { branch, callers }) = unvisited.pop() {
            let mut own_weight = branch.sum.weight;
            for child in self.children(&branch) {
                own_weight = own_weight.saturating_sub(child.sum.weight);
                unvisited.push(Unvisited {
                    branch: child,
                    // A node that has children has a stack.
                    callers: branch.stacks[0],
                });
            }
            if own_weight > 0 {
                lines.push(PendingLine {
                    name: branch.name,
                    callers,
                    own_weight,
                    first_entry: branch.sum.first_entry,
                    depth: branch.depth,
                });
            }
        }
        lines
    }
}

/// Makes the text of paths.
struct PathSpeller<'a> {
    table: &'a StackTable,
    /// The escaped function of each frame that has been met.
    functions: FxHashMap<FrameId, String>,
}

impl PathSpeller<'_> {
    fn path(&mut self, line: &PendingLine) -> String {
        let innermost_first: Vec<FrameId> = self.table.frame_ids(line.callers).collect();

        let mut path = String::new();
        for &frame in innermost_first.iter().rev() {
            let function = self.functions.entry(frame);
            path += function.or_insert_with(|| escaped(&self.table.frame(frame).function()));
            path.push(';');
        }
        path + &escaped(&line.name)
    }
}

impl PrunedTree {
    /// Returns a line for each node that has weight of its own.
    pub fn folded(&self) -> Vec<String> {
        let mut own_weights: Vec<u64> = self.nodes.iter().map(|node| node.total).collect();
        for node in self.nodes.iter().skip(1) {
            own_weights[node.parent] = own_weights[node.parent].saturating_sub(node.total);
        }
        let names: Vec<String> = self.names.iter().map(|name| escaped(name)).collect();

        let mut lines = Vec::new();
        for (&node, own_weight) in self.nodes.iter().zip(own_weights) {
            if own_weight == 0 {
                continue;
            }
            let mut path = vec![names[node.name].as_str()];
            let mut outermost = node;
            while outermost.parent != 0 {
                outermost = self.nodes[outermost.parent];
                path.push(&names[outermost.name]);
            }
            path.reverse();
            lines.push(format!("{} {own_weight}", path.join(";")));
        }
        lines
    }
}

/// A semicolon in a name would read as the end of the name.
fn escaped(name: &str) -> String {
    printable(name).replace(';', ":")
}
