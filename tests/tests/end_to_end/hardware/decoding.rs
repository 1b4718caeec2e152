//! These tests decode what the hardware says about one access: perf's `data_src` word, which gives
//! the level of the memory hierarchy that served it, and the raw registers of AMD's IBS.

use memprof_sampler::decode::{CpuModel, data_source, ibs};
use memprof_tests::*;
use memprof_trace::sample::HardwareDetail;
use memprof_trace::sample::MemoryLevel::{self, *};
use std::collections::HashMap;
use std::fs;

fn classify(source: u64) -> HardwareDetail {
    let latency = 0;
    data_source::classify(source, latency).measured
}

/// Asserts the level of words in which no other core held the line modified.
#[track_caller]
fn assert_level(level: MemoryLevel, sources: &[u64]) {
    for &source in sources {
        assert_eq!(classify(source).level, level, "{source:#x}");
        assert!(!classify(source).hitm, "{source:#x}");
    }
}

#[test]
fn data_sources_worked_out_from_the_kernels_tables_classify() {
    assert_level(L1, &[0x10268100142, 0x10268100144]);
    assert_level(L1, &[0x1e05080144, 0x229080142]);
    assert_level(Lfb, &[0x11868100242]);
    assert_level(L2, &[0x10468100442]);
    assert_level(L3, &[0x10668100842, 0x81629088842, 0x83629088042]);
    assert_level(LocalDram, &[0x11a68201042, 0x11a50201042]);
    assert_level(LocalDram, &[0x1a29081042, 0x29081042]);
    assert_level(RemoteDram, &[0x13a68100042, 0x12668202042, 0x103a29082042]);
    assert_level(RemoteCache, &[0x17668000042]);
    assert_level(Cxl, &[0x1229080002, 0x103229080002]);
    assert_level(Pmem, &[0x11c68200042, 0x13c68200042]);
    assert_level(Other, &[0x10668080082, 0x1e05080184, 0x1e29080024]);
    assert_level(Other, &[0x1e05080021, 0x5080021]);

    for (source, level) in [
        (0x10668800842, L3),
        (0x13668800042, RemoteCache),
        (0x13a68800042, RemoteCache),
        (0x103629810042, RemoteCache),
    ] {
        assert_eq!(classify(source).level, level, "{source:#x}");
        assert!(classify(source).hitm, "{source:#x}");
    }

    assert!(!classify(0x11a68201042).tlb_miss);
    assert!(classify(0x11a50201042).tlb_miss);
}

/// Returns the level that perf's decoding of a `data_src` word names. That is its second field.
fn level_in_perfs_words(decoding: &str) -> MemoryLevel {
    let field = decoding.split('|').nth(1).unwrap();
    for (ending, level) in [
        ("L1 hit", L1),
        ("L0 hit", L1),
        ("L2 hit", L2),
        ("L3 hit", L3),
        ("same node Any cache hit", L3),
        ("LFB/MAB hit", Lfb),
        ("RAM hit", LocalDram),
        ("L1 miss", Other),
        ("N/A", Other),
    ] {
        if field.ends_with(ending) {
            return level;
        }
    }
    panic!("no level in {decoding}");
}

#[test]
#[ignore = "needs MEMPROF_FIXTURES"]
fn public_data_sources_classify_as_perf_decodes_them() {
    let table = fs::read_to_string(fixture("perf/data_src-published.tsv")).unwrap();
    assert_eq!(table.lines().count(), 20);
    for line in table.lines().skip(1) {
        let cells: Vec<&str> = line.split('\t').collect();
        let [_, source, decoding] = cells[..] else {
            panic!("{line}");
        };
        let operation = data_source::classify(u64::from_str_radix(source, 16).unwrap(), 0);
        assert_eq!(operation.is_load, decoding.contains("OP LOAD"), "{line}");
        assert_eq!(operation.is_store, decoding.contains("OP STORE"), "{line}");

        let measured = operation.measured;
        let missed_tlb = decoding.contains("TLB L2 miss") || decoding.contains("Walker");
        assert_eq!(measured.level, level_in_perfs_words(decoding), "{line}");
        assert_eq!(measured.hitm, decoding.contains("HitM"), "{line}");
        assert_eq!(measured.tlb_miss, missed_tlb, "{line}");
    }
}

/// The parts of an IBS sample that memprof reads, named as in AMD's manual.
#[derive(Default)]
struct IbsRegisters {
    capabilities: u32,
    op_rip: u64,
    /// This says where the data came from.
    op_data2: u64,
    /// This says what kind of access it was, which caches it missed, and how long it took.
    op_data3: u64,
    linear_address: u64,
}

impl IbsRegisters {
    /// Returns the bytes that the kernel puts in a sample's raw field.
    fn to_bytes(&self) -> Vec<u8> {
        let op_control = 0;
        let op_data = 0;
        let physical_address = 0;
        let mut bytes = self.capabilities.to_le_bytes().to_vec();
        for register in [
            op_control,
            self.op_rip,
            op_data,
            self.op_data2,
            self.op_data3,
            self.linear_address,
            physical_address,
        ] {
            bytes.extend(register.to_le_bytes());
        }
        bytes
    }
}

// These are the positions of the fields of `op_data3`.
const LOAD_BIT: u32 = 0;
const STORE_BIT: u32 = 1;
const L1_MISS_BIT: u32 = 7;
const NO_MISS_BUFFER_BIT: u32 = 16;
const ADDRESS_VALID_BIT: u32 = 17;
const L2_MISS_BIT: u32 = 20;
const LATENCY_SHIFT: u32 = 32;

const fn amd(family: u32, model: u32) -> Option<CpuModel> {
    Some(CpuModel { family, model })
}

const ZEN2: Option<CpuModel> = amd(0x17, 0x31);
/// This server has AMD's erratum 1293.
const ZEN3_SERVER: Option<CpuModel> = amd(0x19, 0x1);
const ZEN3_DESKTOP: Option<CpuModel> = amd(0x19, 0x21);
const ZEN4_SERVER: Option<CpuModel> = amd(0x19, 0x11);

const BEFORE_ZEN4: u32 = 0;
const ZEN4: u32 = 1 << 11;

/// Returns a load of address 0x1000 that missed the L2 cache, and took 300 cycles.
fn missing_load(capabilities: u32, data_source: u64) -> IbsRegisters {
    let flags = 1 << LOAD_BIT | 1 << L1_MISS_BIT | 1 << ADDRESS_VALID_BIT | 1 << L2_MISS_BIT;
    IbsRegisters {
        capabilities,
        op_rip: 7,
        op_data2: data_source,
        op_data3: flags | 300 << LATENCY_SHIFT,
        linear_address: 0x1000,
    }
}

#[test]
fn synthetic_ibs_registers_decode() {
    for (capabilities, data_source, level) in [
        (BEFORE_ZEN4, 2, L3),
        (BEFORE_ZEN4, 3, LocalDram),
        (BEFORE_ZEN4, 0x13, RemoteDram),
        (BEFORE_ZEN4, 4, RemoteCache),
        (ZEN4, 1, L3),
        (ZEN4, 0x12, L3),
        (ZEN4, 5, RemoteCache),
        (ZEN4, 6, Pmem),
        (ZEN4, 0x40, Cxl),
    ] {
        let bytes = missing_load(capabilities, data_source).to_bytes();
        let sample = ibs::decode(&bytes, ZEN2).unwrap();
        assert_eq!(sample.operation.measured.level, level);
        assert_eq!(sample.operation.measured.latency_cycles, Some(300));
        assert_eq!(sample.address, Some(0x1000));
    }

    // With the erratum, the data source of a miss that got no buffer of its own means nothing.
    let mut registers = missing_load(BEFORE_ZEN4, 3);
    registers.op_data3 |= 1 << NO_MISS_BUFFER_BIT;
    for (cpu, level) in [(ZEN2, LocalDram), (ZEN3_SERVER, Lfb)] {
        let sample = ibs::decode(&registers.to_bytes(), cpu).unwrap();
        assert_eq!(sample.operation.measured.level, level);
    }
}

#[test]
fn ibs_gives_a_hitm_only_where_its_bit_means_one() {
    const CACHE_IN_NODE: u64 = 2;
    const REMOTE_CACHE: u64 = 4;
    const FAR_COMPLEX: u64 = 5;
    const CLEAN: u64 = 1 << 5;
    for (cpu, capabilities, data_source, is_hitm) in [
        (ZEN2, BEFORE_ZEN4, CACHE_IN_NODE, true),
        (ZEN2, BEFORE_ZEN4, CACHE_IN_NODE | CLEAN, false),
        (ZEN2, BEFORE_ZEN4, REMOTE_CACHE, false),
        (ZEN3_SERVER, BEFORE_ZEN4, CACHE_IN_NODE, false),
        (ZEN3_DESKTOP, BEFORE_ZEN4, CACHE_IN_NODE, false),
        (None, BEFORE_ZEN4, CACHE_IN_NODE, false),
        (ZEN4_SERVER, ZEN4, FAR_COMPLEX, true),
    ] {
        let sample = ibs::decode(&missing_load(capabilities, data_source).to_bytes(), cpu).unwrap();
        assert_eq!(
            sample.operation.measured.hitm, is_hitm,
            "{cpu:?}, {data_source}"
        );
    }
}

/// Reads a cell of the public table of IBS samples, which has a dash or nothing for "not valid".
fn parse_cell(cell: &str) -> u64 {
    match cell.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
        None => cell.parse().unwrap_or(0),
    }
}

/// Puts one row of the public table, which has a column for each field, back into registers.
fn registers_of_row(headings: &str, row: &str) -> IbsRegisters {
    let cells: HashMap<&str, &str> = headings.split(',').zip(row.split(',')).collect();
    let mut registers = IbsRegisters {
        op_rip: parse_cell(cells["IbsOpRip"]),
        linear_address: parse_cell(cells["IbsDcLinAd"]),
        ..IbsRegisters::default()
    };
    for (heading, position) in [
        ("IbsLdOp", LOAD_BIT),
        ("IbsStOp", STORE_BIT),
        ("IbsDcMiss", L1_MISS_BIT),
        ("DcMissNoMabAlloc", NO_MISS_BUFFER_BIT),
        ("IbsDcLinAddrValid", ADDRESS_VALID_BIT),
        ("IbsL2Miss", L2_MISS_BIT),
        ("IbsDcMissLat", LATENCY_SHIFT),
    ] {
        registers.op_data3 |= parse_cell(cells[heading]) << position;
    }
    registers
}

#[test]
#[ignore = "needs MEMPROF_FIXTURES"]
fn public_ibs_samples_decode_to_their_stated_counts() {
    let table = fs::read_to_string(fixture("ibs/amd-ibs-op-1k.csv")).unwrap();
    let (headings, rows) = table.split_once('\n').unwrap();

    let mut by_kind: HashMap<&str, u32> = HashMap::new();
    let mut l1_misses = 0;
    for row in rows.lines() {
        let registers = registers_of_row(headings.trim_end(), row);
        let sample = ibs::decode(&registers.to_bytes(), ZEN2).unwrap();
        assert_eq!(sample.ip, Some(registers.op_rip));
        assert_eq!(sample.address.unwrap_or(0), registers.linear_address);

        let kind = match (sample.operation.is_load, sample.operation.is_store) {
            (true, false) => "load",
            (false, true) => "store",
            (true, true) => "both",
            (false, false) => "neither",
        };
        *by_kind.entry(kind).or_default() += 1;
        if sample.missed_l1 {
            l1_misses += 1;
        }
    }

    let stated = [("load", 111), ("store", 66), ("both", 5), ("neither", 817)];
    assert_eq!(by_kind, HashMap::from(stated));
    assert_eq!(l1_misses, 11);
}
