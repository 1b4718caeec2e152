//! Talks to the recorder, the process that takes samples and reads the log, through words in the
//! log's header.
//!
//! The recorder may be killed or stopped at any moment, so every wait here has a time limit.

use super::file;
use crate::runtime::{clock, sys};
use memprof_trace::Time;
use memprof_trace::log::header::{HeaderField, LogHeader, Stage};

const START_LIMIT_NS: u64 = 5_000_000_000;
const FLUSH_LIMIT_NS: u64 = 500_000_000;
const CLOSE_LIMIT_NS: u64 = 60_000_000_000;
/// How long one sleep lasts if nobody wakes us.
const POLL_INTERVAL_NS: i64 = 50_000_000;
/// A recorder that has been silent for this long is not worth waiting for.
const STALLED_NS: u64 = 1_000_000_000;
/// A recorder that has been silent for this long is taken for dead.
const DEAD_NS: u64 = 5_000_000_000;

/// Waits until the recorder has started or has been given up. If neither happens in time, it
/// leaves a message for the user in the header.
pub fn wait_for_start(header: LogHeader) {
    let has_started = |stage| stage != Stage::Starting as u64;
    if !wait_until(header, HeaderField::Stage, START_LIMIT_NS, has_started) {
        header.set_message(
            b"the recorder has not started within 5 seconds, so early accesses will be missing",
        );
    }
}

/// Returns whether the recorder has shown a sign of life lately.
pub fn recorder_is_alive() -> bool {
    file::header().is_some_and(|header| silence_ns(header) < DEAD_NS)
}

/// Tells whether the recorder has given no sign of life throughout a [`flush`] that has just ended.
pub fn has_fallen_silent(header: LogHeader) -> bool {
    silence_ns(header) >= FLUSH_LIMIT_NS
}

/// Tells whether the recorder has asked to be waited for. It does when it needs to find the nodes
/// of this process's pages, which it can do only while the process still has them.
pub fn is_flush_wanted(header: LogHeader) -> bool {
    header.get(HeaderField::WantsFlushes) == 1
}

/// Waits for the recorder to catch up with what this process has done so far.
pub fn flush(header: LogHeader) {
    if silence_ns(header) >= STALLED_NS {
        return;
    }

    // Requests are numbered, and the recorder sets `FlushesDone` to the latest that it has served.
    let ticket = header.increment(HeaderField::FlushesWanted);
    sys::wake_waiters(header.word(HeaderField::FlushesWanted));
    // The program goes on whether or not the recorder answers in time.
    let is_served = |done| done >= ticket;
    wait_until(header, HeaderField::FlushesDone, FLUSH_LIMIT_NS, is_served);
}

/// Asks the recorder to close the recording now, and waits until it has, or has declined because
/// other processes live on.
pub fn wait_for_close(header: LogHeader) {
    header.set(HeaderField::Leaving, sys::pid().into());
    flush(header);
    let is_over = |leaving| leaving == 0 || silence_ns(header) >= STALLED_NS;
    wait_until(header, HeaderField::Leaving, CLOSE_LIMIT_NS, is_over);
}

/// Returns how long ago the recorder last showed that it is alive.
fn silence_ns(header: LogHeader) -> u64 {
    clock::time().since(Time(header.get(HeaderField::Heartbeat)))
}

/// Waits until the value of `field` satisfies `is_done`. Returns false if time ran out first.
fn wait_until(
    header: LogHeader,
    field: HeaderField,
    limit_ns: u64,
    is_done: impl Fn(u64) -> bool,
) -> bool {
    let start = clock::time();
    loop {
        let value = header.get(field);
        if is_done(value) {
            return true;
        }
        if clock::time().since(start) > limit_ns {
            return false;
        }
        sys::wait_for_change(header.word(field), value, POLL_INTERVAL_NS);
    }
}
