//! Reads a `perf.data` file into the recording's records.

mod container;
mod features;

use crate::decode::field::{ADDR, TIME};
use crate::decode::{self, Bytes, PerfRecord};
use crate::event_specs::Role;
use crate::interpret::{Interpreter, Meaning};
use container::{Attribute, Item};
use features::Features;
use memprof_trace::sample::{KernelRecord, Note, Setup, Source};
use memprof_trace::{Pid, Time};
use rustc_hash::FxHashMap;

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(
        "it is not a perf.data file; make one with `perf mem record -k mono --sample-cpu -- ./app`"
    )]
    NotPerfData,
    #[error("it was recorded on a big-endian machine, which memprof does not support")]
    BigEndian,
    #[error("it is damaged ({0}); copy it again, or record again")]
    Damaged(&'static str),
    #[error(
        "none of its {samples} samples has a data address; record with `perf mem record -k mono --sample-cpu -- ./app`, \
         or add -d to `perf record`"
    )]
    NoDataAddresses { samples: u64 },
}

pub struct Imported {
    pub setup: Setup,
    /// In time order.
    pub records: Vec<(Time, KernelRecord)>,
    pub samples: u64,
    /// Whether times are `CLOCK_MONOTONIC`, as a recording's are.
    pub is_monotonic: bool,
}

impl Imported {
    pub fn pids(&self) -> impl Iterator<Item = Pid> {
        self.records.iter().filter_map(|(_, record)| match record {
            KernelRecord::Access(task, _) | KernelRecord::Fault(task, _) => Some(task.pid),
            _ => None,
        })
    }
}

#[derive(Default)]
struct Contents {
    attributes: Vec<Attribute>,
    attribute_of_id: FxHashMap<u64, usize>,
    features: Features,
    records: Vec<(Time, usize, PerfRecord)>,
    is_cut_short: bool,
}

pub fn read(file: &[u8]) -> Result<Imported, ImportError> {
    let mut contents = Contents::default();
    let is_whole = container::read(file, &mut |item| contents.add(item))?;
    let Contents {
        attributes,
        features,
        mut records,
        is_cut_short,
        ..
    } = contents;
    let has_addresses = |index: usize| attributes[index].layout.fields & ADDR != 0;
    let (mut samples, mut with_address) = (0, 0);
    for (_, index, record) in &records {
        if let PerfRecord::Sample(sample) = record {
            samples += 1;
            with_address +=
                u64::from(sample.address != 0 || features.role(&attributes[*index]) == Role::Ibs);
        }
    }
    if with_address == 0 {
        return Err(if is_whole || samples > 0 {
            ImportError::NoDataAddresses { samples }
        } else {
            ImportError::Damaged("it ends before its first sample")
        });
    }
    records.sort_by_key(|(time, ..)| *time);
    let meanings: Vec<Meaning> = attributes
        .iter()
        .map(|attribute| features.meaning(attribute))
        .collect();
    let mut interpreter = Interpreter::default();
    interpreter.expect_ibs(&features.cpu_description());
    // Records that perf made up for what was already running have no time.
    let start = records
        .iter()
        .map(|(time, ..)| *time)
        .find(|time| time.0 != 0)
        .unwrap_or_default();
    if !is_whole || is_cut_short {
        interpreter.records.push((
            start,
            KernelRecord::Note(Note::Incomplete(
                "the perf.data file is cut short or damaged".into(),
            )),
        ));
    }
    for (time, index, mut record) in records {
        match &mut record {
            PerfRecord::Sample(_) if !has_addresses(index) && meanings[index].role != Role::Ibs => {
                continue;
            }
            PerfRecord::Mapping {
                mapping, build_id, ..
            } if build_id.is_empty() => *build_id = features.build_id(&mapping.name),
            _ => {}
        }
        interpreter.perf_record(time.max(start), meanings[index], record);
    }
    let records_faults = meanings
        .iter()
        .any(|meaning| meaning.role == Role::MinorFault);
    let is_monotonic = attributes
        .iter()
        .all(|attribute| attribute.is_monotonic && attribute.layout.fields & TIME != 0);
    Ok(Imported {
        setup: Setup {
            source: Source::Import,
            records_faults,
            ..features.into_setup()
        },
        records: interpreter.records,
        samples,
        is_monotonic,
    })
}

impl Contents {
    fn add(&mut self, item: Item) {
        match item {
            Item::Attribute(attribute, ids) => {
                self.attribute_of_id
                    .extend(ids.into_iter().map(|id| (id, self.attributes.len())));
                self.attributes.push(attribute);
            }
            Item::Feature(number, bytes) => self.features.add(number, bytes),
            Item::Record(bytes) => {
                let is_sample = Bytes(bytes).u32() == Some(decode::SAMPLE);
                let decoded = self.attribute_of(bytes, is_sample).and_then(|index| {
                    let attribute = self.attributes.get(index)?;
                    let (time, record) = decode::decode(bytes, &attribute.layout)?;
                    Some((
                        if is_sample || attribute.stamps_all {
                            time
                        } else {
                            Time(0)
                        },
                        index,
                        record,
                    ))
                });
                self.is_cut_short |= is_sample && decoded.is_none();
                self.records.extend(decoded);
            }
        }
    }

    fn attribute_of(&self, record: &[u8], is_sample: bool) -> Option<usize> {
        let first = self.attributes.first()?;
        let id = match (is_sample, first.layout.id_position()) {
            (true, Some(position)) => Bytes(record.get(8 + 8 * position as usize..)?).u64(),
            (false, Some(0)) if first.stamps_all => {
                record.last_chunk().copied().map(u64::from_le_bytes)
            }
            _ => None,
        };
        Some(
            id.and_then(|id| self.attribute_of_id.get(&id).copied())
                .unwrap_or(0),
        )
    }
}
