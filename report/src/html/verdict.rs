//! The verdict at the top of the page.

use crate::report::Report;
use crate::wording::next_step::{self, NextStep};
use crate::wording::{self, outlook, verdict};
use memprof_analysis::diagnosis::Gain;
use serde::Serialize;

/// Whether placement matters, and what there is to gain.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct VerdictData {
    /// The judgement's short name, as in the JSON.
    placement: &'static str,
    title: String,
    reasons: String,
    /// What the prediction assumes, if the verdict is on one.
    assumption: Option<String>,
    /// The share of the accesses to memory that is not local, if any has a known node.
    non_local: Option<f64>,
    placement_gain: Option<GainData>,
    other_gain: Option<GainData>,
    /// The problem that costs more than placement does, if any.
    greater_cost: Option<&'static str>,
    /// The command that writes the plan.
    plan_command: String,
    next_step: Option<NextStep>,
}

/// What some advice might save, as shares of the CPU time.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct GainData {
    estimate: Option<f64>,
    at_most: f64,
    /// What must be so for the bound to be reached.
    condition: Option<&'static str>,
    basis: &'static str,
}

impl From<Gain> for GainData {
    fn from(gain: Gain) -> GainData {
        GainData {
            estimate: outlook::estimate(gain),
            at_most: gain.at_most,
            condition: outlook::condition(gain),
            basis: outlook::basis(gain.basis),
        }
    }
}

impl VerdictData {
    /// Goes by the prediction, if there is one.
    pub fn new(report: &Report) -> VerdictData {
        let diagnosis = report.analysis.predicted_or_measured();
        VerdictData {
            placement: verdict::name(diagnosis.judgement()),
            title: verdict::title(report),
            reasons: verdict::reasons(report),
            assumption: wording::diagnosis::assumption_of(report.profile, diagnosis),
            non_local: diagnosis.headline_places().non_local_share_if_known(),
            placement_gain: diagnosis.placement_gain().map(GainData::from),
            other_gain: report.analysis.measured.other_gain().map(GainData::from),
            greater_cost: verdict::greater_cost(report),
            plan_command: next_step::planning(report),
            next_step: next_step::action(report),
        }
    }
}
