//! The result of `--diff`: what has changed since another recording.

use crate::flame::Metric;
use memprof_analysis::diff::RunChanges;
use std::collections::BTreeMap;

/// What has changed between two runs, for each object and for each call stack.
pub struct Diff {
    pub(crate) changes: RunChanges,
    /// These say what is wrong with the earlier recording, or with comparing the two.
    pub(crate) warnings: Vec<String>,
    /// This is what the weights of `stacks` measure.
    pub(crate) metric: Metric,
    /// Each key is a call stack, written `outer;inner`.
    pub(crate) stacks: BTreeMap<String, StackWeights>,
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
