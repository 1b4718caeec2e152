//! The tree that a flame graph draws, in which stacks that have the same functions are one node,
//! whichever lines they call from.
//!
//! The whole tree can have millions of nodes, so it is never built. A caller starts at the root and
//! asks for the children of the nodes that it wants.

use super::metric::Metric;
use super::sums::{StackSums, WeightSum};
use super::weights::{WeightedStack, weighted_stacks};
use crate::Report;
use memprof_profile::{FrameId, ObjectIndex, Profile, StackTable};
use memprof_trace::StackId;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The root stands for all the stacks.
const ROOT_NAME: &str = "all";

/// One node of a [`Tree`]: a function, or an object on top of a stack.
pub struct Branch {
    /// The function's name, or the object's in brackets.
    pub name: Rc<str>,
    /// Its own weight and that of everything above it.
    pub sum: WeightSum,
    /// How many nodes there are between it and the root, itself included.
    pub depth: u32,
    /// The stacks that are merged in it. An object has none.
    pub stacks: Vec<StackId>,
    /// The heaviest of the lines or the objects that are merged in it. The root has none.
    pub subject: Option<FlameSubject>,
    subject_weight: u64,
}

/// What a node of a flame graph leads to.
#[derive(Clone, Copy)]
pub enum FlameSubject {
    /// It is a function, and this is one of its lines.
    Line(FrameId),
    /// It is this object.
    Object(ObjectIndex),
}

impl Branch {
    fn add(&mut self, sum: WeightSum, subject: Option<FlameSubject>) {
        self.sum.add(sum);
        if sum.weight > self.subject_weight {
            self.subject = subject;
            self.subject_weight = sum.weight;
        }
    }
}

/// Whether an object that is named `function (file:line)` is drawn with the part in parentheses.
#[derive(Clone, Copy, PartialEq)]
pub enum ObjectLines {
    /// Its whole name is drawn.
    Kept,
    /// Only its function is drawn.
    Dropped,
}

/// The flame graph of one metric, whose nodes are made when they are asked for.
pub struct Tree<'a> {
    profile: &'a Profile,
    sums: StackSums<'a>,
    object_lines: ObjectLines,
    /// Shortening a function's name is slow, so it is done once for each frame.
    function_names: FxHashMap<FrameId, Rc<str>>,
}

impl<'a> Tree<'a> {
    /// Returns the tree of a metric.
    pub fn new(report: &Report<'a>, metric: Metric) -> Tree<'a> {
        let list = weighted_stacks(report, metric);
        Tree::of_stacks(report.profile, list, ObjectLines::Kept)
    }

    /// Returns the tree of a metric with no lines in its objects' names. That is for comparing two
    /// builds, between which lines may have moved.
    pub fn without_lines(report: &Report<'a>, metric: Metric) -> Tree<'a> {
        let list = weighted_stacks(report, metric);
        Tree::of_stacks(report.profile, list, ObjectLines::Dropped)
    }

    /// Returns the tree of any list of a profile's stacks.
    pub(super) fn of_stacks(
        profile: &'a Profile,
        list: impl Iterator<Item = WeightedStack>,
        object_lines: ObjectLines,
    ) -> Tree<'a> {
        Tree {
            profile,
            sums: StackSums::new(&profile.stacks, list),
            object_lines,
            function_names: FxHashMap::default(),
        }
    }

    /// Returns the table that the nodes' stacks are in.
    pub(super) fn stack_table(&self) -> &'a StackTable {
        &self.profile.stacks
    }

    /// Returns the node that has all the weight.
    pub(super) fn root(&self) -> Branch {
        let empty_stack = StackId::default();
        Branch {
            name: ROOT_NAME.into(),
            sum: self.sums.sum(empty_stack),
            depth: 0,
            stacks: vec![empty_stack],
            subject: None,
            subject_weight: 0,
        }
    }

    /// Returns the nodes directly above `parent`, in no particular order.
    pub(super) fn children(&mut self, parent: &Branch) -> Vec<Branch> {
        let mut children = Siblings {
            depth: parent.depth + 1,
            by_name: FxHashMap::default(),
        };
        for &stack in &parent.stacks {
            let callees: Vec<StackId> = self.sums.callees(stack).collect();
            for callee in callees {
                let child = children.named(self.innermost_function(callee));
                let line = self.profile.stacks.innermost_frame(callee);
                child.add(self.sums.sum(callee), line.map(FlameSubject::Line));
                child.stacks.push(callee);
            }
            for entry in self.sums.objects_on(stack) {
                let child = children.named(self.object_name(entry.object));
                child.add(entry.sum, Some(FlameSubject::Object(entry.object)));
            }
        }
        children.by_name.into_values().collect()
    }

    fn innermost_function(&mut self, stack: StackId) -> Rc<str> {
        let table = &self.profile.stacks;
        let Some((frame, _)) = table.split(stack) else {
            return ROOT_NAME.into();
        };
        let name = self.function_names.entry(frame);
        Rc::clone(name.or_insert_with(|| table.frame(frame).function().into()))
    }

    fn object_name(&self, object: ObjectIndex) -> Rc<str> {
        let whole_name = self.profile.name_in_stack(object);
        let mut name = whole_name.as_str();
        if self.object_lines == ObjectLines::Dropped
            && let Some((function, _line)) = name.rsplit_once(" (")
        {
            name = function;
        }
        format!("[{name}]").into()
    }
}

/// The children of one node, while they are being gathered.
struct Siblings {
    depth: u32,
    by_name: FxHashMap<Rc<str>, Branch>,
}

impl Siblings {
    /// Returns the child that has this name, which is added with no weight if it is new.
    fn named(&mut self, name: Rc<str>) -> &mut Branch {
        self.by_name.entry(name).or_insert_with_key(|name| Branch {
            name: Rc::clone(name),
            sum: WeightSum::NONE,
            depth: self.depth,
            stacks: Vec::new(),
            subject: None,
            subject_weight: 0,
        })
    }
}
