//! Words the verdict on a whole run: whether placement matters, and what there is to gain.

use super::{diagnosis, outlook};
use crate::report::Report;
use crate::units::{percent, share};
use memprof_analysis::diagnosis::{Diagnosis, Gain, PlacementJudgement, Topic, WhyNoFindings};

/// The load on the busiest node is mentioned if the fixes take this share of the accesses off it.
pub(super) const NOTABLE_RELIEF: f64 = 0.1;

/// Returns the short name of a judgement. Scripts match on these names, so they must never change.
pub fn name(judgement: PlacementJudgement) -> &'static str {
    match judgement {
        PlacementJudgement::Matters => "matters",
        PlacementJudgement::MattersLittle => "matters-little",
        PlacementJudgement::CannotBeImproved => "cannot-be-improved",
        PlacementJudgement::NoFindings(WhyNoFindings::WellPlaced) => "well-placed",
        PlacementJudgement::NoFindings(WhyNoFindings::OneNode) => "one-node",
        PlacementJudgement::NoFindings(_) => "unknown",
    }
}

/// Gives the verdict in one or two short sentences.
pub fn title(report: &Report) -> String {
    let on_placement = judgement(report);
    match greater_cost(report) {
        Some(cost) => format!("{cost} is what to fix first. {on_placement}"),
        None => on_placement,
    }
}

fn judgement(report: &Report) -> String {
    let diagnosis = report.analysis.predicted_or_measured();
    let scope = if report.is_filtered() {
        "the filtered part of this run"
    } else {
        "this run"
    };
    let (measured, predicted) = match diagnosis.judgement() {
        PlacementJudgement::Matters => ("Placement matters", "Placement would matter"),
        PlacementJudgement::MattersLittle => {
            ("Placement matters little", "Placement would matter little")
        }
        PlacementJudgement::CannotBeImproved => (
            "No other placement would help",
            "No other placement would help",
        ),
        PlacementJudgement::NoFindings(WhyNoFindings::WellPlaced) => {
            ("Memory is well placed", "Memory would be well placed")
        }
        PlacementJudgement::NoFindings(WhyNoFindings::OneNode) => {
            return "Placement does not matter on this machine.".to_owned();
        }
        PlacementJudgement::NoFindings(_) => {
            return format!("Placement cannot be judged from {scope}.");
        }
    };
    let nodes = diagnosis.nodes;
    match (diagnosis.is_predicted(), report.is_filtered()) {
        (true, true) => format!("{predicted} on {nodes} nodes, in {scope} (predicted)."),
        (true, false) => format!("{predicted} on {nodes} nodes (predicted)."),
        (false, _) => format!("{measured} in {scope}."),
    }
}

/// Names the problem of the first finding, if that costs more than all misplacement does.
pub fn greater_cost(report: &Report) -> Option<&'static str> {
    let analysis = &report.analysis;
    let first = analysis.ranked_findings().first()?.finding;
    let of_placement = analysis.predicted_or_measured().placement_gain();
    if first.importance() <= of_placement.map_or(0.0, Gain::importance) {
        return None;
    }
    match first.topic() {
        Topic::FalseSharing => Some("False sharing"),
        Topic::TrueSharing => Some("Contention for shared data"),
        Topic::Reallocated => Some("Repeated allocation"),
        _ => None,
    }
}

/// Gives the figures behind the verdict on placement, or says why there are none.
pub fn reasons(report: &Report) -> String {
    let diagnosis = report.analysis.predicted_or_measured();
    let mut sentences = Vec::new();
    match diagnosis.judgement() {
        PlacementJudgement::NoFindings(WhyNoFindings::OneNode) => {
            sentences.push(on_one_node(report));
        }
        PlacementJudgement::NoFindings(why @ WhyNoFindings::WellPlaced) => {
            sentences.push(share_not_local(diagnosis));
            sentences.push(diagnosis::no_findings(report, why));
        }
        PlacementJudgement::NoFindings(why) if diagnosis.shortage.is_none() => {
            sentences.push(diagnosis::no_findings(report, why));
        }
        PlacementJudgement::NoFindings(_) => {}
        _ => {
            sentences.push(share_not_local(diagnosis));
            sentences.extend(effect_of_advice(diagnosis));
            sentences.extend(share_in_memory(diagnosis));
        }
    }
    sentences.extend(diagnosis::shortage_of(report.profile, diagnosis));
    sentences.join(" ")
}

/// Says what a better placement might save, if there is one.
pub fn gain(report: &Report) -> Option<String> {
    let gain = report.analysis.predicted_or_measured().placement_gain();
    gain.map(|gain| {
        format!(
            "Estimated gain from placement: {}.",
            outlook::size_of_gain(gain)
        )
    })
}

fn on_one_node(report: &Report) -> String {
    let fact = if report.analysis.measured.findings.is_empty() {
        diagnosis::no_findings(report, WhyNoFindings::OneNode)
    } else {
        "This machine has one node, so every access was local.".to_owned()
    };
    format!("{fact} --predict 2 shows what would happen on two.")
}

fn share_not_local(diagnosis: &Diagnosis) -> String {
    let headline = diagnosis.headline();
    if headline.whole == 0 {
        return "Caches served all the sampled accesses, or are reasoned to have.".to_owned();
    }
    let share = percent(headline.share());
    if diagnosis.is_predicted() {
        let heading = diagnosis::heading(diagnosis);
        format!("{heading}: {share} of the accesses to memory would be remote.")
    } else {
        format!("Of the accesses to memory, {share} are not local.")
    }
}

/// A large share that is not local can still cost little, if few accesses go to memory at all.
fn share_in_memory(diagnosis: &Diagnosis) -> Option<String> {
    let places = diagnosis.headline_places();
    let in_memory = share(places.known(), places.known() + places.cached);
    (places.cached > places.known()).then(|| {
        format!(
            "But only {} of the accesses go to memory; the rest are cached, or likely so.",
            percent(in_memory)
        )
    })
}

fn effect_of_advice(diagnosis: &Diagnosis) -> Option<String> {
    let now = &diagnosis.forecast.now;
    let advised = diagnosis.forecast.advised.as_ref()?;
    let mut text = format!(
        "With the fixes, that is predicted to be {}",
        percent(advised.non_local_share)
    );
    let relief = now.busiest_share() - advised.busiest_share();
    let comes_nearer = now.non_local_share - advised.non_local_share >= NOTABLE_RELIEF;
    if relief >= NOTABLE_RELIEF && !comes_nearer {
        text += &format!(
            ", and the busiest node would serve {} in place of {}",
            percent(advised.busiest_share()),
            percent(now.busiest_share())
        );
    }
    Some(text + ".")
}
