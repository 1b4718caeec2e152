//! The data for the page of `memprof compare`.

use super::trial::Shares;
use super::verdicts::{JudgedTrial, conclusion};
use crate::units;
use serde::Serialize;

/// Everything that the page shows.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ComparisonData {
    title: String,
    headline: String,
    conclusion: String,
    method: &'static str,
    placements: Vec<PlacementData>,
}

/// The runs under one placement.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct PlacementData {
    name: String,
    description: String,
    /// How long each run took.
    seconds: Vec<f64>,
    median: Option<f64>,
    /// The 95% interval of the median.
    interval: Option<[f64; 2]>,
    /// Its median divided by the default's, if the two were told apart.
    significant_ratio: Option<f64>,
    verdict: String,
    shares: Option<Shares>,
    problem: Option<String>,
    notes: Vec<String>,
}

impl ComparisonData {
    /// `trials` start with the default.
    pub(super) fn new(
        title: String,
        method: &'static str,
        trials: &[JudgedTrial],
    ) -> ComparisonData {
        ComparisonData {
            title,
            headline: format!("{} compared", units::counted(trials.len(), "placement")),
            conclusion: conclusion(trials),
            method,
            placements: trials.iter().map(placement).collect(),
        }
    }
}

fn placement(judged: &JudgedTrial) -> PlacementData {
    let trial = &judged.trial;
    let interval = judged.interval_seconds;
    PlacementData {
        name: trial.name.clone(),
        description: trial.description.clone(),
        seconds: trial.seconds.clone(),
        median: judged.median_seconds,
        interval: interval.map(|interval| [interval.low, interval.high]),
        significant_ratio: judged.significant_ratio(),
        verdict: judged.verdict.clone(),
        shares: trial.shares,
        problem: trial.problem.clone(),
        notes: trial.notes.clone(),
    }
}
