//! Compares two reports, for `--diff`.

use crate::diff::{Diff, DiffSide, StackWeights};
use crate::flame::{BOXES_ON_A_PAGE, Metric, Tree};
use crate::report::Report;
use crate::{finding_changes, wording};
use memprof_analysis::diff::{ComparedRun, RunChanges};
use std::collections::BTreeMap;

impl Diff {
    /// Works out what has changed between an earlier run and a later one.
    pub fn new(before: &Report, after: &Report) -> Diff {
        let changes = RunChanges::new(compared_run(before), compared_run(after));
        let metric = most_telling_metric(before, after);
        // Counts of samples are scaled as if the earlier run had as many as the later. Bytes are
        // not sampled, and so are compared as they are.
        let scale = match metric {
            Metric::Allocated => 1.0,
            _ => changes.sample_scale,
        };

        let mut stacks: BTreeMap<String, StackWeights> = BTreeMap::new();
        // A path is a call stack's functions. It has no line numbers, which move between builds.
        for (path, weight) in Tree::without_lines(before, metric).paths() {
            stacks.entry(path).or_default().before += (weight as f64 * scale).round() as u64;
        }
        for (path, weight) in Tree::without_lines(after, metric).paths() {
            stacks.entry(path).or_default().after += weight;
        }

        Diff {
            warnings: wording::changes::warnings(before, after, &changes),
            before: DiffSide::new(before, after, metric),
            after: DiffSide::new(after, before, metric),
            findings: finding_changes::list(before, after, &changes),
            scale,
            changes,
            metric,
            stacks,
        }
    }
}

impl DiffSide {
    fn new(own: &Report, other: &Report, metric: Metric) -> DiffSide {
        let flame = Tree::without_lines(own, metric).pruned(BOXES_ON_A_PAGE);
        DiffSide {
            name: wording::overview::run_name(own.profile),
            headline: wording::overview::headline(own),
            times: wording::changes::times(own.profile),
            other_totals: Tree::without_lines(other, metric).totals_for(&flame),
            flame,
        }
    }
}

fn compared_run<'a>(report: &'a Report) -> ComparedRun<'a> {
    ComparedRun {
        analysis: &report.analysis,
        objects: &report.ranking,
    }
}

/// Chooses what to compare the call stacks by: the first thing that either run has any of.
fn most_telling_metric(before: &Report, after: &Report) -> Metric {
    let old = &before.profile.total;
    let new = &after.profile.total;
    if old.places.non_local() > 0 || new.places.non_local() > 0 {
        Metric::Remote
    } else if old.samples > 0 || new.samples > 0 {
        Metric::Accesses
    } else {
        Metric::Allocated
    }
}
