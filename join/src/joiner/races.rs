//! The time-stamp counter is read out of order with loads, so an event can carry a time a little before that of
//! another thread's event that caused it. Fencing would slow every hook; this puts such pairs right instead.

use memprof_trace::Time;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// Well over the time of a few cache misses.
const WINDOW_NS: u64 = 2000;
const MAX_WAITING: usize = 64;

/// Events that are still waiting for their counterpart: the address, the stream and the time.
#[derive(Default, Serialize, Deserialize)]
pub struct Unmatched(VecDeque<(u64, u32, Time)>);

impl Unmatched {
    #[cold]
    pub fn add(&mut self, address: u64, stream: u32, now: Time) {
        if self.0.len() >= MAX_WAITING {
            self.0.pop_front();
        }
        self.0.push_back((address, stream, now));
    }

    /// Whether another stream has just had an event at this address, which is then forgotten.
    #[inline(always)]
    pub fn take(&mut self, address: u64, stream: u32, now: Time) -> bool {
        !self.0.is_empty() && self.search(address, stream, now)
    }

    #[cold]
    fn search(&mut self, address: u64, stream: u32, now: Time) -> bool {
        self.0.retain(|&(_, _, time)| now.since(time) < WINDOW_NS);
        let position = self.0.iter().position(|&(other_address, other_stream, _)| {
            other_address == address && other_stream != stream
        });
        position
            .and_then(|position| self.0.remove(position))
            .is_some()
    }
}
