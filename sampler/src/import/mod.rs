//! Turns a `perf.data` file, as `perf mem record` writes it, into the records of a recording.
//!
//! The file's records go through the same interpreter as those of a live run. It needs the
//! *meaning* of each record's event: what the event samples, and how its samples are laid out.

mod attribute;
mod container;
mod contents;
mod error;
mod features;

pub use error::ImportError;

use crate::decode::field::{ADDR, TIME};
use crate::decode::{PerfRecord, PerfReport};
use crate::event_specs::{EventMeaning, Role};
use crate::interpret::{Coverage, Interpreter};
use contents::{PerfDataContents, PerfDataRecord};
use features::PerfDataFeatures;
use memprof_trace::sample::{KernelRecord, Note, Setup, Source};
use memprof_trace::{Pid, Time};

const DAMAGE_NOTE: &str = "the perf.data file is cut short or damaged";

/// What a file has been turned into.
pub struct Imported {
    /// What the file says of its machine and its events.
    pub setup: Setup,
    /// The records, in the order of their times.
    pub records: Vec<(Time, KernelRecord)>,
    /// The number of samples in the file, including those of no use.
    pub samples: u64,
    /// Whether the times are those of `CLOCK_MONOTONIC`, as a recording's are.
    pub is_monotonic: bool,
}

impl Imported {
    /// Returns the process of each access and each page fault, with repeats.
    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.records.iter().filter_map(|(_, record)| match record {
            KernelRecord::Access(task, _) | KernelRecord::Fault(task, _) => Some(task.pid),
            _ => None,
        })
    }
}

/// Imports the bytes of a file. What can be read of a damaged one is kept, with a note that says
/// so.
pub fn read(file: &[u8]) -> Result<Imported, ImportError> {
    let contents = PerfDataContents::read(file)?;
    let meanings: Vec<EventMeaning> = contents
        .events
        .iter()
        .map(|event| contents.features.meaning(event))
        .collect();
    let samples = count_samples(&contents, &meanings)?;
    log::info!("read {samples} samples of {} events", meanings.len());

    let mut records = contents.records;
    records.sort_by_key(|record| record.time);
    // The records that perf made up for what was already running have no time.
    let first_timed = records.iter().find(|record| record.time != Time(0));
    let start = first_timed.map_or(Time(0), |record| record.time);

    let mut interpreter = Interpreter::new(Coverage::ImportedFile);
    if let Some(cpu) = contents.features.cpu_model() {
        interpreter.set_cpu_model(cpu);
    }
    if !contents.is_whole || contents.has_damaged_samples {
        log::warn!("{DAMAGE_NOTE}");
        interpreter.note(start, Note::Incomplete(DAMAGE_NOTE.into()));
    }
    for PerfDataRecord {
        time,
        event,
        mut record,
    } in records
    {
        let meaning = meanings[event];
        if matches!(record, PerfRecord::Sample(_)) && !has_addresses(meaning) {
            continue;
        }
        add_build_id(&mut record, &contents.features);
        interpreter.perf_record(time.max(start), meaning, record);
    }

    let mut setup = contents.features.setup;
    setup.source = Source::Import;
    setup.records_faults = meanings
        .iter()
        .any(|meaning| meaning.role == Role::MinorFault);
    let is_monotonic = contents
        .events
        .iter()
        .all(|event| event.is_monotonic && event.layout.has(TIME));
    Ok(Imported {
        setup,
        records: interpreter.records,
        samples,
        is_monotonic,
    })
}

/// Returns the number of samples, or an error if none has the address of any data.
fn count_samples(
    contents: &PerfDataContents,
    meanings: &[EventMeaning],
) -> Result<u64, ImportError> {
    let mut samples = 0;
    let mut any_has_address = false;
    for stored in &contents.records {
        if let PerfRecord::Sample(sample) = &stored.record {
            samples += 1;
            any_has_address |= sample.address != 0 || meanings[stored.event].role == Role::Ibs;
        }
    }

    if any_has_address {
        Ok(samples)
    } else if samples == 0 && !contents.is_whole {
        Err(ImportError::Damaged("it ends before its first sample"))
    } else {
        Err(ImportError::NoDataAddresses { samples })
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
