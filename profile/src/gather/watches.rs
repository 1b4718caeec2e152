//! Finds the working set in the censuses that have one.
//!
//! A *watch* lasts from one clearing of the kernel's marks to the next, and the longest counts. A
//! process takes its marks along when it ends, so each figure is the largest of its watch.

use crate::model::{Object, ObjectIndex, WorkingSet};
use memprof_trace::joined::{JoinedCensus, ModulePages, OriginPages, UsedBytes};
use rustc_hash::FxHashMap;

/// What was used in one watch.
#[derive(Default)]
pub struct Watch {
    pub whole: WorkingSet,
    pub by_object: FxHashMap<ObjectIndex, UsedBytes>,
    /// These are from the census that found the most in use.
    pub modules: Vec<ModulePages>,
}

/// The watches that may yet turn out to be the longest.
#[derive(Default)]
pub struct Watches {
    longest_ended: Option<Watch>,
    current: Option<Watch>,
}

impl Watches {
    /// `by_object` has the census's origins, sorted by object and then by process.
    pub fn add(
        &mut self,
        census: &JoinedCensus,
        by_object: &[(ObjectIndex, OriginPages)],
        objects: &[Object],
    ) {
        let Some(watched_ns) = census.watched_ns else {
            return;
        };
        let has_ended = |watch: &Watch| watch.whole.watched_ns > watched_ns;
        if self.current.as_ref().is_some_and(has_ended) {
            self.longest_ended = self.take_longest();
        }
        let watch = self.current.get_or_insert_default();
        watch.whole.watched_ns = watched_ns;

        let of_processes = census.processes.iter().map(|pages| pages.used_bytes);
        let mut bytes = of_processes.fold(0, u64::saturating_add);
        for parts in by_object.chunk_by(|left, right| left.0 == right.0) {
            let index = parts[0].0;
            let in_all = sum_of(parts);
            let used = if objects[index].is_shared() {
                used_of_segment(parts)
            } else {
                in_all
            };
            bytes = bytes.saturating_sub(in_all.at_most - used.at_most);

            let most = watch.by_object.entry(index).or_default();
            most.at_least = most.at_least.max(used.at_least);
            most.at_most = most.at_most.max(used.at_most);
        }
        if bytes >= watch.whole.bytes {
            watch.whole.bytes = bytes;
            watch.modules.clone_from(&census.modules);
        }
    }

    /// Returns the longest watch so far, and forgets them all.
    pub fn take_longest(&mut self) -> Option<Watch> {
        let watches = [self.longest_ended.take(), self.current.take()];
        let watches = watches.into_iter().flatten();
        watches.max_by_key(|watch| watch.whole.watched_ns)
    }
}

fn sum_of(parts: &[(ObjectIndex, OriginPages)]) -> UsedBytes {
    let mut sum = UsedBytes::default();
    for (_, pages) in parts {
        sum.add(pages.used);
    }
    sum
}

/// The kernel counts a shared page for each process that uses it, and does not say which pages
/// those are. So the processes may all have used the same ones, or each its own.
fn used_of_segment(parts: &[(ObjectIndex, OriginPages)]) -> UsedBytes {
    let sizes = parts.iter().map(|(_, pages)| pages.bytes.total());
    let resident_bytes = sizes.fold(0, u64::saturating_add);
    let at_most = sum_of(parts).at_most.min(resident_bytes);

    let by_process = parts.chunk_by(|left, right| left.1.process == right.1.process);
    let in_busiest = by_process.map(|parts| sum_of(parts).at_least).max();
    UsedBytes {
        at_least: in_busiest.unwrap_or(0).min(at_most),
        at_most,
    }
}
