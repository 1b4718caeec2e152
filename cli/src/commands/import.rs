//! `memprof import`.

use super::record::{create_log, discard};
use crate::output::say;
use anyhow::{Context, Result, bail};
use memprof_sampler::import::{self, Imported};
use memprof_trace::folder::{Folder, JOINED, LIFETIMES};
use memprof_trace::log::header::{HeaderCopy, HeaderField, NewLog, Stage};
use memprof_trace::{ClockPoint, Ticks};
use std::io::Read;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// The output of `perf mem record` or `perf record -d`; - is standard input
    #[arg(default_value = "perf.data")]
    file: PathBuf,
    /// The new recording's folder [default: memprof.import.<pid>]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Join the samples to a recording of the same run, made with --no-fold; perf needs `-k mono`
    #[arg(long, value_name = "DIR", conflicts_with = "output")]
    into: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let mut bytes = Vec::new();
    let read = match arguments.file.to_str() {
        Some("-") => std::io::stdin().read_to_end(&mut bytes),
        _ => std::fs::File::open(&arguments.file).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    let context = || format!("cannot import {}", arguments.file.display());
    read.with_context(context)?;
    let imported = import::read(&bytes).with_context(context)?;
    drop(bytes);
    let samples = imported.samples;
    let path = match arguments.into {
        Some(path) => merge(&path, imported)
            .with_context(context)
            .map(|()| path)?,
        None => {
            let path = arguments
                .output
                .unwrap_or_else(|| format!("memprof.import.{}", std::process::id()).into());
            create(&path, imported).map(|()| path)?
        }
    };
    say(
        "memprof",
        format_args!(
            "imported {samples} samples; read them with `memreport {}`",
            path.display()
        ),
    );
    Ok(())
}

fn create(path: &Path, imported: Imported) -> Result<()> {
    let (log, time) = (
        create_log(path, 0)?,
        imported
            .records
            .first()
            .map(|(time, _)| *time)
            .unwrap_or_default(),
    );
    // The file's clock is another machine's, or another boot's.
    [HeaderField::LatestTicks, HeaderField::LatestTime]
        .into_iter()
        .for_each(|field| log.header().set(field, 0));
    let now = ClockPoint {
        ticks: Ticks(time.0),
        time,
    };
    log.header().initialise(&NewLog {
        bytes: 0,
        uses_tsc: false,
        now,
        min_size: 0,
        pid_namespace: 0,
        machine: memprof_trace::machine::Machine::default(),
    });
    log.header().set_stage(Stage::Finished);
    let write = || {
        anyhow::Ok(log.trim(false).map(|()| {
            memprof_recorder::write_imported(&Folder::open(path)?, imported.setup, imported.records)
        })??)
    };
    write().inspect_err(|_| discard(path))
}

fn merge(path: &Path, imported: Imported) -> Result<()> {
    let folder = Folder::open(path)?;
    crate::memreport::wait_for_recorder(&folder);
    let header = HeaderCopy::open(&folder.file(LIFETIMES))?;
    if folder.recorder_is_running() {
        bail!(
            "{} is still being recorded; wait for the program to end",
            path.display()
        );
    }
    if folder.file(JOINED).exists() {
        bail!(
            "{} has been folded, so it lacks the lifetimes of unsampled blocks; record with --no-fold or MEMPROF_FOLD=0",
            path.display()
        );
    }
    if !imported.is_monotonic {
        bail!("its times are not on the recording's clock; pass `-k mono` to perf");
    }
    let run = header.view().origin().time..=header.view().latest().time;
    if !imported.records.iter().any(|(time, _)| run.contains(time)) {
        bail!(
            "it has nothing from the time of {}; record both in one run: `perf mem record -k mono --sample-cpu -- memprof record --no-fold -- ./app`",
            path.display()
        );
    }
    Ok(memprof_recorder::merge_into(
        &folder,
        imported.setup,
        imported.records,
    )?)
}
