//! A sample once the join has found its object. `sample_row.rs` has its stored form.

use super::objects::JoinedInstance;
use crate::sample::{DataAccess, Thinning};
use crate::{CpuId, OriginId, ProcessId, StackId, ThreadId, Time};
use minicbor::{Decode, Encode};

/// One sample of one thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JoinedSample {
    /// When it was taken.
    pub time: Time,
    /// The thread that was running.
    pub thread: ThreadId,
    /// The thread's CPU, unless the source does not say.
    pub cpu: Option<CpuId>,
    /// The thread's call stack.
    pub stack: StackId,
    /// What one sample stands for: nanoseconds of CPU time, or hardware events.
    pub period: u64,
    /// What the thread was doing.
    pub subject: SampleSubject,
    /// How far the rate of samples had been lowered. `period` is that of the full rate.
    pub thinning: Thinning,
}

/// What a sampled thread was doing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "nearly every sample is of data")]
pub enum SampleSubject {
    /// It was reading or writing memory.
    Data {
        /// The access itself.
        data: DataAccess,
        /// The block or mapping at that address, if one is known.
        instance: Option<JoinedInstance>,
        /// The fault that placed the page, if it was seen.
        first_touch: Option<PlacingFault>,
        /// If `instance` is a pool's object or a named range, the block or mapping that it lies in.
        holder: Option<JoinedInstance>,
        /// Where the same memory is in the process that mapped it first, if it can be shared.
        shared: Option<SharedHome>,
    },
    /// No address could be found.
    NoAddress,
    /// It was in a spin-wait, or just back from a system call.
    Waiting,
    /// It was running the profiler's own code.
    Profiler,
}

/// Relates one process's view of shared memory to that of the process which mapped it first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SharedHome {
    /// The process that mapped it first.
    pub process: ProcessId,
    /// Adding this to an address, with wrapping, gives the same place in that process.
    pub shift: u64,
}

/// The page fault that gave a page its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PlacingFault {
    /// The thread that touched the page first.
    #[n(0)]
    pub thread: ThreadId,
    /// That thread's CPU at the time.
    #[n(1)]
    pub cpu: Option<CpuId>,
    /// The code that touched it.
    #[n(2)]
    pub code: StackId,
    /// The block that held the address then, which may since have been freed.
    #[n(3)]
    pub owner: Option<PageOwner>,
    /// It placed a whole huge page.
    #[cbor(n(4), default)]
    pub is_huge: bool,
    /// It may be one of the faults by which the kernel's balancer learns who uses a page that is
    /// there already. The join remembers such a fault, and never gives it to a sample.
    #[cbor(n(5), default)]
    pub may_be_hinting: bool,
    /// Until this time, another thread's fault on the same huge page only lost the race for it.
    /// The join remembers that, and gives it to no sample.
    #[n(6)]
    pub raced_until: Option<Time>,
}

/// Identifies one block among all that have held an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PageOwner {
    /// The source of the block, such as the call stack that allocated it.
    #[n(0)]
    pub origin: OriginId,
    /// When it was allocated.
    #[n(1)]
    pub born: Time,
}

impl From<JoinedInstance> for PageOwner {
    fn from(instance: JoinedInstance) -> PageOwner {
        PageOwner {
            origin: instance.origin,
            born: instance.born,
        }
    }
}
