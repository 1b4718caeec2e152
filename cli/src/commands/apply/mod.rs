//! `memprof apply` moves the pages and pins the threads of a running program, as a plan says.
//!
//! | Module | Job |
//! |---|---|
//! | `processes` | Checks that the plan is for each process, and picks its rules |
//! | `blocks` | Finds the addresses that a rule is for |
//! | `own_recordings` | Reads the recordings that list a process's heap blocks |
//! | `layout` | Says on which node a rule wants each page |
//! | `mover` | Counts the pages, and moves them at a bounded rate |
//! | `pins` | Pins the threads |
//! | `share` | Samples the program, before and after |
//! | `summary` | Says what happened |

mod blocks;
mod layout;
mod mover;
mod own_recordings;
mod pins;
mod processes;
mod share;
mod summary;

use crate::output::to_stdout;
use crate::{attach, plans, settings};
use anyhow::{Result, ensure};
use blocks::RuleWork;
use clap::{Args, value_parser};
use memprof_plan::CheckedPlan;
use memprof_sampler::sys::process::was_interrupted;
use memprof_settings as variables;
use memprof_trace::Pid;
use mover::{Mover, PageCounts};
use processes::TargetProcess;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

/// This is what a shell reports for a command that Ctrl-C has ended.
const INTERRUPTED: u8 = 130;

const SLOWEST_RATE: u64 = 1 << 20;

/// The arguments of `memprof apply`.
#[derive(Args)]
pub struct ApplyArguments {
    /// The plan, as `memreport --plan` writes it
    #[arg(long, env = variables::PLAN, value_name = "FILE")]
    plan: PathBuf,

    /// The processes to apply it to
    #[arg(short, long, required = true)]
    #[arg(value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    pid: Vec<u32>,

    /// Say what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Move at most this much in a second
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = settings::size)]
    rate: u64,

    /// Sample accesses for this long before and after, or not at all for 0
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = time_or_zero)]
    measure: Duration,
}

fn time_or_zero(text: &str) -> Result<Duration, String> {
    Ok(Duration::from_nanos(settings::time(text)?.0))
}

/// Runs the command. It fails if it refuses a process, or if no rule could do anything.
pub fn run(arguments: &ApplyArguments) -> Result<ExitCode> {
    ensure!(
        arguments.rate >= SLOWEST_RATE,
        "--rate is too low; give at least 1MiB"
    );
    let plan = plans::read(&arguments.plan)?;
    let pids: BTreeSet<Pid> = arguments.pid.iter().copied().map(Pid).collect();
    let targets = TargetProcess::check_all(&pids, &plan)?;

    attach::prepare();
    let work = blocks::find_work(&plan, &targets);
    let mover = Mover::new(arguments.rate);
    let mut counts = Vec::new();
    for rule in &work {
        counts.push(mover.count(rule)?);
    }
    if was_interrupted() {
        return stop_before_any_change();
    }

    let outcome = if arguments.dry_run {
        let pins = pins::pin_all(&plan, &targets, pins::Mode::DryRun);
        let lines = summary::of_dry_run(&plan, &work, &counts, &pins, arguments.rate);
        say(&lines).map(|()| ExitCode::SUCCESS)
    } else {
        carry_out(arguments, &plan, &targets, &work, &counts, mover)
    };
    say(summary::of_ended(&pids).as_slice())?;
    outcome
}

fn stop_before_any_change() -> Result<ExitCode> {
    say(&["Interrupted before anything was changed.".to_owned()])?;
    Ok(ExitCode::from(INTERRUPTED))
}

/// `counts` are those of each rule's pages as they lie now.
fn carry_out(
    arguments: &ApplyArguments,
    plan: &CheckedPlan,
    targets: &[TargetProcess],
    work: &[RuleWork],
    counts: &[PageCounts],
    mut mover: Mover,
) -> Result<ExitCode> {
    let pids: Vec<Pid> = targets.iter().map(|target| target.pid).collect();
    let share_before = share::measure(&pids, arguments.measure);
    if was_interrupted() {
        return stop_before_any_change();
    }

    // The way back is told before the long part, which may be cut short in any way.
    let pins = pins::pin_all(plan, targets, pins::Mode::ForReal);
    say(&summary::of_pins(plan, &pins))?;

    let results = mover.move_all(work, counts);
    say(&summary::of_moves(plan, work, counts, &results))?;
    if was_interrupted() {
        let text = "Interrupted. The pages that have moved stay where they are; apply the plan \
                    again to go on.";
        say(&[text.to_owned()])?;
        return Ok(ExitCode::from(INTERRUPTED));
    }

    let share_after = share::measure(&pids, arguments.measure);
    say(&Vec::from_iter(summary::of_shares(
        share_before,
        share_after,
    )))?;
    say(&summary::of_the_future(targets, work))?;

    let has_pinned = pins.iter().any(|pin| !pin.pinned.is_empty());
    let mut counts_after = results.iter().filter_map(|result| result.after);
    let has_placed = counts_after.any(|after| after.in_place_bytes > 0);
    ensure!(
        has_pinned || has_placed,
        "no rule of {} could be carried out",
        plan.file_name
    );
    Ok(ExitCode::SUCCESS)
}

fn say(lines: &[String]) -> Result<()> {
    to_stdout(|out| {
        for line in lines {
            writeln!(out, "{}", memprof_report::printable(line))?;
        }
        Ok(())
    })
}
