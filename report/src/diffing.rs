//! Compares two reports, for `--diff`.

use crate::diff::{Diff, DiffSide, FindingChange, FindingFate, StackWeights};
use crate::flame::{BOXES_ON_A_PAGE, Metric, Tree};
use crate::report::Report;
use crate::wording;
use memprof_analysis::diagnosis::Finding;
use memprof_analysis::diff::{ComparedRun, RunChanges};
use std::collections::{BTreeMap, HashMap, HashSet};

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
            findings: finding_changes(before, after, &changes),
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
            other_totals: Tree::without_lines(other, metric).totals_for(&flame),
            flame,
        }
    }
}

fn finding_changes(before: &Report, after: &Report, changes: &RunChanges) -> Vec<FindingChange> {
    let mut later_ids = HashMap::new();
    for change in &changes.objects {
        if let Some((old, new)) = change.before.as_ref().zip(change.after.as_ref()) {
            later_ids.insert(&old.id, &new.id);
        }
    }
    let is_same = |old: &Finding, new: &Finding| {
        if old.topic() != new.topic() {
            return false;
        }
        let new_ids = object_ids(after, new);
        let old_ids = object_ids(before, old);
        let mut successors = old_ids.iter().filter_map(|id| later_ids.get(id));
        old_ids.is_empty() || successors.any(|&id| new_ids.contains(id))
    };

    let old_findings = before.analysis.ranked_findings();
    let new_findings = after.analysis.ranked_findings();
    let mut list = Vec::new();
    for old in &old_findings {
        if !new_findings
            .iter()
            .any(|new| is_same(old.finding, new.finding))
        {
            list.push(FindingChange::new(before, old.finding, FindingFate::Gone));
        }
    }
    for new in &new_findings {
        let fate = if old_findings
            .iter()
            .any(|old| is_same(old.finding, new.finding))
        {
            FindingFate::Remains
        } else {
            FindingFate::New
        };
        list.push(FindingChange::new(after, new.finding, fate));
    }
    list
}

fn object_ids(report: &Report, finding: &Finding) -> HashSet<String> {
    let objects = finding.objects.iter();
    objects
        .map(|&index| report.profile.objects[index].id_text())
        .collect()
}

impl FindingChange {
    fn new(report: &Report, finding: &Finding, fate: FindingFate) -> FindingChange {
        FindingChange {
            pattern: wording::names::topic(finding.topic()),
            title: wording::brief::title(report.profile, finding),
            fate,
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
