//! This module makes up a `perf.data` file of PEBS samples, which a machine with no PMU cannot
//! record. Its layouts and constants are those of `linux/perf_event.h` and of perf's pipe mode.

const RECORD_MMAP: u32 = 1;
const RECORD_COMM: u32 = 3;
/// The kind of a sample's record.
pub const RECORD_SAMPLE: u32 = 9;
const RECORD_ATTRIBUTES: u32 = 64;
const RECORD_FEATURE: u32 = 80;
const FEATURE_NUMA_TOPOLOGY: u64 = 14;

const MISC_NONE: u16 = 0;
/// The flag of a record from user mode.
pub const MISC_USER: u16 = 0x2;
const MISC_DATA_MAPPING: u16 = 0x2000;

/// The `data_src` word of a load from another node's DRAM.
pub const FROM_REMOTE_DRAM: u64 = 0x13a68100042;
/// The `data_src` word of a load that hit the L1 cache.
pub const FROM_L1: u64 = 0x10268100142;

/// The word in which a record has its pid and its tid, both 7.
pub const TASK: u64 = 7 | 7 << 32;
/// Where the mapping `far` starts.
pub const FAR_START: u64 = 1 << 30;
const NEAR_START: u64 = 2 << 30;
const MAPPING_BYTES: u64 = 1 << 28;
const SAMPLES: u64 = 600;

/// The fields of the samples of [`synthetic_pebs`].
pub const IP_TID_TIME_ADDR_CPU_WEIGHT_SOURCE: u64 = 0xc08f;
/// How many loads each sample stands for.
pub const PERIOD: u64 = 1000;

/// Returns a file of 600 loads by a CPU of node 0. Every third is a slow, remote one from the
/// mapping `far`, and the others are L1 hits in the mapping `near`.
pub fn synthetic_pebs() -> Vec<u8> {
    let mut file = start_of_file(IP_TID_TIME_ADDR_CPU_WEIGHT_SOURCE);
    for index in 0..SAMPLES {
        file.extend(sample(index));
    }
    file
}

/// Returns all that comes before the samples, for an event whose samples have these fields.
pub fn start_of_file(fields: u64) -> Vec<u8> {
    let header_bytes = 16;
    let mut file = b"PERFILE2".to_vec();
    file.extend(words(&[header_bytes]));
    file.extend(attributes(fields));
    file.extend(topology());
    file.extend(command_name(b"app\0\0\0\0\0"));
    file.extend(mapping(FAR_START, MAPPING_BYTES, b"/far\0\0\0\0"));
    file.extend(mapping(NEAR_START, MAPPING_BYTES, b"/near\0\0\0"));
    file
}

/// Returns the record of a mapping of code.
pub fn code_mapping(start: u64, length: u64, file_offset: u64, path: &str) -> Vec<u8> {
    let mut body = words(&[TASK, start, length, file_offset]);
    body.extend(path.as_bytes());
    body.resize((body.len() + 1).next_multiple_of(8), 0);
    record(RECORD_MMAP, MISC_USER, &body)
}

/// Returns the sum of the latencies of the samples in `far`, in cycles.
pub fn total_far_latency() -> u64 {
    (0..SAMPLES).filter_map(far_latency).sum()
}

/// Returns the latency of a sample if it is one of those in `far`.
fn far_latency(index: u64) -> Option<u64> {
    index.is_multiple_of(3).then_some(300 + index % SAMPLES)
}

/// Returns the bytes of some words.
pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Puts a header before a body.
pub fn record(kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    let size = 8 + body.len() as u16;
    let mut bytes = kind.to_le_bytes().to_vec();
    bytes.extend(misc.to_le_bytes());
    bytes.extend(size.to_le_bytes());
    bytes.extend(body);
    bytes
}

fn attributes(fields: u64) -> Vec<u8> {
    const RAW_EVENT: u32 = 4;
    const SIZE: u32 = 96;
    const LOAD_LATENCY: u64 = 0x1cd;
    const USER_REGISTERS_OFFSET: usize = 80;
    const ALL_GENERAL_REGISTERS: u64 = 0x00ff_03ff;

    let mut body = RAW_EVENT.to_le_bytes().to_vec();
    body.extend(SIZE.to_le_bytes());
    body.extend(words(&[LOAD_LATENCY, PERIOD, fields]));
    body.resize(USER_REGISTERS_OFFSET, 0);
    body.extend(words(&[ALL_GENERAL_REGISTERS]));
    body.resize(SIZE as usize, 0);
    record(RECORD_ATTRIBUTES, MISC_NONE, &body)
}

fn topology() -> Vec<u8> {
    let cpu_lists = [b"0-3\0", b"4-7\0"];
    let total_kibibytes = 1 << 20;
    let free_kibibytes = 0;

    let mut body = words(&[FEATURE_NUMA_TOPOLOGY]);
    body.extend((cpu_lists.len() as u32).to_le_bytes());
    for (node, cpus) in cpu_lists.into_iter().enumerate() {
        body.extend((node as u32).to_le_bytes());
        body.extend(words(&[total_kibibytes, free_kibibytes]));
        body.extend((cpus.len() as u32).to_le_bytes());
        body.extend(cpus);
    }
    body.resize(body.len().next_multiple_of(8), 0);
    record(RECORD_FEATURE, MISC_NONE, &body)
}

fn command_name(padded_name: &[u8; 8]) -> Vec<u8> {
    let mut body = words(&[TASK]);
    body.extend(padded_name);
    record(RECORD_COMM, MISC_USER, &body)
}

/// Returns the record of a mapping of data.
pub fn mapping(start: u64, length: u64, padded_path: &[u8; 8]) -> Vec<u8> {
    let file_offset = 0;
    let mut body = words(&[TASK, start, length, file_offset]);
    body.extend(padded_path);
    record(RECORD_MMAP, MISC_USER | MISC_DATA_MAPPING, &body)
}

/// Returns one sample of [`synthetic_pebs`], or one of those that would follow them.
pub fn sample(index: u64) -> Vec<u8> {
    let instruction = 0x1000;
    let time_ns = (index + 1) * 1_000_000;
    let offset = index % SAMPLES * 400_000;
    let cpu = 0;

    let mut body = words(&[instruction, TASK, time_ns]);
    match far_latency(index) {
        Some(latency) => body.extend(words(&[FAR_START + offset, cpu, latency, FROM_REMOTE_DRAM])),
        None => {
            let latency = 5;
            body.extend(words(&[NEAR_START + offset, cpu, latency, FROM_L1]));
        }
    }
    record(RECORD_SAMPLE, MISC_USER, &body)
}
