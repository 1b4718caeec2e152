//! The recorder's join. It stores the result as the run goes, so that the raw log can be reused behind it.

use memprof_join::Joiner;
use memprof_join::{Checkpoint, Replay};
use memprof_symbols::Symbolizer;
use memprof_trace::folder::{CHECKPOINTS, Folder, JOINED};
use memprof_trace::frames::FrameWriter;
use memprof_trace::joined::JoinedRecord;
use memprof_trace::symbols::ModuleSymbols;
use memprof_trace::{Address, Pid, RecordingError, Result, Tid};
use std::time::{Duration, Instant};

/// A checkpoint is worth writing once it frees this much log, and several times its own size.
const MIN_SPENT_BYTES: u64 = 1 << 20;
const SPENT_PER_CHECKPOINT_BYTE: u64 = 8;
/// However large the checkpoint, the log stays within a gigabyte.
const MAX_SPENT_BYTES: u64 = 512 << 20;
/// Names are looked up soon and then ever less often, so that debug information is loaded while the program runs.
const FIRST_NAMING: Duration = Duration::from_millis(50);
const NAMING_INTERVAL: Duration = Duration::from_secs(3);

/// The join of a recording that is being made, with the files that hold its results.
pub struct Folding {
    folder: Folder,
    replay: Replay,
    store: Store,
    symbols: FrameWriter<ModuleSymbols>,
    started: Instant,
    named_at: Instant,
    checkpoints_written: usize,
    checkpoint_bytes: u64,
}

struct Store {
    /// `None` if only names are to be saved, or after an error.
    joined: Option<FrameWriter<[JoinedRecord]>>,
    symbolizer: Symbolizer,
}

impl Store {
    fn add(&mut self, records: Vec<JoinedRecord>) {
        records
            .iter()
            .for_each(|record| self.symbolizer.observe(record));
        // The raw files are still there, and a reader goes on from the last checkpoint.
        self.joined
            .take_if(|joined| !records.is_empty() && joined.append(&records).is_err());
    }
}

impl Folding {
    /// With `folds` off, every lifetime is kept, and the join serves only to find which names to save.
    pub fn start(
        folder: &Folder,
        symbols: FrameWriter<ModuleSymbols>,
        folds: bool,
    ) -> Result<Folding> {
        let joined = folds
            .then(|| FrameWriter::create(&folder.file(JOINED)).ok())
            .flatten();
        let (replay, store) = (
            Replay::open(folder, None)?,
            Store {
                joined,
                symbolizer: Symbolizer::default(),
            },
        );
        Ok(Folding {
            folder: folder.clone(),
            replay,
            store,
            symbols,
            started: Instant::now(),
            named_at: Instant::now(),
            checkpoints_written: 0,
            checkpoint_bytes: 0,
        })
    }

    /// Joins some of what has been written, and passes each chunk that is no longer needed to `recycle`.
    /// Returns false once it has caught up.
    pub fn step(&mut self, recycle: impl FnMut(u64)) -> Result<bool> {
        self.store.symbolizer.live_pids = self.live_pids();
        let batches = self
            .replay
            .advance(4, &mut |records| self.store.add(records))?;
        let worthwhile = (self.checkpoint_bytes * SPENT_PER_CHECKPOINT_BYTE)
            .clamp(MIN_SPENT_BYTES, MAX_SPENT_BYTES);
        if self.replay.log.spent_bytes() >= worthwhile
            && let Some(joined_bytes) = self.store.joined.as_ref().map(FrameWriter::position)
            && let Some(_no_readers) = self.folder.try_exclude_readers()
        {
            match self.write_checkpoint(joined_bytes) {
                Ok(()) => self
                    .replay
                    .log
                    .take_spent_chunks()
                    .into_iter()
                    .for_each(recycle),
                Err(_) => self.store.joined = None,
            }
        }
        if self.named_at.elapsed()
            > ((self.named_at - self.started) / 4).clamp(FIRST_NAMING, NAMING_INTERVAL)
        {
            _ = self.save_names();
        }
        Ok(batches > 0)
    }

    fn write_checkpoint(&mut self, joined_bytes: u64) -> Result<()> {
        let mut writer = FrameWriter::<Checkpoint<&Joiner>>::overwrite(
            &self.folder.file(CHECKPOINTS[self.checkpoints_written % 2]),
        )?;
        writer.append(&self.replay.checkpoint(joined_bytes))?;
        self.checkpoint_bytes = writer.position();
        self.checkpoints_written += 1;
        Ok(())
    }

    fn save_names(&mut self) -> Result<()> {
        let saved = self
            .store
            .symbolizer
            .resolve()
            .iter()
            .try_for_each(|names| self.symbols.append(names));
        self.named_at = Instant::now();
        saved
    }

    /// Returns the processes that the join has not yet seen end.
    pub fn live_pids(&self) -> Vec<Pid> {
        self.replay.joiner.live_pids()
    }

    /// Returns the thread pointers that the join has learned since the last call.
    pub fn take_thread_pointers(&mut self) -> Vec<(Tid, Address)> {
        std::mem::take(&mut self.replay.joiner.thread_pointers)
    }

    /// Call once nothing more will be written. Returns whether `joined` now holds everything.
    pub fn finish(&mut self) -> Result<bool> {
        self.replay
            .finish(true, &mut |records| self.store.add(records))?;
        self.save_names()?;
        self.symbols.finish()?;
        Ok(self
            .store
            .joined
            .as_mut()
            .is_some_and(|joined| joined.finish().is_ok()))
    }

    /// Tells readers that the recorder is done, without waiting for its memory to be freed.
    pub fn release(&self) {
        _ = self.symbols.file().unlock();
    }

    /// Creates the symbols file and locks it, which tells readers that a recorder is at work.
    pub fn claim(folder: &Folder) -> Result<FrameWriter<ModuleSymbols>> {
        let path = folder.file(memprof_trace::folder::SYMBOLS);
        let symbols = FrameWriter::create(&path)?;
        symbols.file().lock().map_err(RecordingError::io(&path))?;
        Ok(symbols)
    }
}
