//! `memprof record -p PID`, and its like, record something that is already running.
//!
//! A process that was started without the library has no record of its heap, so such a recording
//! has only mappings, stacks and statics. A process that is making a paused recording of its own
//! does have one, and is sampled into that recording instead.

use super::arguments::RecordArguments;
use crate::attach::{self, Deadline};
use crate::output::free_name;
use crate::recording::{self, EVERY_BLOCK};
use anyhow::{Result, ensure};
use memprof_recorder::{LiveRecording, Recorder, SamplingState};
use memprof_sampler::{Scope, procfs};
use memprof_trace::{Pid, Tid};
use std::path::PathBuf;
use std::time::Duration;

const DEADLINE_POLL: Duration = Duration::from_millis(10);

/// Records `scope` until Ctrl-C, the time limit, or its end.
pub(super) fn record(arguments: &RecordArguments, scope: &Scope) -> Result<()> {
    ensure!(
        arguments.plan.is_none(),
        "a plan needs the library from the program's start; \
         use `memprof record --plan FILE -- PROGRAM`"
    );
    ensure!(
        !arguments.sampling.paused,
        "--paused is for a program that memprof starts; leave it out when attaching"
    );
    attach::prepare();

    if let Some(folder) = arguments.attach.own_recording() {
        let own = LiveRecording::open(&folder)?;
        if own.sampling_state() == SamplingState::Paused {
            return resume_for_a_while(arguments, &own);
        }
        arguments.tell_progress(format!(
            "that process is also recording into {}, which has its heap objects",
            folder.path().display()
        ));
    }
    make_new_recording(arguments, scope)
}

/// Lets a paused recording sample until it is time to leave, and then pauses it again.
fn resume_for_a_while(arguments: &RecordArguments, recording: &LiveRecording) -> Result<()> {
    let name = recording.folder().path().display();
    ensure!(
        arguments.output.is_none(),
        "that process is recording into {name}, and its samples go there; leave out -o"
    );
    arguments.tell_progress(format!(
        "sampling into {name}, which that process is already making"
    ));

    recording.switch_sampling(SamplingState::Running)?;
    let deadline = Deadline::after(arguments.attach.duration);
    while !deadline.has_come() && recording.folder().recorder_is_running() {
        std::thread::sleep(DEADLINE_POLL);
    }
    recording.switch_sampling(SamplingState::Paused)?;

    arguments.tell_progress(format!("paused again; read it with `memreport {name}`"));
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
    arguments.tell_recorded(&name);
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
