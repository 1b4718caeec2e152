//! Reads the samples of the `signal` source, which is used where perf events are forbidden.
//!
//! The preload library gives each thread a timer, whose signal handler leaves the thread's
//! registers in a ring. The ring is in the *log*, the file that the library shares with us.
//!
//! A handler claims a slot and then fills it. Slots are read in order, so one that is never filled
//! holds up all those after it until it is skipped.

use crate::interpret::Interpreter;
use crate::logging::limited_warn;
use crate::rate::SampleThinner;
use crate::sys::{self, SharedLog};
use memprof_trace::Time;
use memprof_trace::log::header::HeaderField;
use memprof_trace::sample::{Note, Thinning};
use std::sync::Arc;

/// A handler takes microseconds to fill its slot, so after this long its thread has been killed or
/// stopped.
const STUCK_SLOT_NS: u64 = 200_000_000;

/// The reading end of the ring.
pub struct SignalSource {
    log: Arc<SharedLog>,
    /// When the ring last gave a sample, or was empty.
    last_progress: Time,
    /// How many lost samples have been reported so far.
    reported_lost: u64,
}

impl SignalSource {
    /// Asks the library to start its timers. The error is a message for the user.
    pub fn start(log: Arc<SharedLog>, frequency: u32) -> Result<SignalSource, String> {
        log.reserve_signal_ring()
            .map_err(|error| format!("the signal source has no room for its samples: {error}"))?;

        let period_ns = 1_000_000_000 / u64::from(frequency);
        log.header().set(HeaderField::SignalPeriod, period_ns);
        Ok(SignalSource {
            log,
            last_progress: sys::now(),
            reported_lost: 0,
        })
    }

    /// Gives the interpreter the samples that are in the ring, and a note of any that were lost.
    pub fn drain(&mut self, now: Time, thinning: Thinning, interpreter: &mut Interpreter) {
        let mut thinner = SampleThinner::new(thinning, fastrand::u64(..));
        let ring = self.log.signal_ring();
        if now.since(self.last_progress) > STUCK_SLOT_NS && ring.is_stuck() {
            log::debug!("skipping a signal sample whose thread never finished writing it");
            ring.skip();
        }

        // Samples that come meanwhile wait for the next call, so that this one ends.
        let backlog = ring.backlog();
        if backlog == 0 {
            self.last_progress = now;
        }
        for _ in 0..backlog {
            let Some(sample) = ring.pop() else {
                break;
            };
            if let Some(thinning) = thinner.keep(Thinning::default()) {
                interpreter.signal_sample(&sample, thinning);
            }
            self.last_progress = now;
        }

        let lost = self.log.header().get(HeaderField::SignalsLost);
        let newly_lost = lost.saturating_sub(self.reported_lost);
        self.reported_lost = lost;
        if newly_lost > 0 {
            limited_warn!("{newly_lost} signal samples were lost");
            interpreter.activity.has_lost_records = true;
            interpreter.note(now, Note::LostSamples(newly_lost));
        }
    }
}
