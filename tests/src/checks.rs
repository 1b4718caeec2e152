//! These are assertions that show what they found when they fail, and ways to run a command that
//! must end in a certain way.

use std::fmt::{Debug, Display};
use std::process::Command;
use std::time::{Duration, Instant};

/// How long [`wait_until`] waits before it fails the test.
const PATIENCE: Duration = Duration::from_secs(60);

/// Asserts that `found` is greater than `bound`.
#[track_caller]
pub fn assert_above<T: PartialOrd + Debug>(found: T, bound: T) {
    assert!(found > bound, "{found:?} is not above {bound:?}");
}

/// Asserts that `found` is less than `bound`.
#[track_caller]
pub fn assert_below<T: PartialOrd + Debug>(found: T, bound: T) {
    assert!(found < bound, "{found:?} is not below {bound:?}");
}

/// Asserts that `found` is `bound` or more.
#[track_caller]
pub fn assert_at_least<T: PartialOrd + Debug>(found: T, bound: T) {
    assert!(found >= bound, "{found:?} is not at least {bound:?}");
}

/// Asserts that `found` is `bound` or less.
#[track_caller]
pub fn assert_at_most<T: PartialOrd + Debug>(found: T, bound: T) {
    assert!(found <= bound, "{found:?} is not at most {bound:?}");
}

/// Asserts that some text, or a JSON value as it is printed, has these words in it.
#[track_caller]
pub fn assert_contains(whole: &(impl Display + ?Sized), words: &str) {
    let whole = whole.to_string();
    assert!(whole.contains(words), "{words:?} is not in:\n{whole}");
}

/// Asserts that some text, or a JSON value as it is printed, does not have these words in it.
#[track_caller]
pub fn assert_lacks(whole: &(impl Display + ?Sized), words: &str) {
    let whole = whole.to_string();
    assert!(!whole.contains(words), "{words:?} is in:\n{whole}");
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{stdout:.4000}\n{stderr}",
        output.status
    );
    stdout
}

/// Runs a command that must exit with `status`, and returns its standard error.
#[track_caller]
pub fn stderr_of(mut command: Command, status: i32) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(status), "{command:?}: {stderr}");
    stderr
}

/// Runs a command that must exit with `status`, and have these words in its standard error.
#[track_caller]
pub fn assert_fails(command: Command, status: i32, words: &str) {
    assert_contains(&stderr_of(command, status), words);
}

/// Polls until `is_so` returns true. `what` completes the sentence "gave up waiting until".
#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Returns one event's count from what `perf stat -x,` wrote.
#[track_caller]
pub fn perf_count(counts: &str, event: &str) -> u64 {
    let Some(line) = counts.lines().find(|line| line.contains(event)) else {
        panic!("no {event} in {counts}");
    };
    let first_field = line.split(',').next().unwrap();
    first_field.parse().expect(line)
}
