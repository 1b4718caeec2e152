//! Changes a memory policy, and has the kernel move pages only if some are out of place.
//!
//! A request to move interrupts every CPU to drain its lists of pages, even if there is nothing to
//! move. Asking where pages are does not.

use crate::runtime::arch::PAGE_BYTES;
use crate::runtime::sys::{self, Errno, ExistingPages, NodeMask};
use core::ops::Range;

/// So many pages are asked about at once, first whether they exist and then where they are.
const LOOKED_FOR_AT_ONCE: usize = 512;
const LOCATED_AT_ONCE: usize = 64;

/// Does what [`sys::set_memory_policy`] does.
pub fn set_policy(
    pages: &Range<usize>,
    mode: i32,
    nodes: &NodeMask,
    existing: ExistingPages,
) -> Result<(), Errno> {
    // The policy comes first, so that a page that appears during the search is in its place.
    sys::set_memory_policy(pages, mode, nodes, ExistingPages::Stay)?;
    if matches!(existing, ExistingPages::Move) && has_page_outside(pages, nodes).unwrap_or(true) {
        sys::set_memory_policy(pages, mode, nodes, ExistingPages::Move)?;
    }
    Ok(())
}

// It is kept out of line so that its lists are on the stack only while it runs.
#[inline(never)]
fn has_page_outside(pages: &Range<usize>, nodes: &NodeMask) -> Result<bool, Errno> {
    let mut flags = [0; LOOKED_FOR_AT_ONCE];
    for start in pages.clone().step_by(LOOKED_FOR_AT_ONCE * PAGE_BYTES) {
        let count = LOOKED_FOR_AT_ONCE.min((pages.end - start) / PAGE_BYTES);
        let is_resident = flags.get_mut(..count).unwrap_or_default();
        sys::find_resident(start, is_resident)?;

        let firsts = (start..).step_by(LOCATED_AT_ONCE * PAGE_BYTES);
        for (first, is_resident) in firsts.zip(is_resident.chunks(LOCATED_AT_ONCE)) {
            if is_resident.contains(&1) && has_resident_outside(first, is_resident, nodes)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn has_resident_outside(first: usize, is_resident: &[u8], nodes: &NodeMask) -> Result<bool, Errno> {
    let addresses = core::array::from_fn(|index| first + index * PAGE_BYTES);
    let mut found = [-1; LOCATED_AT_ONCE];
    sys::find_nodes(&addresses, &mut found)?;

    // A page whose node the kernel will not tell may be anywhere.
    let is_in_place = |node: i32| u32::try_from(node).is_ok_and(|node| nodes.contains(node));
    let mut pages = is_resident.iter().zip(found);
    Ok(pages.any(|(&flag, node)| flag == 1 && !is_in_place(node)))
}
