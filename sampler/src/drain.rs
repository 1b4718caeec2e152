//! Reads the records of every CPU's ring, and passes them on in the order of their times.
//!
//! When much is waiting, the rings are divided into *shards*, and a thread decodes each.

use crate::decode::{self, FieldReader, PerfRecord, RecordHeader};
use crate::event_specs::EventMeaning;
use crate::rate::SampleThinner;
use crate::sys::perf::PerfRing;
use memprof_trace::Time;
use memprof_trace::sample::Thinning;
use rustc_hash::FxHashMap;
use std::thread;

/// A shard is worth a thread if it has this much to decode.
const BYTES_IN_A_SHARD: u64 = 2 << 20;
/// More threads than this would take more from the program than they save.
const MOST_SHARDS: usize = 8;

/// What the records in a set of rings mean.
pub struct RecordMeanings {
    /// What a sample means, by the id of its event.
    pub of_samples: FxHashMap<u64, EventMeaning>,
    /// What every record but a sample is decoded with.
    pub of_reports: EventMeaning,
}

/// Which records are wanted.
#[derive(Clone, Copy)]
pub struct DrainLimits {
    /// Later ones stay in their rings, because another CPU may yet write something older.
    pub until: Time,
    /// Samples of accesses are dropped at random, down to this rate.
    pub thinning: Thinning,
}

/// A record that has been read from a ring.
pub struct RingRecord<'a> {
    /// When the kernel wrote it.
    pub time: Time,
    /// What kind of event it is from, and how it was laid out.
    pub meaning: EventMeaning,
    /// What it says.
    pub record: PerfRecord<'a>,
    /// The bytes that the kernel wrote.
    pub bytes: &'a [u8],
}

#[derive(Default)]
struct DecodedShard<'a> {
    records: Vec<RingRecord<'a>>,
    /// How much of each of its rings those were.
    bytes_read: Vec<usize>,
}

/// Passes on the records that are wanted, and then gives their room back to the kernel.
pub fn drain(
    rings: &mut [PerfRing],
    meanings: &RecordMeanings,
    limits: DrainLimits,
    mut visit: impl FnMut(RingRecord),
) {
    let unread_bytes: u64 = rings.iter().map(PerfRing::unread_bytes).sum();
    let shard_count = ((unread_bytes / BYTES_IN_A_SHARD) as usize)
        .min(MOST_SHARDS)
        .min(rings.len());
    let DecodedShard {
        mut records,
        bytes_read,
    } = if shard_count > 1 {
        decode_in_parallel(rings, shard_count, meanings, limits)
    } else {
        decode_shard(rings, meanings, limits)
    };

    records.sort_by_key(|record| record.time);
    for record in records {
        visit(record);
    }
    for (ring, bytes) in rings.iter_mut().zip(bytes_read) {
        ring.give_back(bytes);
    }
}

fn decode_in_parallel<'a>(
    rings: &'a mut [PerfRing],
    shard_count: usize,
    meanings: &RecordMeanings,
    limits: DrainLimits,
) -> DecodedShard<'a> {
    let shards = rings.chunks_mut(rings.len().div_ceil(shard_count));
    thread::scope(|scope| {
        let decoders =
            shards.map(|shard| scope.spawn(move || decode_shard(shard, meanings, limits)));
        let mut all = DecodedShard::default();
        for decoder in Vec::from_iter(decoders) {
            let shard = decoder
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            all.records.extend(shard.records);
            all.bytes_read.extend(shard.bytes_read);
        }
        all
    })
}

fn decode_shard<'a>(
    rings: &'a mut [PerfRing],
    meanings: &RecordMeanings,
    limits: DrainLimits,
) -> DecodedShard<'a> {
    let mut thinner = SampleThinner::new(limits.thinning, fastrand::u64(..));
    let mut shard = DecodedShard::default();
    for ring in rings {
        let mut bytes_read = 0;
        for bytes in ring.unread_records() {
            match decode_record(bytes, meanings) {
                Some(record) if record.time > limits.until => break,
                Some(record) => shard.records.extend(thin(record, &mut thinner)),
                None => {}
            }
            bytes_read += bytes.len();
        }
        shard.bytes_read.push(bytes_read);
    }
    shard
}

fn decode_record<'a>(bytes: &'a [u8], meanings: &RecordMeanings) -> Option<RingRecord<'a>> {
    let meaning = match event_id_of_sample(bytes) {
        Some(id) => *meanings.of_samples.get(&id)?,
        None => meanings.of_reports,
    };
    let decoded = decode::decode(bytes, &meaning.layout)?;
    Some(RingRecord {
        time: decoded.time,
        meaning,
        record: decoded.record,
        bytes,
    })
}

fn thin<'a>(mut record: RingRecord<'a>, thinner: &mut SampleThinner) -> Option<RingRecord<'a>> {
    if record.meaning.role.samples_accesses() {
        record.meaning.thinning = thinner.keep(record.meaning.thinning)?;
    }
    Some(record)
}

/// Returns the id with which a sample starts, or `None` for a record of any other kind. The id is
/// first because each of our events asks for `PERF_SAMPLE_IDENTIFIER`.
fn event_id_of_sample(record: &[u8]) -> Option<u64> {
    let mut fields = FieldReader::new(record);
    if !RecordHeader::read(&mut fields)?.is_sample() {
        return None;
    }
    fields.u64()
}
