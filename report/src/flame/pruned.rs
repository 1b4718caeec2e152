//! Takes the widest nodes of a flame graph's tree, so that a picture stays small however many
//! stacks a program has.

use super::tree::{Branch, FlameSubject, Tree};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

/// The widest nodes of a tree. The weight of those that were left out stays with their parents.
pub struct PrunedTree {
    /// Each name that a node has, once.
    pub names: Vec<String>,
    /// The root is first, and a parent comes before its children.
    pub nodes: Vec<FlameNode>,
    /// No node that was left out is wider than this. It is 0 if none was.
    pub widest_left_out: u64,
}

/// One box of a flame graph.
#[derive(Clone, Copy)]
pub struct FlameNode {
    /// The position of its parent in [`PrunedTree::nodes`]. The root is its own parent.
    pub parent: usize,
    /// The position of its name in [`PrunedTree::names`].
    pub name: usize,
    /// Its own weight and that of everything above it.
    pub total: u64,
    /// What it leads to, unless it is the root.
    pub subject: Option<FlameSubject>,
}

/// A node's place in the output. No two nodes have the same, and a parent's is before its child's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NodeOrder {
    /// The earliest position, in the list that the tree was made from, of a stack in this node or
    /// its descendants. Siblings differ in it, and a parent's is never later than its child's.
    first_entry: u32,
    depth: u32,
}

impl NodeOrder {
    fn of(branch: &Branch) -> NodeOrder {
        NodeOrder {
            first_entry: branch.sum.first_entry,
            depth: branch.depth,
        }
    }
}

/// This sorts the widest node first. Of two equally wide ones, the earlier in the output is first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct WidestFirst {
    weight: Reverse<u64>,
    order: NodeOrder,
}

impl WidestFirst {
    fn of(branch: &Branch) -> WidestFirst {
        WidestFirst {
            weight: Reverse(branch.sum.weight),
            order: NodeOrder::of(branch),
        }
    }
}

/// A node whose parent has been taken.
struct CandidateNode {
    branch: Branch,
    parent: NodeOrder,
}

/// A node that will be drawn.
struct TakenNode {
    name: Rc<str>,
    total: u64,
    subject: Option<FlameSubject>,
    parent: NodeOrder,
}

impl Tree<'_> {
    /// Returns the `most` widest nodes.
    ///
    /// No node is wider than its parent, so the next widest is always a child of one that has been
    /// taken. Only those children are ever made.
    pub fn pruned(mut self, most: usize) -> PrunedTree {
        let root = self.root();
        let mut candidates = BTreeMap::new();
        add_candidate(&mut candidates, NodeOrder::of(&root), root);

        let mut taken = BTreeMap::new();
        while taken.len() < most
            && let Some((_, CandidateNode { branch, parent })) = candidates.pop_first()
        {
            let order = NodeOrder::of(&branch);
            for child in self.children(&branch) {
                add_candidate(&mut candidates, order, child);
            }
            let node = TakenNode {
                name: branch.name,
                total: branch.sum.weight,
                subject: branch.subject,
                parent,
            };
            taken.insert(order, node);
        }
        let widest_left_out = candidates.keys().next().map_or(0, |widest| widest.weight.0);
        PrunedTree::of(&taken, widest_left_out)
    }

    /// Returns this tree's total for each node of another, matched by the names on its path.
    pub fn totals_for(mut self, other: &PrunedTree) -> Vec<u64> {
        let mut children_of = vec![FxHashMap::default(); other.nodes.len()];
        for (position, node) in other.nodes.iter().enumerate().skip(1) {
            children_of[node.parent].insert(other.names[node.name].as_str(), position);
        }

        let mut totals = vec![0; other.nodes.len()];
        let mut unvisited = vec![(0, self.root())];
        while let Some((position, branch)) = unvisited.pop() {
            totals[position] = branch.sum.weight;
            for child in self.children(&branch) {
                if let Some(&twin) = children_of[position].get(&*child.name) {
                    unvisited.push((twin, child));
                }
            }
        }
        totals
    }
}

fn add_candidate(
    candidates: &mut BTreeMap<WidestFirst, CandidateNode>,
    parent: NodeOrder,
    branch: Branch,
) {
    candidates.insert(WidestFirst::of(&branch), CandidateNode { branch, parent });
}

impl PrunedTree {
    /// Numbers the nodes and their names. Each node's parent must be among them.
    fn of(taken: &BTreeMap<NodeOrder, TakenNode>, widest_left_out: u64) -> PrunedTree {
        let mut names = Vec::new();
        let mut nodes = Vec::new();
        let mut name_positions = FxHashMap::default();
        let mut node_positions = BTreeMap::new();

        for (&order, node) in taken {
            node_positions.insert(order, nodes.len());
            let name = *name_positions.entry(&node.name).or_insert(names.len());
            if name == names.len() {
                names.push(node.name.to_string());
            }
            nodes.push(FlameNode {
                parent: node_positions[&node.parent],
                name,
                total: node.total,
                subject: node.subject,
            });
        }
        PrunedTree {
            names,
            nodes,
            widest_left_out,
        }
    }
}
