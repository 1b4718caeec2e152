//! `memprof compare` times one command under several placements, and says which is fastest.
//!
//! A placement is a way of putting a program's threads and memory on the machine's NUMA nodes: one
//! of the kernel's policies for the whole program, or a plan with rules for single objects.

mod placements;
mod runner;
mod trials;

use crate::machine::{self, AllowedCpus, Cpuset};
use crate::output::{print_json, stdout_style, tell, to_file, to_stdout};
use anyhow::{Result, bail, ensure};
use clap::{ValueHint, value_parser};
use memprof_report::comparison::Comparison;
use placements::TrialPlacement;
use runner::Runner;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use trials::Rounds;

const DEFAULT_PAGE: &str = "memprof-compare.html";

/// The arguments of `memprof compare`.
#[derive(clap::Args)]
pub struct CompareArguments {
    /// Also time this plan; may be repeated
    #[arg(long, value_name = "FILE")]
    plan: Vec<PathBuf>,

    /// Time only these beside the default and the plans, such as interleave,node-0
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,

    /// Timed runs of each placement
    #[arg(long, value_name = "N", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    runs: u16,

    /// Untimed runs of each placement before those
    #[arg(long, value_name = "N", default_value_t = 1)]
    warmup: u16,

    /// Exit statuses, beside 0, that mean success
    #[arg(long, value_name = "STATUS", value_delimiter = ',')]
    expect_exit: Vec<i32>,

    /// Print JSON instead of the table
    #[arg(long)]
    json: bool,

    /// Also write a page with a chart, memprof-compare.html
    #[arg(long)]
    html: bool,

    /// Where the page goes instead
    #[arg(short, long, value_name = "PATH", requires = "html")]
    output: Option<PathBuf>,

    /// The program and its arguments. It gets no input, and its output is dropped
    #[arg(required = true, trailing_var_arg = true)]
    #[arg(value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// Runs the command. It fails, after printing what it has, if the program fails even by itself.
pub fn run(arguments: &CompareArguments) -> Result<()> {
    let placements = choose_placements(arguments)?;
    let runner = Runner::new(&arguments.command, &arguments.expect_exit)?;
    let rounds = Rounds {
        untimed: arguments.warmup.into(),
        timed: arguments.runs.into(),
    };
    let trials = trials::measure(&runner, &placements, rounds);
    let problem_of_default = trials[0].problem.clone();

    let words = arguments
        .command
        .iter()
        .map(|word| word.to_string_lossy().into());
    print(arguments, &Comparison::new(words.collect(), trials))?;

    if let Some(problem) = problem_of_default {
        bail!(problem);
    }
    Ok(())
}

/// Returns the placements to time, with the default first.
fn choose_placements(arguments: &CompareArguments) -> Result<Vec<TrialPlacement>> {
    let topology = machine::topology();
    let mut chosen = if topology.memory_nodes().count() > 1 {
        let cpuset = Cpuset::of_this_process();
        if let Some(limit) = cpuset.limit_on(&topology) {
            tell(limit);
        }
        placements::standard(&topology, &AllowedCpus::of_this_process(), &cpuset)
    } else {
        ensure!(
            !arguments.plan.is_empty(),
            "this machine has one memory node, so there is nothing to compare; pass --plan FILE \
             to time a plan, or see what two nodes would do with `memreport --predict 2`"
        );
        vec![placements::unchanged()]
    };
    if !arguments.only.is_empty() {
        keep_only(&mut chosen, &arguments.only)?;
    }
    for path in &arguments.plan {
        chosen.push(placements::of_plan(path)?);
    }
    Ok(chosen)
}

/// Keeps the default placement, and those that are `wanted` by name.
fn keep_only(all: &mut Vec<TrialPlacement>, wanted: &[String]) -> Result<()> {
    let known: Vec<&str> = all
        .iter()
        .map(|placement| placement.name.as_str())
        .collect();
    for name in wanted {
        ensure!(
            known.contains(&name.as_str()),
            "there is no placement called {name} here; choose from {}",
            known.join(", ")
        );
    }
    all.retain(|placement| {
        placement.name == placements::DEFAULT || wanted.contains(&placement.name)
    });
    Ok(())
}

fn print(arguments: &CompareArguments, comparison: &Comparison) -> Result<()> {
    if arguments.json {
        print_json(&comparison.json())?;
    } else {
        to_stdout(|out| comparison.write_text(stdout_style(), out))?;
    }

    if arguments.html {
        let path = arguments
            .output
            .as_deref()
            .unwrap_or(Path::new(DEFAULT_PAGE));
        to_file(path, |out| comparison.write_html(out))?;
        tell(format!("wrote {}", path.display()));
    }
    Ok(())
}
