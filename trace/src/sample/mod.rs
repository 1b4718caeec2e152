//! The `samples` file: what the recorder learnt from the kernel, in time order.

mod access;
mod census;
mod fault;
mod note;

use crate::backing::Backing;
use crate::policy::Surroundings;
pub use access::{
    Access, AccessOutcome, AddressEvidence, DataAccess, HardwareDetail, LargeFrame, MemoryLevel,
    PageNode, Thinning,
};
pub use census::{Census, MappingCensus, Probe};
pub use fault::{Fault, FaultDetail, FaultKind};
pub use note::{CounterReading, Note, Setup, Source, TracepointAttempt, describe_lost_records};

use crate::balancing::{Balancing, PageMove};
use crate::{Address, ClockPoint, CpuId, Pid, Tid, Time};
use minicbor::{Decode, Encode};

/// Our name for a mapping in which a thread was seen to have its stack. It is needed only for a
/// process without the preloaded library, since the library reports threads' stacks itself.
pub const THREAD_STACK: &str = "[thread stack]";

/// Our name for a mapping of the preloaded library or its log, which is no object of the program's.
pub const OWN_MEMORY: &str = "[memprof]";

/// Tells whether a path is that of the preloaded library.
pub fn is_our_library(path: &str) -> bool {
    file_name(path).starts_with("libmemprof")
}

/// One frame of the file: every record since the previous batch.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Batch {
    /// The moment up to which the batch is complete.
    #[n(0)]
    pub until: ClockPoint,
    /// The records, each with its time.
    #[cbor(n(1), decode_with = "crate::tagged::known_items")]
    pub records: Vec<(Time, KernelRecord)>,
}

/// One thing that the recorder learnt.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum KernelRecord {
    /// A fact about the whole run.
    #[n(0)]
    Note(#[n(0)] Note),
    /// A thread was sampled.
    #[n(1)]
    Access(#[n(0)] Task, #[n(1)] Access),
    /// A thread took a page fault.
    #[n(2)]
    Fault(#[n(0)] Task, #[n(1)] Fault),
    /// A new thread began, or a new process if the two pids differ.
    #[n(3)]
    Spawn {
        /// The process that created it.
        #[n(0)]
        parent: Pid,
        /// The process that it belongs to.
        #[n(1)]
        pid: Pid,
        /// The new thread.
        #[n(2)]
        tid: Tid,
    },
    /// A process began to run another program.
    #[n(4)]
    Exec {
        /// The process in question.
        #[n(0)]
        pid: Pid,
        /// The kernel's short name for the new program.
        #[n(1)]
        name: String,
    },
    /// A process's command line was read.
    #[n(5)]
    Command {
        /// The process in question.
        #[n(0)]
        pid: Pid,
        /// The program, and then its arguments.
        #[n(1)]
        arguments: Vec<String>,
    },
    /// A thread got a name.
    #[n(6)]
    ThreadName {
        /// The thread's process.
        #[n(0)]
        pid: Pid,
        /// The thread in question.
        #[n(1)]
        tid: Tid,
        /// Its new name.
        #[n(2)]
        name: String,
    },
    /// A thread may now run on these CPUs.
    #[n(7)]
    Affinity(#[n(0)] Task, #[n(1)] Vec<CpuId>),
    /// A process has ended.
    #[n(8)]
    Gone(#[n(0)] Pid),
    /// A process has a new mapping.
    #[n(9)]
    Mapping {
        /// The process in question.
        #[n(0)]
        pid: Pid,
        /// The mapping's first address.
        #[n(1)]
        start: Address,
        /// Its length in bytes.
        #[n(2)]
        length: u64,
        /// The kernel's name for it (a path, `[heap]`, `[stack]` or nothing), or [`THREAD_STACK`].
        #[n(3)]
        name: String,
        /// What is behind it, if other processes can have the same pages.
        #[n(4)]
        backing: Option<Backing>,
    },
    /// A process has loaded an executable or a library.
    #[n(10)]
    Module(#[n(0)] Pid, #[n(1)] LoadedModule),
    /// The kernel's balancer acted on behalf of a thread.
    #[n(11)]
    Balancing(#[n(0)] Task, #[n(1)] Balancing),
    /// A page of a process was found on another node.
    #[n(12)]
    PageMove(#[n(0)] Pid, #[n(1)] PageMove),
    /// The processes' pages have been counted.
    #[n(13)]
    Census(#[n(0)] Box<Census>),
    /// A process was found in these surroundings, which are new or have changed.
    #[n(14)]
    Surroundings(#[n(0)] Pid, #[n(1)] Box<Surroundings>),
    /// A process has begun a program that the library cannot follow it into.
    #[n(15)]
    Barred(#[n(0)] Pid, #[n(1)] Barrier),
    /// A thread has ended.
    #[n(16)]
    ThreadGone(#[n(0)] Pid, #[n(1)] Tid),
}

/// Why the library does not record a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Barrier {
    /// It runs as the user with this id, who may not open the recording.
    #[n(0)]
    OtherUser(#[n(0)] u32),
    /// It is setuid or has capabilities of its own, so the loader ignores `LD_PRELOAD`.
    #[n(1)]
    Privileged,
    /// It is linked statically.
    #[n(2)]
    Static,
    /// `LD_PRELOAD` had been taken out of its environment.
    #[n(3)]
    NotPreloaded,
    /// It makes a recording of its own, inside this one.
    #[n(4)]
    OwnRecording,
}

/// The thread that a record is about, and where it was running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Task {
    /// The thread's process.
    #[n(0)]
    pub pid: Pid,
    /// The thread itself.
    #[n(1)]
    pub tid: Tid,
    /// Its CPU, unless the source does not say.
    #[n(2)]
    pub cpu: Option<CpuId>,
}

/// The identity of an executable or a shared library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Module {
    /// The path by which it was loaded.
    #[n(0)]
    pub path: String,
    /// The linker's fingerprint of its contents, which is empty if it has none.
    #[cbor(n(1), with = "minicbor::bytes")]
    pub build_id: Vec<u8>,
}

impl Module {
    /// Returns the last part of its path.
    pub fn file_name(&self) -> &str {
        file_name(&self.path)
    }

    /// Returns what tells it from other modules. One file has many paths, so that is its build id
    /// where it has one.
    pub fn identity(&self) -> &[u8] {
        if self.build_id.is_empty() {
            self.path.as_bytes()
        } else {
            &self.build_id
        }
    }
}

/// Returns the last part of a path that the profiled program gave, which may be any text.
pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// Returns the name by which a program was invoked, which may be that of a link to its executable.
///
/// A program can change both its first argument and its main thread's name, so the two must agree.
pub fn invoked_name<'a>(command: &'a [String], main_thread_name: &str) -> Option<&'a str> {
    /// The kernel cuts a thread's name after this many bytes.
    const THREAD_NAME_BYTES: usize = 15;

    // A service may have written its status after its name.
    let name = file_name(command.first()?.split(' ').next()?);
    let as_thread_name = &name.as_bytes()[..name.len().min(THREAD_NAME_BYTES)];
    (!name.is_empty() && as_thread_name == main_thread_name.as_bytes()).then_some(name)
}

/// A module at its place in one process.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct LoadedModule {
    /// The file that was loaded.
    #[n(0)]
    pub module: Module,
    /// The first address that it takes up.
    #[n(1)]
    pub start: Address,
    /// The address after its last.
    #[n(2)]
    pub end: Address,
    /// A run-time address minus the same address in the file's own tables.
    #[n(3)]
    pub bias: u64,
}
