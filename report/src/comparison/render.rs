//! Writes the result of `memprof compare` as JSON, as an HTML page, or for the terminal.
//!
//! It has a row for each trial, which is the timed runs of the program under one placement of its
//! threads and memory.

use super::page::ComparisonData;
use super::trial::Trial;
use super::verdicts::{self, JudgedTrial};
use crate::text::{Page, Style};
use crate::{html, or_dash, printable, units};
use serde_json::{Value, json};
use std::io::{self, Write};

const METHOD: &str = "Times are medians of unprofiled runs in shuffled order, with 95% intervals. \
    A difference is from the default, by the Mann-Whitney test at 5% with Holm's correction. \
    Shares of accesses come from one more run, which was profiled and not timed.";

const HEADINGS: [&str; 6] = [
    "placement",
    "median",
    "95% interval",
    "remote",
    "tiered",
    "against the default",
];

/// The times of one command under several placements, each compared with the default's.
pub struct Comparison {
    command: Vec<String>,
    trials: Vec<JudgedTrial>,
}

impl Comparison {
    /// Compares the trials of `command` with the first of them, which is the default.
    pub fn new(command: Vec<String>, trials: Vec<Trial>) -> Comparison {
        Comparison {
            command,
            trials: verdicts::judge(trials),
        }
    }

    /// Returns what `memprof compare --json` prints.
    pub fn json(&self) -> Value {
        json!({
            "schema": 1,
            "command": self.command,
            "method": METHOD,
            "placements": self.trials,
        })
    }

    /// Writes a self-contained page with a chart of the times.
    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        let data = ComparisonData::new(self.command.join(" "), METHOD, &self.trials);
        html::write_page("comparison.js", &data, out)
    }

    /// Writes a table of the times for the terminal, and then what each placement was.
    pub fn write_text(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let mut page = Page { style, out };
        page.title(&self.command.join(" "))?;
        page.table(&HEADINGS, self.trials.iter().map(table_row).collect())?;
        page.statement(&verdicts::conclusion(&self.trials))?;

        page.heading("Placements")?;
        for JudgedTrial { trial, .. } in &self.trials {
            page.paragraph("  ", &format!("{}: {}", trial.name, trial.description))?;
            for remark in trial.problem.iter().chain(&trial.notes) {
                page.paragraph("    ! ", remark)?;
            }
        }

        page.heading("How this was measured")?;
        page.paragraph("  ", METHOD)
    }
}

/// Returns a cell for each of [`HEADINGS`].
fn table_row(judged: &JudgedTrial) -> Vec<String> {
    let trial = &judged.trial;
    let median = judged.median_seconds.map(|median| format!("{median:.3} s"));
    let interval = judged
        .interval_seconds
        .map(|interval| format!("{:.3} to {:.3}", interval.low, interval.high));
    let remote = trial.shares.map(|shares| units::percent(shares.remote));
    let tiered = trial.shares.map(|shares| units::percent(shares.tiered));
    let verdict = match trial.problem {
        Some(_) => "not timed; see below",
        None => &judged.verdict,
    };

    vec![
        printable(&trial.name),
        or_dash(median),
        or_dash(interval),
        or_dash(remote),
        or_dash(tiered),
        verdict.to_owned(),
    ]
}
