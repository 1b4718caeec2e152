//! The recorder's join while the program runs: following it, and its recovery from a full disk.

use memprof_join::{ProgramState, Replay};
use memprof_profile::Follower;
use memprof_symbols::RecordingNames;
use memprof_synthetic::{Scenario, ScenarioSize, write_recording};
use memprof_tests::*;
use memprof_trace::folder::{Folder, JOINED, LIFETIMES, SAMPLES, SYMBOLS};
use memprof_trace::frames::FrameReader;
use memprof_trace::joined::{CodeLocation, JoinedRecord};
use memprof_trace::log::header::{HeaderCopy, Stage};
use memprof_trace::symbols::ModuleSymbols;
use std::collections::HashSet;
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

#[test]
fn a_follower_goes_on_after_the_recorder_has_failed_to_store_its_join() {
    let scratch = Scratch::default();
    // With this many stacks, `joined` outgrows `samples` at once, and is first to meet the limit.
    let script = "import decimal, json, sqlite3\nwhile True: json.dumps(list(range(1000)))";
    let command = ["/usr/bin/python3", "-c", script];
    let _recording = Background::start(&mut scratch.recording(&["-F", "100"], &command));
    let folder = started_recording(&scratch);
    let mut follower = Follower::start(&folder).unwrap();
    wait_until("`joined` is the larger file", || {
        file_length(&folder, JOINED) > file_length(&folder, SAMPLES) + 20_000
    });

    let limit = file_length(&folder, JOINED).to_string();
    scratch.limit_recorders_files(&limit);
    wait_until("a write has failed", || {
        scratch.recorders_log().contains("folding has stopped")
    });
    scratch.limit_recorders_files("unlimited");

    // This takes the last of what `joined` has.
    follower.take().unwrap();
    wait_until("the follower has newer samples", || {
        follower.take().unwrap().total.samples > 0
    });
}

#[test]
fn a_join_that_is_tried_again_after_a_read_error_loses_nothing() {
    let scratch = Scratch::default();
    scratch.record(&["--no-fold"], &[&program("busy"), "0.3"]);
    let folder = Folder::open(&scratch.path("recording")).unwrap();
    let mut expected = Vec::new();
    memprof_join::read_recording(&folder, &mut |lot| expected.extend(lot)).unwrap();

    // The log's header is read afresh at each step, so one that is gone for a while fails those.
    let mut replay = Replay::from_start(&folder).unwrap();
    let mut records = Vec::new();
    let mut sink = |lot| records.extend(lot);
    let log = std::fs::read(folder.file(LIFETIMES)).unwrap();
    std::fs::write(folder.file(LIFETIMES), "").unwrap();
    assert!(replay.advance(usize::MAX, &mut sink).is_err());
    std::fs::write(folder.file(LIFETIMES), log).unwrap();
    replay.finish(ProgramState::Ended, &mut sink).unwrap();

    let count_samples = |records: &[JoinedRecord]| {
        let is_sample = |record: &&JoinedRecord| matches!(record, JoinedRecord::Sample(_));
        records.iter().filter(is_sample).count()
    };
    assert_above(count_samples(&expected), 50);
    assert_eq!(count_samples(&records), count_samples(&expected));
}

#[test]
fn a_busy_variable_is_saved_once() {
    let scratch = Scratch::default();
    scratch.record(
        &[],
        &["/usr/bin/python3", "-c", "for _ in range(20_000_000): pass"],
    );
    let symbols = scratch.path("recording").join(SYMBOLS);
    let mut reader = FrameReader::<ModuleSymbols>::open(&symbols)
        .unwrap()
        .unwrap();

    let mut saved = HashSet::new();
    while let Some(part) = reader.read().unwrap() {
        for variable in part.statics {
            let is_new = saved.insert((part.module.path.clone(), variable.start));
            assert!(is_new, "{} is saved twice", variable.name);
        }
    }
    assert!(!saved.is_empty());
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

    let limit = file_length(&folder, SYMBOLS).to_string();
    scratch.limit_recorders_files(&limit);
    writeln!(input).unwrap();
    wait_until("a write has failed", || {
        scratch.recorders_log().contains("will be saved later")
    });
    scratch.limit_recorders_files("unlimited");
    writeln!(input).unwrap();
    assert!(recording.wait().unwrap().success());

    let (frames, unnamed) = frames_and_unnamed(&folder);
    assert_above(frames, 100);
    assert_eq!(unnamed, 0);
}
