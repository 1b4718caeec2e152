//! The registers of an AMD IBS op sample.

use super::{Bytes, Operation};
use memprof_trace::sample::{HardwareDetail, MemoryLevel};

const CAPABILITY_ZEN4: u32 = 1 << 11;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IbsSample {
    pub ip: Option<u64>,
    pub address: Option<u64>,
    pub missed_l1: bool,
    pub operation: Operation,
}

/// Whether a CPU has erratum 1293, which garbles the source of a prefetch or of a miss that joined another.
pub fn has_erratum_1293(cpuinfo: &str) -> bool {
    let number = |key: &str| {
        cpuinfo.lines().find_map(|line| {
            line.split_once(':')
                .filter(|(name, _)| name.trim() == key)?
                .1
                .trim()
                .parse::<u32>()
                .ok()
        })
    };
    number("cpu family") == Some(0x19) && number("model").is_some_and(|model| model <= 0xf)
}

/// `raw` is a sample's `RAW` field: the capabilities, then the registers.
pub fn decode(raw: &[u8], has_erratum_1293: bool) -> Option<IbsSample> {
    let mut bytes = Bytes(raw);
    let is_zen4 = bytes.u32()? & CAPABILITY_ZEN4 != 0;
    let [_, ip, data, data2, data3, address] = bytes.words(6)?.try_into().ok()?;
    let bit = |register: u64, bit: u32| register >> bit & 1 == 1;
    let (is_load, missed_l1, joined_a_miss) = (bit(data3, 0), bit(data3, 7), bit(data3, 16));
    let source_is_valid = !(has_erratum_1293 && (joined_a_miss || bit(data3, 21)));
    let source = if is_load && source_is_valid {
        data2 & 7 | if is_zen4 { data2 >> 3 & 0x18 } else { 0 }
    } else {
        0
    };
    let level = match (is_zen4, source) {
        _ if bit(data3, 14) => MemoryLevel::Other,
        _ if !missed_l1 => MemoryLevel::L1,
        _ if source_is_valid && !bit(data3, 20) => MemoryLevel::L2,
        (_, 3) if bit(data2, 4) => MemoryLevel::RemoteDram,
        (_, 3) => MemoryLevel::LocalDram,
        (_, 2) | (true, 1) => MemoryLevel::L3,
        (false, 4) | (true, 5) => MemoryLevel::RemoteCache,
        (true, 6) => MemoryLevel::Pmem,
        (true, 8) => MemoryLevel::Cxl,
        _ if joined_a_miss => MemoryLevel::Lfb,
        _ => MemoryLevel::Other,
    };
    let measured = HardwareDetail {
        level,
        latency_cycles: Some((data3 >> 32) as u16 as u32)
            .filter(|&cycles| is_load && missed_l1 && cycles != 0),
        hitm: matches!(level, MemoryLevel::L3 | MemoryLevel::RemoteCache) && !bit(data2, 5),
        tlb_miss: bit(data3, 2) && bit(data3, 3),
    };
    Some(IbsSample {
        ip: (!bit(data, 38)).then_some(ip),
        address: bit(data3, 17).then_some(address),
        missed_l1,
        operation: Operation {
            is_load,
            is_store: bit(data3, 1),
            measured,
        },
    })
}
