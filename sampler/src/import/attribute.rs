//! Reads the `perf_event_attr` that a `perf.data` file stores for each of its events.

use crate::decode::{FieldReader, SampleLayout, is_set};

// These are the places of fields in the structure, in bytes.
const TYPE_OFFSET: usize = 0;
const SIZE_OFFSET: usize = 4;
const CONFIG_OFFSET: usize = 8;
const PERIOD_OFFSET: usize = 16;
const SAMPLE_TYPE_OFFSET: usize = 24;
const READ_FORMAT_OFFSET: usize = 32;
const FLAGS_OFFSET: usize = 40;
const BRANCH_SAMPLE_TYPE_OFFSET: usize = 72;
const USER_REGISTERS_OFFSET: usize = 80;
const CLOCK_ID_OFFSET: usize = 92;

// These are bits of the flags.
const FREQUENCY_BIT: u32 = 10;
const SAMPLE_ID_ALL_BIT: u32 = 18;
const USE_CLOCK_ID_BIT: u32 = 25;

/// How one of the file's events was opened.
pub struct EventAttribute {
    /// The number of the monitoring unit that provided it, on the machine that recorded it.
    pub pmu_type: u32,
    /// Which of that unit's events it was.
    pub config: u64,
    /// How many events a sample stands for. This is 1 where the event ran at a frequency, and each
    /// sample carries its own period.
    pub period: u64,
    /// Where the fields of its samples lie.
    pub layout: SampleLayout,
    /// Whether its records other than samples carry a time and an id too.
    pub stamps_all_records: bool,
    /// Whether its times are those of `CLOCK_MONOTONIC`.
    pub is_monotonic: bool,
    /// The ids by which records refer to it, one for each thread or CPU on which it was opened.
    pub ids: Vec<u64>,
}

impl EventAttribute {
    /// The size of the oldest form of the structure.
    pub const SMALLEST_BYTES: u64 = 64;

    /// Returns the size that the structure at the start of `bytes` states for itself.
    pub fn stated_size(bytes: &[u8]) -> Option<u32> {
        FieldReader::at(bytes, SIZE_OFFSET)?.u32()
    }

    /// Reads the structure, and the list of its ids.
    ///
    /// It has grown from 64 bytes to over 128. The fields that an older one lacks are 0.
    pub fn parse(structure: &[u8], id_bytes: &[u8]) -> EventAttribute {
        let word = |offset| word_at(structure, offset).unwrap_or(0);
        let half_word = |offset| half_word_at(structure, offset).unwrap_or(0);
        let flags = word(FLAGS_OFFSET);

        let period = if is_set(flags, FREQUENCY_BIT) {
            1
        } else {
            word(PERIOD_OFFSET)
        };
        let clock = half_word(CLOCK_ID_OFFSET) as libc::clockid_t;
        let (ids, _) = id_bytes.as_chunks();

        EventAttribute {
            pmu_type: half_word(TYPE_OFFSET),
            config: word(CONFIG_OFFSET),
            period,
            layout: SampleLayout {
                fields: word(SAMPLE_TYPE_OFFSET),
                read_format: word(READ_FORMAT_OFFSET),
                branch_format: word(BRANCH_SAMPLE_TYPE_OFFSET),
                user_registers: word(USER_REGISTERS_OFFSET),
            },
            stamps_all_records: is_set(flags, SAMPLE_ID_ALL_BIT),
            is_monotonic: is_set(flags, USE_CLOCK_ID_BIT) && clock == libc::CLOCK_MONOTONIC,
            ids: ids.iter().copied().map(u64::from_le_bytes).collect(),
        }
    }
}

fn word_at(bytes: &[u8], offset: usize) -> Option<u64> {
    FieldReader::at(bytes, offset)?.u64()
}

fn half_word_at(bytes: &[u8], offset: usize) -> Option<u32> {
    FieldReader::at(bytes, offset)?.u32()
}
