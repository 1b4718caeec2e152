//! The description of a synthetic run.

use crate::machine::SyntheticMachine;
use memprof_trace::{CpuId, NodeId};

/// A made-up program on a made-up machine.
///
/// The program is one process. Its main thread allocates every object, and then it runs its phases
/// in order. Each thread that is at work is sampled a thousand times a second.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// This decides every random choice in playing it out.
    pub seed: u64,
    /// The machine that it runs on.
    pub machine: SyntheticMachine,
    /// How many threads work, the main one included. They are numbered from 0, and are pinned to
    /// CPUs in that order, evenly over the machine. There must be at least one for each node with
    /// CPUs.
    pub workers: u32,
    /// How many more threads exist and never run.
    pub idle_threads: u32,
    /// Its objects. There must be at least one that every worker may use.
    pub objects: Vec<ObjectSpec>,
    /// Its phases, in order.
    pub phases: Vec<PhaseSpec>,
    /// The share of the samples that catch a thread waiting, and so fall on no object.
    pub waiting_share: f64,
    /// The samples are the CPU's own, with levels and latencies, and not a timer's.
    pub has_hardware_samples: bool,
    /// The page faults that place the objects are reported, as in a real run with perf events.
    pub records_faults: bool,
}

/// One object of a synthetic program: one line that allocates.
#[derive(Clone, Debug)]
pub struct ObjectSpec {
    /// A report names the object `make_NAME (synthetic.c:LINE)`.
    pub name: String,
    /// Its size, or for a private object the size of each thread's block.
    pub bytes: u64,
    /// Its part of the accesses, relative to the other objects'. An object of 0 is never used.
    pub heat: u32,
    /// How the threads use it in a parallel phase.
    pub used: ObjectUse,
    /// Who places its pages.
    pub first_toucher: FirstToucher,
}

/// How the threads use an object in a parallel phase.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ObjectUse {
    /// Each thread reads and writes a block of its own.
    Private,
    /// Each thread reads and writes its own equal part of one block.
    Partitioned,
    /// Only the threads on this node read and write it.
    ByNode(NodeId),
    /// The nodes take turns at it, each for this many nanoseconds.
    InTurns(u64),
    /// All threads read all of it.
    SharedReads,
    /// All threads read and write all of it.
    SharedWrites,
    /// Each thread writes its own eight bytes, next to the others'.
    FalselyShared,
}

/// Who touches an object's pages first, which decides their node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FirstToucher {
    /// The main thread touches them all, so they lie on node 0.
    MainThread,
    /// Each page is touched by the thread that will use it. For an object that has no such thread,
    /// that is the thread whose equal part it would be.
    ItsUser,
    /// The main thread touches them, under a policy that puts them on this node.
    BoundTo(NodeId),
    /// The main thread touches them, under a policy that deals them over the nodes with CPUs.
    Interleaved,
}

/// One stretch of a synthetic run.
#[derive(Clone, Debug)]
pub struct PhaseSpec {
    /// The name of the function that does its work.
    pub name: String,
    /// What is done in it.
    pub work: PhaseWork,
    /// Exactly how many samples it has.
    pub samples: u64,
}

/// What is done in a phase.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PhaseWork {
    /// The main thread alone writes the objects that it touches first.
    SerialFill,
    /// All workers use each object as its [`ObjectUse`] says.
    Parallel {
        /// The share of the accesses to private and partitioned objects that go to another thread's
        /// part, as they do when work is stolen.
        stolen_share: f64,
    },
    /// The main thread alone reads everything.
    SerialCheck,
}

impl Scenario {
    /// Returns the CPU that a worker is pinned to.
    pub fn cpu_of(&self, worker: u32) -> CpuId {
        let cpu = u64::from(worker) * u64::from(self.machine.cpus()) / u64::from(self.workers);
        CpuId(cpu as u32)
    }

    /// Returns the node that a worker runs on.
    pub fn node_of(&self, worker: u32) -> NodeId {
        self.machine.node_of(self.cpu_of(worker))
    }
}
