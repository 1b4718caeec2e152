//! Maps the *rings*: the buffers, one for each CPU, into which the kernel writes perf records.
//!
//! An inherited event can be mapped only if it is tied to a CPU. So each CPU has one event that
//! owns a ring, and its other events write to that ring too.

use crate::sys::perf::{PerfEvent, PerfRing};
use memprof_trace::CpuId;
use std::collections::BTreeMap;
use std::io;

/// This much unread data wakes the reader early, unless the ring is small.
const WAKE_AT_BYTES: usize = 128 << 10;
/// The reader is woken by the time that one part in this many is full.
const PARTS_BEFORE_WAKING: usize = 4;
/// A ring has room for about this many copies of stacks, at least.
const FEWEST_STACKS: usize = 8;

/// The ring of each CPU.
#[derive(Default)]
pub struct CpuRings {
    bytes: usize,
    rings: Vec<PerfRing>,
    owners: BTreeMap<CpuId, PerfEvent>,
}

impl CpuRings {
    /// Starts with no rings. Each that is added will hold `bytes`.
    pub fn of_size(bytes: usize) -> CpuRings {
        CpuRings {
            bytes,
            ..CpuRings::default()
        }
    }

    /// Returns how much each ring holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns how much unread data in a ring is to wake the reader.
    pub fn wake_at_bytes(&self) -> u32 {
        WAKE_AT_BYTES.min(self.bytes / PARTS_BEFORE_WAKING) as u32
    }

    /// Returns how much of its stack a sample may copy.
    pub fn most_stack_bytes(&self) -> u32 {
        (self.bytes / FEWEST_STACKS) as u32
    }

    /// Tells whether a CPU has a ring.
    pub fn has(&self, cpu: CpuId) -> bool {
        self.owners.contains_key(&cpu)
    }

    /// Maps the ring of a CPU, which `owner` is an event on.
    pub fn add(&mut self, cpu: CpuId, owner: PerfEvent) -> io::Result<()> {
        self.rings.push(PerfRing::map(&owner, self.bytes)?);
        self.owners.insert(cpu, owner);
        Ok(())
    }

    /// Sends the records of an event on `cpu` to that CPU's ring, if it has one.
    pub fn connect(&self, cpu: CpuId, event: &PerfEvent) -> io::Result<()> {
        match self.owners.get(&cpu) {
            Some(owner) => event.write_to_ring_of(owner),
            None => Ok(()),
        }
    }

    /// Returns the rings.
    pub fn each_mut(&mut self) -> &mut [PerfRing] {
        &mut self.rings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_ring_wakes_its_reader_long_before_it_is_full() {
        assert_eq!(CpuRings::of_size(32 << 10).wake_at_bytes(), 8 << 10);
        assert_eq!(CpuRings::of_size(4 << 20).wake_at_bytes(), 128 << 10);
    }
}
