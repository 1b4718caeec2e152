//! Stacks with weights, merged by function into the tree that a flame graph draws.

use crate::tally::is_non_local;
use crate::{Report, printable};
use memprof_profile::{Allocated, FrameId, ObjectIndex, ObjectKind};
use memprof_trace::StackId;
use rustc_hash::FxHashMap;
use std::io::{self, Write};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    Accesses,
    Remote,
    RemoteByAccess,
    Faults,
    Allocated,
    Peak,
    Unfreed,
}

impl Metric {
    pub const ALL: [Metric; 7] = {
        use Metric::*;
        [
            Remote,
            RemoteByAccess,
            Accesses,
            Faults,
            Allocated,
            Peak,
            Unfreed,
        ]
    };

    /// Its name, its title and its unit.
    fn words(self) -> [&'static str; 3] {
        match self {
            Metric::Accesses => ["accesses", "All accesses by allocation stack", "samples"],
            Metric::Remote => [
                "remote",
                "Remote and tiered accesses by allocation stack",
                "samples",
            ],
            Metric::RemoteByAccess => [
                "remote-by-access",
                "Remote and tiered accesses by accessing stack",
                "samples",
            ],
            Metric::Faults => [
                "faults",
                "Page faults by faulting stack, scaled up unless --faults was full",
                "faults",
            ],
            Metric::Allocated => ["allocated", "Heap bytes allocated", "bytes"],
            Metric::Peak => ["peak", "Heap bytes at each process's peak", "bytes"],
            Metric::Unfreed => ["unfreed", "Heap bytes never freed", "bytes"],
        }
    }

    pub fn name(self) -> &'static str {
        self.words()[0]
    }

    pub fn title(self) -> &'static str {
        self.words()[1]
    }

    pub fn unit(self) -> &'static str {
        self.words()[2]
    }
}

/// A stack, the object to put on top of it if any, and a weight.
type Weighted = (StackId, Option<ObjectIndex>, u64);

fn weights(report: &Report, metric: Metric) -> Vec<Weighted> {
    let profile = report.profile;
    let by_object = |weigh: &dyn Fn(ObjectIndex) -> u64| {
        let entry = |&index: &ObjectIndex| {
            (
                profile.objects[index].stack,
                Some(index).filter(|_| metric.unit() == "samples"),
                weigh(index),
            )
        };
        report
            .ranking
            .iter()
            .map(entry)
            .filter(|(_, _, weight)| *weight > 0)
            .collect()
    };
    let heap = |field: fn(Allocated) -> u64| {
        by_object(&|index| {
            Some(&profile.objects[index])
                .filter(|object| object.kind == ObjectKind::Heap)
                .and_then(|object| object.allocated)
                .map_or(0, field)
        })
    };
    match metric {
        Metric::Accesses => by_object(&|index| report.tally(index).samples),
        Metric::Remote => by_object(&|index| report.tally(index).places.non_local()),
        Metric::RemoteByAccess => profile
            .samples
            .iter()
            .filter(|sample| is_non_local(sample.locality))
            .map(|sample| (sample.stack, Some(profile.instance_of(sample).object), 1))
            .collect(),
        Metric::Faults => profile
            .kernel
            .fault_stacks
            .iter()
            .map(|fault| (fault.stack, fault.object, fault.faults))
            .collect(),
        Metric::Allocated => heap(|allocated| allocated.bytes),
        Metric::Peak => heap(|allocated| allocated.peak_bytes),
        Metric::Unfreed => heap(|allocated| allocated.unfreed_bytes),
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Node {
    pub parent: usize,
    pub name: usize,
    pub total: u64,
}

/// Node 0 is the root, and a parent comes before its children.
pub(crate) struct Tree {
    pub names: Vec<String>,
    pub nodes: Vec<Node>,
}

#[derive(Default)]
struct Builder {
    names: FxHashMap<String, usize>,
    frame_names: FxHashMap<FrameId, usize>,
    children: FxHashMap<(usize, usize), usize>,
    of_stack: FxHashMap<StackId, usize>,
    nodes: Vec<Node>,
}

impl Builder {
    fn name(&mut self, text: String) -> usize {
        let next = self.names.len();
        *self.names.entry(text).or_insert(next)
    }

    fn child(&mut self, parent: usize, name: usize) -> usize {
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.nodes.push(Node {
                parent,
                name,
                total: 0,
            });
            self.nodes.len() - 1
        })
    }

    fn node(&mut self, report: &Report, mut stack: StackId) -> usize {
        let mut unseen = Vec::new();
        while let Some((frame, caller)) = report
            .profile
            .stacks
            .split(stack)
            .filter(|_| !self.of_stack.contains_key(&stack))
        {
            unseen.push((std::mem::replace(&mut stack, caller), frame));
        }
        unseen.into_iter().rev().fold(
            self.of_stack.get(&stack).copied().unwrap_or(0),
            |parent, (stack, frame)| {
                let name =
                    self.frame_names.get(&frame).copied().unwrap_or_else(|| {
                        self.name(report.profile.stacks.frame(frame).function())
                    });
                self.frame_names.insert(frame, name);
                let node = self.child(parent, name);
                self.of_stack.insert(stack, node);
                node
            },
        )
    }
}

impl Tree {
    pub fn new(report: &Report, metric: Metric) -> Tree {
        Tree::naming(report, metric, |name| name)
    }

    /// For comparing two builds, in which lines may have moved.
    pub fn without_lines(report: &Report, metric: Metric) -> Tree {
        Tree::naming(report, metric, |name| {
            name.rsplit_once(" (")
                .map_or(name, |(function, _)| function)
        })
    }

    fn naming(report: &Report, metric: Metric, shorten: fn(&str) -> &str) -> Tree {
        let mut builder = Builder {
            nodes: vec![Node::default()],
            ..Builder::default()
        };
        builder.name("all".into());
        for (stack, object, weight) in weights(report, metric) {
            let mut node = builder.node(report, stack);
            if let Some(object) = object {
                let name = builder.name(format!(
                    "[{}]",
                    shorten(&report.profile.objects[object].name)
                ));
                node = builder.child(node, name);
            }
            builder.nodes[node].total = builder.nodes[node].total.saturating_add(weight);
        }
        let (mut nodes, mut names) = (builder.nodes, Vec::from_iter(builder.names));
        for index in (1..nodes.len()).rev() {
            let Node { parent, total, .. } = nodes[index];
            nodes[parent].total = nodes[parent].total.saturating_add(total);
        }
        names.sort_by_key(|(_, index)| *index);
        Tree {
            names: names.into_iter().map(|(name, _)| name).collect(),
            nodes,
        }
    }

    /// Keeps the widest nodes. The others' weight stays with their parents.
    pub fn pruned(self, most: usize) -> Tree {
        let mut order: Vec<usize> = (0..self.nodes.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(self.nodes[index].total));
        order.truncate(most);
        order.sort_unstable();
        let mut names = Builder::default();
        let keep = |&index: &usize| {
            let node = self.nodes[index];
            Node {
                parent: order.binary_search(&node.parent).unwrap_or(0),
                name: names.name(self.names[node.name].clone()),
                total: node.total,
            }
        };
        let nodes = order.iter().map(keep).collect();
        let mut names = Vec::from_iter(names.names);
        names.sort_by_key(|(_, index)| *index);
        Tree {
            names: names.into_iter().map(|(name, _)| name).collect(),
            nodes,
        }
    }

    pub fn folded(&self) -> impl Iterator<Item = String> {
        self.paths()
            .map(|(path, weight)| format!("{path} {weight}"))
    }

    /// `outer;inner` for each node that has weight of its own, and that weight.
    pub fn paths(&self) -> impl Iterator<Item = (String, u64)> {
        let mut own: Vec<u64> = self.nodes.iter().map(|node| node.total).collect();
        self.nodes
            .iter()
            .skip(1)
            .for_each(|node| own[node.parent] = own[node.parent].saturating_sub(node.total));
        let names: Vec<String> = self
            .names
            .iter()
            .map(|name| printable(name).replace(';', ":"))
            .collect();
        own.into_iter()
            .enumerate()
            .filter(|&(_, weight)| weight > 0)
            .map(move |(index, weight)| {
                let path = std::iter::successors(Some(index), |&index| {
                    Some(self.nodes[index].parent).filter(|&parent| parent != 0)
                });
                let mut path: Vec<&str> = path
                    .map(|index| names[self.nodes[index].name].as_str())
                    .collect();
                path.reverse();
                (path.join(";"), weight)
            })
    }
}

pub fn write_folded(report: &Report, metric: Metric, out: &mut dyn Write) -> io::Result<()> {
    let write = |line| writeln!(out, "{line}");
    match &report.diff {
        Some(diff) => diff.folded().try_for_each(write),
        None => Tree::new(report, metric).folded().try_for_each(write),
    }
}
