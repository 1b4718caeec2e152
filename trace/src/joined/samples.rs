//! A sample once the join has found its object.

use super::objects::JoinedInstance;
use crate::sample::DataAccess;
use crate::{CpuId, OriginId, StackId, ThreadId, Time};
use minicbor::{Decode, Encode};

/// One sample of one thread.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct JoinedSample {
    /// When it was taken.
    #[n(0)]
    pub time: Time,
    /// The thread that was running.
    #[n(1)]
    pub thread: ThreadId,
    /// The thread's CPU, unless the source does not say.
    #[n(2)]
    pub cpu: Option<CpuId>,
    /// The thread's call stack.
    #[n(3)]
    pub stack: StackId,
    /// What one sample stands for: nanoseconds of CPU time, or hardware events.
    #[n(4)]
    pub period: u64,
    /// What the thread was doing.
    #[cbor(n(5), decode_with = "crate::tagged::or_default")]
    pub subject: SampleSubject,
}

/// What a sampled thread was doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub enum SampleSubject {
    /// It was reading or writing memory.
    #[n(0)]
    Data {
        /// The access itself.
        #[n(0)]
        data: DataAccess,
        /// The block or mapping at that address, if one is known.
        #[n(1)]
        instance: Option<JoinedInstance>,
        /// The fault that placed the page, if it was seen.
        #[n(2)]
        first_touch: Option<PlacingFault>,
    },
    /// No address could be found.
    #[default]
    #[n(1)]
    NoAddress,
    /// It was in a spin-wait, or just back from a system call.
    #[n(2)]
    Waiting,
    /// It was running the profiler's own code.
    #[n(3)]
    Profiler,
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
}

/// Identifies one block among all that have held an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PageOwner {
    /// The block's origin.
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
