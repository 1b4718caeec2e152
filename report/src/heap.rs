//! Sums up the heap. A *site* is a heap object: all the blocks that one call stack allocates.

use crate::report::Report;
use memprof_profile::{Allocated, ObjectIndex, ObjectKind};

impl Report<'_> {
    /// Returns each site whose blocks were seen, with their totals, the most costly first.
    pub(crate) fn heap_sites(&self) -> impl Iterator<Item = (ObjectIndex, Allocated)> {
        self.ranking.iter().filter_map(|&index| {
            let object = &self.profile.objects[index];
            let allocated = object
                .allocated
                .filter(|_| object.kind == ObjectKind::Heap)?;
            Some((index, allocated))
        })
    }

    /// Sums the counts and the bytes of all the sites.
    pub(crate) fn heap_total(&self) -> Allocated {
        let mut total = Allocated::default();
        for (_, site) in self.heap_sites() {
            total.count = total.count.saturating_add(site.count);
            total.bytes = total.bytes.saturating_add(site.bytes);
            total.peak_bytes = total.peak_bytes.saturating_add(site.peak_bytes);
            total.unfreed_bytes = total.unfreed_bytes.saturating_add(site.unfreed_bytes);
        }
        total
    }
}
