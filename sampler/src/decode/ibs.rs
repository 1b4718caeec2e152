//! Decodes the registers of a sample from AMD's instruction-based sampling (IBS), which tags one
//! operation of any kind and reports all that happened to it.

use super::bits::{bit_field, is_set};
use super::bytes::FieldReader;
use super::cpu_model::CpuModel;
use super::operation::MemoryOperation;
use memprof_trace::sample::{HardwareDetail, MemoryLevel};
use std::ops::RangeInclusive;

/// A CPU with this capability numbers its data sources as Zen 4 does.
const CAPABILITY_ZEN4: u32 = 1 << 11;

// This is a bit of the register `IbsOpData`.
const IP_INVALID_BIT: u32 = 38;

// These are bits of the register `IbsOpData2`.
const SOURCE_LOW_BITS: RangeInclusive<u32> = 0..=2;
const REMOTE_NODE_BIT: u32 = 4;
/// This is clear if the cache that served a load held the line modified.
const HIT_STATE_BIT: u32 = 5;
const SOURCE_HIGH_BITS: RangeInclusive<u32> = 6..=7;

// These are bits of the register `IbsOpData3`.
const LOAD_BIT: u32 = 0;
const STORE_BIT: u32 = 1;
const L1_TLB_MISS_BIT: u32 = 2;
const L2_TLB_MISS_BIT: u32 = 3;
const L1_MISS_BIT: u32 = 7;
const UNCACHED_BIT: u32 = 14;
/// The line was already on its way for another miss.
const JOINED_A_MISS_BIT: u32 = 16;
const ADDRESS_VALID_BIT: u32 = 17;
const L2_MISS_BIT: u32 = 20;
const PREFETCH_BIT: u32 = 21;
const MISS_LATENCY_BITS: RangeInclusive<u32> = 32..=47;

// These are the data sources. A core complex is a group of cores that share an L3 cache.
const SOURCE_CACHE_IN_NODE: u64 = 2;
const SOURCE_DRAM: u64 = 3;
const BEFORE_ZEN4_SOURCE_REMOTE_CACHE: u64 = 4;
const ZEN4_SOURCE_OWN_COMPLEX: u64 = 1;
const ZEN4_SOURCE_FAR_COMPLEX: u64 = 5;
const ZEN4_SOURCE_PERSISTENT_MEMORY: u64 = 6;
const ZEN4_SOURCE_EXTENSION_MEMORY: u64 = 8;

/// What IBS says of one tagged operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IbsSample {
    /// The address of its instruction, if the hardware knows it.
    pub ip: Option<u64>,
    /// The address of its data, if it has one.
    pub address: Option<u64>,
    /// Whether it missed the L1 data cache.
    pub missed_l1: bool,
    /// Whether it was a load or a store, and what served it.
    pub operation: MemoryOperation,
}

/// The registers that describe one operation, by AMD's names for them.
struct OpRegisters {
    is_zen4: bool,
    ip: u64,
    data: u64,
    data2: u64,
    data3: u64,
    address: u64,
}

impl OpRegisters {
    fn read(raw: &[u8]) -> Option<OpRegisters> {
        let mut fields = FieldReader::new(raw);
        let capabilities = fields.u32()?;
        let _control = fields.u64()?;
        Some(OpRegisters {
            is_zen4: capabilities & CAPABILITY_ZEN4 != 0,
            ip: fields.u64()?,
            data: fields.u64()?,
            data2: fields.u64()?,
            data3: fields.u64()?,
            address: fields.u64()?,
        })
    }

    fn level(&self, has_erratum_1293: bool) -> MemoryLevel {
        if is_set(self.data3, UNCACHED_BIT) {
            return MemoryLevel::Other;
        }
        if !is_set(self.data3, L1_MISS_BIT) {
            return MemoryLevel::L1;
        }

        let joined_a_miss = is_set(self.data3, JOINED_A_MISS_BIT);
        let is_garbled = has_erratum_1293 && (joined_a_miss || is_set(self.data3, PREFETCH_BIT));
        if !is_garbled {
            if !is_set(self.data3, L2_MISS_BIT) {
                return MemoryLevel::L2;
            }
            // Only a load has a source beyond L2.
            if is_set(self.data3, LOAD_BIT)
                && let Some(level) = self.level_of_source()
            {
                return level;
            }
        }

        if joined_a_miss {
            MemoryLevel::Lfb
        } else {
            MemoryLevel::Other
        }
    }

    fn source(&self) -> u64 {
        let mut source = bit_field(self.data2, SOURCE_LOW_BITS);
        if self.is_zen4 {
            source += 8 * bit_field(self.data2, SOURCE_HIGH_BITS);
        }
        source
    }

    /// Tells whether a cache that served the load is known to have held the line modified.
    fn hit_a_modified_line(&self, cpu: Option<CpuModel>) -> bool {
        let is_valid = self.is_zen4
            || (cpu.is_some_and(CpuModel::tells_hit_state)
                && self.source() == SOURCE_CACHE_IN_NODE);
        is_valid && !is_set(self.data2, HIT_STATE_BIT)
    }

    fn level_of_source(&self) -> Option<MemoryLevel> {
        let level = match self.source() {
            SOURCE_DRAM if is_set(self.data2, REMOTE_NODE_BIT) => MemoryLevel::RemoteDram,
            SOURCE_DRAM => MemoryLevel::LocalDram,
            SOURCE_CACHE_IN_NODE => MemoryLevel::L3,
            BEFORE_ZEN4_SOURCE_REMOTE_CACHE if !self.is_zen4 => MemoryLevel::RemoteCache,
            ZEN4_SOURCE_OWN_COMPLEX if self.is_zen4 => MemoryLevel::L3,
            ZEN4_SOURCE_FAR_COMPLEX if self.is_zen4 => MemoryLevel::RemoteCache,
            ZEN4_SOURCE_PERSISTENT_MEMORY if self.is_zen4 => MemoryLevel::Pmem,
            ZEN4_SOURCE_EXTENSION_MEMORY if self.is_zen4 => MemoryLevel::Cxl,
            _ => return None,
        };
        Some(level)
    }
}

/// Decodes a sample's `RAW` field, which has the CPU's capabilities and then the registers. Returns
/// `None` if it is too short. `cpu` is the kind that took it, if that is known.
pub fn decode(raw: &[u8], cpu: Option<CpuModel>) -> Option<IbsSample> {
    let registers = OpRegisters::read(raw)?;
    let data3 = registers.data3;
    let is_load = is_set(data3, LOAD_BIT);
    let missed_l1 = is_set(data3, L1_MISS_BIT);

    let level = registers.level(cpu.is_some_and(CpuModel::has_erratum_1293));
    let is_from_shared_cache = matches!(level, MemoryLevel::L3 | MemoryLevel::RemoteCache);
    let latency = bit_field(data3, MISS_LATENCY_BITS) as u32;
    let has_latency = is_load && missed_l1 && latency != 0;
    let measured = HardwareDetail {
        level,
        latency_cycles: has_latency.then_some(latency),
        hitm: is_from_shared_cache && registers.hit_a_modified_line(cpu),
        tlb_miss: is_set(data3, L1_TLB_MISS_BIT) && is_set(data3, L2_TLB_MISS_BIT),
    };

    let has_ip = !is_set(registers.data, IP_INVALID_BIT);
    let has_address = is_set(data3, ADDRESS_VALID_BIT);
    Some(IbsSample {
        ip: has_ip.then_some(registers.ip),
        address: has_address.then_some(registers.address),
        missed_l1,
        operation: MemoryOperation {
            is_load,
            is_store: is_set(data3, STORE_BIT),
            measured,
        },
    })
}
