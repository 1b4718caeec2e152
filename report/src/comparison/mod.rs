//! The result of `memprof compare`: each placement's time beside the first one's.

mod statistics;

use crate::text::{Page, Style};
use crate::{Report, units};
use serde::Serialize;
use serde_json::{Value, json};
use std::io::{self, Write};

const METHOD: &str = "Times are medians of unprofiled runs in shuffled order, with 95% intervals. A difference is from the default, \
    by the Mann-Whitney test at 5% with Holm's correction. Shares of accesses come from one more run, which was profiled and not timed.";

/// Of the accesses that went to memory on a known node.
#[derive(Clone, Copy, Serialize)]
pub struct Shares {
    pub samples: u64,
    pub local: f64,
    pub remote: f64,
    pub tiered: f64,
}

impl Shares {
    pub fn of(report: &Report) -> Option<Shares> {
        let places = report.total.places;
        let [local, remote, tiered] = [places.local, places.remote, places.tiered]
            .map(|count| units::share(count, places.known()));
        (places.known() > places.unknown).then_some(Shares {
            samples: places.known(),
            local,
            remote,
            tiered,
        })
    }
}

#[derive(Default, Serialize)]
pub struct Trial {
    pub name: String,
    pub description: String,
    /// Empty if it has a problem.
    pub seconds: Vec<f64>,
    /// Why it was not run, or how it failed.
    pub problem: Option<String>,
    pub shares: Option<Shares>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    trial: Trial,
    median_seconds: Option<f64>,
    interval_seconds: Option<[f64; 2]>,
    /// Its median over the default's.
    ratio: Option<f64>,
    p_value: Option<f64>,
    significant: Option<bool>,
    verdict: String,
}

pub struct Comparison {
    command: Vec<String>,
    rows: Vec<Row>,
}

impl Comparison {
    /// The first trial is the default.
    pub fn new(command: Vec<String>, trials: Vec<Trial>) -> Comparison {
        let default = trials
            .first()
            .map(|trial| trial.seconds.clone())
            .unwrap_or_default();
        let is_compared = |index: usize, trial: &Trial| {
            index > 0 && !default.is_empty() && !trial.seconds.is_empty()
        };
        let compared = trials
            .iter()
            .enumerate()
            .filter(|(index, trial)| is_compared(*index, trial));
        let p_values: Vec<f64> = compared
            .map(|(_, trial)| statistics::p_value(&default, &trial.seconds))
            .collect();
        let too_few = statistics::too_few(default.len(), p_values.len());
        let mut tests = p_values
            .iter()
            .copied()
            .zip(statistics::significant(&p_values));
        let row = |(index, trial): (usize, Trial)| {
            let median_seconds =
                (!trial.seconds.is_empty()).then(|| statistics::median(&trial.seconds));
            let (p_value, significant) = is_compared(index, &trial)
                .then(|| tests.next())
                .flatten()
                .unzip();
            let ratio = p_value
                .and(median_seconds)
                .map(|median| median / statistics::median(&default));
            let verdict = match (&trial.problem, ratio) {
                (Some(problem), _) => problem.clone(),
                (None, None) => String::new(),
                (None, Some(_)) if too_few => "too few runs to tell; raise --runs".into(),
                (None, Some(_)) if significant != Some(true) => "no significant difference".into(),
                (None, Some(ratio)) => format!(
                    "takes {:.1}% {} time",
                    (ratio - 1.0).abs() * 100.0,
                    if ratio < 1.0 { "less" } else { "more" }
                ),
            };
            Row {
                interval_seconds: statistics::median_interval(&trial.seconds),
                trial,
                median_seconds,
                ratio,
                p_value,
                significant,
                verdict,
            }
        };
        Comparison {
            command,
            rows: trials.into_iter().enumerate().map(row).collect(),
        }
    }

    pub fn json(&self) -> Value {
        json!({"schema": 1, "command": self.command, "method": METHOD, "placements": self.rows})
    }

    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut data = self.json();
        (data["title"], data["headline"]) = (
            self.command.join(" ").into(),
            format!("{} compared", units::counted(self.rows.len(), "placement")).into(),
        );
        crate::html::write_with(&data, include_str!("comparison.js"), out)
    }

    pub fn write_text(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let mut page = Page { style, out };
        page.title(&self.command.join(" "))?;
        let row = |row: &Row| {
            let cells = [
                Some(crate::printable(&row.trial.name)),
                row.median_seconds.map(|median| format!("{median:.3} s")),
                row.interval_seconds
                    .map(|[low, high]| format!("{low:.3} to {high:.3}")),
                row.trial.shares.map(|shares| units::percent(shares.remote)),
                row.trial.shares.map(|shares| units::percent(shares.tiered)),
                Some(
                    if row.trial.problem.is_some() {
                        "not timed; see below"
                    } else {
                        &row.verdict
                    }
                    .into(),
                ),
            ];
            cells.map(|cell| cell.unwrap_or("-".into())).to_vec()
        };
        page.table(
            &[
                "placement",
                "median",
                "95% interval",
                "remote",
                "tiered",
                "against the default",
            ],
            self.rows.iter().map(row).collect(),
        )?;
        page.heading("Placements")?;
        for Row { trial, .. } in &self.rows {
            page.paragraph("  ", &format!("{}: {}", trial.name, trial.description))?;
            trial
                .problem
                .iter()
                .chain(&trial.notes)
                .try_for_each(|note| page.paragraph("    ! ", note))?;
        }
        page.heading("How this was measured")?;
        page.paragraph("  ", METHOD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn made_up_timings_get_their_verdicts() {
        let trial = |runs: u32, base: f64| Trial {
            seconds: (0..runs)
                .map(|run| base + f64::from(run % 5) / 100.0)
                .collect(),
            ..Trial::default()
        };
        let verdicts = |trials| {
            Comparison::new(Vec::new(), trials)
                .rows
                .into_iter()
                .map(|row| row.verdict)
                .collect::<Vec<_>>()
        };
        let failed = Trial {
            problem: Some("it exited with 1".into()),
            ..Trial::default()
        };
        assert_eq!(
            verdicts(vec![
                trial(10, 0.98),
                trial(10, 0.78),
                failed,
                trial(10, 0.985),
                trial(10, 1.48)
            ]),
            [
                "",
                "takes 20.0% less time",
                "it exited with 1",
                "no significant difference",
                "takes 50.0% more time"
            ]
        );
        assert_eq!(
            verdicts(vec![trial(3, 1.0), trial(3, 9.0)])[1],
            "too few runs to tell; raise --runs"
        );
    }
}
