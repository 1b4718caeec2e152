//! The recorder's join while the program runs: following it, and its recovery from a full disk.

use memprof_profile::Follower;
use memprof_symbols::RecordingNames;
use memprof_synthetic::{Scenario, ScenarioSize, write_recording};
use memprof_tests::*;
use memprof_trace::folder::{Folder, JOINED, LIFETIMES, RECORDER_LOG, SYMBOLS};
use memprof_trace::joined::{CodeLocation, JoinedRecord};
use memprof_trace::log::header::{HeaderCopy, Stage};
use memprof_trace::symbols::ModuleSymbols;
use std::fs::File;
use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

/// Waits until the recorder of the scratch folder's recording is at work.
fn started_recording(scratch: &Scratch) -> Folder {
    let path = scratch.path("recording");
    wait_until("the recorder has started", || {
        let header = HeaderCopy::open(&path.join(LIFETIMES));
        header.is_ok_and(|header| header.view().stage() == Stage::Recording)
    });
    Folder::open(&path).unwrap()
}

fn file_length(folder: &Folder, name: &str) -> u64 {
    folder.file(name).metadata().unwrap().len()
}

/// Returns how many bytes this thread has read from any file.
fn bytes_read() -> u64 {
    let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
    let first_line = counts.lines().next().unwrap();
    first_line.strip_prefix("rchar: ").unwrap().parse().unwrap()
}

#[test]
fn a_follower_reads_only_what_is_new() {
    const STEPS: usize = 10;
    let scratch = Scratch::default();
    let size = ScenarioSize {
        nodes: 2,
        threads: 16,
        objects: 4,
        phases: 1,
        samples: 200_000,
    };
    write_recording(&Scenario::random(1, size), &scratch.path("run")).unwrap();
    let folder = Folder::open(&scratch.path("run")).unwrap();

    // The finished file is taken away, and then given back in steps that end inside frames.
    let whole = std::fs::read(folder.file(JOINED)).unwrap();
    let mut joined = File::create(folder.file(JOINED)).unwrap();
    let mut follower = Follower::start(&folder).unwrap();
    let mut samples = 0;
    for step in whole.chunks(whole.len().div_ceil(STEPS)) {
        joined.write_all(step).unwrap();
        let read_before = bytes_read();
        let profile = follower.take().unwrap();
        assert_below(bytes_read() - read_before, step.len() as u64 * 11 / 10);
        samples += profile.total.samples + profile.unmatched.waiting;
    }
    assert_eq!(samples, size.samples);
}

#[test]
fn folding_goes_on_under_a_follower() {
    let scratch = Scratch::default();
    let churn = program("churn");
    let _recording = Background::start(&mut scratch.recording(&[], &[&churn, "100000000000"]));
    let folder = started_recording(&scratch);
    let mut follower = Follower::start(&folder).unwrap();
    assert!(folder.has_follower());

    let checkpoint_time = || folder.file("checkpoint.0").metadata().ok()?.modified().ok();
    for _ in 0..5 {
        let before = checkpoint_time();
        wait_until("the log has been folded again", || {
            follower.take().unwrap();
            checkpoint_time().is_some_and(|time| Some(time) != before)
        });
    }
    drop(follower);
    assert!(!folder.has_follower());
}

#[test]
fn a_follower_counts_each_sample_once_whether_or_not_the_log_is_folded() {
    for flags in [&[][..], &["--no-fold"]] {
        let scratch = Scratch::default();
        // The program does nothing until the follower has started.
        let script = format!("read -r line; exec {} 1", program("busy"));
        let mut command = scratch.recording(flags, &["sh", "-c", &script]);
        let mut recording = command.stdin(Stdio::piped()).spawn().unwrap();
        let folder = started_recording(&scratch);
        let mut follower = Follower::start(&folder).unwrap();
        drop(recording.stdin.take());

        let mut followed = 0;
        let mut profiles_with_samples = 0;
        loop {
            let has_ended = recording.try_wait().unwrap().is_some();
            let profile = follower.take().unwrap();
            let objects = profile.objects.iter();
            let on_heap = objects.filter(|object| object.kind.name() == "heap");
            let samples: u64 = on_heap.map(|object| object.tally().samples).sum();
            followed += samples;
            profiles_with_samples += u32::from(samples > 0);
            if has_ended {
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        let recorded = scratch.report(&[]).sum_of_kind("samples", "heap");
        assert_above(profiles_with_samples, 3);
        assert_above(followed, 100);
        // The shell's start may have been sampled before the follower began.
        assert!(
            (recorded - 5..=recorded).contains(&followed),
            "{followed} of {recorded}"
        );
    }
}

/// Returns how many frames of a recording's stacks are in a module, and how many of those have no
/// entry among its saved names.
fn frames_and_unnamed(folder: &Folder) -> (usize, usize) {
    let names = RecordingNames::read_saved(folder).unwrap();
    assert!(names.is_complete());
    let mut records = Vec::new();
    memprof_join::read_recording(folder, &mut |lot| records.extend(lot)).unwrap();

    let mut modules = Vec::new();
    let mut frames = 0;
    let mut unnamed = 0;
    for record in records {
        match record {
            JoinedRecord::Module(module) => modules.push(module),
            JoinedRecord::Stack {
                location: CodeLocation::Module(module, address),
                ..
            } => {
                let is_it = |saved: &&ModuleSymbols| saved.module == modules[module.index()];
                let saved = names.modules().iter().find(is_it);
                frames += 1;
                unnamed +=
                    usize::from(!saved.is_some_and(|saved| saved.code.contains_key(&address)));
            }
            _ => {}
        }
    }
    (frames, unnamed)
}

#[test]
fn names_that_could_not_be_written_are_written_later() {
    const PROGRAM: &str = "input(); import decimal, json, sqlite3; input()";
    let scratch = Scratch::default();
    // With these flags, the names are by far the largest file that the recorder writes.
    let flags = ["--source", "none", "--no-fold"];
    let mut command = scratch.recording(&flags, &["/usr/bin/python3", "-c", PROGRAM]);
    let mut recording = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut input = recording.stdin.take().unwrap();
    let folder = started_recording(&scratch);
    wait_until("names are saved", || file_length(&folder, SYMBOLS) > 4000);

    // A limit on the size of the recorder's files stands in for a disk that fills for a while.
    let pattern = format!("memprof recorder {}", folder.path().display());
    let recorder = scratch.run(&["pgrep", "--oldest", "--full", &pattern]);
    let set_limit = |limit: &str| {
        scratch.run(&[
            "prlimit",
            "--pid",
            recorder.trim(),
            &format!("--fsize={limit}:"),
        ]);
    };
    let log = || std::fs::read_to_string(folder.file(RECORDER_LOG)).unwrap();
    set_limit(&file_length(&folder, SYMBOLS).to_string());
    writeln!(input).unwrap();
    wait_until("a write has failed", || {
        log().contains("will be saved later")
    });
    set_limit("unlimited");
    writeln!(input).unwrap();
    assert!(recording.wait().unwrap().success());

    let (frames, unnamed) = frames_and_unnamed(&folder);
    assert_above(frames, 100);
    assert_eq!(unnamed, 0);
}
