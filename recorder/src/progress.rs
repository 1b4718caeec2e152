//! Tells someone who waits for a recorder to finish whether that is still worth doing.

use memprof_trace::Time;
use memprof_trace::log::header::{HeaderField, LogHeader};
use std::time::{Duration, Instant};

/// A recorder beats ten times a second, so one that has not for this long has been stopped.
const LONGEST_SILENCE: Duration = Duration::from_secs(4);
/// Its longest single step is to read a large program's debug information.
const LONGEST_STEP: Duration = Duration::from_secs(60);
/// If more than this passes between two looks, the watcher itself was stopped, and so may the
/// recorder have been.
const LONGEST_GAP: Duration = Duration::from_millis(200);
/// A wait is first mentioned after this long, and then at the longer interval.
const FIRST_NOTICE: Duration = Duration::from_secs(2);
const NOTICE_INTERVAL: Duration = Duration::from_secs(5);

/// Why a recorder is not worth waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standstill {
    /// It gives no sign of life.
    Stopped,
    /// It lives, but has got no further for a long time.
    Stuck,
}

/// Follows one recorder through its recording's header.
pub struct ProgressWatch {
    looked_at: Instant,
    /// The time for which the watcher has been looking.
    watched: Duration,
    heartbeat: LastChange,
    joined_until: LastChange,
    next_notice: Duration,
}

#[derive(Default)]
struct LastChange {
    value: u64,
    at: Duration,
}

impl LastChange {
    /// Returns for how long the value has been the same.
    fn age(&mut self, value: u64, now: Duration) -> Duration {
        if value != self.value {
            *self = LastChange { value, at: now };
        }
        now - self.at
    }
}

impl Default for ProgressWatch {
    fn default() -> ProgressWatch {
        ProgressWatch {
            looked_at: Instant::now(),
            watched: Duration::ZERO,
            heartbeat: LastChange::default(),
            joined_until: LastChange::default(),
            next_notice: FIRST_NOTICE,
        }
    }
}

impl ProgressWatch {
    /// Returns for how long the watcher has been looking, less any time that it was stopped.
    pub fn watched(&self) -> Duration {
        self.watched
    }

    /// Looks at the header, which must be done several times a second.
    pub fn look(&mut self, header: LogHeader) -> Option<Standstill> {
        let now = Instant::now();
        self.watched += (now - self.looked_at).min(LONGEST_GAP);
        self.looked_at = now;

        let silence = self
            .heartbeat
            .age(header.get(HeaderField::Heartbeat), self.watched);
        let step = self
            .joined_until
            .age(header.get(HeaderField::JoinedUntil), self.watched);
        if silence >= LONGEST_SILENCE {
            Some(Standstill::Stopped)
        } else {
            (step >= LONGEST_STEP).then_some(Standstill::Stuck)
        }
    }

    /// Returns words for the user on how far the recorder has come, whenever those are due.
    pub fn notice(&mut self, header: LogHeader) -> Option<String> {
        if self.watched < self.next_notice {
            return None;
        }
        self.next_notice = self.watched + NOTICE_INTERVAL;

        let start = header.origin().time;
        let joined_ns = Time(header.get(HeaderField::JoinedUntil)).since(start);
        let percent = 100 * joined_ns / header.latest().time.since(start).max(1);
        Some(if percent < 100 {
            format!("finishing the recording: {percent}% of the run has been read")
        } else {
            "finishing the recording: looking up names".to_owned()
        })
    }
}
