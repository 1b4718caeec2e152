//! `memprof import` takes the samples in a `perf.data` file.
//!
//! It makes a new recording of them, which has no heap objects, or adds them to a recording of the
//! same run, which does.

use crate::memreport::wait_for_recorder;
use crate::output::tell;
use crate::recording::{self, EVERY_BLOCK};
use anyhow::{Context, Result, ensure};
use memprof_recorder::LiveRecording;
use memprof_sampler::import::{self, Imported};
use memprof_trace::folder::{Folder, JOINED, LIFETIMES};
use memprof_trace::log::header::{HeaderCopy, HeaderField, NewLog, Stage};
use memprof_trace::machine::Machine;
use memprof_trace::{ClockPoint, Ticks, Time};
use std::io::Read;
use std::path::{Path, PathBuf};

/// The arguments of `memprof import`.
#[derive(clap::Args)]
pub struct ImportArguments {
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

/// Runs the command.
pub fn run(arguments: ImportArguments) -> Result<()> {
    let complaint = || format!("cannot import {}", arguments.file.display());
    let imported = read_perf_data(&arguments.file).with_context(complaint)?;
    let sample_count = imported.samples;

    let path = if let Some(path) = arguments.into {
        add_to_recording(&path, imported).with_context(complaint)?;
        path
    } else {
        let default_name = format!("memprof.import.{}", std::process::id());
        let path = arguments.output.unwrap_or(default_name.into());
        let recording = recording::create(&path, EVERY_BLOCK)?;
        fill_new_recording(&recording, imported).inspect_err(|_| recording.discard())?;
        path
    };

    let name = path.display();
    tell(format!(
        "imported {sample_count} samples; read them with `memreport {name}`"
    ));
    Ok(())
}

fn read_perf_data(path: &Path) -> Result<Imported> {
    let mut bytes = Vec::new();
    if path.as_os_str() == "-" {
        std::io::stdin().read_to_end(&mut bytes)?;
    } else {
        std::fs::File::open(path)?.read_to_end(&mut bytes)?;
    }
    Ok(import::read(&bytes)?)
}

fn fill_new_recording(recording: &LiveRecording, imported: Imported) -> Result<()> {
    let start = imported.records.first().map_or(Time(0), |(time, _)| *time);

    // The file's clock is another machine's, or another boot's, so the header must forget ours.
    // `initialise` can only move the latest time forwards, so that is cleared first.
    let header = recording.header();
    header.set(HeaderField::LatestTicks, 0);
    header.set(HeaderField::LatestTime, 0);
    header.initialise(&NewLog {
        bytes: 0,
        uses_tsc: false,
        now: ClockPoint {
            ticks: Ticks(start.0),
            time: start,
        },
        min_size: EVERY_BLOCK,
        pid_namespace: 0,
        machine: Machine::default(),
    });
    header.set_stage(Stage::Finished);

    // No program will log any allocations, so only the header of their log is kept.
    let keep_chunks = false;
    recording.shared_log().trim(keep_chunks)?;

    memprof_recorder::write_imported(recording.folder(), imported.setup, imported.records)?;
    Ok(())
}

fn add_to_recording(path: &Path, imported: Imported) -> Result<()> {
    let name = path.display();
    let folder = Folder::open(path)?;
    wait_for_recorder(&folder);
    let header = HeaderCopy::open(&folder.file(LIFETIMES))?;

    ensure!(
        !folder.recorder_is_running(),
        "{name} is still being recorded; wait for the program to end"
    );
    // A recorder that folds matches its own samples to blocks as the run goes, stores the result in
    // this file, and drops the log of allocations. New samples need that log.
    ensure!(
        !folder.file(JOINED).exists(),
        "{name} has been folded, so it lacks the lifetimes of unsampled blocks; \
         record with --no-fold or MEMPROF_FOLD=0"
    );
    ensure!(
        imported.is_monotonic,
        "its times are not on the recording's clock; pass `-k mono` to perf"
    );
    // The header's origin is the moment at which the recording began.
    let run = header.view().origin().time..=header.view().latest().time;
    ensure!(
        imported.records.iter().any(|(time, _)| run.contains(time)),
        "it has nothing from the time of {name}; record both in one run: \
         `perf mem record -k mono --sample-cpu -- memprof record --no-fold -- ./app`"
    );

    memprof_recorder::merge_into(&folder, imported.setup, imported.records)?;
    Ok(())
}
