//! The totals that take the place of single allocations, frees and page faults.
//!
//! A site here is one origin (such as one allocating call stack) together with one thread.

use super::objects::ObjectKey;
use crate::sample::{FaultDetail, FaultKind};
use crate::{ModuleId, OriginId, ProcessId, StackId, ThreadId, Time};
use minicbor::{Decode, Encode};

/// Counts of the blocks freed at an age under 1 µs, under 10 µs, and so on to 1 s or more.
pub type Lifetimes = [u64; 8];

/// What happened in one stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Interval {
    /// When the stretch began.
    #[n(0)]
    pub start: Time,
    /// When it ended.
    #[n(1)]
    pub end: Time,
    /// The sites at which anything was allocated or freed.
    #[n(2)]
    pub sites: Vec<SiteActivity>,
    /// The program's page faults.
    #[cbor(n(3), decode_with = "crate::tagged::known_items")]
    pub faults: Vec<FaultCount>,
    /// The size of each heap that changed.
    #[n(4)]
    pub heaps: Vec<HeapLevel>,
    /// The faults that the library took itself, which are not among `faults`.
    #[n(5)]
    pub profiler_faults: u64,
}

/// What became, in one interval, of the blocks that one thread allocates at one origin.
///
/// A free that failed is taken back, perhaps in a later interval, so sums of these must wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct SiteActivity {
    /// Where the blocks come from.
    #[n(0)]
    pub origin: OriginId,
    /// The thread that allocates them, whichever thread frees them.
    #[n(1)]
    pub thread: ThreadId,
    /// How many were allocated.
    #[n(2)]
    pub allocations: u64,
    /// The bytes that were allocated.
    #[n(3)]
    pub bytes: u64,
    /// The bytes that were freed.
    #[n(4)]
    pub freed_bytes: u64,
    /// The ages of the blocks that were freed.
    #[n(5)]
    pub lifetimes: Lifetimes,
    /// The most by which the live bytes were above those at the interval's start.
    #[cbor(n(6), default)]
    pub rise_bytes: u64,
}

impl SiteActivity {
    /// Returns the activity of a site at which nothing has happened.
    pub fn none(origin: OriginId, thread: ThreadId) -> SiteActivity {
        SiteActivity {
            origin,
            thread,
            ..SiteActivity::default()
        }
    }
}

/// What the faults that are counted together have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct FaultSite {
    /// The object that they fell on, if one is known.
    #[n(0)]
    pub object: Option<ObjectKey>,
    /// The thread that took them.
    #[n(1)]
    pub thread: ThreadId,
    /// The code that took them.
    #[n(2)]
    pub stack: StackId,
    /// Whether the count is of faults, or of the call stacks that were taken for some of them. A
    /// fault with a stack is also counted as a minor or a major one.
    #[n(3)]
    pub kind: FaultKind,
    /// What else the kernel said of them.
    #[n(4)]
    pub detail: FaultDetail,
}

/// A number of like faults.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct FaultCount {
    /// What they have in common.
    #[n(0)]
    pub site: FaultSite,
    /// How many there were.
    #[n(1)]
    pub count: u64,
}

/// The live bytes of one process's heap during one interval.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct HeapLevel {
    /// The process in question.
    #[n(0)]
    pub process: ProcessId,
    /// The most that was alive at once.
    #[n(1)]
    pub highest_bytes: u64,
    /// What was alive at the interval's end.
    #[n(2)]
    pub final_bytes: u64,
}

/// What is known of a process once it has ended.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct ProcessEnd {
    /// The process in question.
    #[n(0)]
    pub process: ProcessId,
    /// When it ended.
    #[n(1)]
    pub end: Time,
    /// Its program, and then its arguments.
    #[n(2)]
    pub command: Vec<String>,
    /// The module that is its executable.
    #[n(3)]
    pub executable: Option<ModuleId>,
    /// The library saw its allocations.
    #[n(4)]
    pub tracked: bool,
    /// The CPU time that it used, if it exited in the ordinary way.
    #[n(5)]
    pub usage: Option<Usage>,
    /// When its heap was largest.
    #[n(6)]
    pub peak_time: Time,
    /// What its heap held at that moment.
    #[n(7)]
    pub peak: Vec<SitePeak>,
    /// It was the recording that ended, and the process may live on.
    #[cbor(n(8), default)]
    pub lives_on: bool,
}

/// One site's part of a heap at its largest.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct SitePeak {
    /// Where the blocks came from.
    #[n(0)]
    pub origin: OriginId,
    /// The thread that allocated them.
    #[n(1)]
    pub thread: ThreadId,
    /// The bytes that were alive.
    #[n(2)]
    pub bytes: u64,
}

/// The CPU time that a process used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Usage {
    /// The time spent in its own code.
    #[n(0)]
    pub user_ns: u64,
    /// The time spent in the kernel.
    #[n(1)]
    pub kernel_ns: u64,
}
