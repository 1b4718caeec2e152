//! Puts a plan together from the answers to the findings and from a limit on DRAM.
//!
//! A plan tells a later run where to put objects and threads. A rule's *subject* is how that run
//! recognises them, and a thread's *seat* is the node that it is to be pinned to.

use super::answers::Answers;
use super::decision::{DecidedPlan, DecidedRule, PlanRemark, RuleReason};
use super::pins::pin_rules;
use super::subjects::SubjectNamer;
use super::tiers::{TierLimit, TierProblem, place_in_tiers};
use crate::analysis::Analysis;
use memprof_plan::PlanRule;
use memprof_profile::ObjectIndex;

/// Decides a plan from the predicted diagnosis if there is one, and else from the measured one.
///
/// The rules follow the order of `ranking`, and only its objects get one. The profile must have
/// been loaded for planning. Only then does it have the allocating calls that rules name.
pub fn decide_plan(
    analysis: &Analysis,
    ranking: &[ObjectIndex],
    limit: Option<TierLimit>,
) -> Result<DecidedPlan, TierProblem> {
    let profile = analysis.profile;
    let diagnosis = analysis.predicted_or_measured();
    let mut answers = Answers::new(profile, diagnosis);

    let mut remarks = Vec::new();
    if let Some(assumption) = &diagnosis.assumption {
        remarks.push(PlanRemark::RestsOnPrediction(assumption.clone()));
    }
    if let Some(limit) = limit {
        remarks.push(place_in_tiers(profile, limit, &mut answers.placements)?);
    } else if answers.has_cold_objects {
        remarks.push(PlanRemark::ColdObjectsNeedCapacity);
    }
    remarks.append(&mut answers.remarks);

    let namer = SubjectNamer::new(analysis);
    let mut rules = Vec::new();
    for &object in ranking {
        let Some(placement) = answers.placements.remove(&object) else {
            continue;
        };
        match namer.subject_of(object) {
            Ok(subject) => rules.push(DecidedRule {
                rule: PlanRule {
                    program: namer.only_program_using(object),
                    subject,
                    action: placement.action,
                    nodes: placement.nodes,
                    weights: placement.weights,
                },
                reason: RuleReason::Places(object, placement.reason),
            }),
            Err(obstacle) => remarks.push(PlanRemark::LeftAlone(object, obstacle)),
        }
    }
    rules.extend(pin_rules(profile, &answers.seats));

    if rules.is_empty() && remarks.is_empty() {
        remarks.push(PlanRemark::NothingToPlan(diagnosis.why_no_findings()));
        if diagnosis.nodes == 1 {
            remarks.push(PlanRemark::CouldPredict);
        }
    }
    Ok(DecidedPlan { remarks, rules })
}
