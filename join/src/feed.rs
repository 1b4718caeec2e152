//! Reads a recording's two raw files, and cuts them into *portions* that can be joined in turn.
//!
//! The log is stamped in ticks of the library's own clock, and the recorder's batches in the
//! kernel's time. Each batch ends with a reading of both clocks, so ticks are converted along the
//! straight line from one batch's end to the next.

use crate::clock::ClockLine;
use crate::joiner::Joiner;
use memprof_trace::frames::FrameReader;
use memprof_trace::log::{LogReader, LogSlice};
use memprof_trace::sample::{Batch, KernelRecord};
use memprof_trace::{ClockPoint, Result, Ticks, Time};
use std::collections::VecDeque;

/// One of the kernel's records, with its time on both clocks.
struct TimedRecord {
    ticks: Ticks,
    time: Time,
    record: KernelRecord,
}

/// All that both files have for one stretch of time.
pub struct Portion {
    slice: LogSlice,
    records: Vec<TimedRecord>,
    clock: ClockLine,
}

impl Portion {
    /// Gives it all to the joiner in time order. Returns its slice, whose memory can be used again.
    pub fn join(self, joiner: &mut Joiner) -> LogSlice {
        let mut events = self.slice.events();
        for timed in self.records {
            let earlier = events.iter().take_while(|event| event.ticks <= timed.ticks);
            let (earlier, later) = events.split_at(earlier.count());
            joiner.add_log_events(&self.slice, earlier, self.clock);
            joiner.add_kernel_record(timed.time, timed.record);
            events = later;
        }
        joiner.add_log_events(&self.slice, events, self.clock);
        self.slice
    }
}

/// Takes a portion, and gives back a slice to fill next.
pub type PortionSink<'a> = dyn FnMut(Portion) -> LogSlice + 'a;

/// The readers of the raw files.
pub struct Feed {
    pub log: LogReader,
    /// There is no such file if no recorder ran.
    pub samples: Option<FrameReader<Batch>>,
    /// Everything up to here has been passed on.
    pub clock: ClockPoint,
    /// The batches that start before this offset have all their events in sight of `log`.
    samples_end: u64,
    spare_slice: LogSlice,
}

impl Feed {
    pub fn new(log: LogReader, samples: Option<FrameReader<Batch>>, clock: ClockPoint) -> Feed {
        Feed {
            log,
            samples,
            clock,
            samples_end: 0,
            spare_slice: LogSlice::default(),
        }
    }

    /// Looks for what has been written since the last call.
    pub fn refresh(&mut self) -> Result<()> {
        // The log is looked at after the batches, so it has every event before their end.
        let samples_end = match &self.samples {
            Some(samples) => samples.file_length()?,
            None => 0,
        };
        self.log.refresh()?;
        self.samples_end = samples_end;
        Ok(())
    }

    /// Returns how much of the two files has yet to be read.
    pub fn backlog_bytes(&self) -> u64 {
        let position = self.samples.as_ref().map_or(0, FrameReader::position);
        self.samples_end.saturating_sub(position) + self.log.backlog_bytes()
    }

    /// Passes on up to `most` batches with the log of the same time. Returns how many there were.
    pub fn read_batches(&mut self, most: usize, sink: &mut PortionSink) -> Result<usize> {
        let mut count = 0;
        while count < most
            && let Some(samples) = &mut self.samples
            && samples.position() < self.samples_end
            && let Some(batch) = samples.read()?
        {
            let end = batch.until;
            let clock = ClockLine::new(self.clock, self.clock, end);
            let with_ticks = |(time, record): (Time, KernelRecord)| TimedRecord {
                ticks: clock.ticks(time).min(end.ticks),
                time: time.min(end.time),
                record,
            };
            let records = batch.records.into_iter().map(with_ticks).collect();
            self.read_until(end.ticks, records, clock, sink);
            self.clock = end;
            count += 1;
        }
        Ok(count)
    }

    /// Passes on the log's last events. They come after every batch, so their ticks are converted
    /// at the mean rate of the whole run.
    pub fn read_rest_of_log(&mut self, sink: &mut PortionSink) {
        let header = self.log.header().view();
        let latest = std::cmp::max_by_key(self.clock, header.latest(), |point| point.time);
        let clock = ClockLine::new(self.clock, header.origin(), latest);
        self.read_until(Ticks(u64::MAX), Vec::new(), clock, sink);
    }

    fn read_until(
        &mut self,
        limit: Ticks,
        records: Vec<TimedRecord>,
        clock: ClockLine,
        sink: &mut PortionSink,
    ) {
        let mut records = VecDeque::from(records);
        loop {
            let mut slice = std::mem::take(&mut self.spare_slice);
            let Some(first_left_out) = self.log.read_slice(limit, &mut slice) else {
                let records = records.into();
                self.spare_slice = sink(Portion {
                    slice,
                    records,
                    clock,
                });
                return;
            };
            let due = records
                .iter()
                .take_while(|timed| timed.ticks < first_left_out)
                .count();
            let records = records.drain(..due).collect();
            self.spare_slice = sink(Portion {
                slice,
                records,
                clock,
            });
        }
    }
}
