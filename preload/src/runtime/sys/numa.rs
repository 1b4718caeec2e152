//! System calls that say which nodes memory lies on, and which CPUs a thread runs on.

use super::errors::{Errno, call};
use crate::runtime::bit_mask::BitMask;
use core::ops::Range;

/// A set of nodes, of which Linux can have 1,024.
pub type NodeMask = BitMask<16>;
/// A set of up to 4,096 CPUs.
pub type CpuMask = BitMask<64>;

/// Stands for the calling thread, in the calls that take a thread's id.
const THIS_THREAD: usize = 0;
/// Asks for pages to be moved, unless another process shares them.
const MPOL_MF_MOVE: usize = 2;

/// What a change of memory policy does to the pages that are already there.
///
/// They are never dropped: a block may have been freed behind our back and its pages be another's
/// by now, and a network card may have them pinned.
#[derive(Clone, Copy)]
pub enum ExistingPages {
    /// They stay on their nodes.
    Stay,
    /// They move to where the new policy would have put them.
    Move,
}

/// Gives some pages a memory policy, as `mbind` does. `mode` is one of the `MPOL_` constants.
pub fn set_memory_policy(
    pages: &Range<usize>,
    mode: i32,
    nodes: &NodeMask,
    existing: ExistingPages,
) -> Result<(), Errno> {
    let flags = match existing {
        ExistingPages::Stay => 0,
        ExistingPages::Move => MPOL_MF_MOVE,
    };
    // The kernel reads one bit fewer than it is told to.
    let bits = NodeMask::BITS + 1;
    let mask = &raw const *nodes as usize;
    let arguments = [pages.start, pages.len(), mode as usize, mask, bits, flags];
    // SAFETY: a policy changes where pages lie, and never what they hold.
    unsafe { call(libc::SYS_mbind, arguments) }?;
    Ok(())
}

/// Returns the `MPOL_` mode of the memory policy at `address`.
pub fn memory_policy_at(address: usize) -> Result<i32, Errno> {
    const MPOL_F_ADDR: usize = 2;

    let mut mode = 0i32;
    let arguments = [&raw mut mode as usize, 0, 0, address, MPOL_F_ADDR];
    // SAFETY: the kernel writes one int.
    unsafe { call(libc::SYS_get_mempolicy, arguments) }?;
    Ok(mode)
}

/// Moves each page to the node with the same index, and notes in `statuses` how that went.
pub fn move_pages(pages: &[usize], nodes: &[u32], statuses: &mut [i32]) -> Result<(), Errno> {
    let arguments = [
        THIS_THREAD,
        pages.len().min(nodes.len()).min(statuses.len()),
        pages.as_ptr() as usize,
        nodes.as_ptr() as usize,
        statuses.as_mut_ptr() as usize,
        MPOL_MF_MOVE,
    ];
    // SAFETY: each list has that many items, and moving a page never changes what it holds.
    unsafe { call(libc::SYS_move_pages, arguments) }?;
    Ok(())
}

/// Returns the node of the page that holds `address`, if there is a page and the kernel will say.
pub fn node_of_page(address: usize) -> Option<usize> {
    let mut node = [-1];
    find_nodes(&[address], &mut node).ok()?;
    usize::try_from(node[0]).ok()
}

/// Sets each of `nodes` to the node of the page with the same index, or to a negative error.
pub fn find_nodes<const N: usize>(pages: &[usize; N], nodes: &mut [i32; N]) -> Result<(), Errno> {
    const ONLY_ASK: usize = 0;

    let arguments = [
        THIS_THREAD,
        N,
        pages.as_ptr() as usize,
        ONLY_ASK,
        nodes.as_mut_ptr() as usize,
    ];
    // SAFETY: the kernel reads so many addresses, and writes as many ints.
    unsafe { call(libc::SYS_move_pages, arguments) }?;
    Ok(())
}

/// Returns the node of the CPU that this thread is on.
pub fn current_node() -> usize {
    let mut node = 0u32;
    // If a filter forbids the call, node 0 is as good a guess as any.
    // SAFETY: the kernel writes one int.
    _ = unsafe { call(libc::SYS_getcpu, [0, &raw mut node as usize]) };
    node as usize
}

/// Returns the CPUs that this thread may run on, or none if the kernel will not say.
pub fn allowed_cpus() -> CpuMask {
    let mut cpus = CpuMask::EMPTY;
    let arguments = [THIS_THREAD, size_of::<CpuMask>(), &raw mut cpus as usize];
    // An error leaves the mask empty.
    // SAFETY: the kernel writes at most the mask's size.
    _ = unsafe { call(libc::SYS_sched_getaffinity, arguments) };
    cpus
}

/// Lets this thread run only on `cpus`.
pub fn set_allowed_cpus(cpus: &CpuMask) -> Result<(), Errno> {
    let arguments = [THIS_THREAD, size_of::<CpuMask>(), &raw const *cpus as usize];
    // SAFETY: the kernel only reads the mask.
    unsafe { call(libc::SYS_sched_setaffinity, arguments) }?;
    Ok(())
}
