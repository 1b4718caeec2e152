//! Works out which findings of an earlier run a later one still has, for `--diff`.

use crate::diff::{FindingChange, FindingFate};
use crate::report::Report;
use crate::wording;
use memprof_analysis::DiagnosedFinding;
use memprof_analysis::diagnosis::Topic;
use memprof_analysis::diff::RunChanges;
use memprof_profile::ObjectIndex;
use rustc_hash::FxHashMap;

/// Lists the findings that only the earlier run has, and then all those of the later, in order.
pub fn list(before: &Report, after: &Report, changes: &RunChanges) -> Vec<FindingChange> {
    let mut successors = FxHashMap::default();
    for change in &changes.objects {
        if let Some((old, new)) = change.before.as_ref().zip(change.after.as_ref()) {
            successors.insert(old.index, new.index);
        }
    }

    let later = after.analysis.ranked_findings();
    let mut fates = vec![FindingFate::New; later.len()];
    let mut list = Vec::new();
    for old in before.analysis.ranked_findings() {
        let objects = old.finding.objects.iter();
        let mut objects: Vec<ObjectIndex> = objects
            .filter_map(|old| successors.get(old).copied())
            .collect();
        objects.sort_unstable();

        let mut remains = false;
        for (&new, fate) in later.iter().zip(&mut fates) {
            if is_the_same(old, &objects, new) {
                *fate = FindingFate::Remains;
                remains = true;
            }
        }
        if !remains {
            list.push(change(before, old, fate_of_missing(after, old, &objects)));
        }
    }
    for (&new, fate) in later.iter().zip(fates) {
        list.push(change(after, new, fate));
    }
    list
}

/// `objects` are the old finding's, as the later run has them, in order.
fn is_the_same(old: DiagnosedFinding, objects: &[ObjectIndex], new: DiagnosedFinding) -> bool {
    let is_shared = |object| objects.binary_search(object).is_ok();
    old.finding.topic() == new.finding.topic()
        && old.diagnosis.is_predicted() == new.diagnosis.is_predicted()
        && (old.finding.objects.is_empty() || new.finding.objects.iter().any(is_shared))
}

fn fate_of_missing(after: &Report, old: DiagnosedFinding, objects: &[ObjectIndex]) -> FindingFate {
    let topic = old.finding.topic();
    let diagnosis = if old.diagnosis.is_predicted() {
        after.analysis.predicted_or_measured()
    } else {
        &after.analysis.measured
    };
    let lacks_faults = topic == Topic::Reallocated && !after.has_faults();
    if diagnosis.can_judge(topic, objects) && !lacks_faults {
        FindingFate::Gone
    } else {
        FindingFate::Unknown
    }
}

fn change(report: &Report, found: DiagnosedFinding, fate: FindingFate) -> FindingChange {
    FindingChange {
        pattern: wording::names::topic(found.finding.topic()),
        title: wording::brief::title(report.profile, found.finding),
        is_predicted: found.diagnosis.is_predicted(),
        fate,
    }
}
