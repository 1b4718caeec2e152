//! Words whether a finding matters: when it holds, what its fix is predicted to do, and what that
//! might gain.

use super::names;
use crate::units::{self, percent};
use memprof_analysis::diagnosis::{
    Advice, CopyObstacle, Finding, FindingDetail, Gain, GainBasis, PhaseEffect, Promise,
};
use memprof_profile::Profile;

/// A sentence names this many phases.
const PHASES_NAMED: usize = 2;

/// Says what following a finding's advice would do. Returns `None` if there is nothing to say.
pub fn text(profile: &Profile, finding: &Finding) -> Option<String> {
    let mut sentences = Vec::new();
    if let Some(promise) = &finding.promise {
        sentences.push(effect(finding, promise));
        // Interleaving makes every phase alike, which is no news.
        if !finding.advice.contains(&Advice::Interleave) {
            sentences.extend(conflict_between_phases(profile, promise));
        }
    }
    sentences.extend(finding.gain.map(gain));
    if let FindingDetail::Placement(misplacement) = &finding.detail {
        sentences.extend(misplacement.copy_obstacle.map(why_no_copy));
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// Lists the phases in which a finding holds, if any is known.
pub fn phases(profile: &Profile, finding: &Finding) -> Option<String> {
    let names = phase_names(profile, finding);
    (!names.is_empty()).then(|| units::listed(&names, PHASES_NAMED))
}

/// Names each phase in which a finding holds.
pub fn phase_names(profile: &Profile, finding: &Finding) -> Vec<String> {
    let phases = finding.phases.iter();
    phases.map(|phase| names::phase(profile, phase)).collect()
}

fn effect(finding: &Finding, promise: &Promise) -> String {
    let of_all = percent(promise.share_of_all_non_local);
    let before = percent(promise.non_local_before);
    let after = percent(promise.non_local_after);
    let share = format!("This is {of_all} of all the traffic that is not local.");
    if finding.advice.is_empty() {
        return format!("{share} No placement is predicted to help the run as a whole.");
    }
    format!(
        "{share} Over the whole run, the fix is predicted to take this memory from {before} not \
         local to {after}."
    )
}

fn why_no_copy(obstacle: CopyObstacle) -> String {
    let why = match obstacle {
        CopyObstacle::TooFewSamples => {
            "the samples are too few to rule out writes; record for longer"
        }
        CopyObstacle::StoresNotSampled => "no stores were sampled, so writes cannot be ruled out",
        CopyObstacle::NoRoom => "the nodes have too little memory",
        CopyObstacle::Shared => "a file or a shared segment has only one set of pages",
    };
    format!("A copy on each node is not advised, because {why}.")
}

/// Where a fix helps one phase and costs another, says both.
fn conflict_between_phases(profile: &Profile, promise: &Promise) -> Option<String> {
    let describe = |is_wanted: fn(&PhaseEffect) -> bool| {
        let mut changes = Vec::new();
        for effect in promise.by_phase.iter().filter(|effect| is_wanted(effect)) {
            changes.push(format!(
                "{} ({} to {})",
                names::phase(profile, &effect.name),
                percent(effect.non_local_before),
                percent(effect.non_local_after)
            ));
        }
        (!changes.is_empty()).then(|| units::listed(&changes, PHASES_NAMED))
    };
    let helped = describe(PhaseEffect::is_helped)?;
    let hurt = describe(PhaseEffect::is_hurt)?;
    Some(format!(
        "Moving the pages helps {helped}, and costs {hurt}."
    ))
}

/// Says how much of the run's time a fix might save.
pub fn gain(gain: Gain) -> String {
    format!("Estimated gain: {}.", size_of_gain(gain))
}

/// Gives a gain's estimate and its bound, with any condition on that.
pub fn size_of_gain(gain: Gain) -> String {
    let at_most = percent(gain.at_most);
    let condition = condition(gain).map_or(String::new(), |condition| format!(", {condition}"));
    match estimate(gain).map(percent) {
        Some(estimate) => format!("{estimate} of the CPU time, and at most {at_most}{condition}"),
        None => format!("at most {at_most} of the CPU time{condition}"),
    }
}

/// An estimate of nothing means only that no sample caught a thread waiting, so it is not shown.
pub fn estimate(gain: Gain) -> Option<f64> {
    gain.estimate.filter(|&estimate| estimate > 0.0)
}

/// Says what must be so for a gain to come near its bound, if that is known.
pub fn condition(gain: Gain) -> Option<&'static str> {
    let rests_on_load = matches!(gain.basis, GainBasis::NodeLoad | GainBasis::PartlyNodeLoad);
    rests_on_load.then_some("if the busiest node's bandwidth is the limit")
}

/// Says what an estimate of a gain rests on.
pub fn basis(basis: GainBasis) -> &'static str {
    match basis {
        GainBasis::StalledTime => {
            "An estimate: the time that threads were stalled on these accesses, less what nearer \
             memory would take. The bound counts every sample, or the busiest node's load."
        }
        GainBasis::Latency => {
            "An estimate: the measured latency of these accesses, less what nearer memory would \
             take. The bound holds if the program does nothing but wait for memory."
        }
        GainBasis::NodeLoad => {
            "A bound only: the accesses come no nearer, and samples do not show whether the \
             busiest node's bandwidth is the limit."
        }
        GainBasis::PartlyNodeLoad => {
            "An estimate for the fixes that bring memory nearer. The bound also counts those that \
             only spread the load, whose gain samples do not show."
        }
        GainBasis::ContendedLines => {
            "An estimate: the time that threads were stalled on these cache lines. The bound \
             counts every sample on them."
        }
        GainBasis::PageFaults => {
            "An estimate: the kernel's time, by the share of the page faults that need not happen. \
             The bound is all of the kernel's time."
        }
    }
}
