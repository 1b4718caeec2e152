//! Where a thread runs and gets its memory. Both pass on to all that it starts.

use super::check;
use super::process::set_affinity;
use memprof_trace::{CpuId, NodeId};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

const MPOL_LOCAL: i32 = 4;
const MPOL_F_NUMA_BALANCING: i32 = 1 << 13;

#[derive(Clone, Debug, Default)]
pub enum Memory {
    #[default]
    Unchanged,
    Bind(Vec<NodeId>),
    Interleave(Vec<NodeId>),
    /// First touch, as by default, but the kernel's balancing leaves a thread with a policy of its own alone.
    Local,
    /// First touch among these nodes, with balancing allowed.
    Balanced(Vec<NodeId>),
}

#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Empty leaves them as they are.
    pub cpus: Vec<CpuId>,
    pub memory: Memory,
}

impl Policy {
    /// For the calling thread.
    pub fn adopt(&self) -> io::Result<()> {
        if !self.cpus.is_empty() {
            set_affinity(&self.cpus)?;
        }
        let (mode, nodes): (_, &[NodeId]) = match &self.memory {
            Memory::Unchanged => return Ok(()),
            Memory::Bind(nodes) => (libc::MPOL_BIND, nodes),
            Memory::Interleave(nodes) => (libc::MPOL_INTERLEAVE, nodes),
            Memory::Local => (MPOL_LOCAL, &[]),
            Memory::Balanced(nodes) => (libc::MPOL_BIND | MPOL_F_NUMA_BALANCING, nodes),
        };
        let mut mask = [0u64; 16];
        nodes
            .iter()
            .for_each(|node| mask[usize::from(node.0) / 64 % 16] |= 1 << (node.0 % 64));
        // SAFETY: the kernel only reads the mask.
        check(unsafe {
            libc::syscall(
                libc::SYS_set_mempolicy,
                mode,
                mask.as_ptr(),
                64 * mask.len() + 1,
            )
        })
        .map(drop)
    }

    /// Whether the kernel accepts it, found out on a thread that then ends.
    pub fn check(&self) -> io::Result<()> {
        std::thread::scope(|scope| scope.spawn(|| self.adopt()).join()).unwrap_or(Ok(()))
    }

    pub fn impose(&self, command: &mut Command) {
        let policy = self.clone();
        // SAFETY: `adopt` makes system calls and does not allocate, so it is safe between fork and exec.
        unsafe { command.pre_exec(move || policy.adopt()) };
    }
}
