//! Reads the `signal` source's samples from the log's ring.

use crate::interpret::Interpreter;
use crate::sys::SharedLog;
use memprof_trace::Time;
use memprof_trace::log::header::HeaderField;
use memprof_trace::sample::{KernelRecord, Note};

/// A handler takes microseconds to fill its slot.
const STUCK_SLOT_NS: u64 = 200_000_000;

pub struct Signals {
    ring_moved: Time,
    lost: u64,
}

impl Signals {
    /// Asks the library to start its timers.
    pub fn start(log: &SharedLog, frequency: u32) -> Result<Signals, String> {
        log.reserve_signal_ring()
            .map_err(|error| format!("the signal source has no room for its samples: {error}"))?;
        log.header().set(
            HeaderField::SignalPeriod,
            1_000_000_000 / u64::from(frequency),
        );
        Ok(Signals {
            ring_moved: crate::sys::now(),
            lost: 0,
        })
    }

    pub fn drain(&mut self, log: &SharedLog, now: Time, interpreter: &mut Interpreter) {
        let ring = log.signal_ring();
        if now.since(self.ring_moved) > STUCK_SLOT_NS && ring.is_stuck() {
            ring.skip();
        }
        let backlog = ring.backlog();
        let taken = std::iter::from_fn(|| ring.pop())
            .take(backlog as usize)
            .map(|sample| interpreter.signal_sample(&sample))
            .count();
        if taken > 0 || backlog == 0 {
            self.ring_moved = now;
        }
        let lost = log.header().get(HeaderField::SignalsLost);
        if let newly_lost @ 1.. = lost.saturating_sub(std::mem::replace(&mut self.lost, lost)) {
            interpreter
                .records
                .push((now, KernelRecord::Note(Note::LostSamples(newly_lost))));
        }
    }
}
