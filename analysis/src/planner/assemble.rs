//! Puts a plan together from the fixes that the diagnosis proposes and from a limit on DRAM.
//!
//! A plan tells a later run where to put objects and threads. A rule's *subject* is how that run
//! recognises them.

use super::decision::{
    DecidedPlan, DecidedRule, LeftAlone, Obstacle, PlanRemark, RuleReason, ShareChange,
};
use super::draft::{best_draft, in_memory};
use super::pins::pin_rules;
use super::running::{process_to_move, running_pin_rules, whole_process_rules};
use super::subjects::SubjectNamer;
use super::targets::find_targets;
use super::tiers::{TierLimit, TierProblem, place_in_tiers};
use crate::analysis::Analysis;
use crate::diagnosis::{Advice, Diagnosis, Finding, Topic, can_be_retained};
use crate::traffic::Flow;
use crate::what_if::{Placement, WhatIf};
use memprof_plan::{PlanAction, PlanRule, RuleSubject};
use memprof_profile::ObjectIndex;
use std::collections::BTreeSet;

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
    let assumption = diagnosis.assumption.as_ref();
    let view = analysis.view();

    let mut left_alone = LeftAlone::default();
    let targets = find_targets(analysis, diagnosis, &view, &mut left_alone);
    let mut draft = best_draft(&view, &diagnosis.proposal.seats, &targets);
    let mut pins = pin_rules(profile, &draft.what_if.seats);

    // Moving a whole process also takes along what no other rule can name.
    let whole_process = process_to_move(diagnosis).filter(|_| limit.is_none());
    match whole_process {
        Some(whole) => {
            pins.extend(whole_process_rules(profile, whole));
            // Rules for its objects would be of use only to a later run, which they cannot be named
            // in.
            if profile.runs[0].setup.attached.is_some() {
                draft.placements.clear();
            }
        }
        None => pins.extend(running_pin_rules(profile, &draft.what_if.seats)),
    }

    let mut remarks = Vec::from_iter(assumption.cloned().map(PlanRemark::RestsOnPrediction));
    if let Some(limit) = limit {
        remarks.push(place_in_tiers(profile, limit, &mut draft.placements)?);
    } else if !draft.placements.is_empty() || !pins.is_empty() {
        let today = Flow::today(&view.distances, in_memory(&view.accesses));
        if let Some(whole) = whole_process {
            let seated = WhatIf {
                view: &view,
                seats: diagnosis.proposal.seats.clone(),
            };
            draft.whole_run = seated.flow(
                &Placement::Over(vec![whole.node]).into(),
                in_memory(&view.accesses),
            );
        }
        remarks.push(PlanRemark::Predicts(ShareChange::between(
            &today,
            &draft.whole_run,
        )));
    }
    remarks.extend(draft.pin_obstacle.map(PlanRemark::NotPinned));
    for (object, obstacle) in draft.obstacles {
        left_alone.add(object, obstacle);
    }

    let mut writer = RuleWriter {
        namer: SubjectNamer::new(analysis),
        rules: Vec::new(),
        left_alone,
    };
    for &object in ranking {
        if let Some(placement) = draft.placements.remove(&object) {
            let reason = RuleReason::Places(object, placement.reason, placement.change);
            let rule = writer.add(object, placement.action, reason);
            if let Some(rule) = rule {
                rule.nodes = placement.nodes;
                rule.weights = placement.weights;
                rule.part = placement.part;
            }
        }
        writer.add_treatments(analysis, object);
    }

    let mut rules = writer.rules;
    rules.extend(pins);
    remarks.extend(remarks_on_findings(analysis, &rules, limit.is_some()));
    remarks.extend(remark_on_running(&rules));
    if whole_process.is_none() {
        remarks.extend(writer.left_alone.into_remarks());
    }
    if rules.is_empty() {
        remarks.extend(why_no_rules(diagnosis, &analysis.measured));
    }
    Ok(DecidedPlan { remarks, rules })
}

struct RuleWriter<'a> {
    namer: SubjectNamer<'a>,
    rules: Vec<DecidedRule>,
    left_alone: LeftAlone,
}

impl RuleWriter<'_> {
    /// Adds the rules that an object's advice calls for, and that name no node.
    fn add_treatments(&mut self, analysis: &Analysis, object: ObjectIndex) {
        let profile = analysis.profile;
        for advice in analysis.measured.advice_for(object) {
            match advice {
                Advice::Retain { .. } if can_be_retained(&profile.objects[object], profile) => {
                    let reason = RuleReason::Retains(object);
                    self.add(object, PlanAction::Retain, reason);
                }
                Advice::Retain { .. } => self.left_alone.add(object, Obstacle::CannotBeRetained),
                _ => {}
            }
        }
        if analysis
            .predicted_or_measured()
            .advice_for(object)
            .any(|advice| *advice == Advice::SmallPages)
        {
            let reason = RuleReason::KeepsPagesSmall(object);
            self.add(object, PlanAction::SmallPages, reason);
        }
    }

    /// Adds a rule that has no nodes yet, and returns it, unless no rule can name the object.
    fn add(
        &mut self,
        object: ObjectIndex,
        action: PlanAction,
        reason: RuleReason,
    ) -> Option<&mut PlanRule> {
        let named = self.namer.subject_of(object);
        let subject = named
            .inspect_err(|&obstacle| self.left_alone.add(object, obstacle))
            .ok()?;
        let rule = PlanRule {
            program: self.namer.only_program_using(object),
            subject,
            action,
            nodes: Vec::new(),
            weights: Vec::new(),
            part: None,
        };
        self.rules.push(DecidedRule { rule, reason });
        self.rules.last_mut().map(|decided| &mut decided.rule)
    }
}

fn remark_on_running(rules: &[DecidedRule]) -> Option<PlanRemark> {
    let mut pids = BTreeSet::new();
    for decided in rules {
        if let RuleSubject::Running(process, _) = &decided.rule.subject {
            pids.insert(process.pid);
        }
    }
    (!pids.is_empty()).then(|| PlanRemark::IsForRunning(pids.into_iter().collect()))
}

/// Says what becomes of the findings that are not about placement.
fn remarks_on_findings(
    analysis: &Analysis,
    rules: &[DecidedRule],
    has_limit: bool,
) -> Vec<PlanRemark> {
    let retains = rules
        .iter()
        .any(|decided| decided.rule.action == PlanAction::Retain);
    let remark_on = |finding: &Finding| match finding.topic() {
        Topic::Placement(_) => None,
        Topic::Cold => (!has_limit).then_some(PlanRemark::ColdObjectsNeedCapacity),
        Topic::Reallocated if retains => finding.gain.map(PlanRemark::Retains),
        _ if finding.advice.is_empty() => None,
        topic => Some(PlanRemark::Unanswered(topic)),
    };
    let findings = analysis
        .diagnoses()
        .flat_map(|diagnosis| &diagnosis.findings);
    findings.filter_map(remark_on).collect()
}

fn why_no_rules(diagnosis: &Diagnosis, measured: &Diagnosis) -> Vec<PlanRemark> {
    let mut remarks = Vec::new();
    if diagnosis.findings.is_empty() && measured.findings.is_empty() {
        remarks.push(PlanRemark::NothingToPlan(diagnosis.why_no_findings()));
    } else {
        remarks.push(PlanRemark::NoRuleGains);
    }
    if diagnosis.nodes == 1 {
        remarks.push(PlanRemark::CouldPredict);
    }
    remarks
}
