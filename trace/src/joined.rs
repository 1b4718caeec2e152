//! The `joined` file: accesses with their objects, and allocation totals by site, thread and interval.
//!
//! Modules, stacks, origins, processes and threads are numbered in order of appearance, each before its first use.

use crate::balancing::{Balancing, PageMove};
use crate::sample::{DataAccess, FaultDetail, FaultKind, Module, Note};
use crate::{Address, CpuId, ModuleId, OriginId, Pid, ProcessId, StackId, ThreadId, Tid, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum JoinedRecord {
    Note(Time, Note),
    Module(Module),
    /// A stack that is one frame deeper than `caller`. The first gets id 1.
    Stack {
        caller: StackId,
        location: CodeLocation,
    },
    Origin(Origin),
    Process {
        pid: Pid,
        start: Time,
    },
    ProcessEnd(ProcessEnd),
    Thread {
        process: ProcessId,
        tid: Tid,
        start: Time,
    },
    ThreadName(ThreadId, String),
    Affinity(ThreadId, Vec<CpuId>),
    Sample(JoinedSample),
    Interval(Interval),
    /// The program named the phase that starts here.
    Phase(Time, String),
    /// With the object, if a skipped range is mostly one.
    Balancing(Time, ThreadId, Balancing, Option<Spot>),
    PageMove(Time, PageMove, Spot),
}

/// An object: its origin, and an offset that decides the symbol if that is a module.
pub type Spot = (OriginId, u64);

/// An address inside an instruction: return addresses have had one subtracted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum CodeLocation {
    Module(ModuleId, u64),
    /// Code that is in no file, such as a JIT's.
    Anonymous,
    /// The stack went deeper than the limit.
    Truncated,
}

/// What all the instances of one object have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    pub kind: OriginKind,
    pub stack: StackId,
    /// A file's path, or a name that the program or the kernel gave.
    pub label: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum OriginKind {
    Heap,
    Anonymous,
    File,
    /// Offsets are addresses in the file's own tables; symbols split it into statics and sections.
    Module(ModuleId),
    ThreadLocals,
    Stack,
    Pool,
    SmallBlocks,
    Allocator,
}

/// One block or mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JoinedInstance {
    pub origin: OriginId,
    pub start: Address,
    pub size: u64,
    pub born: Time,
    pub allocator: Option<ThreadId>,
}

/// The page fault that placed a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlacingFault {
    pub thread: ThreadId,
    pub cpu: Option<CpuId>,
    pub code: StackId,
    /// The object that held the address then, and when it was born.
    pub owner: Option<(OriginId, Time)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct JoinedSample {
    pub time: Time,
    pub thread: ThreadId,
    pub cpu: Option<CpuId>,
    pub stack: StackId,
    pub period: u64,
    pub subject: SampleSubject,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SampleSubject {
    Data {
        data: DataAccess,
        instance: Option<JoinedInstance>,
        first_touch: Option<PlacingFault>,
    },
    NoAddress,
    Waiting,
    /// The thread was running the profiler's own code.
    Profiler,
}

/// Blocks freed at an age under 1 µs, under 10 µs, and so on to 1 s or more.
pub type Lifetimes = [u64; 8];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub start: Time,
    pub end: Time,
    pub sites: Vec<SiteActivity>,
    pub faults: Vec<(FaultSite, u64)>,
    pub heaps: Vec<HeapLevel>,
    /// Faults that the library took itself, which are in no site.
    pub profiler_faults: u64,
}

/// What became, in one interval, of the blocks that one thread allocates at one site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SiteActivity {
    pub origin: OriginId,
    pub thread: ThreadId,
    pub allocations: u64,
    pub bytes: u64,
    pub freed_bytes: u64,
    pub lifetimes: Lifetimes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FaultSite {
    pub origin: Option<OriginId>,
    /// The offset, kept only for a module, where it decides the symbol.
    pub module_offset: u64,
    pub thread: ThreadId,
    pub stack: StackId,
    pub kind: FaultKind,
    pub detail: FaultDetail,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeapLevel {
    pub process: ProcessId,
    pub highest_bytes: u64,
    pub final_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessEnd {
    pub process: ProcessId,
    pub end: Time,
    pub command: Vec<String>,
    pub executable: Option<ModuleId>,
    /// Whether the library saw this process's allocations.
    pub tracked: bool,
    pub usage: Option<Usage>,
    pub peak_time: Time,
    /// Each heap site's live bytes when the heap was largest.
    pub peak: Vec<(OriginId, ThreadId, u64)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub user_ns: u64,
    pub kernel_ns: u64,
}
