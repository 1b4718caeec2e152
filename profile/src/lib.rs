//! A profile: one or more recordings, with names, ready to analyse. Times count from a recording's start.

mod build;
mod code;
mod filter;
mod kernel;
mod live;
mod locality;
mod naming;
mod objects;
mod planning;
mod raw;

pub use code::{Code, Frame, FrameId};
pub use filter::Filter;
pub use kernel::{FaultStack, Faults, Kernel};
pub use live::LiveProfile;
pub use naming::short_function;
pub use planning::{Call, Footprint, MachineSite};
pub use raw::read_setup;

use memprof_trace::folder::Folder;
use memprof_trace::joined::{Lifetimes, Usage};
use memprof_trace::sample::{AddressEvidence, CounterReading, HardwareDetail, Setup};
use memprof_trace::topology::Locality;
use memprof_trace::{Address, CpuId, NodeId, Pid, ProcessId, Result, StackId, ThreadId, Tid, Time};
use serde::Serialize;

/// An index into [`Profile::objects`].
pub type ObjectIndex = usize;

#[derive(Default)]
pub struct Profile {
    /// One for each recording.
    pub runs: Vec<Run>,
    pub complete: bool,
    pub warnings: Vec<String>,
    pub duration: Time,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    pub code: Code,
    pub objects: Vec<Object>,
    pub instances: Vec<Instance>,
    /// In time order.
    pub samples: Vec<Sample>,
    pub unmatched: Unmatched,
    pub kernel: Kernel,
    pub heap: Vec<HeapPoint>,
    pub phases: Vec<(Time, String)>,
}

#[derive(Default)]
pub struct Run {
    pub setup: Setup,
    pub counters: Vec<(Time, CounterReading)>,
    /// The whole machine's, over the run.
    pub system: Option<memprof_trace::balancing::SystemCounts>,
    /// When neither accesses nor faults were sampled.
    pub pauses: Vec<std::ops::Range<Time>>,
}

#[derive(Default)]
pub struct Process {
    pub run: usize,
    pub pid: Pid,
    pub command: Vec<String>,
    /// The file name of its executable.
    pub program: Option<String>,
    pub start: Time,
    pub end: Time,
    pub usage: Option<Usage>,
    /// Whether its heap blocks were seen.
    pub tracked: bool,
    /// False for one that the filter excludes, or that only forked and went on to exec.
    pub is_listed: bool,
    pub peak_bytes: u64,
    pub peak_time: Time,
}

#[derive(Clone, Default)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: Tid,
    pub name: String,
    pub start: Time,
    /// As last seen; empty if it never was.
    pub allowed_cpus: Vec<CpuId>,
    /// Where it was at each of its samples, whatever their subject.
    pub positions: Vec<Position>,
}

#[derive(Clone, Copy)]
pub struct Position {
    pub time: Time,
    pub cpu: CpuId,
    pub node: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectKind {
    #[default]
    Heap,
    Mmap,
    File,
    Static,
    Stack,
    Binary,
    Pool,
    SmallBlocks,
    Allocator,
}

impl ObjectKind {
    pub const ALL: [ObjectKind; 9] = {
        use ObjectKind::*;
        [
            Heap,
            Mmap,
            File,
            Static,
            Stack,
            Binary,
            Pool,
            SmallBlocks,
            Allocator,
        ]
    };

    pub fn name(self) -> &'static str {
        [
            "heap",
            "mmap",
            "file",
            "static",
            "stack",
            "binary",
            "pool",
            "small-blocks",
            "allocator",
        ][self as usize]
    }
}

#[derive(Clone, Default)]
pub struct Object {
    /// The same in every run of one build.
    pub id: u64,
    pub name: String,
    pub kind: ObjectKind,
    pub stack: StackId,
    /// The frame that it is named for.
    pub site: Option<FrameId>,
    /// `None` for memory whose allocation was not seen.
    pub allocated: Option<Allocated>,
    /// Allocations and bytes in each run, if there are several. Later runs that have none are left out.
    pub by_run: Vec<[u64; 2]>,
    pub faults: Faults,
    /// A static's name in its binary's own symbol table.
    pub symbol: Option<String>,
    /// Only with [`LoadOptions::for_planning`]. The compiler may have made several calls of one line.
    pub machine_sites: Vec<MachineSite>,
    /// Only with [`LoadOptions::for_planning`].
    pub footprint: Option<Box<Footprint>>,
}

#[derive(Clone, Copy, Default)]
pub struct Allocated {
    pub count: u64,
    pub bytes: u64,
    pub unfreed_bytes: u64,
    /// Alive when its process's heap was largest.
    pub peak_bytes: u64,
    pub lifetimes: Lifetimes,
}

impl Object {
    pub fn id_text(&self) -> String {
        format!("{:012x}", self.id >> 16)
    }
}

/// One block, mapping or variable that was sampled.
#[derive(Clone, Copy, Default)]
pub struct Instance {
    pub object: ObjectIndex,
    pub process: ProcessId,
    pub start: Address,
    pub size: u64,
    pub born: Time,
    pub allocator: Option<ThreadId>,
}

/// An access to a known object.
#[derive(Clone, Copy)]
pub struct Sample {
    pub time: Time,
    pub thread: ThreadId,
    pub cpu: Option<CpuId>,
    pub cpu_node: Option<NodeId>,
    pub stack: StackId,
    pub instance: u32,
    pub address: Address,
    pub is_exact: bool,
    pub write: bool,
    pub period: u64,
    pub evidence: AddressEvidence,
    pub page_node: Option<NodeId>,
    pub locality: Locality,
    /// The same, except that high-bandwidth memory is no slow tier: the nearest is local, and the rest remote.
    pub locality_for_cost: Locality,
    pub first_touch: Option<FirstTouch>,
}

#[derive(Clone, Copy)]
pub struct FirstTouch {
    pub thread: ThreadId,
    pub cpu: Option<CpuId>,
    pub node: Option<NodeId>,
    pub code: StackId,
    /// The object that had the page then, if that was not this block.
    pub inherited_from: Option<u32>,
}

impl Sample {
    pub fn measured(&self) -> Option<HardwareDetail> {
        if let AddressEvidence::Hardware(measured) = self.evidence {
            Some(measured)
        } else {
            None
        }
    }
}

/// Samples that belong to no object.
#[derive(Clone, Default)]
pub struct Unmatched {
    pub unattributed: u64,
    pub no_address: u64,
    pub waiting: u64,
    pub profiler: u64,
    pub lost: u64,
    /// What the hardware said of the unattributed ones.
    pub measured: Vec<HardwareDetail>,
}

#[derive(Clone, Copy)]
pub struct HeapPoint {
    pub time: Time,
    pub process: ProcessId,
    pub highest_bytes: u64,
    pub final_bytes: u64,
}

#[derive(Default)]
pub struct LoadOptions {
    pub filter: Filter,
    /// More functions to look past when naming a site.
    pub allocation_functions: Vec<String>,
    /// Also work out what only a placement plan needs.
    pub for_planning: bool,
    /// Use only the names that the recording saved, and open no other file.
    pub saved_names_only: bool,
}

impl Profile {
    /// Reads recordings and merges their objects by site.
    pub fn load(folders: &[Folder], options: &LoadOptions) -> Result<Profile> {
        let mut builder = build::Builder::new(options, folders.len());
        for group in folders.chunks(std::thread::available_parallelism().map_or(1, usize::from)) {
            std::thread::scope(|scope| {
                let others: Vec<_> = group[1..]
                    .iter()
                    .map(|folder| scope.spawn(|| raw::Raw::read(folder, options)))
                    .collect();
                let joined = others.into_iter().map(|reader| {
                    reader
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                });
                [raw::Raw::read(&group[0], options)]
                    .into_iter()
                    .chain(joined)
                    .try_for_each(|raw| raw.map(|raw| builder.add(&raw)))
            })?;
        }
        Ok(builder.finish())
    }

    pub fn instance_of(&self, sample: &Sample) -> &Instance {
        &self.instances[sample.instance as usize]
    }

    pub fn process_of(&self, thread: ThreadId) -> &Process {
        &self.processes[self.threads[thread.index()].process.index()]
    }

    pub fn setup_of(&self, thread: ThreadId) -> &Setup {
        &self.runs[self.process_of(thread).run].setup
    }
}
