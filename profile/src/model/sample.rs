//! A sample that a profile has kept, and the block that it fell on.

use super::index::ObjectIndex;
use memprof_trace::sample::{AddressEvidence, HardwareDetail};
use memprof_trace::topology::Locality;
use memprof_trace::{Address, CpuId, NodeId, ProcessId, StackId, ThreadId, Time};
use std::num::NonZero;

/// One access to a known object.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// When it was made.
    pub time: Time,
    /// How many samples of the full rate this one stands for. It is 1 unless the recorder lowered
    /// its rate, or the run had too many samples to keep them all.
    pub weight: u64,
    /// The thread that made it.
    pub thread: ThreadId,
    /// The thread's CPU, unless the source does not say.
    pub cpu: Option<CpuId>,
    /// That CPU's node.
    pub cpu_node: Option<NodeId>,
    /// The thread's call stack.
    pub stack: StackId,
    /// The position in [`super::Profile::instances`] of the block that it fell on.
    pub instance: u32,
    /// The address that was read or written.
    pub address: Address,
    /// This is false for a gather or scatter, whose address is only the array's base.
    pub is_exact: bool,
    /// It was a store.
    pub write: bool,
    /// What one sample of the run stands for: nanoseconds of CPU time, or hardware events.
    pub period: u64,
    /// How the address is known.
    pub evidence: AddressEvidence,
    /// The node of its page, if that is known.
    pub page_node: Option<NodeId>,
    /// Where the memory was, seen from the CPU.
    pub locality: Locality,
    /// The locality by which cost is reckoned. It is `locality`, except that high-bandwidth memory
    /// does not count as a slow tier: the nearest is local, and the rest remote.
    pub locality_for_cost: Locality,
    /// The fault that placed its page, if that was seen.
    pub first_touch: Option<FirstTouch>,
    /// The position in [`super::Profile::typed_accesses`] of what its instruction reaches into.
    pub typed_access: TypedAccessIndex,
}

/// A position in [`super::Profile::typed_accesses`], or none, in the room of one number.
#[derive(Clone, Copy, Debug, Default)]
pub struct TypedAccessIndex(Option<NonZero<u32>>);

impl TypedAccessIndex {
    pub(crate) fn at(position: usize) -> TypedAccessIndex {
        TypedAccessIndex(NonZero::new(position as u32 + 1))
    }

    pub(crate) fn position(self) -> Option<usize> {
        Some(self.0?.get() as usize - 1)
    }
}

impl Sample {
    /// Returns the nanoseconds stalled, or the cycles of latency, that it stands for.
    #[inline]
    pub fn waiting(&self) -> u64 {
        let periods = self.period.saturating_mul(self.weight);
        match self.evidence {
            // The timer fired before this access began, so the thread was not waiting for it.
            AddressEvidence::Upcoming => 0,
            AddressEvidence::Stalled => periods,
            AddressEvidence::Hardware(_) => {
                periods.saturating_mul(self.latency_cycles().unwrap_or(0).into())
            }
        }
    }

    /// Tells whether it counts as traffic to memory: no cache is known to have served it, and it is
    /// not one of the stores that are counted apart.
    #[inline]
    pub fn counts_as_memory(&self) -> bool {
        !matches!(self.locality, Locality::Cached | Locality::Store)
    }

    /// Returns how long it took, unless that is unknown or it is a store that is counted apart.
    #[inline]
    pub fn latency_cycles(&self) -> Option<u32> {
        let cycles = self.hardware()?.latency_cycles;
        cycles.filter(|_| self.locality != Locality::Store)
    }

    /// Returns what the CPU measured, if it took the sample itself.
    pub fn hardware(&self) -> Option<HardwareDetail> {
        match self.evidence {
            AddressEvidence::Hardware(detail) => Some(detail),
            AddressEvidence::Stalled | AddressEvidence::Upcoming => None,
        }
    }
}

/// The page fault that gave a page its node.
#[derive(Clone, Copy, Debug)]
pub struct FirstTouch {
    /// The thread that took it.
    pub thread: ThreadId,
    /// That thread's CPU at the time.
    pub cpu: Option<CpuId>,
    /// That CPU's node.
    pub node: Option<NodeId>,
    /// The code that touched the page.
    pub code: StackId,
    /// The position of the object that had the page then, if that was not the sample's own block.
    pub inherited_from: Option<u32>,
    /// It placed a whole huge page.
    pub is_huge: bool,
}

/// One block, mapping or variable.
#[derive(Clone, Copy, Debug, Default)]
pub struct Instance {
    /// The object that it is one of the blocks of.
    pub object: ObjectIndex,
    /// The process in which it was sampled. For shared memory it is the one that mapped it first,
    /// and all addresses are given as they are there.
    pub process: ProcessId,
    /// Its first address.
    pub start: Address,
    /// Its size in bytes.
    pub size: u64,
    /// When it was allocated, or 0 if that was not seen.
    pub born: Time,
    /// The thread that allocated it, if that was seen.
    pub allocating_thread: Option<ThreadId>,
    /// If it is a pool's object or a named range, the position in [`super::Profile::instances`] of
    /// the block that it lies in. Recordings of format 1 do not say.
    pub holder: Option<u32>,
}

impl Instance {
    /// Tells whether it is the stack of `thread`, given that it is a stack. A thread counts as
    /// having allocated its own, and one whose thread is not known is given the benefit of the
    /// doubt.
    pub fn is_stack_of(&self, thread: ThreadId) -> bool {
        self.allocating_thread.is_none_or(|owner| owner == thread)
    }
}
