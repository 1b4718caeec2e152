//! Asks about another process's pages, moves them, and reads them.

use super::errno::check;
use super::machine::page_size;
use memprof_trace::{Address, NodeId, Pid};
use std::io;

/// Returns the node of each address, or `None` for one that has no page. Nothing is moved or
/// faulted in.
///
/// `task` is the id of any live thread of the process, or 0 for this process.
pub fn page_nodes(task: u32, addresses: &[Address]) -> io::Result<Vec<Option<NodeId>>> {
    let page_size = page_size();
    let pages: Vec<u64> = addresses
        .iter()
        .map(|&address| page_size.page_of(address) * page_size.bytes())
        .collect();

    // The kernel gives each page a node's number, or a negative error.
    let mut statuses = vec![-1_i32; pages.len()];
    let target_nodes = std::ptr::null::<i32>();
    let flags = 0;
    // SAFETY: both lists have the stated length, and null target nodes make it a query.
    check(unsafe {
        libc::syscall(
            libc::SYS_move_pages,
            task,
            pages.len(),
            pages.as_ptr(),
            target_nodes,
            statuses.as_mut_ptr(),
            flags,
        )
    })?;

    let node_of = |status: i32| u16::try_from(status).ok().map(NodeId);
    Ok(statuses.into_iter().map(node_of).collect())
}

/// What [`move_pages`] does with a page that other processes have too.
#[derive(Clone, Copy, PartialEq)]
pub enum SharedPages {
    /// It stays where it is.
    Leave,
    /// It moves for all of them, which needs `CAP_SYS_NICE`.
    Move,
}

/// Moves some pages of a process to a node, and returns the kernel's error for each, if it gave
/// one.
pub fn move_pages(
    pid: Pid,
    pages: &[Address],
    node: NodeId,
    shared: SharedPages,
) -> io::Result<Vec<Option<io::Error>>> {
    const MPOL_MF_MOVE: i32 = 1 << 1;
    const MPOL_MF_MOVE_ALL: i32 = 1 << 2;

    let addresses: Vec<u64> = pages.iter().map(|page| page.0).collect();
    let nodes = vec![i32::from(node.0); pages.len()];
    let mut statuses = vec![0_i32; pages.len()];
    let flags = match shared {
        SharedPages::Leave => MPOL_MF_MOVE,
        SharedPages::Move => MPOL_MF_MOVE_ALL,
    };
    // SAFETY: all three lists have the stated length, and moving a page never changes what it
    // holds.
    check(unsafe {
        libc::syscall(
            libc::SYS_move_pages,
            pid.0,
            pages.len(),
            addresses.as_ptr(),
            nodes.as_ptr(),
            statuses.as_mut_ptr(),
            flags,
        )
    })?;

    let error_of = |status: i32| (status < 0).then(|| io::Error::from_raw_os_error(-status));
    Ok(statuses.into_iter().map(error_of).collect())
}

/// Returns up to `length` bytes of the memory of the process that has the thread `task`.
///
/// The result is empty where nothing is mapped, or the kernel's ptrace rules forbid the read.
pub fn read_process(task: u32, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0_u8; length];
    let local = libc::iovec {
        iov_base: bytes.as_mut_ptr().cast(),
        iov_len: length,
    };
    let remote = libc::iovec {
        iov_base: address as *mut _,
        iov_len: length,
    };

    // SAFETY: the kernel writes at most `length` bytes to our buffer.
    let result = unsafe { libc::process_vm_readv(task as i32, &local, 1, &remote, 1, 0) };
    // This can fail for every sample, and the empty result says so, so the error is not logged.
    bytes.truncate(result.max(0) as usize);
    bytes
}
