//! Maps the *rings*: the buffers, one for each CPU, into which the kernel writes perf records.
//!
//! An inherited event can be mapped only if it is tied to a CPU. So each CPU has one event that
//! owns a ring, and its other events write to that ring too.

use crate::sys;
use crate::sys::perf::{PerfEvent, PerfRing};
use memprof_trace::CpuId;
use std::collections::BTreeMap;
use std::io;

/// The rings of all CPUs together take at most this much.
const ALL_RINGS_BYTES: usize = 256 << 20;
/// This is room for a few samples with their stacks.
const SMALLEST_RING_PAGES: usize = 8;

/// How large each ring should be, if the limits allow it.
#[derive(Clone, Copy)]
pub enum RingSize {
    /// It is enough for samples of accesses, and for page faults without their stacks.
    Ordinary,
    /// It is enough for every fault's stack, of which a thread can write two gigabytes a second.
    Large,
}

impl RingSize {
    fn bytes(self) -> usize {
        match self {
            RingSize::Ordinary => 4 << 20,
            RingSize::Large => 64 << 20,
        }
    }
}

/// The ring of each CPU.
#[derive(Default)]
pub struct CpuRings {
    rings: Vec<PerfRing>,
    owners: BTreeMap<CpuId, PerfEvent>,
}

impl CpuRings {
    /// Maps a ring for each CPU's event. The error is a message for the user.
    ///
    /// Rings count as locked memory, so this takes the largest size at which every CPU gets one.
    pub fn map(owners: BTreeMap<CpuId, PerfEvent>, size: RingSize) -> Result<CpuRings, String> {
        let count = owners.len();
        let smallest_bytes = SMALLEST_RING_PAGES * sys::page_size().bytes() as usize;
        // The kernel demands that a ring's size be a power of two.
        let fair_share_bytes = ALL_RINGS_BYTES / count.next_power_of_two();

        let mut bytes = size.bytes().min(fair_share_bytes);
        while bytes >= smallest_bytes {
            let kib = bytes / 1024;
            match map_each(&owners, bytes) {
                Ok(rings) => {
                    log::info!("mapped a ring of {kib} KiB for each of {count} CPUs");
                    return Ok(CpuRings { rings, owners });
                }
                Err(error) => log::info!("cannot map {count} rings of {kib} KiB: {error}"),
            }
            bytes /= 2;
        }

        let reason = "the sample buffers could not be locked in memory; \
                      raise `ulimit -l` or kernel.perf_event_mlock_kb";
        Err(reason.into())
    }

    /// Sends the records of an event on `cpu` to that CPU's ring, if it has one.
    pub fn connect(&self, cpu: CpuId, event: &PerfEvent) -> io::Result<()> {
        match self.owners.get(&cpu) {
            Some(owner) => event.write_to_ring_of(owner),
            None => Ok(()),
        }
    }

    /// Returns the rings, in the order of their CPUs.
    pub fn each_mut(&mut self) -> &mut [PerfRing] {
        &mut self.rings
    }
}

fn map_each(owners: &BTreeMap<CpuId, PerfEvent>, bytes: usize) -> io::Result<Vec<PerfRing>> {
    owners
        .values()
        .map(|owner| PerfRing::map(owner, bytes))
        .collect()
}
