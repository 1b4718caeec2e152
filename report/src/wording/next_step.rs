//! Chooses the command to run after reading a report.

use super::commands::{self, command_line, only_program, quoted};
use crate::report::Report;
use memprof_analysis::DiagnosedFinding;
use memprof_analysis::diagnosis::{Advice, PlacementJudgement, WhyNoFindings};
use memprof_trace::ProcessId;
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
        command: memreport(report, &["--html"]),
    }
}

/// Returns the command that writes the plan for this report. That predicts only when asked to.
pub fn planning(report: &Report) -> String {
    let was_asked = report
        .arguments
        .iter()
        .any(|word| word.starts_with("--predict"));
    match &report.analysis.predicted {
        Some(predicted) if !was_asked => memreport(
            report,
            &["--plan", &format!("--predict={}", predicted.nodes)],
        ),
        _ => memreport(report, &["--plan"]),
    }
}

/// Returns a `memreport` command on the same recordings, with the same options. If those cannot be
/// shown safely, the user has to add them.
fn memreport(report: &Report, flags: &[&str]) -> String {
    let arguments: Vec<&str> = report.arguments.iter().map(String::as_str).collect();
    let arguments = quoted(&arguments).unwrap_or_else(|| "RECORDING".to_owned());
    format!("memreport {} {arguments}", flags.join(" "))
        .trim_end()
        .to_owned()
}

/// Only a command that is the whole of a fix will do, since it is shown without its advice. That of
/// a predicted finding is for another machine.
fn follow_advice(report: &Report, first: DiagnosedFinding) -> Option<NextStep> {
    if first.diagnosis.is_predicted() {
        return None;
    }
    let profile = report.profile;
    let command_of = |advice| commands::command(profile, advice);
    let command = match &first.finding.advice[..] {
        [
            Advice::Retain {
                can_be_planned: true,
            },
            ..,
        ] => return time_plan(report),
        [
            Advice::ApplyPlan(running)
            | Advice::InterleaveSegment { running, .. }
            | Advice::MoveCachedFile { running, .. },
            ..,
        ] if !running.is_empty() => return Some(apply_plan(report, running)),
        [
            pin @ Advice::PinProcess { .. },
            moving @ Advice::MoveProcess(_),
            ..,
        ] => {
            format!("{} && {}", command_of(pin)?, command_of(moving)?)
        }
        [moving @ Advice::MoveProcess(_), ..] => command_of(moving)?,
        // A service's command only opens its unit, and the advice says what to put there.
        [
            start @ (Advice::InterleaveEverything { .. } | Advice::StartOnNode { .. }),
            ..,
        ] if commands::service_of(profile, only_program(profile)?).is_none() => command_of(start)?,
        _ => return None,
    };
    Some(NextStep {
        purpose: "To act on the first finding with no change to the program",
        command,
    })
}

fn apply_plan(report: &Report, running: &[ProcessId]) -> NextStep {
    let applying = commands::applying(report.profile, running);
    NextStep {
        purpose: "To move the pages with no restart",
        command: format!("{} && {applying}", memreport(report, &["--plan"])),
    }
}

fn try_plan(report: &Report) -> Option<NextStep> {
    if report.analysis.predicted.is_some() {
        return None;
    }
    time_plan(report).filter(|_| report.traffic_under_plan().is_some())
}

/// A second copy of a program that is still running could get in its way.
fn time_plan(report: &Report) -> Option<NextStep> {
    let process = only_program(report.profile).filter(|process| !process.lives_on)?;
    let program = command_line(report.profile, process)?;
    let planning = memreport(report, &["--plan"]);
    Some(NextStep {
        purpose: "To time a fix that needs no change to the program",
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
    let process = only_program(profile).filter(|process| !process.lives_on)?;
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
