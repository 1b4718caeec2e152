//! Writes the placement plan of `--plan`, and makes the predictions of `--fast-capacity`.
//!
//! A plan is a TOML file of rules, by which the preloaded library places a later run's objects and
//! threads. For both, the profile must have been loaded for planning.

use crate::printable::printable;
use crate::report::Report;
use crate::wording;
use memprof_analysis::planner::{Demand, TierLimit, decide_plan};
use memprof_plan::toml::{CommentedPlan, CommentedRule};

pub use crate::tiering::Tiering;
pub use memprof_analysis::planner::{Capacities, TierRequest};

/// A plan that is ready to be saved.
pub struct Plan {
    /// The contents of its file.
    pub text: String,
    /// What the user should know without opening the file.
    pub remarks: Vec<String>,
}

/// Turns a report's findings, and any limit on DRAM, into a plan. An error is a message for the
/// user.
pub fn make(report: &Report, tiers: Option<&TierRequest>) -> Result<Plan, String> {
    let limit = match tiers {
        Some(request) => Some(TierLimit {
            request,
            demand: demand_of(report)?,
        }),
        None => None,
    };
    let decided = decide_plan(&report.analysis, &report.ranking, limit)
        .map_err(wording::plan::tier_problem)?;

    let mut plan = CommentedPlan {
        command: wording::overview::title(report.profile),
        remarks: Vec::new(),
        rules: Vec::new(),
    };
    for remark in &decided.remarks {
        plan.remarks.push(wording::plan::remark(report, remark));
    }
    for decided_rule in decided.rules {
        plan.rules.push(CommentedRule {
            reason: wording::plan::rule_reason(report.profile, decided_rule.reason),
            rule: decided_rule.rule,
        });
    }
    Ok(Plan {
        text: plan.to_toml(printable),
        remarks: plan.remarks,
    })
}

impl Tiering {
    /// Predicts for each of the capacities. An error is a message for the user.
    pub fn new(report: &Report, capacities: &Capacities) -> Result<Tiering, String> {
        let demand = demand_of(report)?;
        Ok(Tiering {
            fixed_bytes: demand.fixed_bytes(),
            resident_bytes: demand.resident_bytes(),
            ranks_by_waiting: demand.ranks_by_waiting(),
            points: demand.predict(capacities),
        })
    }
}

fn demand_of<'a>(report: &'a Report) -> Result<&'a Demand, &'static str> {
    report.demand().ok_or(wording::plan::NO_ACCESSES)
}
