//! Chooses the command to run after reading a report.

use super::commands::{self, command_line, first_process, quoted};
use crate::report::Report;
use memprof_analysis::DiagnosedFinding;
use memprof_analysis::diagnosis::{PlacementJudgement, WhyNoFindings};
use memprof_trace::sample::Source;
use serde::Serialize;

/// A higher rate of samples would slow the program enough to change what it does.
const HIGHEST_RATE_ADVISED: u64 = 10_000;

/// A command, and what it is for.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct NextStep {
    /// What the command does, as the start of a sentence.
    pub purpose: &'static str,
    /// The command, quoted for a shell.
    pub command: String,
}

/// Returns the command that tries a fix or gets the missing samples, if there is one.
pub fn action(report: &Report) -> Option<NextStep> {
    match report.analysis.ranked_findings().first() {
        Some(&first) => follow_advice(report, first).or_else(|| try_plan(report)),
        None => record_faster(report),
    }
}

/// Returns the command that writes this report as a page.
pub fn open_page(report: &Report) -> NextStep {
    NextStep {
        purpose: "To see all this beside the source",
        command: memreport(report, "--html").unwrap_or_else(|| "memreport --html".to_owned()),
    }
}

/// Returns a `memreport` command on the same recordings, with the same options.
fn memreport(report: &Report, format: &str) -> Option<String> {
    let mut words = vec!["memreport", format];
    words.extend(report.arguments.iter().map(String::as_str));
    quoted(&words)
}

/// The command of a predicted finding is for another machine.
fn follow_advice(report: &Report, first: DiagnosedFinding) -> Option<NextStep> {
    if first.diagnosis.is_predicted() {
        return None;
    }
    let command = commands::command(report.profile, first.finding.advice.first()?)?;
    Some(NextStep {
        purpose: "To act on the first finding with no change to the program",
        command,
    })
}

fn try_plan(report: &Report) -> Option<NextStep> {
    let profile = report.profile;
    let process = first_process(profile).filter(|process| !process.lives_on)?;
    if report.analysis.predicted.is_some() {
        return None;
    }
    let program = command_line(profile, process)?;
    report.traffic_under_plan()?;
    let planning = memreport(report, "--plan")?;
    Some(NextStep {
        purpose: "To time a better placement with no change to the program",
        command: format!("{planning} && memprof compare --plan memprof-plan.toml -- {program}"),
    })
}

fn record_faster(report: &Report) -> Option<NextStep> {
    let profile = report.profile;
    let judgement = report.analysis.predicted_or_measured().judgement();
    let PlacementJudgement::NoFindings(WhyNoFindings::TooFewSamples { times_longer }) = judgement
    else {
        return None;
    };
    let process = first_process(profile).filter(|process| !process.lives_on)?;
    let setup = &profile.runs[process.run].setup;
    let rate = times_longer?.saturating_mul(setup.frequency?.into());
    // Signals come only at the kernel's tick, whatever rate is asked for.
    if report.is_filtered() || setup.source == Source::Signal || rate > HIGHEST_RATE_ADVISED {
        return None;
    }
    let program = command_line(profile, process)?;
    Some(NextStep {
        purpose: "To get enough samples",
        command: format!("memprof record -F {rate} -- {program} && memreport"),
    })
}
