//! The recorder's own join of the recording, as the run goes. The join reads the raw files, which
//! are the samples and the program's log of allocations, and finds the block that each sample hit.
//!
//! It stores the joined records, and from time to time a snapshot from which a reader could go on.
//! The part of the raw log before that snapshot can then be reused, which is called folding. It
//! also saves the names of the addresses that it meets, so that reports need no binaries.

use crate::closing;
use crate::reclaim::SpentSpace;
use crate::recording::LiveRecording;
use memprof_join::{ProgramState, Replay};
use memprof_symbols::Symbolizer;
use memprof_trace::folder::{CHECKPOINTS, JOINED, SYMBOLS};
use memprof_trace::frames::FrameWriter;
use memprof_trace::joined::{JoinedBatch, JoinedRecord};
use memprof_trace::log::header::{HeaderField, Stage};
use memprof_trace::sample::Note;
use memprof_trace::symbols::ModuleSymbols;
use memprof_trace::{Address, Pid, RecordingError, Result, Tid};
use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

/// This many of the sampler's batches are joined in one step.
const BATCHES_IN_A_STEP: usize = 32;
/// A snapshot is worth writing once it frees this much of the raw files.
const MIN_SPENT_BYTES: u64 = 1 << 20;
/// It must also free this many times its own size.
const SPENT_PER_SNAPSHOT_BYTE: u64 = 8;
/// However large the snapshot, it is written once it frees this much. The log is larger than that
/// by whatever has not been joined yet.
const MAX_SPENT_BYTES: u64 = 512 << 20;
/// After a snapshot could not be written, the next try waits this long.
const SNAPSHOT_RETRY: Duration = Duration::from_secs(1);
/// Names are looked up soon and then ever less often, so that debug information is loaded while the
/// program runs.
const SHORTEST_NAMING_INTERVAL: Duration = Duration::from_millis(50);
const LONGEST_NAMING_INTERVAL: Duration = Duration::from_secs(3);
/// The program may have been running for this long when the join starts.
const LONGEST_START: Duration = Duration::from_secs(2);
/// Each step asks every stream of the log for news. Resting this long for each keeps that cheap.
const REST_FOR_EACH_STREAM: Duration = Duration::from_micros(10);
/// While a live view follows the recording, totals are stored this often.
const FOLLOWER_INTERVAL: Duration = Duration::from_millis(200);

/// A join whose results go into the recording.
pub struct Folding {
    recording: LiveRecording,
    replay: Replay,
    spent: SpentSpace,
    store: JoinStore,
    snapshots: SnapshotSchedule,
    started: Instant,
    named_at: Instant,
    looked_for_follower_at: Instant,
}

/// A join whose files are open, and that can still be handed to the thread that is to run it.
pub struct PreparedFolding {
    recording: LiveRecording,
    replay: Replay,
    joined: Option<FrameWriter<JoinedBatch>>,
    symbols: FrameWriter<ModuleSymbols>,
    prepared_at: SystemTime,
}

impl PreparedFolding {
    /// Starts at the recording's beginning.
    pub fn start(self) -> Folding {
        let now = Instant::now();
        Folding {
            recording: self.recording.clone(),
            spent: SpentSpace::default(),
            replay: self.replay,
            store: JoinStore {
                recording: self.recording,
                joined: self.joined,
                symbols: self.symbols,
                symbolizer: Symbolizer::for_run_since(self.prepared_at - LONGEST_START),
                unsaved_names: VecDeque::new(),
            },
            snapshots: SnapshotSchedule::default(),
            started: now,
            named_at: now,
            looked_for_follower_at: now,
        }
    }
}

/// The two files that the join's results go to.
struct JoinStore {
    recording: LiveRecording,
    /// This is `None` if only names are to be saved, or after a failure.
    joined: Option<FrameWriter<JoinedBatch>>,
    symbols: FrameWriter<ModuleSymbols>,
    symbolizer: Symbolizer,
    /// The names that have been looked up and not yet written. A failed write leaves them here.
    unsaved_names: VecDeque<ModuleSymbols>,
}

#[derive(Default)]
struct SnapshotSchedule {
    written: usize,
    latest_bytes: u64,
    /// When the latest try failed, unless one has succeeded since.
    failed_at: Option<Instant>,
}

impl Folding {
    /// Opens the join's files. Unless it `folds`, the raw files are kept whole, and
    /// the join serves only to find which names to save.
    pub fn prepare(recording: &LiveRecording, folds: bool) -> Result<PreparedFolding> {
        let folder = recording.folder();
        let symbols = FrameWriter::create(&folder.file(SYMBOLS))?;
        let mut joined = None;
        if folds {
            match FrameWriter::create(&folder.file(JOINED)) {
                Ok(writer) => joined = Some(writer),
                Err(error) => log::warn!("the log will not be folded: {error}"),
            }
        }
        Ok(PreparedFolding {
            recording: recording.clone(),
            replay: Replay::from_start(folder)?,
            joined,
            symbols,
            prepared_at: SystemTime::now(),
        })
    }

    /// Joins some of what has been written, and gives back the space that is no longer needed.
    /// Returns false once it has caught up.
    pub fn step(&mut self) -> Result<bool> {
        let is_finishing = self.recording.header().stage() == Stage::Finishing;
        if is_finishing {
            self.replay.hurry();
        }
        self.store.symbolizer.live_pids = self.live_pids();
        let batches = self
            .replay
            .advance(BATCHES_IN_A_STEP, &mut |records| self.store.add(records))?;
        let joined_until = self.replay.joined_until();
        self.recording
            .header()
            .set(HeaderField::JoinedUntil, joined_until.0);

        self.serve_follower();
        if !is_finishing {
            self.fold_if_due();
            self.spent.discard_idle_chunks(&self.recording);
            self.save_names_if_due();
        }
        Ok(batches == BATCHES_IN_A_STEP)
    }

    /// Returns how long to leave between two steps, once the join has caught up.
    pub fn rest(&mut self) -> Duration {
        REST_FOR_EACH_STREAM * self.replay.log().stream_count() as u32
    }

    /// Joins the rest, once nothing more will be written, and closes the recording.
    pub fn close(&mut self) {
        let recording = self.recording.clone();
        closing::close(self, &recording);
    }

    /// Joins the rest, and returns whether `joined` holds everything.
    pub(crate) fn finish(&mut self) -> Result<bool> {
        self.replay
            .finish(ProgramState::Ended, &mut |records| self.store.add(records))?;
        self.store.save_names()?;
        self.store.symbols.finish()?;
        let Some(joined) = &mut self.store.joined else {
            return Ok(false);
        };
        joined.finish()?;
        Ok(true)
    }

    /// Tells whether the join's results are still being stored, which ends at the first failure.
    pub fn stores_results(&self) -> bool {
        self.store.joined.is_some()
    }

    /// Returns the first warning of a program that went unrecorded because it ran as another user.
    pub fn other_user_warning(&self) -> Option<&str> {
        self.replay.joiner.other_user_warning()
    }

    /// Returns the processes that had not ended by the point that the join has reached.
    pub fn live_pids(&self) -> Vec<Pid> {
        self.replay.joiner.live_pids()
    }

    /// Returns each thread that has started since the last call, with the address from which its
    /// thread-local variables are reached.
    pub fn take_thread_pointers(&mut self) -> Vec<(Tid, Address)> {
        self.replay.joiner.take_thread_pointers()
    }

    /// Stores the totals of allocations and faults early, if a live view is reading the recording.
    /// The join otherwise gives them once in each interval, which late in a long run is minutes.
    fn serve_follower(&mut self) {
        if self.looked_for_follower_at.elapsed() < FOLLOWER_INTERVAL {
            return;
        }
        self.looked_for_follower_at = Instant::now();
        if self.recording.folder().has_follower() {
            self.replay.flush(&mut |records| self.store.add(records));
        }
    }

    /// Writes a snapshot, and gives up the raw files before it. Does nothing while a reader is at
    /// work.
    fn fold_if_due(&mut self) {
        let samples_position = self.replay.samples_position().unwrap_or(0);
        let spent_bytes =
            self.replay.log().spent_bytes() + self.spent.samples_bytes_before(samples_position);
        let Some(joined) = self
            .store
            .joined
            .as_ref()
            .filter(|_| self.snapshots.is_due(spent_bytes))
        else {
            return;
        };
        let folder = self.recording.folder();
        let Some(_keeps_readers_out) = folder.try_exclude_readers() else {
            return;
        };
        let snapshot = self.replay.snapshot(joined.position());
        // Snapshots go to the checkpoint files in turn, so that one is whole if the recorder dies.
        let name = CHECKPOINTS[self.snapshots.written % CHECKPOINTS.len()];
        match snapshot.write(&folder.file(name)) {
            Ok(bytes) => {
                self.snapshots.note_success(bytes);
                self.spent
                    .recycle(&self.recording, self.replay.log().take_spent_chunks());
                self.spent
                    .discard_samples(&self.recording, samples_position);
            }
            Err(error) => self.snapshots.note_failure(&error),
        }
    }

    fn save_names_if_due(&mut self) {
        let run_so_far = self.named_at - self.started;
        let interval = (run_so_far / 4).clamp(SHORTEST_NAMING_INTERVAL, LONGEST_NAMING_INTERVAL);
        if self.named_at.elapsed() <= interval {
            return;
        }
        let was_failing = !self.store.unsaved_names.is_empty();
        match self.store.save_names() {
            Ok(()) if was_failing => log::info!("the names that were held back are saved"),
            Err(error) if !was_failing => log::warn!("names will be saved later: {error}"),
            Ok(()) | Err(_) => {}
        }
        self.named_at = Instant::now();
    }
}

impl JoinStore {
    fn add(&mut self, records: Vec<JoinedRecord>) {
        for record in &records {
            self.symbolizer.observe(record);
            if let JoinedRecord::Note(_, note @ Note::Incomplete(_)) = record {
                self.recording.tell_loss(note);
            }
        }
        if let Some(joined) = &mut self.joined
            && !records.is_empty()
            && let Err(error) = joined.append(&JoinedBatch { records })
        {
            // Nothing is lost: the raw files stay, and a reader goes on from the last snapshot.
            log::warn!("folding has stopped, and the log will grow from here on: {error}");
            self.joined = None;
        }
    }

    fn save_names(&mut self) -> Result<()> {
        self.unsaved_names.extend(self.symbolizer.resolve());
        while let Some(names) = self.unsaved_names.front() {
            self.symbols.append(names)?;
            self.unsaved_names.pop_front();
        }
        Ok(())
    }
}

impl SnapshotSchedule {
    /// `spent_bytes` is how much of the raw files a snapshot would free.
    fn is_due(&self, spent_bytes: u64) -> bool {
        let worthwhile = self.latest_bytes * SPENT_PER_SNAPSHOT_BYTE;
        let has_just_failed = self
            .failed_at
            .is_some_and(|at| at.elapsed() < SNAPSHOT_RETRY);
        spent_bytes >= worthwhile.clamp(MIN_SPENT_BYTES, MAX_SPENT_BYTES) && !has_just_failed
    }

    fn note_success(&mut self, bytes: u64) {
        if self.failed_at.take().is_some() {
            log::info!("folding goes on");
        }
        log::debug!("wrote a checkpoint of {bytes} bytes");
        self.written += 1;
        self.latest_bytes = bytes;
    }

    fn note_failure(&mut self, error: &RecordingError) {
        if self.failed_at.replace(Instant::now()).is_none() {
            log::warn!("the log will grow until a checkpoint can be written: {error}");
        }
    }
}
