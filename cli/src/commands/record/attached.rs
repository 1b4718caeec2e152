//! `memprof record -p PID`, and its like, record something that is already running.
//!
//! A process that was started without the library has no record of its heap, so such a recording
//! has only mappings, stacks and statics. A process that is making a paused recording of its own
//! does have one, and is sampled through that recording instead.

use super::arguments::{RecordArguments, tell_recorders_message};
use crate::attach::{self, Deadline};
use crate::output::free_name;
use crate::recording::{self, EVERY_BLOCK};
use anyhow::{Context, Result, ensure};
use memprof_recorder::{LiveRecording, Recorder, SamplingState, write_capture};
use memprof_sampler::{Scope, procfs};
use memprof_trace::{Pid, Tid};
use std::path::PathBuf;
use std::time::Duration;

const DEADLINE_POLL: Duration = Duration::from_millis(10);

/// Records `scope` until Ctrl-C, the time limit, or its end.
pub(super) fn record(arguments: &RecordArguments, scope: &Scope) -> Result<()> {
    ensure!(
        arguments.plan.is_none(),
        "a plan needs the library from the program's start; use `memprof record --plan FILE -- \
         PROGRAM`, or `memprof apply` for one that is running"
    );
    ensure!(
        !arguments.sampling.paused,
        "--paused is for a program that memprof starts; leave it out when attaching"
    );
    attach::prepare();

    if let Some(folder) = arguments.attach.own_recording() {
        let own = LiveRecording::open(&folder)?;
        if own.sampling_state() == SamplingState::Paused {
            return resume_for_a_while(arguments, scope, &own);
        }
        arguments.tell_progress(format!(
            "that process is also recording into {}, which has its heap objects",
            folder.path().display()
        ));
    }
    make_new_recording(arguments, scope)
}

/// Lets a paused recording sample for a while. With `-o`, that stretch also becomes a recording of
/// its own.
fn resume_for_a_while(
    arguments: &RecordArguments,
    scope: &Scope,
    own: &LiveRecording,
) -> Result<()> {
    let own_name = own.folder().path().display();
    if arguments.output.is_none() {
        arguments.tell_progress(format!(
            "sampling into {own_name}, which that process is already making"
        ));
        sample_until_deadline(arguments, own)?;
        if own.is_known_incomplete() {
            tell_recorders_message(own);
        }
        arguments.tell_progress(format!("paused again; read it with `memreport {own_name}`"));
        return Ok(());
    }

    let name = folder_name(arguments, scope);
    let capture = recording::create(&name, own.min_size())?;
    arguments.tell_progress(format!(
        "sampling through {own_name}, which that process is making; Ctrl-C stops"
    ));
    sample_until_deadline(arguments, own).inspect_err(|_| capture.discard())?;
    write_capture(own.folder(), &capture)
        .inspect_err(|_| capture.discard())
        .with_context(|| {
            format!(
                "cannot write {}, but the samples are in {own_name}",
                name.display()
            )
        })?;
    arguments.tell_recorded(&name, &capture);
    Ok(())
}

fn sample_until_deadline(arguments: &RecordArguments, recording: &LiveRecording) -> Result<()> {
    let watched_before = arguments
        .sampling
        .working_set
        .then(|| recording.watch_working_set(true));
    recording.switch_sampling(SamplingState::Running)?;
    let deadline = Deadline::after(arguments.attach.duration);
    while !deadline.has_come() && recording.folder().recorder_is_running() {
        std::thread::sleep(DEADLINE_POLL);
    }
    recording.switch_sampling(SamplingState::Paused)?;
    if let Some(watched) = watched_before {
        recording.watch_working_set(watched);
    }
    Ok(())
}

fn make_new_recording(arguments: &RecordArguments, scope: &Scope) -> Result<()> {
    let name = folder_name(arguments, scope);
    let recording = recording::create(&name, EVERY_BLOCK)?;
    let recorder = Recorder::attach(&recording, &arguments.sampling.recorder_settings(), scope)
        .inspect_err(|_| recording.discard())?;

    let target = scope.attached().unwrap_or_default();
    arguments.tell_progress(format!("attached to {target}; Ctrl-C stops"));

    let deadline = Deadline::after(arguments.attach.duration);
    recorder.record_until(|| deadline.has_come());
    arguments.tell_recorded(&name, &recording);
    Ok(())
}

fn folder_name(arguments: &RecordArguments, scope: &Scope) -> PathBuf {
    let name = match scope {
        Scope::Processes(pids) => arguments.folder_name(&process_name(pids[0]), pids[0]),
        _ => arguments.folder_name("attached", Pid(std::process::id())),
    };
    if arguments.output.is_some() {
        return name;
    }
    // An earlier attach to the same process has the same default name.
    free_name(&name)
}

/// Returns a process's name, which it can set to anything, in a form that suits a file name.
fn process_name(pid: Pid) -> String {
    let name = procfs::thread_name(pid, Tid(pid.0)).unwrap_or_default();
    name.replace(
        |c: char| c == '/' || c.is_whitespace() || c.is_control(),
        "_",
    )
}
