//! Asks about another process's pages, and reads them.

use super::errno::check;
use super::machine::page_size;
use memprof_trace::{Address, NodeId};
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
