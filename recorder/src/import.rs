//! Puts samples from elsewhere into a recording.

use crate::Folding;
use memprof_trace::folder::{Folder, SAMPLES, SYMBOLS};
use memprof_trace::frames::{FrameReader, FrameWriter};
use memprof_trace::sample::{Batch, KernelRecord, Note, Setup, Source};
use memprof_trace::{ClockPoint, RecordingError, Result, Ticks, Time};

const RECORDS_PER_BATCH: usize = 16 << 10;

/// Fills a new recording, whose log is empty, with `records`.
pub fn write_imported(
    folder: &Folder,
    setup: Setup,
    records: Vec<(Time, KernelRecord)>,
) -> Result<()> {
    let start = records.first().map(|(time, _)| *time).unwrap_or_default();
    let records: Vec<_> = [(start, KernelRecord::Note(Note::Setup(Box::new(setup))))]
        .into_iter()
        .chain(records)
        .collect();
    let mut writer = FrameWriter::create(&folder.file(SAMPLES))?;
    for records in records.chunks(RECORDS_PER_BATCH) {
        let time = records.last().map_or(start, |(time, _)| *time);
        writer.append(&Batch {
            until: ClockPoint {
                ticks: Ticks(time.0),
                time,
            },
            records: records.to_vec(),
        })?;
    }
    writer.finish()?;
    Folding::start(folder, Folding::claim(folder)?, false)?
        .finish()
        .map(drop)
}

/// Adds `records` to an unfolded recording of the same run. They replace its own samples of the same kinds, so
/// importing twice changes nothing. The recording is untouched if this fails.
pub fn merge_into(
    folder: &Folder,
    imported: Setup,
    records: Vec<(Time, KernelRecord)>,
) -> Result<()> {
    let (path, staged) = (folder.file(SAMPLES), folder.file("samples.new"));
    let mut old = FrameReader::<Batch>::open(&path)?
        .ok_or_else(|| RecordingError::damaged(&path, "it is missing"))?;
    let brings_accesses = records
        .iter()
        .any(|(_, record)| matches!(record, KernelRecord::Access(..)));
    let has_own_tasks = std::cell::Cell::new(false);
    let keep = |(_, record): &mut (Time, KernelRecord)| match record {
        KernelRecord::Access(..) | KernelRecord::Note(Note::LostSamples(_)) => !brings_accesses,
        KernelRecord::Fault(..) => !imported.records_faults,
        KernelRecord::Note(Note::Setup(setup)) => {
            has_own_tasks.set(!matches!(setup.source, Source::None | Source::Signal));
            setup.records_faults |= imported.records_faults;
            if brings_accesses || !has_own_tasks.get() {
                (setup.source, setup.frequency, setup.events) =
                    (Source::Import, None, imported.events.clone());
            }
            true
        }
        _ => true,
    };
    let is_wanted = |(_, record): &(Time, KernelRecord)| {
        !has_own_tasks.get()
            || matches!(
                record,
                KernelRecord::Access(..) | KernelRecord::Fault(..) | KernelRecord::Note(_)
            )
    };
    let (mut writer, mut new) = (
        FrameWriter::create(&staged)?,
        records.into_iter().peekable(),
    );
    while let Some(mut batch) = old.read()? {
        batch.records.retain_mut(keep);
        batch.records.extend(
            std::iter::from_fn(|| new.next_if(|(time, _)| *time <= batch.until.time))
                .filter(is_wanted),
        );
        batch.records.sort_by_key(|(time, _)| *time);
        writer.append(&batch)?;
    }
    if old.is_finished() {
        writer.finish()?;
    }
    std::fs::rename(&staged, &path).map_err(RecordingError::io(&path))?;
    extend_names(folder)
}

/// Keeps the saved names, whose binaries may be gone by now, and adds those that the new samples need.
fn extend_names(folder: &Folder) -> Result<()> {
    let (path, staged) = (folder.file(SYMBOLS), folder.file("symbols.new"));
    let mut writer = FrameWriter::create(&staged)?;
    memprof_symbols::read_saved(folder)?
        .0
        .iter()
        .try_for_each(|names| writer.append(names))?;
    Folding::start(folder, writer, false)?.finish()?;
    std::fs::rename(&staged, &path).map_err(RecordingError::io(&path))
}
