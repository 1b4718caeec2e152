//! One sample of a running thread, and the memory access that it caught.

use crate::{Address, NodeId, Time};
use minicbor::{Decode, Encode};
use serde::Serialize;

/// One sample, before it is known which object it fell on.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Access {
    /// The address of the instruction, and then the return addresses outward.
    #[n(0)]
    pub stack: Vec<u64>,
    /// What one sample stands for: nanoseconds of CPU time, or hardware events.
    #[n(1)]
    pub period: u64,
    /// What the thread was doing with memory.
    #[cbor(n(2), decode_with = "crate::tagged::or_default")]
    pub outcome: AccessOutcome,
    /// The outermost frame of `stack`, if it is so large that the copy of the stack ended in it.
    #[n(3)]
    pub large_frame: Option<LargeFrame>,
    /// How far the rate of samples had been lowered. `period` is that of the full rate.
    #[cbor(n(4), default)]
    pub thinning: Thinning,
}

/// How many times the recorder had halved the rate of samples. The default is the full rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Thinning(#[n(0)] pub u8);

impl Thinning {
    /// The rate is never lowered further than this.
    pub const MOST: Thinning = Thinning(16);

    /// Returns how many samples of the full rate one sample stands for.
    #[inline]
    pub fn weight(self) -> u64 {
        1 << self.min(Thinning::MOST).0
    }
}

/// Where a stack frame lies that has room for arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct LargeFrame {
    /// The address just above it.
    #[n(0)]
    pub top: u64,
    /// The stack pointer of its function.
    #[n(1)]
    pub stack_pointer: u64,
    /// The frame pointer of its function, if that keeps one.
    #[n(2)]
    pub frame_pointer: u64,
}

/// Whether a sample caught a memory access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub enum AccessOutcome {
    /// It did.
    #[n(0)]
    Data(#[n(0)] DataAccess),
    /// No address could be found.
    #[default]
    #[n(1)]
    NoAddress,
    /// The thread was in a spin-wait, or just back from a system call.
    #[n(2)]
    Waiting,
    /// The thread was in a spin-wait that reads this address.
    #[n(3)]
    Spinning(#[n(0)] Address),
}

/// A load or a store.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct DataAccess {
    /// The address that was read or written.
    #[n(0)]
    pub address: Address,
    /// This is false for a gather or scatter, whose address is only the array's base.
    #[n(1)]
    pub is_exact: bool,
    /// It was a store.
    #[n(2)]
    pub write: bool,
    /// How the address is known.
    #[n(3)]
    pub evidence: AddressEvidence,
    /// Where the page was, if the kernel was asked and could say.
    #[n(4)]
    pub page_node: Option<PageNode>,
}

/// The kernel's answer to where a page is.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct PageNode {
    /// The node that held the page.
    #[n(0)]
    pub node: NodeId,
    /// When the kernel said so, which is usually a little after the access.
    #[n(1)]
    pub answered_at: Time,
}

/// How a sample's address is known.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub enum AddressEvidence {
    /// A timer fired just as this access finished, so the thread was likely waiting for it.
    #[n(0)]
    Stalled,
    /// A timer fired shortly before this access.
    #[n(1)]
    Upcoming,
    /// The CPU itself sampled the access.
    #[n(2)]
    Hardware(#[n(0)] HardwareDetail),
}

/// What the CPU measured of an access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct HardwareDetail {
    /// What served it.
    #[cbor(n(0), decode_with = "crate::tagged::or_default")]
    pub level: MemoryLevel,
    /// How long it took, where the CPU says.
    #[n(1)]
    pub latency_cycles: Option<u32>,
    /// Another core held the cache line, and had modified it.
    #[n(2)]
    pub hitm: bool,
    /// The address's translation was not cached.
    #[n(3)]
    pub tlb_miss: bool,
}

/// What served an access, from the nearest to the farthest.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Encode, Decode,
)]
#[serde(rename_all = "snake_case")]
#[cbor(index_only)]
pub enum MemoryLevel {
    /// The first-level cache had it.
    #[n(0)]
    L1,
    /// A line fill buffer had it: the line was already on its way to the first-level cache.
    #[n(1)]
    Lfb,
    /// The second-level cache had it.
    #[n(2)]
    L2,
    /// The third-level cache had it.
    #[n(3)]
    L3,
    /// It came from the DRAM of the CPU's own node.
    #[n(4)]
    LocalDram,
    /// It came from another node's DRAM.
    #[n(5)]
    RemoteDram,
    /// It came from another node's cache.
    #[n(6)]
    RemoteCache,
    /// It came from memory behind a CXL link.
    #[n(7)]
    Cxl,
    /// It came from persistent memory.
    #[n(8)]
    Pmem,
    /// It came from elsewhere, or the CPU did not say.
    #[default]
    #[n(9)]
    Other,
}

impl MemoryLevel {
    /// Every level, in the order of the variants.
    pub const ALL: [MemoryLevel; 10] = [
        MemoryLevel::L1,
        MemoryLevel::Lfb,
        MemoryLevel::L2,
        MemoryLevel::L3,
        MemoryLevel::LocalDram,
        MemoryLevel::RemoteDram,
        MemoryLevel::RemoteCache,
        MemoryLevel::Cxl,
        MemoryLevel::Pmem,
        MemoryLevel::Other,
    ];

    /// Returns the name that reports use.
    pub fn name(self) -> &'static str {
        match self {
            MemoryLevel::L1 => "l1",
            MemoryLevel::Lfb => "lfb",
            MemoryLevel::L2 => "l2",
            MemoryLevel::L3 => "l3",
            MemoryLevel::LocalDram => "local_dram",
            MemoryLevel::RemoteDram => "remote_dram",
            MemoryLevel::RemoteCache => "remote_cache",
            MemoryLevel::Cxl => "cxl",
            MemoryLevel::Pmem => "pmem",
            MemoryLevel::Other => "other",
        }
    }

    /// Tells whether the access stayed within the caches of the CPU's own node.
    pub fn is_near_cache(self) -> bool {
        self <= MemoryLevel::L3
    }
}
