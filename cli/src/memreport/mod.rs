//! The `memreport` command.

mod arguments;
mod recordings;

pub use arguments::Arguments;
pub use recordings::{newest_recordings, wait_for_recorder};

use crate::output::{free_name, say, terminal_style, to_file};
use anyhow::{Context, Result, anyhow};
use clap::{CommandFactory, Parser};
use indicatif::{ProgressBar, ProgressFinish};
use memprof_profile::Profile;
use memprof_report::flame::Metric;
use memprof_report::plan::{self, Capacities, TierRequest, Tiering};
use memprof_report::{Diff, Prediction, Report, csv, flame, html, json, pprof, svg, text};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

const GATE_FAILED: u8 = 3;
const PLAN: &str = "memprof-plan.toml";

/// Runs `memreport` with this process's arguments, and returns its exit status.
pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let filter = arguments.options().filter;
    if filter
        .from
        .zip(filter.to)
        .is_some_and(|(from, to)| from >= to)
    {
        Arguments::command()
            .error(
                clap::error::ErrorKind::ValueValidation,
                "--from must be earlier than --to",
            )
            .exit();
    }
    if arguments.plan && arguments.fast_capacity.is_some() && tier_request(&arguments).is_none() {
        Arguments::command()
            .error(
                clap::error::ErrorKind::ValueValidation,
                "a plan is for one --fast-capacity; sweep without --plan to choose it",
            )
            .exit();
    }
    run(&arguments).unwrap_or_else(|error| {
        say("memreport", format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn run(arguments: &Arguments) -> Result<ExitCode> {
    let paths = if arguments.recordings.is_empty() {
        newest_recordings()?
    } else {
        arguments.recordings.clone()
    };
    let (options, progress) = (
        arguments.options(),
        ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear),
    );
    progress.enable_steady_tick(Duration::from_millis(100));
    let load = |paths: &[PathBuf]| {
        let folders = paths
            .iter()
            .map(|path| recordings::open(path))
            .collect::<Result<Vec<_>, _>>()?;
        progress.set_message("waiting for the recorder");
        folders.iter().for_each(wait_for_recorder);
        progress.set_message("reading the recording");
        anyhow::Ok(Profile::load(&folders, &options)?)
    };
    let (profile, before) = (
        load(&paths)?,
        (!arguments.diff.is_empty())
            .then(|| load(&arguments.diff))
            .transpose()?,
    );

    progress.set_message("looking for patterns");
    let is_for_programs = arguments.json
        || arguments.csv
        || arguments.folded
        || arguments.pprof
        || arguments.svg
        || arguments.plan;
    let prediction = match arguments.predict {
        None if !is_for_programs && before.is_none() => Prediction::IfOneNode,
        None | Some(0) => Prediction::Off,
        Some(nodes) => Prediction::Nodes(nodes),
    };
    let mut report = Report::new(&profile, &options.filter, prediction);
    report.diff =
        before.map(|before| Diff::new(&Report::new(&before, &options.filter, prediction), &report));
    report.tiering = arguments
        .fast_capacity
        .as_ref()
        .map(|capacities| Tiering::new(&report, capacities))
        .transpose()
        .map_err(|reason| anyhow!(reason))?;
    progress.finish_and_clear();

    write(arguments, &report)?;
    let mut status = ExitCode::SUCCESS;
    for gate in &arguments.fail_above {
        if let Some(failure) = gate
            .check(&report, arguments.predict.is_some_and(|nodes| nodes > 0))
            .map_err(|reason| anyhow!(reason))?
        {
            say("memreport", failure);
            status = ExitCode::from(GATE_FAILED);
        }
    }
    Ok(status)
}

fn tier_request(arguments: &Arguments) -> Option<TierRequest> {
    let Some(Capacities::Given(sizes)) = &arguments.fast_capacity else {
        return None;
    };
    let slow_nodes = arguments
        .slow_nodes
        .iter()
        .copied()
        .map(memprof_trace::NodeId)
        .collect();
    (sizes.len() == 1).then(|| TierRequest {
        capacity: sizes[0],
        slow_nodes,
    })
}

/// A plan that is already there may have been edited.
fn set_aside(path: &Path, new_text: &str) -> Result<()> {
    if path
        .symlink_metadata()
        .is_ok_and(|file| file.is_file() && file.len() > 0)
        && std::fs::read(path).is_ok_and(|old| old != new_text.as_bytes())
    {
        let free = free_name(path);
        let kept = free.display();
        std::fs::rename(path, &free).with_context(|| {
            format!("cannot keep the earlier plan as {kept}; name another place with -o")
        })?;
        say("memreport", format_args!("kept the earlier plan as {kept}"));
    }
    Ok(())
}

fn write(arguments: &Arguments, report: &Report) -> Result<()> {
    let emit = |default: &str, write: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
        let path = arguments.output.as_deref().unwrap_or(Path::new(default));
        to_file(path, write).inspect(|()| {
            _ = (path != Path::new("-"))
                .then(|| say("memreport", format_args!("wrote {}", path.display())))
        })
    };
    let style = terminal_style(arguments.output.is_none());
    let is_export =
        arguments.csv || arguments.folded || arguments.svg || arguments.pprof || arguments.plan;
    // These formats have no place to say what is missing.
    report
        .profile
        .warnings
        .iter()
        .filter(|_| is_export)
        .for_each(|warning| say("memreport", warning));
    match arguments {
        Arguments { plan: true, .. } => {
            let plan = plan::make(report, tier_request(arguments).as_ref())
                .map_err(|reason| anyhow!(reason))?;
            plan.remarks
                .iter()
                .for_each(|remark| say("memreport", remark));
            set_aside(
                arguments.output.as_deref().unwrap_or(Path::new(PLAN)),
                &plan.text,
            )?;
            emit(PLAN, &|out| out.write_all(plan.text.as_bytes()))
        }
        Arguments { html: true, .. } => emit("memreport.html", &|out| html::write(report, out)),
        Arguments { json: true, .. } => emit("-", &|out| json::write(report, out)),
        Arguments { csv: true, .. } => emit("-", &|out| csv::write(report, out)),
        Arguments { pprof: true, .. } => emit("memreport.pb.gz", &|out| pprof::write(report, out)),
        Arguments {
            folded: true,
            metric,
            ..
        } => {
            let metric = Metric::ALL
                .into_iter()
                .find(|known| known.name() == metric)
                .context("there is no such metric")?;
            emit("-", &|out| flame::write_folded(report, metric, out))
        }
        Arguments { svg: true, .. } => {
            let folder = arguments
                .output
                .as_deref()
                .unwrap_or(Path::new("memreport-svg"));
            std::fs::create_dir_all(folder).with_context(|| {
                format!(
                    "cannot make the folder {}; name another with -o",
                    folder.display()
                )
            })?;
            let pictures = svg::render(report)?;
            pictures.iter().try_for_each(|(name, picture)| {
                to_file(&folder.join(name), |out| out.write_all(picture.as_bytes()))
            })?;
            say(
                "memreport",
                format_args!(
                    "wrote {} pictures into {}",
                    pictures.len(),
                    folder.display()
                ),
            );
            Ok(())
        }
        Arguments {
            object: Some(name), ..
        } => {
            let object = report.find_object(name).map_err(|reason| anyhow!(reason))?;
            emit("-", &|out| text::write_story(report, object, style, out))
        }
        _ => emit("-", &|out| {
            text::write_summary(report, arguments.top, style, out)
        }),
    }
}
