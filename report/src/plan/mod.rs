//! `--plan`: turns findings, and a limit on fast memory, into rules that the library can apply.

mod advice;
mod subjects;
mod tiers;

pub use tiers::{Capacities, Tiering};

use crate::Report;
use memprof_plan::PlanAction;
use memprof_plan::toml::{CommentedPlan, CommentedRule};
use memprof_profile::ObjectIndex;
use memprof_trace::NodeId;
use std::collections::BTreeMap;

/// What to do with one object, and why.
#[derive(Clone)]
struct Placement {
    action: PlanAction,
    nodes: Vec<NodeId>,
    weights: Vec<u8>,
    reason: String,
}

impl Placement {
    fn new(
        action: PlanAction,
        nodes: impl IntoIterator<Item = NodeId>,
        reason: impl Into<String>,
    ) -> Placement {
        Placement {
            action,
            nodes: nodes.into_iter().collect(),
            weights: Vec::new(),
            reason: reason.into(),
        }
    }
}

pub struct Plan {
    pub text: String,
    pub rules: usize,
    /// What the user should know without opening the file.
    pub remarks: Vec<String>,
}

/// A limit on DRAM, and where the rest is to go.
pub struct TierRequest {
    pub capacity: u64,
    pub slow_nodes: Vec<NodeId>,
}

/// The profile must have been loaded for planning.
pub fn make(report: &Report, tiers: Option<&TierRequest>) -> Result<Plan, String> {
    let diagnosis = report.predicted.as_ref().unwrap_or(&report.measured);
    let mut advice = advice::Advice::new(report, diagnosis);
    let mut remarks: Vec<String> = diagnosis
        .assumption
        .iter()
        .map(|assumption| {
            format!("This plan rests on a prediction, not on a measurement. {assumption}")
        })
        .collect();
    if let Some(request) = tiers {
        remarks.push(tiers::place(report, request, &mut advice.placements)?);
    }
    remarks.extend(
        (advice.has_cold_objects && tiers.is_none())
            .then(|| "To move cold objects out of DRAM, pass --fast-capacity.".into()),
    );
    remarks.append(&mut advice.remarks);
    let (subjects, mut rules) = (subjects::Subjects::new(report), Vec::new());
    let placements: BTreeMap<ObjectIndex, Placement> = advice.placements;
    for (object, placement) in report
        .ranking
        .iter()
        .filter_map(|object| Some((*object, placements.get(object)?)))
    {
        match subjects.of(object) {
            Ok((program, subject)) => {
                let Placement {
                    action,
                    nodes,
                    weights,
                    reason,
                } = placement.clone();
                let comment = format!("{}: {reason}", report.profile.objects[object].name);
                rules.push((
                    comment,
                    memprof_plan::PlanRule {
                        program,
                        subject,
                        action,
                        nodes,
                        weights,
                    },
                ));
            }
            Err(why) => remarks.push(format!(
                "{} is left alone: {why}.",
                report.profile.objects[object].name
            )),
        }
    }
    rules.extend(advice::pins(report, &advice.seats));
    if rules.is_empty() && remarks.is_empty() {
        remarks.push(diagnosis.all_clear().into());
        remarks.extend(
            (diagnosis.nodes == 1)
                .then(|| "To plan for a machine with two nodes, pass --predict 2.".into()),
        );
    }
    let plan = CommentedPlan {
        command: report.title(),
        remarks,
        rules: rules
            .into_iter()
            .map(|(reason, rule)| CommentedRule { reason, rule })
            .collect(),
    };
    Ok(Plan {
        text: plan.to_toml(crate::printable),
        rules: plan.rules.len(),
        remarks: plan.remarks,
    })
}
