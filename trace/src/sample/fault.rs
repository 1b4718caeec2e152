//! One page fault, as the kernel reported it.

use crate::Address;
use minicbor::{Decode, Encode};

/// One page fault, before it is known which object it fell on.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Fault {
    /// The address that was touched.
    #[n(0)]
    pub address: Address,
    /// Whether the record counts a fault, or gives the call stack of some.
    #[n(1)]
    pub kind: FaultKind,
    /// The address of the program's instruction, and then any return addresses outward.
    #[n(2)]
    pub stack: Vec<u64>,
    /// What else the kernel said of it.
    #[n(3)]
    pub detail: FaultDetail,
}

/// The facts of a fault, coarse enough that faults can be counted by them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct FaultDetail {
    /// It was taken inside a system call.
    #[n(0)]
    pub in_kernel: bool,
    /// The size of the page that it left there, as a power of two.
    #[n(1)]
    pub page_power: Option<u8>,
    /// The nanoseconds that it took, as a power of two, rounded down.
    #[n(2)]
    pub latency_power: Option<u8>,
    /// How many faults it stands for, if only some were sampled. Totals are already scaled by this.
    #[n(3)]
    pub stands_for: Option<u32>,
}

impl FaultDetail {
    /// Returns the size of the page that the fault left there, if that is known.
    pub fn page_bytes(self) -> Option<u64> {
        1u64.checked_shl(self.page_power?.into())
    }
}

/// What a record of a fault stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum FaultKind {
    /// One fault that needed no disk.
    #[n(0)]
    Minor,
    /// One fault that waited for a disk.
    #[n(1)]
    Major,
    /// The call stack of a fault that is counted by a record of its own. Stacks are costly, so
    /// only some faults get one.
    #[n(2)]
    Stack {
        /// How many faults this stack stands for.
        #[n(0)]
        period: u32,
    },
}

impl FaultKind {
    /// Tells whether the record counts a fault, and is not only the call stack of one.
    pub fn is_counted(self) -> bool {
        matches!(self, FaultKind::Minor | FaultKind::Major)
    }
}
