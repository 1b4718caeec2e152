//! Another process's pages.

use super::check;
use memprof_trace::{Address, NodeId};
use std::io;

/// The node of each address, where it has a page. `task` is any live thread of the process. Nothing is moved or faulted in.
pub fn page_nodes(task: u32, addresses: &[Address]) -> io::Result<Vec<Option<NodeId>>> {
    let pages: Vec<u64> = addresses
        .iter()
        .map(|address| address.page() * memprof_trace::PAGE_SIZE)
        .collect();
    let mut statuses = vec![-1i32; pages.len()];
    // SAFETY: both lists have the stated length, and null nodes make it a query.
    check(unsafe {
        libc::syscall(
            libc::SYS_move_pages,
            task,
            pages.len(),
            pages.as_ptr(),
            0usize,
            statuses.as_mut_ptr(),
            0,
        )
    })?;
    Ok(statuses
        .into_iter()
        .map(|status| u16::try_from(status).ok().map(NodeId))
        .collect())
}

/// Up to `length` bytes of a process's memory; none where the kernel's ptrace rules forbid it.
pub fn read_process(task: u32, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0u8; length];
    let local = libc::iovec {
        iov_base: bytes.as_mut_ptr().cast(),
        iov_len: length,
    };
    let remote = libc::iovec {
        iov_base: address as *mut _,
        iov_len: length,
    };
    // SAFETY: the kernel writes at most `length` bytes to our buffer.
    let read = unsafe { libc::process_vm_readv(task as i32, &local, 1, &remote, 1, 0) };
    bytes.truncate(read.max(0) as usize);
    bytes
}
