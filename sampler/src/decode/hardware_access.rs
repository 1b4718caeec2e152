//! Reads the access out of a sample that the CPU took itself, whoever made the CPU.

use super::cpu_model::CpuModel;
use super::sample::PerfSample;
use super::{data_source, ibs};
use crate::event_specs::Role;
use memprof_trace::Address;
use memprof_trace::sample::HardwareDetail;

/// One load or store, as the CPU describes it.
#[derive(Clone, Copy, Debug)]
pub struct HardwareAccess {
    /// The address of its instruction.
    pub instruction: u64,
    /// The address of its data, if the CPU gave one.
    pub address: Option<Address>,
    /// Whether it is a store.
    pub write: bool,
    /// What served it, and how long that took.
    pub measured: HardwareDetail,
}

impl HardwareAccess {
    /// Reads a sample of an event with this role. Returns `None` if it is of no access.
    pub(crate) fn of(sample: &PerfSample, role: Role, cpu: Option<CpuModel>) -> Option<Self> {
        let mut instruction = sample.ip;
        let mut address = sample.address;
        let operation = if role == Role::Ibs
            && let Some(tagged) = ibs::decode(&sample.raw, cpu)
        {
            instruction = tagged.ip.unwrap_or(sample.ip);
            address = tagged.address.unwrap_or(0);
            tagged.operation
        } else {
            data_source::classify(sample.data_source.unwrap_or(0), sample.latency)
        };
        // Most of what IBS tags is arithmetic.
        if role == Role::Ibs && !operation.is_load && !operation.is_store {
            return None;
        }

        Some(HardwareAccess {
            instruction,
            address: (address != 0).then_some(Address(address)),
            // Older kernels call some stores loads, so the event is believed before the sample.
            write: match role {
                Role::Load => false,
                Role::Store => true,
                _ => operation.is_store,
            },
            measured: operation.measured,
        })
    }
}
