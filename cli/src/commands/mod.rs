//! The `memprof` command. This file lists its subcommands and starts the chosen one, each of which
//! has a module of its own.
//!
//! A doc comment on a subcommand or a flag is its text in `--help` and in the manual.

mod apply;
mod bandwidth;
mod compare;
mod doctor;
mod import;
mod launch;
mod manuals;
mod pause;
mod record;
mod recorder;
mod run;
mod self_test;
mod stat;
mod top;
mod watch;

use crate::library;
use crate::output::{LOG_HELP, tell, to_stdout};
use anyhow::{Result, bail};
use clap::{CommandFactory, Parser, Subcommand};
use memprof_recorder::SamplingState;
use std::path::PathBuf;
use std::process::ExitCode;

/// Finds which objects a program reaches on the wrong NUMA node or memory tier. Read a recording
/// with `memreport`.
#[derive(Parser)]
#[command(name = "memprof", version, after_help = LOG_HELP)]
struct MemprofArguments {
    #[command(subcommand)]
    command: MemprofCommand,
}

#[derive(Subcommand)]
enum MemprofCommand {
    /// Record the objects and accesses of a program, or of what is already running
    Record(record::RecordArguments),
    /// Stop sampling a program that is being recorded; its allocations are still tracked
    Pause(pause::PauseArguments),
    /// Sample it again
    Resume(pause::PauseArguments),
    /// Show objects, threads and nodes live
    Top(top::TopArguments),
    /// Print faults, migrations, balancing and counters for each interval
    Stat(stat::StatArguments),
    /// Show which threads, nodes and stacks touch one variable
    Watch(watch::WatchArguments),
    /// Run a program under a placement plan, with no profiling
    Run(run::RunArguments),
    /// Move the pages and pin the threads of a running program, as a placement plan says
    Apply(apply::ApplyArguments),
    /// Time a program under several placements
    Compare(compare::CompareArguments),
    /// Measure latency and bandwidth from each node's CPUs to each node's memory
    Bandwidth(bandwidth::BandwidthArguments),
    /// Turn a perf.data file into a recording, or add it to one
    Import(import::ImportArguments),
    /// Show this machine's nodes, and which sources of samples work
    Doctor(doctor::DoctorArguments),
    /// Print the path of libmemprof.so, for LD_PRELOAD
    LibPath,
    /// Print shell completions for memprof and memreport
    Completions(manuals::CompletionsArguments),
    /// Write the manual pages into a folder
    Man { folder: PathBuf },

    // `record` and the library start this one, to record a program.
    #[command(hide = true, about = None, long_about = None)]
    Recorder(recorder::RecorderArguments),
    // `doctor --self-test` records this one.
    #[command(hide = true)]
    SelfTestWorkload,
    // Users of perf will try this one, and are sent to `memreport`.
    #[command(hide = true, disable_help_flag = true)]
    Report {
        #[arg(allow_hyphen_values = true)]
        _arguments: Vec<String>,
    },
}

/// Runs `memprof` with this process's arguments, and returns its exit status.
pub fn main() -> ExitCode {
    match run_command(MemprofArguments::parse().command) {
        Ok(status) => status,
        Err(error) => {
            tell(format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run_command(command: MemprofCommand) -> Result<ExitCode> {
    match command {
        // These three run a program, and exit as it does.
        MemprofCommand::Record(arguments) => return Ok(record::run(&arguments)),
        MemprofCommand::Run(arguments) => return Ok(run::run(&arguments)),
        MemprofCommand::Stat(arguments) => return stat::run(&arguments),

        MemprofCommand::Apply(arguments) => return apply::run(&arguments),
        MemprofCommand::Pause(arguments) => pause::run(arguments, SamplingState::Paused)?,
        MemprofCommand::Resume(arguments) => pause::run(arguments, SamplingState::Running)?,
        MemprofCommand::Top(arguments) => top::run(&arguments)?,
        MemprofCommand::Watch(arguments) => watch::run(&arguments)?,
        MemprofCommand::Compare(arguments) => compare::run(&arguments)?,
        MemprofCommand::Bandwidth(arguments) => bandwidth::run(&arguments)?,
        MemprofCommand::Import(arguments) => import::run(arguments)?,
        MemprofCommand::Doctor(arguments) => doctor::run(&arguments)?,
        MemprofCommand::LibPath => print_library_path()?,
        MemprofCommand::Completions(arguments) => {
            manuals::print_completions(&arguments, MemprofArguments::command())?;
        }
        MemprofCommand::Man { folder } => {
            manuals::write_pages(&folder, MemprofArguments::command())?
        }
        MemprofCommand::Recorder(arguments) => recorder::run(&arguments)?,
        MemprofCommand::SelfTestWorkload => self_test::run_workload()?,
        MemprofCommand::Report { .. } => {
            bail!("reports are a command of their own; run `memreport`");
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_library_path() -> Result<()> {
    let path = library::path()?;
    to_stdout(|out| writeln!(out, "{}", path.display()))
}
