//! `memprof compare`: times one command under several placements.

mod placements;
mod runner;

use crate::output::{say, terminal_style, to_file, to_stdout};
use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use memprof_report::comparison::{Comparison, Trial};
use memprof_sampler::{procfs, sys, topology};
use placements::Placement;
use runner::Runner;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also time this plan; may be repeated
    #[arg(long, value_name = "FILE")]
    plan: Vec<PathBuf>,
    /// Time only these beside the default and the plans, such as interleave,node-0
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// Timed runs of each placement
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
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
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let placements = choose(&arguments)?;
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let runner = Runner {
        command: &arguments.command,
        allowed_statuses: &arguments.expect_exit,
        library: crate::library::path()?,
        scratch,
    };
    let trials = measure(&arguments, &runner, &placements);
    let failure = trials[0].problem.clone();

    let comparison = Comparison::new(
        arguments
            .command
            .iter()
            .map(|word| word.to_string_lossy().into())
            .collect(),
        trials,
    );
    to_stdout(|out| {
        if arguments.json {
            writeln!(out, "{:#}", comparison.json())
        } else {
            comparison.write_text(terminal_style(true), out)
        }
    })?;
    if arguments.html {
        let path = arguments
            .output
            .as_deref()
            .unwrap_or(Path::new("memprof-compare.html"));
        to_file(path, |out| comparison.write_html(out))?;
        say("memprof", format_args!("wrote {}", path.display()));
    }
    failure.map_or(Ok(()), |failure| bail!(failure))
}

fn choose(arguments: &Arguments) -> Result<Vec<Placement>> {
    let topology = topology::read(Path::new("/"));
    ensure!(
        topology.memory_nodes().count() > 1,
        "this machine has one memory node, so there is nothing to compare; `memreport --predict 2` predicts what two would do"
    );
    let allowed = sys::process::affinity(memprof_trace::Tid(0)).unwrap_or_default();
    let mut placements = placements::standard(&topology, &allowed, procfs::numa_balancing_is_on());
    let names: Vec<&str> = placements
        .iter()
        .map(|placement| placement.name.as_str())
        .collect();
    if let Some(unknown) = arguments
        .only
        .iter()
        .find(|name| !names.contains(&name.as_str()))
    {
        bail!(
            "there is no placement called {unknown} here; choose from {}",
            names.join(", ")
        );
    }
    placements.retain(|placement| {
        arguments.only.is_empty()
            || placement.name == "default"
            || arguments.only.contains(&placement.name)
    });
    for path in &arguments.plan {
        placements.push(placements::of_plan(path.clone())?);
    }
    Ok(placements)
}

fn measure(arguments: &Arguments, runner: &Runner, placements: &[Placement]) -> Vec<Trial> {
    let trial = |placement: &Placement| {
        let refusal = || {
            placement.policy.check().err().map(|error| {
                format!(
                    "the kernel refused this policy: {error}; in Docker, pass --cap-add SYS_NICE"
                )
            })
        };
        let (name, description) = (placement.name.clone(), placement.description.clone());
        Trial {
            name,
            description,
            problem: placement.obstacle.clone().or_else(refusal),
            ..Trial::default()
        }
    };
    let mut trials: Vec<Trial> = placements.iter().map(trial).collect();
    let rounds = u64::from(arguments.warmup) + u64::from(arguments.runs);
    let (progress, mut order) = (
        ProgressBar::new((rounds + 1) * trials.len() as u64),
        Vec::from_iter(0..trials.len()),
    );
    for round in 0..rounds {
        // Whatever drifts during the session, such as heat or another job, then falls on every placement alike.
        fastrand::shuffle(&mut order);
        for &index in &order {
            let trial = &mut trials[index];
            match trial
                .problem
                .is_none()
                .then(|| runner.time(&placements[index]))
            {
                Some(Ok(timed)) => {
                    trial
                        .seconds
                        .extend((round >= arguments.warmup.into()).then_some(timed.seconds));
                    trial.notes = timed.notes;
                }
                Some(Err(error)) => {
                    (trial.problem, trial.seconds) = (Some(format!("{error:#}")), Vec::new())
                }
                None => {}
            }
            progress.inc(1);
        }
    }
    for (trial, placement) in trials
        .iter_mut()
        .zip(placements)
        .filter(|(trial, _)| trial.problem.is_none())
    {
        trial.shares = runner
            .shares(placement)
            .map_err(|error| {
                trial
                    .notes
                    .push(format!("shares were not measured: {error:#}"))
            })
            .ok();
        if trial
            .shares
            .zip(placement.expected)
            .is_some_and(|(shares, expected)| expected(shares) < 0.85)
        {
            trial.notes.push("this placement did not hold: the program sets its own CPUs or policy, or uses files that were already cached".into());
        }
        progress.inc(1);
    }
    progress.finish_and_clear();
    trials
}
