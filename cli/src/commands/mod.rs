//! The `memprof` command.

mod bandwidth;
mod compare;
mod doctor;
mod import;
mod launch;
mod pause;
mod record;
mod run;
mod self_test;
mod stat;
mod top;
mod watch;

use crate::output::{say, to_stdout};
use crate::{library, memreport, recorder};
use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use std::path::PathBuf;
use std::process::ExitCode;

/// Finds which objects a program reaches on the wrong NUMA node or memory tier. Read a recording with `memreport`.
#[derive(Parser)]
#[command(name = "memprof", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Record the objects and accesses of a program, or of what is already running
    Record(record::Arguments),
    /// Stop sampling a program that is being recorded; its allocations are still tracked
    Pause(pause::Arguments),
    /// Sample it again
    Resume(pause::Arguments),
    /// Show objects, threads and nodes live
    Top(top::Arguments),
    /// Print faults, migrations, balancing and counters for each interval
    Stat(stat::Arguments),
    /// Show which threads, nodes and stacks touch one variable
    Watch(watch::Arguments),
    /// Run a program under a placement plan, with no profiling
    Run(run::Arguments),
    /// Time a program under several placements
    Compare(compare::Arguments),
    /// Measure latency and bandwidth from each node's CPUs to each node's memory
    Bandwidth(bandwidth::Arguments),
    /// Turn a perf.data file into a recording, or add it to one
    Import(import::Arguments),
    /// Show this machine's nodes, and which sources of samples work
    Doctor(doctor::Arguments),
    /// Print the path of libmemprof.so, for LD_PRELOAD
    LibPath,
    /// Print shell completions for memprof and memreport
    Completions {
        shell: clap_complete::Shell,
        #[arg(value_parser = ["memprof", "memreport"], default_value = "memprof")]
        program: String,
    },
    /// Write the manual pages into a folder
    Man { folder: PathBuf },
    #[command(hide = true)]
    Recorder(recorder::Arguments),
    #[command(hide = true)]
    SelfTestWorkload,
    #[command(hide = true, disable_help_flag = true)]
    Report {
        #[arg(allow_hyphen_values = true)]
        _arguments: Vec<String>,
    },
}

pub fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Record(arguments) => return record::run(arguments),
        Command::Run(arguments) => return run::run(arguments),
        Command::Pause(arguments) => pause::run(arguments, true),
        Command::Resume(arguments) => pause::run(arguments, false),
        Command::Top(arguments) => top::run(arguments),
        Command::Stat(arguments) => match stat::run(arguments) {
            Ok(code) => return code,
            Err(error) => Err(error),
        },
        Command::Watch(arguments) => watch::run(arguments),
        Command::Compare(arguments) => compare::run(arguments),
        Command::Bandwidth(arguments) => bandwidth::run(arguments),
        Command::Import(arguments) => import::run(arguments),
        Command::Doctor(arguments) => doctor::run(arguments),
        Command::LibPath => {
            library::path().and_then(|path| to_stdout(|out| writeln!(out, "{}", path.display())))
        }
        Command::Completions { shell, program } => completions(shell, &program),
        Command::Man { folder } => manuals(&folder),
        Command::Recorder(arguments) => recorder::run(arguments),
        Command::Report { .. } => Err(anyhow::anyhow!(
            "reports are a command of their own; run `memreport`"
        )),
        Command::SelfTestWorkload => self_test::workload(),
    };
    outcome.map_or_else(
        |error| {
            say("memprof", format_args!("{error:#}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn completions(shell: clap_complete::Shell, program: &str) -> Result<()> {
    let (mut command, mut script) = (
        if program == "memprof" {
            Arguments::command()
        } else {
            memreport::Arguments::command()
        },
        Vec::new(),
    );
    clap_complete::generate(shell, &mut command, program, &mut script);
    to_stdout(|out| out.write_all(&script))
}

fn manuals(folder: &std::path::Path) -> Result<()> {
    let write = |command| {
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder))
    };
    [Arguments::command(), memreport::Arguments::command()]
        .into_iter()
        .try_for_each(write)
        .with_context(|| format!("cannot write to {}", folder.display()))
}
