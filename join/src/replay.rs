//! Feeds a recording's two raw files to the joiner in time order: the library's log of lifetimes,
//! and the batches of records that the recorder got from the kernel.
//!
//! The log is stamped in ticks of the library's own clock, and the batches in the kernel's time.
//! Each batch ends with a reading of both clocks, so ticks are converted along the straight line
//! from one batch's end to the next.

use crate::clock::ClockLine;
use crate::joiner::{JoinHistory, Joiner, ProgramState};
use memprof_trace::folder::{Folder, LIFETIMES, SAMPLES};
use memprof_trace::frames::FrameReader;
use memprof_trace::joined::JoinedRecord;
use memprof_trace::log::header::{HeaderField, LogHeader, Stage};
use memprof_trace::log::{LogPosition, LogReader};
use memprof_trace::sample::{Batch, Note};
use memprof_trace::snapshot::Snapshot;
use memprof_trace::{ClockPoint, Result, Ticks};

/// Output is handed over in lots of about this many records, so that it never piles up.
const RECORDS_IN_A_LOT: usize = 16 << 10;
/// This many batches are read at a time when there is no need to pause between them.
const BATCHES_AT_A_TIME: usize = 16;

/// A function that takes joined records, a lot at a time.
pub type RecordSink<'a> = dyn FnMut(Vec<JoinedRecord>) + 'a;

/// A join of one recording that is under way.
pub struct Replay {
    /// The reader of the log, which knows what parts of it are no longer needed.
    pub log: LogReader,
    /// The join itself.
    pub joiner: Joiner,
    /// There is no such file if no recorder ran.
    samples: Option<FrameReader<Batch>>,
    /// Everything up to here has been joined.
    clock: ClockPoint,
}

impl Replay {
    /// Starts at the beginning of a recording.
    pub fn from_start(folder: &Folder) -> Result<Replay> {
        let samples = FrameReader::open(&folder.file(SAMPLES))?;
        let log = LogReader::open(&folder.file(LIFETIMES), LogPosition::default())?;
        let header = log.header().view();
        Ok(Replay {
            joiner: new_joiner(header),
            clock: header.origin(),
            log,
            samples,
        })
    }

    /// Goes on from a snapshot. `history` must have learnt the joined records that come before it.
    pub(crate) fn from_snapshot(
        folder: &Folder,
        snapshot: Snapshot,
        history: JoinHistory,
    ) -> Result<Replay> {
        let mut samples = FrameReader::open(&folder.file(SAMPLES))?;
        if let Some(samples) = &mut samples
            && let Some(position) = snapshot.samples_position
        {
            samples.seek(position);
        }
        let log = LogReader::open(&folder.file(LIFETIMES), snapshot.log_position)?;
        let mut joiner = new_joiner(log.header().view());
        joiner.restore(snapshot.live, history);
        Ok(Replay {
            log,
            joiner,
            samples,
            clock: snapshot.clock,
        })
    }

    /// Returns what is needed to go on from here. `joined_bytes` is the length of the `joined` file
    /// once every record so far has been stored in it.
    pub fn snapshot(&self, joined_bytes: u64) -> Snapshot {
        Snapshot {
            joined_bytes,
            samples_position: self.samples.as_ref().map(FrameReader::position),
            log_position: self.log.position(),
            clock: self.clock,
            live: self.joiner.live_state(),
        }
    }

    /// Joins up to `most_batches` of the recorder's batches with the log of the same time, and
    /// returns how many there were. After an error nothing has been lost, and it may be tried
    /// again.
    pub fn advance(&mut self, most_batches: usize, sink: &mut RecordSink) -> Result<usize> {
        let mut batches = Vec::new();
        if let Some(samples) = &mut self.samples {
            let start = samples.position();
            batches = read_batches(samples, &mut self.log, most_batches)
                .inspect_err(|_| samples.seek(start))?;
        }

        let count = batches.len();
        for batch in batches {
            self.join_batch(batch, sink);
        }
        self.joiner.release_confirmed_samples();
        sink(self.joiner.take_output());
        Ok(count)
    }

    /// Passes on the totals so far, without waiting for the end of their interval.
    pub fn flush(&mut self, sink: &mut RecordSink) {
        self.joiner.flush(self.clock.time);
        sink(self.joiner.take_output());
    }

    /// Joins everything that is left, and adds a note for each thing that is missing.
    pub fn finish(&mut self, state: ProgramState, sink: &mut RecordSink) -> Result<()> {
        while self.advance(BATCHES_AT_A_TIME, sink)? > 0 {}

        // The log's last events come after every batch, so their ticks are converted at the mean
        // rate of the whole run.
        self.log.refresh()?;
        let header = self.log.header().view();
        let latest = std::cmp::max_by_key(self.clock, header.latest(), |point| point.time);
        let line = ClockLine::new(self.clock, header.origin(), latest);
        self.read_log(line, Ticks(u64::MAX), sink);

        self.joiner.finish(state);
        let mut records = self.joiner.take_output();
        for gap in self.gaps(state) {
            records.push(JoinedRecord::Note(self.clock.time, Note::Incomplete(gap)));
        }
        sink(records);
        Ok(())
    }

    fn join_batch(&mut self, batch: Batch, sink: &mut RecordSink) {
        let end = batch.until;
        let line = ClockLine::new(self.clock, self.clock, end);
        for (time, record) in batch.records {
            self.read_log(line, line.ticks(time).min(end.ticks), sink);
            self.joiner.add_kernel_record(time.min(end.time), record);
        }
        self.read_log(line, end.ticks, sink);
        self.clock = end;
    }

    fn read_log(&mut self, line: ClockLine, limit: Ticks, sink: &mut RecordSink) {
        let joiner = &mut self.joiner;
        self.log.read_until(limit, |stream, turn| {
            joiner.add_turn(stream, turn, line);
            if joiner.output_length() > RECORDS_IN_A_LOT {
                sink(joiner.take_output());
            }
        });
        for stream in joiner.take_retired_streams() {
            self.log.retire(stream);
        }
    }

    /// Describes, for the user, each way in which the raw files fall short.
    fn gaps(&self, state: ProgramState) -> Vec<String> {
        let header = self.log.header().view();
        let mut gaps = Vec::new();
        if self.log.found_damage() {
            gaps.push(format!(
                "the `{LIFETIMES}` file is cut short or damaged, so some allocations are missing"
            ));
        }
        let lost = header.get(HeaderField::LostEvents);
        if lost > 0 {
            gaps.push(format!(
                "{lost} allocations and frees were not logged: the disk was full, \
                 or `ulimit -f` or `-v` is too low"
            ));
        }

        let samples_are_whole = self.samples.as_ref().is_some_and(FrameReader::is_finished);
        // In this stage no recorder ever ran, and the header's message says why.
        if header.stage() == Stage::LifetimesOnly {
            gaps.push(header.message());
        } else if state == ProgramState::MayBeRunning {
            gaps.push("the program is still running, so this is only the story so far".into());
        } else if !samples_are_whole && state != ProgramState::Captured {
            gaps.push(format!(
                "the `{SAMPLES}` file ends early (the recorder was killed, the disk was full, \
                 or the file is damaged), so later accesses are missing"
            ));
        }
        gaps
    }
}

/// Reads up to `most` batches, and lets `log` see the events that go with them.
fn read_batches(
    samples: &mut FrameReader<Batch>,
    log: &mut LogReader,
    most: usize,
) -> Result<Vec<Batch>> {
    let mut batches = Vec::new();
    while batches.len() < most
        && let Some(batch) = samples.read()?
    {
        batches.push(batch);
    }
    // The log is looked at after the batches were written, so it has every event before their end.
    if !batches.is_empty() {
        log.refresh()?;
    }
    Ok(batches)
}

fn new_joiner(header: LogHeader) -> Joiner {
    Joiner::new(
        header.origin().time,
        header.get(HeaderField::MinSize),
        header.machine().page_size,
    )
}
