//! Sets where a thread runs and gets its memory. Both pass on to all that the thread starts.

use super::bit_mask;
use super::errno::check;
use super::process::set_affinity;
use memprof_trace::{CpuId, NodeId};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// The most nodes that a kernel can be built for.
const MAX_NODES: usize = 1024;

/// The nodes from which a thread's new pages come.
#[derive(Clone, Debug, Default)]
pub enum MemoryPolicy {
    /// The thread keeps the policy that it has.
    #[default]
    Unchanged,
    /// Pages come only from these nodes.
    Bind(Vec<NodeId>),
    /// Pages come from each of these nodes in turn.
    Interleave(Vec<NodeId>),
    /// A page comes from the node that first touches it, as by default. But the kernel's balancing
    /// leaves a thread with a policy of its own alone.
    Local,
    /// A page comes from the one of these nodes that first touches it, and balancing may move it.
    Balanced(Vec<NodeId>),
}

impl MemoryPolicy {
    /// Returns the nodes that it names.
    pub fn nodes(&self) -> &[NodeId] {
        match self {
            MemoryPolicy::Bind(nodes)
            | MemoryPolicy::Interleave(nodes)
            | MemoryPolicy::Balanced(nodes) => nodes,
            MemoryPolicy::Unchanged | MemoryPolicy::Local => &[],
        }
    }
}

/// The CPUs and the memory that a thread is to use.
#[derive(Clone, Debug, Default)]
pub struct ThreadPolicy {
    /// The CPUs on which it may run. An empty list leaves them as they are.
    pub cpus: Vec<CpuId>,
    /// The nodes from which its pages come.
    pub memory: MemoryPolicy,
}

impl ThreadPolicy {
    /// Applies this policy to the calling thread. It does not allocate.
    pub fn adopt(&self) -> io::Result<()> {
        if !self.cpus.is_empty() {
            set_affinity(&self.cpus)?;
        }
        match &self.memory {
            MemoryPolicy::Unchanged => Ok(()),
            MemoryPolicy::Bind(nodes) => set_memory_policy(libc::MPOL_BIND, nodes),
            MemoryPolicy::Interleave(nodes) => set_memory_policy(libc::MPOL_INTERLEAVE, nodes),
            MemoryPolicy::Local => set_memory_policy(libc::MPOL_LOCAL, &[]),
            MemoryPolicy::Balanced(nodes) => {
                set_memory_policy(libc::MPOL_BIND | libc::MPOL_F_NUMA_BALANCING, nodes)
            }
        }
    }

    /// Finds out whether the kernel accepts this policy, on a thread that then ends.
    pub fn check(&self) -> io::Result<()> {
        std::thread::scope(|scope| {
            let trial = scope.spawn(|| self.adopt());
            trial.join().expect("adopting a policy does not panic")
        })
    }

    /// Makes the process that `command` starts adopt this policy before its exec.
    pub fn impose(&self, command: &mut Command) {
        let policy = self.clone();
        // SAFETY: `adopt` makes system calls and does not allocate, so it is safe between fork and
        // exec.
        unsafe { command.pre_exec(move || policy.adopt()) };
    }
}

fn set_memory_policy(mode: i32, nodes: &[NodeId]) -> io::Result<()> {
    let mut mask = [0; MAX_NODES / u64::BITS as usize];
    for node in nodes {
        bit_mask::insert(&mut mask, node.0.into());
    }

    // The kernel reads one bit fewer than it is told to.
    let mask_bits = MAX_NODES + 1;
    // SAFETY: the kernel only reads the mask.
    check(unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, mask.as_ptr(), mask_bits) })?;
    Ok(())
}
