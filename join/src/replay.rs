//! Feeds a recording's two raw files to the joiner in time order: the library's log of lifetimes,
//! and the batches of records that the recorder got from the kernel.

use crate::feed::{Feed, PortionSink};
use crate::joiner::{JoinHistory, Joiner, ProgramState};
use crate::pipeline;
use memprof_trace::folder::{Folder, LIFETIMES, SAMPLES};
use memprof_trace::frames::FrameReader;
use memprof_trace::joined::JoinedRecord;
use memprof_trace::log::header::{HeaderField, LogHeader, Stage};
use memprof_trace::log::{LogPosition, LogReader};
use memprof_trace::sample::Note;
use memprof_trace::snapshot::Snapshot;
use memprof_trace::{Result, Time};

/// This many batches are read at a time when there is no need to pause between them.
const BATCHES_AT_A_TIME: usize = 256;
/// While the program runs, the join takes more cores from it only once it is this far behind.
const PARALLEL_BACKLOG_BYTES: u64 = 32 << 20;
/// Once it has ended, they are taken for anything that is worth starting threads for.
const LAST_PARALLEL_BACKLOG_BYTES: u64 = 256 << 10;

/// A function that takes joined records, a lot at a time.
pub type RecordSink<'a> = dyn FnMut(Vec<JoinedRecord>) + 'a;

/// A join of one recording that is under way.
pub struct Replay {
    /// The join itself.
    pub joiner: Joiner,
    feed: Feed,
    parallel_backlog_bytes: u64,
}

impl Replay {
    /// Starts at the beginning of a recording.
    pub fn from_start(folder: &Folder) -> Result<Replay> {
        let samples = FrameReader::open(&folder.file(SAMPLES))?;
        let log = LogReader::open(&folder.log_path(), LogPosition::default())?;
        let start = log.header().view().origin();
        Ok(Replay::new(Feed::new(log, samples, start)))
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
        let log = LogReader::open(&folder.log_path(), snapshot.log_position)?;
        let mut replay = Replay::new(Feed::new(log, samples, snapshot.clock));
        replay.joiner.restore(snapshot.live, history);
        Ok(replay)
    }

    fn new(feed: Feed) -> Replay {
        Replay {
            joiner: new_joiner(feed.log.header().view()),
            feed,
            parallel_backlog_bytes: PARALLEL_BACKLOG_BYTES,
        }
    }

    /// Returns the reader of the log, which knows what parts of it are no longer needed.
    pub fn log(&mut self) -> &mut LogReader {
        &mut self.feed.log
    }

    /// Returns the offset in the file of samples up to which everything has been joined.
    pub fn samples_position(&self) -> Option<u64> {
        self.feed.samples.as_ref().map(FrameReader::position)
    }

    /// Returns the time up to which everything has been joined.
    pub fn joined_until(&self) -> Time {
        self.feed.clock.time
    }

    /// Returns what is needed to go on from here. `joined_bytes` is the length of the `joined` file
    /// once every record so far has been stored in it.
    pub fn snapshot(&self, joined_bytes: u64) -> Snapshot {
        Snapshot {
            joined_bytes,
            samples_position: self.samples_position(),
            log_position: self.feed.log.position(),
            clock: self.feed.clock,
            live: self.joiner.live_state(),
        }
    }

    /// Joins up to `most_batches` of the recorder's batches with the log of the same time, and
    /// returns how many there were. After an error nothing has been lost, and it may be tried
    /// again.
    pub fn advance(&mut self, most_batches: usize, sink: &mut RecordSink) -> Result<usize> {
        self.feed.refresh()?;
        let count = self.join(sink, |feed, portions| {
            feed.read_batches(most_batches, portions)
        });
        self.joiner.release_confirmed_samples();
        sink(self.joiner.take_output());
        count
    }

    /// Passes on the totals so far, without waiting for the end of their interval.
    pub fn flush(&mut self, sink: &mut RecordSink) {
        self.joiner.flush(self.joined_until());
        sink(self.joiner.take_output());
    }

    /// Says that the program has ended, so that the join may have all the cores that it can use.
    pub fn hurry(&mut self) {
        self.parallel_backlog_bytes = LAST_PARALLEL_BACKLOG_BYTES;
    }

    /// Joins everything that is left, and adds a note for each thing that is missing.
    pub fn finish(&mut self, state: ProgramState, sink: &mut RecordSink) -> Result<()> {
        self.hurry();
        while self.advance(BATCHES_AT_A_TIME, sink)? > 0 {}
        self.join(sink, Feed::read_rest_of_log);

        self.joiner.finish(state);
        let mut records = self.joiner.take_output();
        for gap in self.gaps(state) {
            records.push(JoinedRecord::Note(
                self.joined_until(),
                Note::Incomplete(gap),
            ));
        }
        sink(records);
        Ok(())
    }

    fn join<T: Send>(
        &mut self,
        sink: &mut RecordSink,
        read: impl FnOnce(&mut Feed, &mut PortionSink) -> T + Send,
    ) -> T {
        let feed = &mut self.feed;
        self.joiner.log_has_gaps = feed.log.header().view().lost_events().is_some();
        let is_parallel = feed.backlog_bytes() >= self.parallel_backlog_bytes
            && std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);

        let read = |portions: &mut PortionSink| read(feed, portions);
        let result = if is_parallel {
            pipeline::run_in_parallel(&mut self.joiner, sink, read)
        } else {
            pipeline::run_in_turn(&mut self.joiner, sink, read)
        };
        for stream in self.joiner.take_retired_streams() {
            self.feed.log.retire(stream);
        }
        result
    }

    /// Describes, for the user, each way in which the raw files fall short.
    fn gaps(&self, state: ProgramState) -> Vec<String> {
        let header = self.feed.log.header().view();
        let mut gaps = Vec::new();
        if self.feed.log.found_damage() {
            gaps.push(format!(
                "the `{LIFETIMES}` file is cut short or damaged, so some allocations are missing"
            ));
        }
        gaps.extend(header.lost_events().map(|lost| lost.to_string()));

        let samples_are_whole = self
            .feed
            .samples
            .as_ref()
            .is_some_and(FrameReader::is_finished);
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

fn new_joiner(header: LogHeader) -> Joiner {
    Joiner::new(
        header.origin().time,
        header.get(HeaderField::MinSize),
        header.machine().page_size,
    )
}
