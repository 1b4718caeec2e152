//! The `samples` file: what the recorder learnt from the kernel, in time order.

use crate::balancing::{Balancing, PageMove, SystemCounts, Tracepoint};
use crate::topology::Topology;
use crate::{Address, ClockPoint, CpuId, NodeId, Pid, Tid, Time};
use serde::{Deserialize, Serialize};

/// Our name for a mapping in which a thread of a process without the library was seen to have its stack.
pub const THREAD_STACK: &str = "[thread stack]";

/// One frame: every record since the last batch, up to `until`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub until: ClockPoint,
    pub records: Vec<(Time, KernelRecord)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum KernelRecord {
    Note(Note),
    Access(Task, Access),
    Fault(Task, Fault),
    /// A new thread, or a new process if the pids differ.
    Spawn {
        parent: Pid,
        pid: Pid,
        tid: Tid,
    },
    Exec {
        pid: Pid,
        name: String,
    },
    Command {
        pid: Pid,
        arguments: Vec<String>,
    },
    ThreadName {
        pid: Pid,
        tid: Tid,
        name: String,
    },
    /// The CPUs that a thread may now run on.
    Affinity(Task, Vec<CpuId>),
    Gone(Pid),
    /// A mapping as the kernel names it: a path, `[heap]`, `[stack]`, or nothing; or else [`THREAD_STACK`].
    Mapping {
        pid: Pid,
        start: Address,
        length: u64,
        name: String,
    },
    Module(Pid, LoadedModule),
    Balancing(Task, Balancing),
    PageMove(Pid, PageMove),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Option<CpuId>,
}

/// Facts about the whole run, which the join passes on unchanged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Note {
    Setup(Box<Setup>),
    LostSamples(u64),
    /// Something that the user should know, though nothing was lost.
    Warning(String),
    /// Something was lost or cut short.
    Incomplete(String),
    Counters(Vec<CounterReading>),
    System(SystemCounts),
    /// Whether accesses and faults go unsampled from here on.
    Paused(bool),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub host: String,
    pub topology: Topology,
    pub source: Source,
    /// The events that were opened, as their PMU names them.
    pub events: Vec<String>,
    /// Why each better source was passed over.
    pub fallback_reasons: Vec<String>,
    /// Why each counter that the machine has could not be read.
    pub absent_counters: Vec<String>,
    pub frequency: Option<u32>,
    pub records_faults: bool,
    pub numa_balancing: bool,
    pub huge_pages: bool,
    pub rank: Option<u32>,
    /// What the ranks of one job have in common, where the launcher says.
    pub job: Option<String>,
    pub job_size: Option<u32>,
    /// What was attached to, if the program was already running.
    pub attached: Option<String>,
    /// Faults taken inside system calls are recorded too.
    pub records_kernel_faults: bool,
    /// Each that was tried, with the reason if it did not open.
    pub tracepoints: Vec<TracepointAttempt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TracepointAttempt {
    pub tracepoint: Tracepoint,
    pub refusal: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    #[default]
    None,
    Signal,
    Timer,
    Pebs,
    Ibs,
    Import,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Source::None => "none",
            Source::Signal => "signal",
            Source::Timer => "timer",
            Source::Pebs => "pebs",
            Source::Ibs => "ibs",
            Source::Import => "import",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    /// The instruction, then return addresses outward.
    pub stack: Vec<u64>,
    /// What one sample stands for: nanoseconds of CPU time, or hardware events.
    pub period: u64,
    pub outcome: AccessOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AccessOutcome {
    Data(DataAccess),
    NoAddress,
    /// In a spin-wait, or just back from a system call.
    Waiting,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataAccess {
    pub address: Address,
    /// False for a gather or scatter, whose address is only the array's base.
    pub is_exact: bool,
    pub write: bool,
    pub evidence: AddressEvidence,
    /// The page's node, and when the kernel said so.
    pub page_node: Option<PageNode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PageNode {
    pub node: NodeId,
    pub answered_at: Time,
}

/// How the address is known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum AddressEvidence {
    /// A timer fired just as this access finished.
    Stalled,
    /// A timer fired shortly before it.
    Upcoming,
    Hardware(HardwareDetail),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HardwareDetail {
    pub level: MemoryLevel,
    pub latency_cycles: Option<u32>,
    /// Another core held the line modified.
    pub hitm: bool,
    pub tlb_miss: bool,
}

/// What served an access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryLevel {
    L1,
    Lfb,
    L2,
    L3,
    LocalDram,
    RemoteDram,
    RemoteCache,
    Cxl,
    Pmem,
    #[default]
    Other,
}

impl MemoryLevel {
    pub const ALL: [MemoryLevel; 10] = {
        use MemoryLevel::*;
        [
            L1,
            Lfb,
            L2,
            L3,
            LocalDram,
            RemoteDram,
            RemoteCache,
            Cxl,
            Pmem,
            Other,
        ]
    };

    pub fn name(self) -> &'static str {
        [
            "l1",
            "lfb",
            "l2",
            "l3",
            "local_dram",
            "remote_dram",
            "remote_cache",
            "cxl",
            "pmem",
            "other",
        ][self as usize]
    }

    /// Whether the access stayed within the caches of the CPU's own node.
    pub fn is_near_cache(self) -> bool {
        self <= MemoryLevel::L3
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub address: Address,
    pub kind: FaultKind,
    /// The program's instruction, then any return addresses outward.
    pub stack: Vec<u64>,
    pub detail: FaultDetail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FaultDetail {
    /// It was taken inside a system call.
    pub in_kernel: bool,
    /// The size of the page that it left there, as a power of two.
    pub page_power: Option<u8>,
    /// Its nanoseconds, rounded down to a power of two.
    pub latency_power: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FaultKind {
    Minor,
    Major,
    /// The call stack of a fault that is counted by a record of its own. It stands for `period` faults.
    Stack {
        period: u32,
    },
}

/// An ELF file's identity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    pub path: String,
    pub build_id: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadedModule {
    pub module: Module,
    pub start: Address,
    pub end: Address,
    /// A run-time address minus the address in the file's own tables.
    pub bias: u64,
}

/// How far one counter advanced in the interval that ends at the note's time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CounterReading {
    pub name: String,
    /// Set for a counter that sees the whole socket and not only the program.
    pub socket: Option<u32>,
    pub interval_ns: u64,
    /// `None` if the counter was never on the hardware in this interval.
    pub value: Option<u64>,
    /// It shared the hardware with others, and the value is scaled up.
    pub scaled: bool,
}
