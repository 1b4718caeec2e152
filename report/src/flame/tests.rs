//! Checks flame graphs of made-up stacks, against worked values and against a naive sum.

use super::tree::{ObjectLines, Tree};
use super::weights::WeightedStack;
use memprof_profile::{Frame, Object, Profile};
use memprof_trace::StackId;
use std::collections::BTreeMap;

/// Some weighted stacks, with the profile that they are in. It has one object.
struct MadeUpStacks {
    profile: Profile,
    list: Vec<WeightedStack>,
}

impl MadeUpStacks {
    fn new() -> MadeUpStacks {
        let mut object = Object::default();
        object.name = "grid; old (main.c:7)".into();
        let mut profile = Profile::default();
        profile.objects.push(object);
        MadeUpStacks {
            profile,
            list: Vec::new(),
        }
    }

    /// Each call is `function:line`, and the outermost is first.
    fn add(&mut self, calls: &str, weight: u64) -> &mut WeightedStack {
        let mut stack = StackId::default();
        for call in calls.split_whitespace() {
            let (function, line) = call.split_once(':').unwrap();
            let mut frame = Frame::default();
            frame.source.function = Some(function.into());
            frame.source.line = Some(line.parse().unwrap());
            let frame = self.profile.stacks.add_frame(frame);
            stack = self.profile.stacks.add_stack(stack, frame);
        }
        self.list.push(WeightedStack {
            stack,
            object: None,
            weight,
        });
        self.list.last_mut().unwrap()
    }

    fn tree(&self, object_lines: ObjectLines) -> Tree<'_> {
        Tree::of_stacks(&self.profile, self.list.iter().copied(), object_lines)
    }

    fn all_lines(&self, object_lines: ObjectLines) -> Vec<String> {
        let paths = self.tree(object_lines).paths();
        paths
            .map(|(path, weight)| format!("{path} {weight}"))
            .collect()
    }

    fn pruned_lines(&self, most: usize) -> Vec<String> {
        self.tree(ObjectLines::Kept).pruned(most).folded()
    }
}

#[test]
fn no_weight_leaves_only_the_root() {
    let stacks = MadeUpStacks::new();
    let pruned = stacks.tree(ObjectLines::Kept).pruned(10);
    assert_eq!(pruned.names, ["all"]);
    assert_eq!(pruned.nodes.len(), 1);
    assert!(stacks.all_lines(ObjectLines::Kept).is_empty());
}

#[test]
fn calls_from_different_lines_merge_before_the_widest_are_chosen() {
    let mut stacks = MadeUpStacks::new();
    stacks.add("main:1 load:5", 4);
    stacks.add("main:2 solve:8", 3);
    stacks.add("main:3 solve:9", 3);
    stacks.add("", 1);

    let whole = ["all 1", "main;load 4", "main;solve 6"];
    assert_eq!(stacks.all_lines(ObjectLines::Kept), whole);
    assert_eq!(stacks.pruned_lines(4), whole);
    assert_eq!(stacks.pruned_lines(3), ["all 1", "main 4", "main;solve 6"]);
    assert_eq!(stacks.pruned_lines(1), ["all 11"]);
}

#[test]
fn an_object_is_drawn_on_top_of_its_stack() {
    let mut stacks = MadeUpStacks::new();
    stacks.add("main:1", 2).object = Some(0);
    stacks.add("main:2", 3).object = Some(0);

    let with_lines = stacks.all_lines(ObjectLines::Kept);
    assert_eq!(with_lines, ["main;[grid: old (main.c:7)] 5"]);
    let without_lines = stacks.all_lines(ObjectLines::Dropped);
    assert_eq!(without_lines, ["main;[grid: old] 5"]);
}

#[test]
fn pruning_keeps_the_widest_of_many_random_stacks() {
    const KEPT: usize = 100;
    let mut random = fastrand::Rng::with_seed(1);
    let mut stacks = MadeUpStacks::new();
    let mut total_by_path: BTreeMap<String, u64> = BTreeMap::new();
    for _ in 0..2000 {
        let weight = random.u64(1..1000);
        let mut calls = String::new();
        let mut path = String::new();
        *total_by_path.entry(path.clone()).or_default() += weight;
        for _ in 0..random.usize(0..8) {
            let function = random.char('a'..='c');
            calls += &format!("{function}:{} ", random.u32(1..4));
            path.push(function);
            *total_by_path.entry(path.clone()).or_default() += weight;
        }
        stacks.add(&calls, weight);
    }

    let mut expected: Vec<u64> = total_by_path.into_values().collect();
    expected.sort_unstable();
    let pruned = stacks.tree(ObjectLines::Kept).pruned(KEPT);
    let mut totals: Vec<u64> = pruned.nodes.iter().map(|node| node.total).collect();
    totals.sort_unstable();
    assert_eq!(totals, expected[expected.len() - KEPT..]);

    let whole = stacks.all_lines(ObjectLines::Kept);
    assert_eq!(stacks.pruned_lines(usize::MAX), whole);
}
