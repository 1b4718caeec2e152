//! Writes findings and their advice as JSON.

use super::values::frames;
use crate::wording;
use memprof_analysis::diagnosis::{Advice, Diagnosis, Finding};
use memprof_profile::{ObjectIndex, Profile};
use serde_json::{Value, json};

/// Lists all of a diagnosis's findings.
pub fn list(profile: &Profile, diagnosis: &Diagnosis) -> Vec<Value> {
    let findings = diagnosis.findings.iter();
    findings
        .map(|each| finding(profile, diagnosis, each))
        .collect()
}

/// Lists some advice, each piece with its short name and its text.
pub fn advice<'a>(pieces: impl IntoIterator<Item = &'a Advice>) -> Vec<Value> {
    let mut list = Vec::new();
    for piece in pieces {
        list.push(json!({
            "action": wording::advice::action(piece),
            "text": wording::advice::text(piece),
        }));
    }
    list
}

/// Lists the ids of some objects.
pub fn object_ids(profile: &Profile, objects: &[ObjectIndex]) -> Vec<String> {
    objects
        .iter()
        .map(|&index| profile.objects[index].id_text())
        .collect()
}

fn finding(profile: &Profile, diagnosis: &Diagnosis, finding: &Finding) -> Value {
    let interval = finding.evidence.interval();
    json!({
        "pattern": wording::names::topic(finding.topic()),
        "objects": object_ids(profile, &finding.objects),
        "text": wording::findings::text(profile, diagnosis, finding),
        "advice": advice(&finding.advice),
        "evidence": wording::findings::evidence(profile, diagnosis, finding),
        "samples": finding.evidence.observed,
        "share": finding.evidence.share(),
        "interval": [interval.low, interval.high],
        "allocated_at": frames(profile, finding.allocated_at.iter().copied()),
        "first_touched_at": frames(profile, finding.first_touched_at.iter().copied()),
        "accessed_by": finding.accessed_by,
    })
}
