//! Feeds a recording's raw files to the joiner in time order.

use crate::clock::Segment;
use crate::joiner::Joiner;
use memprof_trace::folder::{CHECKPOINTS, Folder, LIFETIMES, SAMPLES};
use memprof_trace::frames::FrameReader;
use memprof_trace::joined::JoinedRecord;
use memprof_trace::log::header::{HeaderField, LogHeader, Stage};
use memprof_trace::log::{LogPosition, LogReader};
use memprof_trace::sample::{Batch, Note};
use memprof_trace::{ClockPoint, Result, Ticks};
use serde::{Deserialize, Serialize};

/// Output is handed over in lots of about this many records, so that it never piles up.
const LOT: usize = 16 << 10;

/// Everything needed to go on from a point whose earlier log has been reused.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint<J> {
    /// How much of `joined` covers the time up to that point.
    pub joined_bytes: u64,
    samples_position: Option<u64>,
    log_position: LogPosition,
    clock: ClockPoint,
    joiner: J,
}

pub struct Replay {
    pub log: LogReader,
    pub joiner: Joiner,
    samples: Option<FrameReader<Batch>>,
    /// Everything up to here has been joined.
    clock: ClockPoint,
}

/// The checkpoint that reaches furthest, of those that are whole.
pub fn latest_checkpoint(folder: &Folder) -> Result<Option<Checkpoint<Joiner>>> {
    let mut latest: Option<Checkpoint<Joiner>> = None;
    for name in CHECKPOINTS {
        let read = FrameReader::open(&folder.file(name))?
            .map(|mut reader| reader.read())
            .transpose()?
            .flatten();
        latest = latest
            .into_iter()
            .chain(read)
            .max_by_key(|checkpoint| checkpoint.clock.time);
    }
    Ok(latest)
}

impl Replay {
    pub fn open(folder: &Folder, checkpoint: Option<Checkpoint<Joiner>>) -> Result<Replay> {
        let mut samples = FrameReader::open(&folder.file(SAMPLES))?;
        let position = checkpoint
            .as_ref()
            .map(|checkpoint| checkpoint.log_position.clone());
        let log = LogReader::open(&folder.file(LIFETIMES), position.unwrap_or_default())?;
        let header = log.header().view();
        let Some(Checkpoint {
            samples_position,
            clock,
            joiner,
            ..
        }) = checkpoint
        else {
            return Ok(Replay {
                joiner: Joiner::new(header.origin().time, header.get(HeaderField::MinSize)),
                clock: header.origin(),
                log,
                samples,
            });
        };
        samples
            .iter_mut()
            .zip(samples_position)
            .for_each(|(samples, position)| samples.seek(position));
        Ok(Replay {
            log,
            joiner,
            samples,
            clock,
        })
    }

    /// Call only when the joiner's output has been taken.
    pub fn checkpoint(&self, joined_bytes: u64) -> Checkpoint<&Joiner> {
        let samples_position = self.samples.as_ref().map(FrameReader::position);
        Checkpoint {
            joined_bytes,
            samples_position,
            log_position: self.log.position(),
            clock: self.clock,
            joiner: &self.joiner,
        }
    }

    /// Joins up to `max_batches` of the recorder's batches with the log of the same time. Returns how many there were.
    pub fn advance(
        &mut self,
        max_batches: usize,
        sink: &mut dyn FnMut(Vec<JoinedRecord>),
    ) -> Result<usize> {
        let mut batches = Vec::new();
        while let Some(samples) = self
            .samples
            .as_mut()
            .filter(|_| batches.len() < max_batches)
        {
            let Some(batch) = samples.read()? else { break };
            batches.push(batch);
        }
        // The log is looked at after the batches were written, so it has every event that comes before their end.
        if !batches.is_empty() {
            self.log.refresh()?;
        }
        let count = batches.len();
        for Batch { until, records } in batches {
            let segment = Segment::new(self.clock, self.clock, until);
            for (time, record) in records {
                self.read_log(segment, segment.ticks(time).min(until.ticks), sink);
                self.joiner.record(time.min(until.time), record);
            }
            self.read_log(segment, until.ticks, sink);
            self.clock = until;
        }
        sink(std::mem::take(self.joiner.output()));
        Ok(count)
    }

    fn read_log(
        &mut self,
        segment: Segment,
        limit: Ticks,
        sink: &mut dyn FnMut(Vec<JoinedRecord>),
    ) {
        let joiner = &mut self.joiner;
        self.log.read_until(limit, |stream, turn| {
            joiner.turn(stream, turn, segment);
            if joiner.output().len() > LOT {
                sink(std::mem::take(joiner.output()));
            }
        });
        joiner
            .retired_streams
            .drain(..)
            .for_each(|stream| self.log.retire(stream));
    }

    /// Joins everything that is left, and says what is missing.
    pub fn finish(&mut self, is_over: bool, sink: &mut dyn FnMut(Vec<JoinedRecord>)) -> Result<()> {
        while self.advance(16, sink)? > 0 {}
        self.log.refresh()?;
        let header = self.log.header().view();
        let latest = if self.clock.time > header.latest().time {
            self.clock
        } else {
            header.latest()
        };
        self.read_log(
            Segment::new(self.clock, header.origin(), latest),
            Ticks(u64::MAX),
            sink,
        );
        self.joiner.finish(is_over);
        let samples_are_whole = self.samples.as_ref().is_some_and(FrameReader::is_finished);
        let gaps = gaps(
            self.log.header().view(),
            self.log.found_damage(),
            samples_are_whole,
            is_over,
        );
        self.joiner.output().extend(
            gaps.into_iter()
                .map(|text| JoinedRecord::Note(self.clock.time, Note::Incomplete(text))),
        );
        sink(std::mem::take(self.joiner.output()));
        Ok(())
    }
}

fn gaps(
    header: LogHeader,
    log_is_damaged: bool,
    samples_are_whole: bool,
    is_over: bool,
) -> Vec<String> {
    let mut gaps = Vec::new();
    if log_is_damaged {
        gaps.push(format!(
            "the `{LIFETIMES}` file is cut short or damaged, so some allocations are missing"
        ));
    }
    if let lost @ 1.. = header.get(HeaderField::LostEvents) {
        gaps.push(format!(
            "{lost} allocations and frees were not logged: the disk was full, or `ulimit -f` or `-v` is too low"
        ));
    }
    match header.stage() {
        Stage::LifetimesOnly => gaps.push(header.message()),
        _ if !is_over => gaps.push("the program is still running, so this is only the story so far".into()),
        _ if !samples_are_whole => gaps.push(format!(
            "the `{SAMPLES}` file ends early (the recorder was killed, the disk was full, or the file is damaged), so later accesses are missing"
        )),
        _ => {}
    }
    gaps
}
