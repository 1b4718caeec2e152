//! `perf_mem_data_src`. It has an old set of level flags and a newer level number, and drivers have filled them in
//! ways that disagree, so neither is enough alone.

use super::Operation;
use memprof_trace::sample::{HardwareDetail, MemoryLevel};

const OP_LOAD: u64 = 0x2;
const OP_STORE: u64 = 0x4;

const MISS: u64 = 0x4;
const L1: u64 = 0x8;
const LFB: u64 = 0x10;
const L2: u64 = 0x20;
const L3: u64 = 0x40;
const LOCAL_RAM: u64 = 0x80;
const REMOTE_RAM: u64 = 0x300;
const CACHE_ONE_HOP: u64 = 0x400;
const CACHE_TWO_HOPS: u64 = 0x800;

const NUMBER_CXL: u64 = 0x9;
const NUMBER_ANY_CACHE: u64 = 0xb;
const NUMBER_LFB: u64 = 0xc;
const NUMBER_RAM: u64 = 0xd;
const NUMBER_PMEM: u64 = 0xe;
const NUMBER_UNKNOWN: u64 = 0xf;

const HOPS_SAME_NODE: u64 = 1;
const SNOOP_HITM: u64 = 0x10;
const TLB_MISS: u64 = 0x4;
const TLB_WALKER: u64 = 0x20;

pub fn classify(source: u64, latency: u32) -> Operation {
    let bits = |first: u32, count: u32| source >> first & ((1 << count) - 1);
    let (flags, number, hops) = (bits(5, 14), bits(33, 4), bits(43, 3));
    let (hitm, is_remote, forwarded) = (
        bits(19, 5) & SNOOP_HITM != 0,
        bits(37, 1) == 1,
        bits(38, 1) == 1,
    );
    let has = |flag: u64| flags & flag != 0;
    let level = match number {
        _ if has(MISS) => MemoryLevel::Other,
        NUMBER_CXL => MemoryLevel::Cxl,
        NUMBER_PMEM => MemoryLevel::Pmem,
        _ if has(REMOTE_RAM) => MemoryLevel::RemoteDram,
        _ if has(LOCAL_RAM) || number == NUMBER_RAM => match (is_remote, hitm || forwarded) {
            (false, _) => MemoryLevel::LocalDram,
            (true, false) => MemoryLevel::RemoteDram,
            (true, true) => MemoryLevel::RemoteCache,
        },
        // AMD sets the remote bit for another core complex of the same node.
        _ if has(CACHE_TWO_HOPS) || is_remote && hops != HOPS_SAME_NODE => MemoryLevel::RemoteCache,
        _ if has(CACHE_ONE_HOP) => MemoryLevel::L3,
        // 7 is a cache before L1, 5 is L2's miss buffer, and 4 is a cache after L3.
        1 | 7 => MemoryLevel::L1,
        2 => MemoryLevel::L2,
        3 | 4 | NUMBER_ANY_CACHE => MemoryLevel::L3,
        5 | NUMBER_LFB => MemoryLevel::Lfb,
        0 | NUMBER_UNKNOWN => {
            let by_flag = [
                (L1, MemoryLevel::L1),
                (LFB, MemoryLevel::Lfb),
                (L2, MemoryLevel::L2),
                (L3, MemoryLevel::L3),
            ];
            by_flag
                .into_iter()
                .find(|(flag, _)| has(*flag))
                .map_or(MemoryLevel::Other, |(_, level)| level)
        }
        _ => MemoryLevel::Other,
    };
    let tlb_miss = bits(26, 7) & (TLB_MISS | TLB_WALKER) != 0;
    let measured = HardwareDetail {
        level,
        latency_cycles: (latency != 0).then_some(latency),
        hitm,
        tlb_miss,
    };
    Operation {
        is_load: source & OP_LOAD != 0,
        is_store: source & OP_STORE != 0,
        measured,
    }
}
