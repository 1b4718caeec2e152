//! Puts the records that were read from a `perf.data` file into a recording.
//!
//! A recording is a folder. It has the samples, a log of the program's allocations, and the saved
//! names of the addresses that occur in them, so that reports need no binaries.

use memprof_join::{ProgramState, Replay};
use memprof_sampler::import::Imported;
use memprof_symbols::{RecordingNames, Symbolizer};
use memprof_trace::folder::{Folder, SAMPLES, SYMBOLS};
use memprof_trace::frames::{FrameReader, FrameWriter};
use memprof_trace::sample::{Batch, KernelRecord, Note, Setup, Source};
use memprof_trace::symbols::ModuleSymbols;
use memprof_trace::{ClockPoint, RecordingError, Result, Ticks, Time};
use std::time::SystemTime;

const RECORDS_IN_A_BATCH: usize = 16 << 10;

/// Fills a new recording, whose log is empty.
pub fn write_imported(folder: &Folder, mut imported: Imported) -> Result<()> {
    let setup = Note::Setup(Box::new(imported.setup));
    let mut records = vec![(*imported.span.start(), KernelRecord::Note(setup))];

    let path = folder.file(SAMPLES);
    let mut writer = FrameWriter::create(&path)?;
    loop {
        let more = imported
            .records
            .take_until(Time(u64::MAX), RECORDS_IN_A_BATCH);
        records.extend(more.map_err(RecordingError::io(&path))?);
        let Some(&(time, _)) = records.last() else {
            break;
        };
        // With no library there is no second clock, so a tick is a nanosecond.
        let ticks = Ticks(time.0);
        writer.append(&Batch {
            until: ClockPoint { ticks, time },
            records: std::mem::take(&mut records),
        })?;
    }
    writer.finish()?;
    save_names(folder, FrameWriter::create(&folder.file(SYMBOLS))?)
}

/// Adds samples to a recording of the same run. They replace its own of the same kinds, so
/// importing twice changes nothing. Each file is replaced whole or not at all.
///
/// The recording must be unfolded: it must have kept its samples and its whole log.
pub fn merge_into(folder: &Folder, mut imported: Imported) -> Result<()> {
    let path = folder.file(SAMPLES);
    let Some(mut recorded) = FrameReader::<Batch>::open(&path)? else {
        return Err(RecordingError::damaged(&path, "it is missing"));
    };
    let mut rules = MergeRules {
        imported: imported.setup,
        brings_accesses: imported.has_accesses,
        recording_has_tasks: false,
    };

    let staged = folder.file("samples.new");
    let mut writer = FrameWriter::create(&staged)?;
    while let Some(mut batch) = recorded.read()? {
        batch
            .records
            .retain_mut(|(_, record)| rules.keeps_recorded(record));
        // A recorder's batch is of a fraction of a second.
        let more = imported.records.take_until(batch.until.time, usize::MAX);
        let more = more.map_err(RecordingError::io(&staged))?.into_iter();
        batch
            .records
            .extend(more.filter(|(_, record)| rules.keeps_imported(record)));
        batch.records.sort_by_key(|(time, _)| *time);
        writer.append(&batch)?;
    }
    if recorded.is_finished() {
        writer.finish()?;
    }
    std::fs::rename(&staged, &path).map_err(RecordingError::io(&path))?;
    extend_names(folder)
}

/// Decides which records of each side go into the merged file.
struct MergeRules {
    imported: Setup,
    brings_accesses: bool,
    /// The recorder had perf events of its own, and so has seen every thread and mapping.
    recording_has_tasks: bool,
}

impl MergeRules {
    /// Tells whether one of the recording's own records stays. It also rewrites the setup, which
    /// comes in the first batch, to say where the samples are from now.
    fn keeps_recorded(&mut self, record: &mut KernelRecord) -> bool {
        match record {
            KernelRecord::Access(..) | KernelRecord::Note(Note::LostSamples(_)) => {
                !self.brings_accesses
            }
            KernelRecord::Fault(..) => !self.imported.records_faults,
            KernelRecord::Note(Note::Setup(setup)) => {
                self.update_setup(setup);
                true
            }
            _ => true,
        }
    }

    fn keeps_imported(&self, record: &KernelRecord) -> bool {
        match record {
            KernelRecord::Access(..) | KernelRecord::Fault(..) | KernelRecord::Note(_) => true,
            _ => !self.recording_has_tasks,
        }
    }

    fn update_setup(&mut self, setup: &mut Setup) {
        self.recording_has_tasks = !matches!(setup.source, Source::None | Source::Signal);
        if self.imported.records_faults {
            setup.records_faults = true;
            setup.samples_faults = self.imported.samples_faults;
        }
        if self.brings_accesses || !self.recording_has_tasks {
            setup.source = Source::Import;
            setup.frequency = None;
            setup.events = self.imported.events.clone();
        }
    }
}

/// Keeps the saved names, whose binaries may be gone by now, and adds those that new samples need.
fn extend_names(folder: &Folder) -> Result<()> {
    let staged = folder.file("symbols.new");
    let mut writer = FrameWriter::create(&staged)?;
    for names in RecordingNames::read_saved(folder)?.modules() {
        writer.append(names)?;
    }
    save_names(folder, writer)?;
    let path = folder.file(SYMBOLS);
    std::fs::rename(&staged, &path).map_err(RecordingError::io(&path))
}

/// Matches every sample to its block, only to find which names to add to `symbols`.
fn save_names(folder: &Folder, mut symbols: FrameWriter<ModuleSymbols>) -> Result<()> {
    let mut symbolizer = Symbolizer::for_run_since(SystemTime::now());
    Replay::from_start(folder)?.finish(ProgramState::Ended, &mut |records| {
        for record in &records {
            symbolizer.observe(record);
        }
    })?;
    for names in symbolizer.resolve() {
        symbols.append(&names)?;
    }
    symbols.finish()
}
