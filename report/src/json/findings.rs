//! Writes findings and their advice as JSON.

use super::values::frames;
use crate::report::Report;
use crate::wording;
use memprof_analysis::diagnosis::{Advice, Diagnosis, Finding, Gain, Promise};
use memprof_profile::{ObjectIndex, Profile};
use serde_json::{Value, json};

/// Says whether placement matters, by the prediction if there is one.
pub fn verdict(report: &Report) -> Value {
    let diagnosis = report.analysis.predicted_or_measured();
    let headline = diagnosis.headline();
    let advised = diagnosis.forecast.advised.as_ref();
    json!({
        "placement": wording::verdict::name(diagnosis.judgement()),
        "predicted": diagnosis.is_predicted(),
        "text": wording::verdict::title(report),
        "non_local_before": (headline.whole > 0).then(|| headline.share()),
        "non_local_after": advised.map(|traffic| traffic.non_local_share),
        "gain": diagnosis.placement_gain().map(gain),
    })
}

/// Lists all of a diagnosis's findings.
pub fn list(profile: &Profile, diagnosis: &Diagnosis) -> Vec<Value> {
    let findings = diagnosis.findings.iter();
    findings
        .map(|each| finding(profile, diagnosis, each))
        .collect()
}

/// Lists some advice, each piece with its short name, its text, and perhaps a command.
pub fn advice<'a>(profile: &Profile, pieces: impl IntoIterator<Item = &'a Advice>) -> Vec<Value> {
    let mut list = Vec::new();
    for piece in pieces {
        list.push(json!({
            "action": wording::advice::action(piece),
            "text": wording::advice::text(profile, piece),
            "command": wording::commands::command(profile, piece),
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
        "advice": advice(profile, &finding.advice),
        "evidence": wording::findings::evidence(profile, diagnosis, finding),
        "samples": finding.evidence.observed,
        "share": finding.evidence.share(),
        "interval": [interval.low, interval.high],
        "what_if": finding.promise.as_ref().map(|promise| what_if(profile, finding, promise)),
        "gain": finding.gain.map(gain),
        "cause": finding.cause().map(wording::names::cause),
        "phases": wording::outlook::phase_names(profile, finding),
        "allocated_at": frames(profile, finding.allocated_at.iter().copied()),
        "first_touched_at": frames(profile, finding.first_touched_at.iter().copied()),
        "accessed_by": finding.accessed_by,
    })
}

/// A finding that has no advice changes nothing, so its shares stay as they are.
fn what_if(profile: &Profile, finding: &Finding, promise: &Promise) -> Value {
    let outcome = |before: f64, after: f64| {
        if finding.advice.is_empty() {
            before
        } else {
            after
        }
    };
    let mut by_phase = Vec::new();
    for effect in &promise.by_phase {
        by_phase.push(json!({
            "phase": wording::names::phase(profile, &effect.name),
            "share": effect.share,
            "non_local_before": effect.non_local_before,
            "non_local_after": outcome(effect.non_local_before, effect.non_local_after),
        }));
    }
    json!({
        "non_local_before": promise.non_local_before,
        "non_local_after": outcome(promise.non_local_before, promise.non_local_after),
        "share_of_all_non_local": promise.share_of_all_non_local,
        "by_phase": by_phase,
    })
}

fn gain(gain: Gain) -> Value {
    json!({
        "estimate": gain.estimate,
        "at_most": gain.at_most,
        "basis": wording::outlook::basis(gain.basis),
    })
}

/// Describes the objects that have too few samples to be judged, if they might matter.
pub fn undecided(profile: &Profile, diagnosis: &Diagnosis) -> Option<Value> {
    let shortage = diagnosis.shortage.as_ref()?;
    Some(json!({
        "objects": object_ids(profile, &shortage.objects),
        "text": wording::findings::shortage(profile, diagnosis, shortage),
        "samples": shortage.non_local.observed,
        "share": shortage.non_local.share(),
        "times_longer": shortage.times_longer,
    }))
}
