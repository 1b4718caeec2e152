//! The join of a sampler's batches in memory, for views that write nothing to disk.

use super::build::Builder;
use super::raw::Raw;
use super::{LoadOptions, Profile};
use memprof_join::Joiner;
use memprof_symbols::{self as symbols, Symbolizer};
use memprof_trace::sample::{Batch, Note};
use memprof_trace::{Pid, Time};

pub struct LiveProfile {
    joiner: Joiner,
    symbolizer: Symbolizer,
    raw: Raw,
    now: Time,
}

impl LiveProfile {
    pub fn new(start: Time) -> LiveProfile {
        LiveProfile {
            joiner: Joiner::new(start, 0),
            symbolizer: Symbolizer::default(),
            raw: Raw {
                start,
                ..Raw::default()
            },
            now: start,
        }
    }

    pub fn add(&mut self, batch: Batch) {
        batch
            .records
            .into_iter()
            .for_each(|(time, record)| self.joiner.record(time, record));
        self.now = batch.until.time;
        self.gather();
    }

    fn gather(&mut self) {
        self.symbolizer.live_pids = self.joiner.live_pids();
        for record in self.joiner.output().drain(..) {
            self.symbolizer.observe(&record);
            self.raw.add(record, &Default::default());
        }
    }

    pub fn pids(&self) -> Vec<Pid> {
        self.joiner.live_pids()
    }

    /// What has happened since the last call, which is then forgotten.
    pub fn take(&mut self) -> Profile {
        self.joiner.flush(self.now);
        self.gather();
        let (raw, found) = (&mut self.raw, self.symbolizer.resolve());
        raw.symbols = raw
            .modules
            .iter()
            .map(|module| symbols::combine(module, raw.symbols.iter().chain(&found)))
            .collect();
        let options = LoadOptions::default();
        let mut builder = Builder::new(&options, 1);
        builder.add(raw);

        raw.notes
            .retain(|(_, note)| matches!(note, Note::Setup(_) | Note::Warning(_)));
        (
            raw.samples,
            raw.faults,
            raw.fault_intervals,
            raw.balancing,
            raw.page_moves,
        ) = Default::default();
        builder.finish()
    }

    /// The program has ended, or we are about to leave it, so nothing need be held back.
    pub fn finish(mut self) -> Profile {
        self.joiner.finish(false);
        self.take()
    }
}
