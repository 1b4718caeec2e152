//! Decodes `perf_mem_data_src`, the word in which the kernel says what served a sampled access.
//!
//! It has an old set of level *flags* and a newer level *number*. Drivers have filled them in ways
//! that disagree, so neither is enough alone.

use super::bits::{bit_field, is_set};
use super::operation::MemoryOperation;
use memprof_trace::sample::{HardwareDetail, MemoryLevel};
use std::ops::RangeInclusive;

const LOAD_BIT: u32 = 1;
const STORE_BIT: u32 = 2;
const LEVEL_FLAG_BITS: RangeInclusive<u32> = 5..=18;
/// Another core held the line modified.
const SNOOP_HITM_BIT: u32 = 23;
const TLB_MISS_BIT: u32 = 28;
/// The page tables were walked.
const TLB_WALKER_BIT: u32 = 31;
const LEVEL_NUMBER_BITS: RangeInclusive<u32> = 33..=36;
const REMOTE_BIT: u32 = 37;
/// Another core passed the line on.
const SNOOP_FORWARDED_BIT: u32 = 38;
const HOPS_BITS: RangeInclusive<u32> = 43..=45;

const FLAG_MISS: u64 = 0x4;
const FLAG_L1: u64 = 0x8;
/// The line was already on its way, in a line fill buffer.
const FLAG_LFB: u64 = 0x10;
const FLAG_L2: u64 = 0x20;
const FLAG_L3: u64 = 0x40;
const FLAG_LOCAL_RAM: u64 = 0x80;
/// These two flags stand for one hop and for two.
const FLAGS_REMOTE_RAM: u64 = 0x300;
const FLAG_CACHE_ONE_HOP: u64 = 0x400;
const FLAG_CACHE_TWO_HOPS: u64 = 0x800;

const NUMBER_UNSET: u64 = 0x0;
const NUMBER_L1: u64 = 0x1;
const NUMBER_L2: u64 = 0x2;
const NUMBER_L3: u64 = 0x3;
const NUMBER_L4: u64 = 0x4;
const NUMBER_L2_MISS_BUFFER: u64 = 0x5;
const NUMBER_L0: u64 = 0x7;
const NUMBER_CXL: u64 = 0x9;
const NUMBER_ANY_CACHE: u64 = 0xb;
const NUMBER_LFB: u64 = 0xc;
const NUMBER_RAM: u64 = 0xd;
const NUMBER_PMEM: u64 = 0xe;
const NUMBER_UNKNOWN: u64 = 0xf;

const HOPS_SAME_NODE: u64 = 1;

/// Decodes a sample's data source. `latency` is the cycles that the access took, or 0 if unknown.
pub fn classify(source: u64, latency: u32) -> MemoryOperation {
    MemoryOperation {
        is_load: is_set(source, LOAD_BIT),
        is_store: is_set(source, STORE_BIT),
        measured: HardwareDetail {
            level: level(source),
            latency_cycles: (latency != 0).then_some(latency),
            hitm: is_set(source, SNOOP_HITM_BIT),
            tlb_miss: is_set(source, TLB_MISS_BIT) || is_set(source, TLB_WALKER_BIT),
        },
    }
}

/// Returns what served the access. The order of the tests is what reconciles the drivers.
fn level(source: u64) -> MemoryLevel {
    let flags = bit_field(source, LEVEL_FLAG_BITS);
    let number = bit_field(source, LEVEL_NUMBER_BITS);
    let is_remote = is_set(source, REMOTE_BIT);
    let has = |flag: u64| flags & flag != 0;

    // The level that is named is then the one that was missed.
    if has(FLAG_MISS) {
        return MemoryLevel::Other;
    }
    if number == NUMBER_CXL {
        return MemoryLevel::Cxl;
    }
    if number == NUMBER_PMEM {
        return MemoryLevel::Pmem;
    }
    if has(FLAGS_REMOTE_RAM) {
        return MemoryLevel::RemoteDram;
    }
    if has(FLAG_LOCAL_RAM) || number == NUMBER_RAM {
        let is_from_a_cache = is_set(source, SNOOP_HITM_BIT) || is_set(source, SNOOP_FORWARDED_BIT);
        return if !is_remote {
            MemoryLevel::LocalDram
        } else if is_from_a_cache {
            MemoryLevel::RemoteCache
        } else {
            MemoryLevel::RemoteDram
        };
    }

    // AMD sets the remote bit for another core complex of the same node.
    let is_on_another_node = is_remote && bit_field(source, HOPS_BITS) != HOPS_SAME_NODE;
    if has(FLAG_CACHE_TWO_HOPS) || is_on_another_node {
        return MemoryLevel::RemoteCache;
    }
    if has(FLAG_CACHE_ONE_HOP) {
        return MemoryLevel::L3;
    }

    match number {
        NUMBER_L0 | NUMBER_L1 => MemoryLevel::L1,
        NUMBER_L2 => MemoryLevel::L2,
        NUMBER_L3 | NUMBER_L4 | NUMBER_ANY_CACHE => MemoryLevel::L3,
        NUMBER_LFB | NUMBER_L2_MISS_BUFFER => MemoryLevel::Lfb,
        NUMBER_UNSET | NUMBER_UNKNOWN => cache_level_by_flag(flags),
        _ => MemoryLevel::Other,
    }
}

fn cache_level_by_flag(flags: u64) -> MemoryLevel {
    if flags & FLAG_L1 != 0 {
        MemoryLevel::L1
    } else if flags & FLAG_LFB != 0 {
        MemoryLevel::Lfb
    } else if flags & FLAG_L2 != 0 {
        MemoryLevel::L2
    } else if flags & FLAG_L3 != 0 {
        MemoryLevel::L3
    } else {
        MemoryLevel::Other
    }
}
