//! `memprof import` takes the samples in a `perf.data` file.
//!
//! It makes a new recording of them, which has no heap objects, or adds them to a recording of the
//! same run, which does.

use crate::memreport::wait_for_recorder;
use crate::output::tell;
use crate::recording::{self, EVERY_BLOCK};
use anyhow::{Context, Result, ensure};
use memprof_recorder::LiveRecording;
use memprof_sampler::import;
use memprof_trace::folder::{Folder, JOINED};
use memprof_trace::log::header::{HeaderCopy, HeaderField, NewLog, Stage};
use memprof_trace::machine::Machine;
use memprof_trace::{ClockPoint, Ticks};
use std::path::{Path, PathBuf};

/// The arguments of `memprof import`.
#[derive(clap::Args)]
pub struct ImportArguments {
    /// The output of `perf mem record` or `perf record -d`, a file or a folder; - is standard input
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
    // Each run of sorted records is in a temporary file of its own.
    memprof_sampler::sys::process::raise_descriptor_limit();
    let file = match arguments.file.to_str() {
        Some("-") => Path::new("/dev/stdin"),
        _ => &arguments.file,
    };

    let default_name = format!("memprof.import.{}", std::process::id());
    let given = arguments.into.as_ref().or(arguments.output.as_ref());
    let path = given.map_or(Path::new(&default_name), PathBuf::as_path);
    let sample_count = if arguments.into.is_some() {
        add_to_recording(path, file).with_context(complaint)?
    } else {
        let recording = recording::create(path, EVERY_BLOCK)?;
        fill_new_recording(&recording, file)
            .inspect_err(|_| recording.discard())
            .with_context(complaint)?
    };

    let name = path.display();
    tell(format!(
        "imported {sample_count} samples; read them with `memreport {name}`"
    ));
    Ok(())
}

/// Returns the number of samples in `file`.
fn fill_new_recording(recording: &LiveRecording, file: &Path) -> Result<u64> {
    let imported = import::read_path(file, recording.folder().path())?;
    let sample_count = imported.samples;
    let start = *imported.span.start();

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

    memprof_recorder::write_imported(recording.folder(), imported)?;
    Ok(sample_count)
}

/// Returns the number of samples in `file`.
fn add_to_recording(path: &Path, file: &Path) -> Result<u64> {
    let name = path.display();
    let folder = Folder::open(path)?;
    wait_for_recorder(&folder);
    let header = HeaderCopy::open(&folder.log_path())?;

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

    let imported = import::read_path(file, path)?;
    let sample_count = imported.samples;
    ensure!(
        imported.is_monotonic,
        "its times are not on the recording's clock; pass `-k mono` to perf"
    );
    // The header's origin is the moment at which the recording began.
    let run = header.view().origin().time..=header.view().latest().time;
    ensure!(
        imported.span.start() <= run.end() && run.start() <= imported.span.end(),
        "it has nothing from the time of {name}; record both in one run: \
         `perf mem record -k mono --sample-cpu -- memprof record --no-fold -- ./app`"
    );

    memprof_recorder::merge_into(&folder, imported)?;
    Ok(sample_count)
}
