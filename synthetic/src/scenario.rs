//! The description of a synthetic run.

use crate::machine::SyntheticMachine;
use memprof_trace::{CpuId, NodeId};

/// A made-up program on a made-up machine.
///
/// The program is one process. Its main thread allocates every object, and then it runs its phases
/// in order.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// This decides every random choice in playing it out.
    pub seed: u64,
    /// The machine that it runs on.
    pub machine: SyntheticMachine,
    /// How many threads work, the main one included. They are numbered from 0. There must be at
    /// least one for each node with CPUs.
    pub workers: u32,
    /// Where they run. In every case they are spread evenly over the machine.
    pub pinning: Pinning,
    /// The time between two samples of a thread that is at work.
    pub period_ns: u64,
    /// How many more threads exist and never run.
    pub idle_threads: u32,
    /// Its objects. At any time, some worker must have one that it may use.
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

/// Where the workers of a synthetic program run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pinning {
    /// They are pinned to CPUs in order.
    InOrder,
    /// They are pinned to the nodes in turn.
    RoundRobin,
    /// They may run anywhere, and stay where the scheduler first put them.
    Free,
    /// They may run anywhere, and each moves to another node once the pages are placed.
    Wandering,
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
    /// The position of the object whose function touches its pages, if that is not its own.
    pub filled_with: Option<usize>,
    /// The share of its accesses in a parallel phase that are writes, if its use has any.
    pub write_share: f64,
}

/// How the threads use an object in a parallel phase.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ObjectUse {
    /// Each thread reads and writes a block of its own.
    Private,
    /// Each thread reads and writes its own equal part of one block.
    Partitioned,
    /// The same, but the last thread's part is three times as long as the first's.
    UnevenlyPartitioned,
    /// Each thread reads and writes its way through one small chunk after another, picked at
    /// random.
    DynamicChunks,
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
    /// Returns the CPU that a worker runs on while the pages are being placed.
    pub fn first_cpu_of(&self, worker: u32) -> CpuId {
        let nodes = u32::from(self.machine.cpu_nodes);
        match self.pinning {
            Pinning::InOrder => self.cpu_at(worker),
            Pinning::RoundRobin => {
                let cpus = self.machine.cpus_in_a_node;
                CpuId(worker % nodes * cpus + worker / nodes % cpus)
            }
            Pinning::Free | Pinning::Wandering => self.cpu_at(self.scrambled(worker)),
        }
    }

    /// Returns the CPU that a worker runs on in the phases.
    pub fn cpu_of(&self, worker: u32) -> CpuId {
        let first = self.first_cpu_of(worker);
        if self.pinning != Pinning::Wandering {
            return first;
        }
        let half_the_nodes = u32::from(self.machine.cpu_nodes) / 2;
        CpuId((first.0 + half_the_nodes * self.machine.cpus_in_a_node) % self.machine.cpus())
    }

    /// Returns the node that a worker runs on in the phases.
    pub fn node_of(&self, worker: u32) -> NodeId {
        self.machine.node_of(self.cpu_of(worker))
    }

    /// Returns the CPUs that a worker is allowed to run on.
    pub fn allowed_cpus(&self, worker: u32) -> Vec<CpuId> {
        match self.pinning {
            Pinning::InOrder | Pinning::RoundRobin => vec![self.cpu_of(worker)],
            Pinning::Free | Pinning::Wandering => (0..self.machine.cpus()).map(CpuId).collect(),
        }
    }

    /// Puts the workers in another order, in which the main thread is still the first.
    pub(crate) fn scrambled(&self, worker: u32) -> u32 {
        // This is a prime that no count of workers is a multiple of.
        const STRIDE: u64 = 2_654_435_761;
        (u64::from(worker) * STRIDE % u64::from(self.workers)) as u32
    }

    fn cpu_at(&self, rank: u32) -> CpuId {
        let cpu = u64::from(rank) * u64::from(self.machine.cpus()) / u64::from(self.workers);
        CpuId(cpu as u32)
    }
}
