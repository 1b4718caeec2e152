//! The processes and threads of a profile.

use super::places::Places;
use memprof_trace::joined::Usage;
use memprof_trace::policy::{NodePolicy, Surroundings};
use memprof_trace::{CpuId, NodeId, Pid, ProcessId, Tid, Time};

/// One process while it ran one program. A pid appears again after an exec.
#[derive(Default)]
pub struct Process {
    /// The position of its recording in [`super::Profile::runs`].
    pub run: usize,
    /// The kernel's number for it.
    pub pid: Pid,
    /// Its program, and then its arguments.
    pub command: Vec<String>,
    /// The file name by which it was invoked, or else that of its executable.
    pub program: Option<String>,
    /// The file name of its executable, which the other may be a link to.
    pub executable: Option<String>,
    /// It was still running when the recording ended.
    pub lives_on: bool,
    /// Its cpuset and its service, if a census found it. Its threads have their own policies.
    pub surroundings: Option<Surroundings>,
    /// When it was first seen.
    pub start: Time,
    /// When it ended, or else when the recording did.
    pub end: Time,
    /// The CPU time that it used, if it exited in the ordinary way.
    pub usage: Option<Usage>,
    /// Its heap blocks were seen.
    pub tracked: bool,
    /// This is false for one that the filter leaves out, or that only forked and went on to exec.
    pub is_listed: bool,
    /// The most bytes that its heap held at once.
    pub peak_bytes: u64,
    /// When that was.
    pub peak_time: Time,
}

/// One thread.
#[derive(Clone, Default)]
pub struct Thread {
    /// The process that it belongs to.
    pub process: ProcessId,
    /// The kernel's number for it.
    pub tid: Tid,
    /// Its last name, which may be empty.
    pub name: String,
    /// When it was first seen.
    pub start: Time,
    /// When the last of [`Self::samples`] was taken, or 0 if there are none.
    pub last_sampled: Time,
    /// The CPUs that it was last allowed to run on, in order. The list is empty if none was seen.
    pub allowed_cpus: Vec<CpuId>,
    /// Its memory policy, if it was last seen to have one.
    pub policy: Option<NodePolicy>,
    /// How many samples say which CPU it was on, whether or not they fell on an object.
    pub samples: u64,
    /// Where the memory was for those of its samples that fell on an object.
    pub places: Places,
    /// How often two consecutive samples were on different CPUs.
    pub cpu_moves: u64,
    /// How often two consecutive samples were on different nodes.
    pub node_moves: u64,
    /// How often the kernel's balancer moved it, by itself or in a swap with another thread.
    pub balancer_moves: u64,
    /// The node of its latest sample.
    pub last_node: Option<NodeId>,
    /// Where it was sampled, in time order. These have all of [`Self::samples`].
    pub stays: Vec<Stay>,
}

/// The samples of one thread on one node, in a stretch of at most 0.5% of the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stay {
    /// When the first of them was taken.
    pub start: Time,
    /// The node of their CPUs, if that is known.
    pub node: Option<NodeId>,
    /// How many there were.
    pub samples: u32,
}
