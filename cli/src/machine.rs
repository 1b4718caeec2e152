//! Facts about the machine on which a command is running.

use memprof_sampler::{sys, topology};
use memprof_trace::topology::{Node, Topology};
use memprof_trace::{CpuId, Tid};
use std::path::Path;

/// To the kernel's affinity calls, thread 0 is the caller.
const THIS_THREAD: Tid = Tid(0);

/// Returns this machine's NUMA nodes.
pub fn topology() -> Topology {
    topology::read(Path::new("/"))
}

/// The CPUs on which this process may run. A cpuset or `taskset` may have taken some away.
pub struct AllowedCpus(Vec<CpuId>);

impl AllowedCpus {
    /// Asks the kernel. If it will not say, no CPU counts as allowed.
    pub fn of_this_process() -> AllowedCpus {
        AllowedCpus(sys::process::affinity(THIS_THREAD).unwrap_or_default())
    }

    /// Returns those that belong to `node`.
    pub fn on(&self, node: &Node) -> Vec<CpuId> {
        let cpus = node.cpus.iter().copied();
        cpus.filter(|cpu| self.0.contains(cpu)).collect()
    }
}
