//! Pairs up allocations and frees whose times are the wrong way round.
//!
//! The time-stamp counter is read out of order with loads, so an event can carry a time a little
//! before that of another thread's event that caused it. A fence would slow every hook. Instead, an
//! event that makes no sense is remembered for a moment, in case its counterpart follows.

use memprof_trace::Time;
use memprof_trace::snapshot::UnmatchedEvent;
use std::collections::VecDeque;

/// This is well over the time of a few cache misses.
const WINDOW_NS: u64 = 2000;
const MAX_WAITING: usize = 64;

/// Recent events of one kind that are still waiting for their counterpart, oldest first.
#[derive(Default)]
pub struct UnmatchedEvents(pub VecDeque<UnmatchedEvent>);

impl UnmatchedEvents {
    /// Remembers that this stream of the log had an event at `address`.
    #[cold]
    pub fn add(&mut self, address: u64, stream: u32, time: Time) {
        if self.0.len() >= MAX_WAITING {
            self.0.pop_front();
        }
        self.0.push_back(UnmatchedEvent {
            address,
            stream,
            time,
        });
    }

    /// Tells whether a stream other than `stream` has just had an event at this address. That event
    /// is then forgotten.
    #[inline(always)]
    pub fn take(&mut self, address: u64, stream: u32, now: Time) -> bool {
        !self.0.is_empty() && self.search(address, stream, now)
    }

    #[cold]
    fn search(&mut self, address: u64, stream: u32, now: Time) -> bool {
        self.0.retain(|event| now.since(event.time) < WINDOW_NS);
        let is_counterpart =
            |event: &UnmatchedEvent| event.address == address && event.stream != stream;
        let Some(position) = self.0.iter().position(is_counterpart) else {
            return false;
        };
        self.0.remove(position);
        true
    }
}
