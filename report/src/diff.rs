//! The result of `--diff`: what has changed since another recording.

use crate::flame::{Metric, PrunedTree};
use memprof_analysis::diff::RunChanges;
use std::collections::BTreeMap;

/// What has changed between two runs, for each object and for each call stack.
pub struct Diff {
    pub(crate) changes: RunChanges,
    /// The earlier run.
    pub(crate) before: DiffSide,
    /// The later run.
    pub(crate) after: DiffSide,
    /// What became of the findings of the earlier run, and those that only the later has.
    pub(crate) findings: Vec<FindingChange>,
    /// The earlier run's weights are multiplied by this to compare them with the later's.
    pub(crate) scale: f64,
    /// These say what is wrong with the earlier recording, or with comparing the two.
    pub(crate) warnings: Vec<String>,
    /// This is what the weights of `stacks` measure.
    pub(crate) metric: Metric,
    /// Each key is a call stack, written `outer;inner`.
    pub(crate) stacks: BTreeMap<String, StackWeights>,
}

/// One of the two runs.
pub(crate) struct DiffSide {
    /// Its recording and its command.
    pub name: String,
    /// How long it was, and how many threads and samples it had.
    pub headline: String,
    /// How much time it took.
    pub times: String,
    /// Its flame graph, with its own weights.
    pub flame: PrunedTree,
    /// The other run's own weight for each box of that graph.
    pub other_totals: Vec<u64>,
}

/// A finding of either run.
pub(crate) struct FindingChange {
    /// The name of its kind.
    pub pattern: &'static str,
    /// What it is about, in brief.
    pub title: String,
    pub is_predicted: bool,
    pub fate: FindingFate,
}

/// Which of the two runs have a finding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FindingFate {
    /// Only the earlier has it.
    Gone,
    /// Only the earlier has it, but the later could not have shown it.
    Unknown,
    /// The later has a finding of the same kind about some of the same objects.
    Remains,
    /// Only the later has it.
    New,
}

/// The weight of one call stack in each of two runs.
#[derive(Clone, Copy, Default)]
pub(crate) struct StackWeights {
    /// A count of samples is scaled as if the earlier run had as many samples as the later.
    pub before: u64,
    pub after: u64,
}

impl Diff {
    /// Returns a line `stack before after` for each stack, as differential flame graph tools read
    /// it.
    pub(crate) fn folded(&self) -> impl Iterator<Item = String> {
        let stacks = self.stacks.iter();
        stacks.map(|(path, weights)| format!("{path} {} {}", weights.before, weights.after))
    }
}
