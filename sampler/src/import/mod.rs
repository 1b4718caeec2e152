//! Turns a `perf.data` file, as `perf mem record` writes it, into the records of a recording.
//!
//! The file's records go through the same interpreter as those of a live run. It needs the
//! *meaning* of each record's event: what the event samples, and how its samples are laid out.

mod attribute;
mod container;
mod contents;
mod error;
mod features;
mod series;
mod sorter;

pub use error::ImportError;

use crate::decode::field::{ADDR, TIME};
use crate::decode::{self, PerfRecord, PerfReport};
use crate::event_specs::{EventMeaning, Role};
use crate::interpret::{Coverage, Interpreter};
use crate::sysfs;
use contents::PerfDataContents;
use features::PerfDataFeatures;
use memprof_trace::Time;
use memprof_trace::sample::{KernelRecord, Note, Setup, Source};
use sorter::SortedRecords;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const DAMAGE_NOTE: &str = "the perf.data file is cut short or damaged";
/// In the folder of `perf record --threads`, this file has the header. Those with a number after
/// this name have only records.
const MAIN_FILE: &str = "data";

/// What a file has been turned into.
pub struct Imported {
    /// What the file says of its machine and its events.
    pub setup: Setup,
    /// The records, in the order of their times.
    pub records: ImportedRecords,
    /// The times of the first record and of the last.
    pub span: RangeInclusive<Time>,
    /// The number of samples in the file, including those of no use.
    pub samples: u64,
    /// Whether any of them is of an access.
    pub has_accesses: bool,
    /// Whether the times are those of `CLOCK_MONOTONIC`, as a recording's are.
    pub is_monotonic: bool,
}

/// Imports a file, or the folder that `perf record --threads` writes. What can be read of a damaged
/// one is kept, with a note that says so. Temporary files go in `scratch`.
pub fn read_path(path: &Path, scratch: &Path) -> Result<Imported, ImportError> {
    if !path.is_dir() {
        return read_file(File::open(path)?, &[], scratch);
    }
    let main_file = path.join(MAIN_FILE);
    if !main_file.exists() {
        return Err(ImportError::NotPerfData);
    }
    let numbers = sysfs::numbered(path, &format!("{MAIN_FILE}."));
    let part = |number| main_file.with_extension(format!("{number}"));
    let parts: Vec<PathBuf> = numbers.into_iter().map(part).collect();
    read_file(File::open(&main_file)?, &parts, scratch)
}

fn read_file(mut file: File, parts: &[PathBuf], scratch: &Path) -> Result<Imported, ImportError> {
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        // A pipe cannot be read out of order.
        let mut copy = tempfile::tempfile_in(scratch)?;
        io::copy(&mut file, &mut copy)?;
        return read_file(copy, parts, scratch);
    }
    read(file, parts, metadata.modified().ok(), scratch)
}

/// Imports the bytes of a file.
pub fn read_bytes(bytes: &[u8]) -> Result<Imported, ImportError> {
    read(Cursor::new(bytes), &[], None, &std::env::temp_dir())
}

fn read(
    mut file: impl Read + Seek,
    parts: &[PathBuf],
    written_at: Option<SystemTime>,
    scratch: &Path,
) -> Result<Imported, ImportError> {
    let mut contents = PerfDataContents::new(scratch);
    let mut is_whole = container::read(&mut file, scratch, &mut |item| contents.add(item))?;
    if contents.features.has_parts && parts.is_empty() {
        return Err(ImportError::PartOfFolder);
    }
    for part in parts {
        is_whole &= series::read(File::open(part)?, scratch, &mut |item| contents.add(item))?;
    }

    let mut interpreter = Interpreter::new(Coverage::ImportedFile);
    interpreter.cpu_model = contents.features.cpu_model();
    interpreter.distrust_files_newer_than(written_at);
    sum_up(contents, is_whole, interpreter)
}

fn sum_up(
    contents: PerfDataContents,
    is_whole: bool,
    mut interpreter: Interpreter,
) -> Result<Imported, ImportError> {
    let mut setup = contents.features.setup.clone();
    setup.source = Source::Import;
    let mut meanings = Vec::new();
    let mut samples = 0;
    let mut any_is_useful = false;
    let mut has_accesses = false;
    let mut is_monotonic = true;
    for event in &contents.events {
        let meaning = contents.features.meaning(&event.attribute);
        let is_useful = event.has_addresses || (meaning.role == Role::Ibs && event.samples > 0);
        samples += event.samples;
        any_is_useful |= is_useful;
        has_accesses |= is_useful && meaning.role.samples_accesses();
        is_monotonic &= event.attribute.is_monotonic && meaning.layout.has(TIME);
        setup.records_faults |= meaning.role == Role::MinorFault;
        setup.samples_faults |= meaning.role.is_fault() && event.skips_some;
        meanings.push(meaning);
    }
    log::info!("read {samples} samples of {} events", meanings.len());
    if samples == 0 && !is_whole {
        return Err(ImportError::Damaged("it ends before its first sample"));
    }
    if !any_is_useful {
        return Err(ImportError::NoDataAddresses { samples });
    }

    let span = contents.span.unwrap_or(Time(0)..=Time(0));
    if !is_whole || contents.has_damaged_samples {
        log::warn!("{DAMAGE_NOTE}");
        interpreter.note(*span.start(), Note::Incomplete(DAMAGE_NOTE.into()));
    }
    Ok(Imported {
        setup,
        records: ImportedRecords {
            stored: contents.records.finish()?,
            meanings,
            features: contents.features,
            start: *span.start(),
            interpreter,
            ready: VecDeque::new(),
        },
        span,
        samples,
        has_accesses,
        is_monotonic,
    })
}

/// Interprets a file's records as they are asked for.
pub struct ImportedRecords {
    stored: SortedRecords,
    meanings: Vec<EventMeaning>,
    features: PerfDataFeatures,
    start: Time,
    interpreter: Interpreter,
    ready: VecDeque<(Time, KernelRecord)>,
}

impl ImportedRecords {
    /// Takes the records that are no later than `until`, but no more than `most` of them.
    pub fn take_until(
        &mut self,
        until: Time,
        most: usize,
    ) -> io::Result<Vec<(Time, KernelRecord)>> {
        let mut records = Vec::new();
        while records.len() < most {
            match self.ready.front().map(|(time, _)| *time) {
                Some(time) if time > until => break,
                Some(_) => records.extend(self.ready.pop_front()),
                None if self.interpret_next()? => {}
                None => break,
            }
        }
        Ok(records)
    }

    /// Returns false if no record is left.
    fn interpret_next(&mut self) -> io::Result<bool> {
        let Some(stored) = self.stored.take()? else {
            return Ok(false);
        };
        let meaning = self.meanings[stored.event];
        if let Some(decoded) = decode::decode(&stored.bytes, &meaning.layout)
            && (has_addresses(meaning) || matches!(decoded.record, PerfRecord::Report(_)))
        {
            let mut record = decoded.record;
            add_build_id(&mut record, &self.features);
            self.interpreter
                .perf_record(stored.time.max(self.start), meaning, record);
        }
        self.ready.extend(self.interpreter.records.drain(..));
        Ok(true)
    }
}

/// Returns whether an event's samples have data addresses. AMD's IBS has them in its raw registers.
fn has_addresses(meaning: EventMeaning) -> bool {
    meaning.layout.has(ADDR) || meaning.role == Role::Ibs
}

/// Gives a mapping that has no build id the one that the file lists for its path.
fn add_build_id(record: &mut PerfRecord, features: &PerfDataFeatures) {
    if let PerfRecord::Report(PerfReport::Mapping {
        mapping, build_id, ..
    }) = record
        && build_id.is_empty()
    {
        *build_id = features.build_id(&mapping.name);
    }
}
