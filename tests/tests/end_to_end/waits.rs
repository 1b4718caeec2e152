//! Nothing may wait without end, whatever is stopped or killed and whenever.

use crate::on_request::OnRequest;
use memprof_tests::*;
use memprof_trace::folder::Folder;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Who is sent a signal.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    Recorder,
    /// The process that the user started, which is `memprof record` or else the program.
    Launched,
    /// Its children, which for `memprof record` include the idle one that tells of group signals.
    Children,
    Group,
}

#[derive(Debug)]
struct Round {
    is_bare: bool,
    source: &'static str,
    script: String,
    target: Target,
    signal: Signal,
    delay: Duration,
}

impl Round {
    fn random(seed: u64) -> Round {
        let mut random = fastrand::Rng::with_seed(seed);
        let scripts = [
            format!("exec {} 0.05", program("busy")),
            format!("exec {} 2000000 2", program("churn")),
            "for i in 1 2 3 4 5 6 7 8 9; do sleep 0.01; done".into(),
        ];
        let targets = [
            Target::Recorder,
            Target::Launched,
            Target::Children,
            Target::Group,
        ];
        Round {
            is_bare: random.bool(),
            source: random.choice(["timer", "signal"]).unwrap(),
            script: random.choice(scripts).unwrap(),
            target: random.choice(targets).unwrap(),
            signal: random
                .choice([Signal::STOP, Signal::KILL, Signal::TERM])
                .unwrap(),
            // Much happens in the first milliseconds, so those get as many rounds as the rest.
            delay: Duration::from_micros(random.u64(..250_000) >> random.u32(..7)),
        }
    }

    fn command(&self, scratch: &Scratch) -> Command {
        let mut command = Command::new("env");
        if self.is_bare {
            command.args([&preload_variable(), "MEMPROF_OUTPUT=recording"]);
        } else {
            command.args([&built("memprof"), "record", "-o", "recording"]);
        }
        command
            .args(["sh", "-c", &self.script])
            .env("MEMPROF_SOURCE", self.source);
        command.current_dir(scratch.path("")).process_group(0);
        command
    }

    fn play(&self) {
        let scratch = Scratch::default();
        let launched = Ending::start(self.command(&scratch));
        std::thread::sleep(self.delay);

        // A process may be gone by now, and then there is nothing to signal.
        match self.target {
            Target::Recorder => signal_all(&scratch.recorders(), self.signal),
            Target::Launched => _ = kill_process(launched.pid, self.signal),
            Target::Children => signal_all(&children_of(launched.pid), self.signal),
            Target::Group => _ = kill_process_group(launched.pid, self.signal),
        }
        // It is right to wait for a program that is stopped, so that goes on after a moment.
        std::thread::sleep(Duration::from_millis(30));
        _ = kill_process_group(launched.pid, Signal::CONT);
        launched.assert_ends(&format!("the command in {self:?}"));

        let has_recording = Folder::open(&scratch.path("recording")).is_ok();
        if has_recording {
            let reading = Ending::start(scratch.memreport(&["recording"]));
            let said = reading.assert_ends(&format!("memreport in {self:?}"));
            assert_lacks(&said, "panicked");
        }
        signal_all(&scratch.recorders(), Signal::CONT);
        let has_gone = || {
            std::thread::sleep(Duration::from_millis(10));
            scratch.recorders().is_empty()
        };
        let deadline = std::time::Instant::now() + LONGEST_WAIT;
        while !has_gone() {
            assert!(
                std::time::Instant::now() < deadline,
                "a recorder stays in {self:?}: {}",
                scratch.recorders_log()
            );
        }
    }
}

/// A command that is running, and must end and close its output.
struct Ending {
    pid: Pid,
    said: mpsc::Receiver<String>,
}

impl Ending {
    fn start(mut command: Command) -> Ending {
        let child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let pid = Pid::from_child(&child);
        let (sender, said) = mpsc::channel();
        std::thread::spawn(move || {
            let output = child.wait_with_output().unwrap();
            sender.send(String::from_utf8_lossy(&output.stderr).into_owned())
        });
        Ending { pid, said }
    }

    /// Returns what it wrote to standard error.
    #[track_caller]
    fn assert_ends(self, what: &str) -> String {
        self.said.recv_timeout(LONGEST_WAIT).unwrap_or_else(|_| {
            let processes = succeed(Command::new("ps").args(["-eo", "pid,ppid,stat,wchan,args"]));
            // It may have no group of its own.
            _ = kill_process_group(self.pid, Signal::KILL);
            panic!("{what} has not ended:\n{processes}")
        })
    }
}

fn children_of(parent: Pid) -> Vec<String> {
    let pid = parent.as_raw_nonzero();
    let list = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
    list.unwrap_or_default()
        .split_whitespace()
        .map(str::to_owned)
        .collect()
}

fn signal_all(pids: &[String], signal: Signal) {
    for pid in pids {
        // It may be gone by now.
        _ = kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), signal);
    }
}

#[test]
fn some_random_stops_and_kills_leave_nothing_waiting() {
    for seed in 0..12 {
        Round::random(seed).play();
    }
}

#[test]
#[ignore = "takes minutes; `tests/run --long` runs it"]
fn long_500_random_stops_and_kills_leave_nothing_waiting() {
    for seed in 0..500 {
        Round::random(seed).play();
    }
}

#[test]
fn a_signal_is_passed_on_although_the_witness_is_stopped() {
    let scratch = Scratch::default();
    let mut command = Command::new(built("memprof"));
    command
        .args(["record", "sleep", "60"])
        .current_dir(scratch.path(""));
    let record = Ending::start(command);
    let is_witness = |pid: &String| {
        std::fs::read_to_string(format!("/proc/{pid}/comm"))
            .is_ok_and(|name| name == "group-witness\n")
    };
    wait_until("there is a witness", || {
        children_of(record.pid).iter().any(is_witness)
    });

    let mut witnesses = children_of(record.pid);
    witnesses.retain(is_witness);
    signal_all(&witnesses, Signal::STOP);
    kill_process(record.pid, Signal::TERM).unwrap();
    record.assert_ends("record");
}

#[test]
fn a_program_starts_although_the_child_that_launches_its_recorder_is_stopped() {
    // That child lives for under a millisecond, so some rounds miss it.
    for _ in 0..10 {
        let scratch = Scratch::default();
        let mut command = Command::new("env");
        command
            .args([&preload_variable(), "true"])
            .current_dir(scratch.path(""));
        let program = Ending::start(command);

        let deadline = std::time::Instant::now() + Duration::from_millis(100);
        let mut children = Vec::new();
        while children.is_empty() && std::time::Instant::now() < deadline {
            children = children_of(program.pid);
        }
        signal_all(&children, Signal::STOP);
        program.assert_ends("the program");
    }
}

#[test]
fn a_report_is_made_although_a_stopped_recorder_keeps_readers_out() {
    let scratch = Scratch::default();
    scratch.record(&[], &["true"]);
    let folder = Folder::open(&scratch.path("recording")).unwrap();
    let _as_the_recorder_does = folder.try_exclude_readers().unwrap();

    assert_contains(&scratch.report(&[])["warnings"], "seems to be stopped");
}

#[test]
fn a_long_finish_shows_its_progress_and_a_stopped_reader_does_not_prolong_it() {
    let scratch = Scratch::default();
    let program = OnRequest::start(scratch.memprof(&["record", "-o", "recording"]));
    let folder = Folder::open(&scratch.path("recording")).unwrap();
    let _reader = folder.hold_for_reading();

    let said = program.finish();
    assert_contains(&said, "finishing the recording");
    assert_contains(&said, "recorded recording");
}
