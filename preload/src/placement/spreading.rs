//! Deals out the pages that an interleaved object has already, such as those of a heap block whose
//! addresses have been used before.
//!
//! Setting a policy moves only the pages that lie outside its nodes. Pages that all lie on one of
//! them would stay there.

use crate::runtime::arch::PAGE_BYTES;
use crate::runtime::sys::{self, Errno};
use core::num::NonZero;
use core::ops::Range;
use memprof_plan::compiled::Numbers;

const BATCH_PAGES: usize = 4096;

/// The lists that the kernel reads and writes, which are too large for a hook's stack.
struct Batch {
    is_resident: [u8; BATCH_PAGES],
    addresses: [usize; BATCH_PAGES],
    nodes: [u32; BATCH_PAGES],
    statuses: [i32; BATCH_PAGES],
}

/// Moves the pages that exist among `pages` to each of `nodes` in turn, `turn_bytes` at a time.
pub fn spread(pages: &Range<usize>, nodes: Numbers, turn_bytes: NonZero<usize>) {
    let Some(memory) = sys::map_private(size_of::<Batch>()) else {
        return;
    };
    // SAFETY: the memory is new and ours alone, and zero is valid for every field.
    let batch = unsafe { memory.cast::<Batch>().as_mut() };

    for start in pages.clone().step_by(BATCH_PAGES * PAGE_BYTES) {
        let end = pages.end.min(start + BATCH_PAGES * PAGE_BYTES);
        // Pages that stay where they are may cost speed, but nothing else.
        if batch.spread(start..end, nodes, turn_bytes).is_err() {
            break;
        }
    }

    // SAFETY: the batch is not used again.
    unsafe { sys::unmap(memory.as_ptr() as usize, size_of::<Batch>()) };
}

impl Batch {
    fn spread(
        &mut self,
        pages: Range<usize>,
        nodes: Numbers,
        turn_bytes: NonZero<usize>,
    ) -> Result<(), Errno> {
        let page_count = pages.len() / PAGE_BYTES;
        let is_resident = self.is_resident.get_mut(..page_count).unwrap_or_default();
        sys::find_resident(pages.start, is_resident)?;
        if !is_resident.contains(&1) {
            return Ok(());
        }

        // The kernel moves pages far faster when consecutive ones go to the same node.
        let node_count = nodes.iter().len().max(1);
        for (turn, node) in nodes.iter().enumerate() {
            let mut count = 0;
            for (page, &flag) in pages.clone().step_by(PAGE_BYTES).zip(&*is_resident) {
                if flag == 1
                    && page / turn_bytes % node_count == turn
                    && let Some(address) = self.addresses.get_mut(count)
                {
                    *address = page;
                    count += 1;
                }
            }

            let addresses = self.addresses.get(..count).unwrap_or_default();
            let destinations = self.nodes.get_mut(..count).unwrap_or_default();
            destinations.fill(node);
            sys::move_pages(addresses, destinations, &mut self.statuses)?;
        }
        Ok(())
    }
}
