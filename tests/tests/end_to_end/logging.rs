//! The recorder keeps a log of its own work in each recording, and `MEMPROF_LOG` makes the commands
//! log to stderr.

use memprof_recorder::{LiveRecording, Recorder, RecorderSettings, SamplingState};
use memprof_sampler::Scope;
use memprof_sampler::event_specs::PMU_FOLDER;
use memprof_sampler::sources::SourceOptions;
use memprof_tests::*;
use memprof_trace::Pid;
use memprof_trace::folder::{Folder, RECORDER_LOG, SAMPLES};
use memprof_trace::log::header::HeaderField;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

const SIZE_LIMIT: usize = 1 << 20;
const CUT_OFF: &str = "the log is cut off here";

/// Waits for the recorder to end, and returns its log.
fn whole_log(scratch: &Scratch) -> String {
    let folder = Folder::open(&scratch.path("recording")).unwrap();
    wait_until("the recorder has ended", || !folder.recorder_is_running());
    scratch.recorders_log()
}

#[track_caller]
fn assert_has_in_order(log: &str, phrases: &[&str]) {
    let mut rest = log;
    for phrase in phrases {
        let Some((_, after)) = rest.split_once(phrase) else {
            panic!("`{phrase}` is missing or too early in:\n{log}");
        };
        rest = after;
    }
}

#[track_caller]
fn assert_every_line_has_a_time(log: &str) {
    for line in log.lines() {
        let shape = line.replace(|c: char| c.is_ascii_digit(), "0");
        assert!(shape.starts_with("0000-00-00T00:00:00.000Z "), "{line}");
    }
}

/// A program that keeps a CPU busy while it is recorded into `recording`.
struct RecordedProgram {
    record: Background,
    recording: LiveRecording,
}

impl RecordedProgram {
    fn start(scratch: &Scratch, log_filter: &str) -> RecordedProgram {
        let mut command = scratch.recording(&[], &[&program("busy"), "200"]);
        command.env("MEMPROF_LOG", log_filter);
        let record = Background::start(command.stderr(std::process::Stdio::null()));
        wait_until("it is sampling", || {
            scratch.recorders_log().contains(": source: ")
        });

        let folder = Folder::open(&scratch.path("recording")).unwrap();
        let recording = LiveRecording::open(&folder).unwrap();
        RecordedProgram { record, recording }
    }

    /// Makes the recorder write so many batches, one after the other.
    fn flush(&self, times: usize) {
        for _ in 0..times {
            self.recording
                .switch_sampling(SamplingState::Running)
                .unwrap();
        }
    }

    fn stop(self) {
        self.record.stop("TERM");
    }
}

#[test]
fn the_recorder_logs_its_start_and_each_stage() {
    let scratch = Scratch::default();
    let flags = ["--source", "timer", "-F", "321"];
    succeed(&mut scratch.recording(&flags, &[&program("busy"), "0.05"]));

    let log = whole_log(&scratch);
    let version = format!("memprof {} started", env!("CARGO_PKG_VERSION"));
    assert_has_in_order(
        &log,
        &[&version, "321", "stage: Recording", "source: timer"],
    );
    assert_has_in_order(
        &log,
        &[
            "stage: Recording",
            "stage: Finishing",
            "stage: Folded",
            "is done",
        ],
    );
    assert_every_line_has_a_time(&log);
    assert!(!log.contains("ERROR") && !log.contains("DEBUG"), "{log}");

    let metadata = fs::metadata(scratch.path("recording").join(RECORDER_LOG)).unwrap();
    assert_eq!(metadata.permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_attached_recorder_logs_too() {
    let scratch = Scratch::default();
    let busy = Background::start(&mut scratch.command(&[&program("busy"), "200"]));
    let pid = busy.pid();
    let attach = [
        "record",
        "-q",
        "-o",
        "recording",
        "--duration",
        "200ms",
        "-p",
        &pid,
    ];
    assert_eq!(stderr_of(scratch.memprof(&attach), 0), "");

    let stages = [
        "attaching to",
        &pid,
        "stage: Recording",
        "stage: Finishing",
        "stage: Folded",
    ];
    assert_has_in_order(&whole_log(&scratch), &stages);
}

#[test]
fn the_commands_log_to_stderr_only_when_asked() {
    let scratch = Scratch::default();
    assert_eq!(stderr_of(scratch.recording(&[], &["true"]), 0), "");
    assert_eq!(stderr_of(scratch.memreport(&[]), 0), "");

    let mut record = scratch.recording(&[], &["true"]);
    record.env("MEMPROF_LOG", "debug");
    let said = stderr_of(record, 0);
    assert_has_in_order(&said, &["INFO", "started the recorder", "running true"]);
    assert_every_line_has_a_time(&said);

    let report = succeed(&mut scratch.memreport(&[]));
    let logged = scratch
        .memreport(&[])
        .env("MEMPROF_LOG", "debug")
        .output()
        .unwrap();
    assert_has_in_order(
        &String::from_utf8_lossy(&logged.stderr),
        &["memreport", "started"],
    );
    assert_eq!(String::from_utf8_lossy(&logged.stdout), report);
}

#[test]
fn the_filter_sets_the_recorders_level_and_the_program_sees_none_of_it() {
    for (filter, wanted, unwanted) in [("trace", "TRACE", "ERROR"), ("warn", "WARN", "INFO")] {
        let scratch = Scratch::default();
        let mut bare = scratch.bare(&["MEMPROF_OUTPUT=recording", "MEMPROF_FREQUENCY=0", "true"]);
        bare.env("MEMPROF_LOG", filter);

        // The library passes on the one problem, as it does with no filter.
        let said = stderr_of(bare, 0);
        assert_eq!(said.lines().count(), 1, "{said}");

        let log = whole_log(&scratch);
        assert_has_in_order(&log, &["WARN", "MEMPROF_FREQUENCY=0 is not valid"]);
        assert!(log.contains(wanted) && !log.contains(unwanted), "{log}");
    }
}

#[test]
fn why_a_recorder_did_not_start_is_logged_though_its_folder_is_gone() {
    let scratch = Scratch::default();
    let mut record = scratch.recording(&["--source", "pebs"], &["true"]);
    record
        .env("MEMPROF_PMU_DIR", "/nowhere")
        .env("MEMPROF_LOG", "info");

    let said = stderr_of(record, 125);
    assert_has_in_order(&said, &["the recorder logged", "cannot start", "pebs"]);
    assert!(!scratch.path("recording").exists());
}

#[test]
fn a_programs_name_cannot_forge_a_line_or_drive_a_terminal() {
    let scratch = Scratch::default();
    let name = "./a\nforged\x1b[2J";
    fs::copy(program("busy"), scratch.path(name)).unwrap();
    succeed(&mut scratch.memprof(&["record", "-q", "-o", &format!("{name}.out"), name, "0"]));
    symlink(format!("{name}.out"), scratch.path("recording")).unwrap();

    let log = whole_log(&scratch);
    assert!(
        log.contains(r"a\nforged\u{1b}[2J") && !log.contains('\x1b'),
        "{log}"
    );
    assert_every_line_has_a_time(&log);
}

#[test]
fn a_long_log_is_cut_off_and_says_so() {
    let scratch = Scratch::default();
    let running = RecordedProgram::start(&scratch, "trace");
    wait_until("the log is full", || {
        running.flush(500);
        scratch.recorders_log().contains(CUT_OFF)
    });
    running.flush(500);
    running.stop();

    let log = whole_log(&scratch);
    assert!(
        (SIZE_LIMIT / 2..=SIZE_LIMIT).contains(&log.len()),
        "{}",
        log.len()
    );
    assert_eq!(log.matches(CUT_OFF).count(), 1);
    assert!(log.lines().last().unwrap().starts_with(CUT_OFF));
    assert_eq!(scratch.report(&[])["complete"], true);
}

#[test]
fn a_log_that_cannot_be_written_does_not_harm_the_recording() {
    for unwritable in ["/dev/full", "no/such/folder"] {
        let scratch = Scratch::default();
        let record = scratch.recording(&[], &[&program("busy"), "0.1"]);
        fs::create_dir(scratch.path("recording")).unwrap();
        symlink(unwritable, scratch.path("recording").join(RECORDER_LOG)).unwrap();

        assert_eq!(stderr_of(record, 0), "");
        let report = scratch.report(&[]);
        assert_eq!(report["complete"], true);
        assert!(count(&report.named("make_block")["samples"]) > 0);
    }
}

#[test]
fn batches_lost_while_nothing_could_be_written_are_logged_afterwards() {
    let scratch = Scratch::default();
    let running = RecordedProgram::start(&scratch, "info");

    scratch.limit_recorders_files("0");
    running.flush(10);
    assert!(!scratch.recorders_log().contains("was lost"));
    scratch.limit_recorders_files("unlimited");
    running.stop();

    let log = whole_log(&scratch);
    assert_has_in_order(
        &log,
        &[
            "ERROR",
            "a batch of samples was lost",
            SAMPLES,
            "times in all",
        ],
    );
    assert_eq!(log.matches("was lost: ").count(), 1, "{log}");
    assert_every_line_has_a_time(&log);
    assert!(scratch.report(&[]).warns_of("samples were lost"));
}

#[test]
fn folding_that_fails_in_every_round_is_logged_once() {
    let scratch = Scratch::default();
    let running = RecordedProgram::start(&scratch, "info");

    // The join reads the header afresh in each round, and refuses a version from the future.
    running.recording.header().set(HeaderField::Version, 9999);
    wait_until("folding has failed", || {
        scratch.recorders_log().contains("folding failed")
    });
    running.flush(50);
    running.stop();

    let log = whole_log(&scratch);
    assert_eq!(log.matches("folding failed: ").count(), 1, "{log}");
    let story = [
        "9999",
        "times in all",
        "cannot finish folding",
        "stage: Finished",
    ];
    assert_has_in_order(&log, &story);
}

/// This is set for a copy of this executable that is to be a recorder and panic. It holds the
/// number of lines to log first.
const LINES_BEFORE_PANIC: &str = "MEMPROF_TEST_LINES_BEFORE_PANIC";

#[test]
fn a_panic_lands_in_the_log() {
    if let Ok(lines) = std::env::var(LINES_BEFORE_PANIC) {
        return record_and_panic(lines.parse().unwrap());
    }

    for lines in [0, SIZE_LIMIT / 10] {
        let scratch = Scratch::default();
        let this_executable = std::env::current_exe().unwrap();
        let mut recorder = scratch.command(&[this_executable.to_str().unwrap()]);
        recorder.args(["--exact", "logging::a_panic_lands_in_the_log"]);
        recorder.env(LINES_BEFORE_PANIC, lines.to_string());
        stderr_of(recorder, 101);

        let log = whole_log(&scratch);
        assert!(log.len() <= SIZE_LIMIT);
        let panic = log
            .lines()
            .find(|line| line.contains("panicked at"))
            .unwrap();
        assert_has_in_order(panic, &["ERROR", "logging.rs", "on purpose"]);
        assert_eq!(log.lines().last().unwrap().starts_with(CUT_OFF), lines > 0);
    }
}

/// Records this process, and panics on the recorder's sampling thread.
fn record_and_panic(lines_first: usize) {
    let settings = RecorderSettings {
        sources: SourceOptions {
            watches_working_set: false,
            source: None,
            tuning: Default::default(),
            faults: Default::default(),
            events_per: Default::default(),
            pmu_folder: PMU_FOLDER.into(),
            starts_paused: false,
            watches: Vec::new(),
        },
        folds: true,
    };
    let recording = LiveRecording::create(Path::new("recording"), 0).unwrap();
    let scope = Scope::Processes(vec![Pid(std::process::id())]);
    let recorder = Recorder::attach(&recording, &settings, &scope).unwrap();

    for line in 0..lines_first {
        log::info!("line {line}");
    }
    recorder.record_until(|| panic!("on purpose"));
}
