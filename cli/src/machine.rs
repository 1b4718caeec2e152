//! Facts about the machine on which a command is running.

use memprof_report::units;
use memprof_sampler::{procfs, sys, topology};
use memprof_trace::topology::{Node, Topology};
use memprof_trace::{CpuId, NodeId, Pid, Tid};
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

    /// Returns them all, in order.
    pub fn all(&self) -> &[CpuId] {
        &self.0
    }

    /// Returns those that belong to `node`.
    pub fn on(&self, node: &Node) -> Vec<CpuId> {
        let cpus = node.cpus.iter().copied();
        cpus.filter(|cpu| self.0.contains(cpu)).collect()
    }
}

/// The nodes on which this process, and all that it starts, may have memory.
pub struct Cpuset(Vec<NodeId>);

impl Cpuset {
    /// Asks the kernel. If it will not say, every node counts as allowed.
    pub fn of_this_process() -> Cpuset {
        Cpuset(procfs::allowed_nodes(Pid(std::process::id())))
    }

    /// Tells whether memory may be had on a node.
    pub fn allows(&self, node: NodeId) -> bool {
        self.0.is_empty() || self.0.contains(&node)
    }

    /// Says what is allowed, if that is not all of some nodes.
    pub fn why_not(&self, nodes: &[NodeId]) -> Option<String> {
        let allowed = units::ranges(self.0.iter().map(|node| node.0.into()));
        let noun = if self.0.len() == 1 { "node" } else { "nodes" };
        let allows_all = nodes.iter().all(|&node| self.allows(node));
        (!allows_all).then(|| format!("the cpuset here allows memory only on {noun} {allowed}"))
    }

    /// Says what is allowed, if that is not all of a machine's memory.
    pub fn limit_on(&self, topology: &Topology) -> Option<String> {
        let nodes: Vec<NodeId> = topology.memory_nodes().map(|node| node.id).collect();
        self.why_not(&nodes)
    }
}
