//! Decides of each trial whether it was faster or slower than the default.
//!
//! A trial is the timed runs of a program under one placement, and the default is the first trial.

use super::statistics::{self, MedianInterval};
use super::trial::Trial;
use serde::Serialize;

/// A trial with what its timings show. The fields are those of a placement in the JSON.
#[derive(Serialize)]
pub struct JudgedTrial {
    /// What was measured.
    #[serde(flatten)]
    pub trial: Trial,
    /// The median of its times, if it was timed.
    pub median_seconds: Option<f64>,
    /// The 95% interval of that median, if there were enough runs for one.
    pub interval_seconds: Option<MedianInterval>,
    /// Its median divided by the default's, if the two were compared.
    pub ratio: Option<f64>,
    /// The chance that noise alone sets it so far from the default, if the two were compared.
    pub p_value: Option<f64>,
    /// Whether that chance is small enough to call it different, if the two were compared.
    pub significant: Option<bool>,
    /// The outcome in words, or else its problem. It is empty if there is neither.
    pub verdict: String,
}

impl JudgedTrial {
    /// Sums up a trial by itself, before it is compared.
    fn new(trial: Trial) -> JudgedTrial {
        JudgedTrial {
            median_seconds: statistics::median(&trial.seconds),
            interval_seconds: statistics::median_interval(&trial.seconds),
            ratio: None,
            p_value: None,
            significant: None,
            verdict: trial.problem.clone().unwrap_or_default(),
            trial,
        }
    }
}

/// Compares each trial that was timed with the first, if that was timed too.
pub fn judge(trials: Vec<Trial>) -> Vec<JudgedTrial> {
    let mut all: Vec<JudgedTrial> = trials.into_iter().map(JudgedTrial::new).collect();
    if let Some((default, others)) = all.split_first_mut() {
        compare_with_default(default, others);
    }
    all
}

impl JudgedTrial {
    /// Returns its median divided by the default's, if the two were told apart.
    pub fn significant_ratio(&self) -> Option<f64> {
        self.ratio.filter(|_| self.significant == Some(true))
    }
}

/// Names the fastest placement, if any was shown to beat the default.
pub fn conclusion(trials: &[JudgedTrial]) -> String {
    let faster = trials
        .iter()
        .filter_map(|judged| Some((judged.significant_ratio()?, judged)));
    match faster.min_by(|left, right| left.0.total_cmp(&right.0)) {
        Some((ratio, fastest)) if ratio < 1.0 => format!(
            "The fastest placement is {}, which {} than the default.",
            fastest.trial.name, fastest.verdict
        ),
        _ if trials.iter().all(|judged| judged.ratio.is_none()) => {
            "No placement could be compared with the default.".to_owned()
        }
        _ => "No placement was shown to be faster than the default.".to_owned(),
    }
}

fn compare_with_default(default: &JudgedTrial, others: &mut [JudgedTrial]) {
    let Some(default_median) = default.median_seconds else {
        return;
    };
    let default_seconds = &default.trial.seconds;

    let mut p_values = Vec::new();
    for other in others.iter_mut() {
        if let Some(median) = other.median_seconds {
            let p_value = statistics::p_value(default_seconds, &other.trial.seconds);
            other.ratio = Some(median / default_median);
            other.p_value = Some(p_value);
            p_values.push(p_value);
        }
    }

    // What counts as significant depends on all the comparisons together.
    let mut significance = statistics::significant(&p_values).into_iter();
    let has_too_few_runs = statistics::too_few(default_seconds.len(), p_values.len());
    for other in others {
        let Some(ratio) = other.ratio else {
            continue;
        };
        other.significant = significance.next();
        other.verdict = if let Some(problem) = &other.trial.problem {
            problem.clone()
        } else if has_too_few_runs {
            "too few runs to tell; raise --runs".into()
        } else if other.significant == Some(true) {
            describe_difference(ratio)
        } else {
            "no significant difference".into()
        };
    }
}

fn describe_difference(ratio: f64) -> String {
    let percent = (ratio - 1.0).abs() * 100.0;
    let direction = if ratio < 1.0 { "less" } else { "more" };
    format!("takes {percent:.1}% {direction} time")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns a trial whose runs take from `fastest` to 0.04 seconds more.
    fn timed(runs: u32, fastest: f64) -> Trial {
        let seconds = (0..runs).map(|run| fastest + f64::from(run % 5) / 100.0);
        Trial {
            seconds: seconds.collect(),
            ..Trial::default()
        }
    }

    fn verdicts(trials: Vec<Trial>) -> Vec<String> {
        let judged = judge(trials).into_iter();
        judged.map(|trial| trial.verdict).collect()
    }

    #[test]
    fn made_up_timings_get_their_verdicts() {
        let failed = Trial {
            problem: Some("it exited with 1".into()),
            ..Trial::default()
        };
        let trials = vec![
            timed(10, 0.98),
            timed(10, 0.78),
            failed,
            timed(10, 0.985),
            timed(10, 1.48),
        ];
        let expected = [
            "",
            "takes 20.0% less time",
            "it exited with 1",
            "no significant difference",
            "takes 50.0% more time",
        ];
        assert_eq!(verdicts(trials), expected);
    }

    #[test]
    fn three_runs_are_too_few_however_far_apart() {
        let verdicts = verdicts(vec![timed(3, 1.0), timed(3, 9.0)]);
        assert_eq!(verdicts[1], "too few runs to tell; raise --runs");
    }
}
