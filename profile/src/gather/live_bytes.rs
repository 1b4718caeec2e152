//! Follows how many bytes each object has alive, in all the processes that are running.

use crate::model::ObjectIndex;
use memprof_trace::ProcessId;
use memprof_trace::joined::SiteActivity;
use rustc_hash::FxHashMap;

const FIRST_PROCESS: ProcessId = ProcessId(0);

/// The bytes that are alive now.
#[derive(Default)]
pub struct LiveBytes {
    by_object: Vec<u64>,
    /// These are each process's parts of those. The first process has whatever the others do not,
    /// so a program of one process keeps no such list.
    by_process: FxHashMap<ProcessId, Growths>,
    /// A process's end is recorded before the interval that has its last allocations.
    ending: Vec<ProcessId>,
}

impl LiveBytes {
    /// Returns the bytes that an object has now.
    pub fn of(&self, object: ObjectIndex) -> u64 {
        self.by_object.get(object).copied().unwrap_or(0)
    }

    /// Takes in what happened at one site in one interval, and returns the most that was alive.
    pub fn add(&mut self, process: ProcessId, object: ObjectIndex, site: &SiteActivity) -> u64 {
        let before = self.of(object);
        let growth = site.bytes.wrapping_sub(site.freed_bytes);
        if growth != 0 {
            self.by_object
                .resize(self.by_object.len().max(object + 1), 0);
            self.by_object[object] = before.wrapping_add(growth);
        }
        if growth != 0 && process != FIRST_PROCESS {
            self.by_process
                .entry(process)
                .or_default()
                .push(object, growth);
        }

        // Format 1 has no rise, but blocks that come and go take at least the room of one.
        let one_block = site.bytes.checked_div(site.allocations).unwrap_or(0);
        let rise = if site.rise_bytes > 0 || site.freed_bytes == 0 {
            site.rise_bytes
        } else {
            one_block.saturating_sub(before)
        };
        before.saturating_add(rise).max(self.of(object))
    }

    /// Notes that a process has ended.
    pub fn end_process(&mut self, process: ProcessId) {
        self.ending.push(process);
    }

    /// Returns the objects that [`LiveBytes::drop_ended`] may change.
    pub fn held_by_ended(&self) -> Vec<ObjectIndex> {
        if self.ending.contains(&FIRST_PROCESS) {
            let objects = 0..self.by_object.len();
            return objects.filter(|&object| self.of(object) != 0).collect();
        }
        let growths = self
            .ending
            .iter()
            .filter_map(|process| self.by_process.get(process));
        let entries = growths.flat_map(|growths| &growths.list);
        entries.map(|&(object, _)| object).collect()
    }

    /// Takes away what the ended processes never freed.
    pub fn drop_ended(&mut self) {
        let ended = std::mem::take(&mut self.ending);
        for process in &ended {
            for (object, bytes) in self.by_process.remove(process).unwrap_or_default().list {
                let total = &mut self.by_object[object];
                *total = total.wrapping_sub(bytes);
            }
        }
        if ended.contains(&FIRST_PROCESS) {
            self.keep_only_the_listed();
        }
    }

    fn keep_only_the_listed(&mut self) {
        self.by_object.fill(0);
        for &(object, bytes) in self.by_process.values().flat_map(|growths| &growths.list) {
            let total = &mut self.by_object[object];
            *total = total.wrapping_add(bytes);
        }
    }
}

/// What one process has added to each object. For a million objects, a list takes a third of the
/// room that a map would.
#[derive(Default)]
struct Growths {
    list: Vec<(ObjectIndex, u64)>,
}

impl Growths {
    fn push(&mut self, object: ObjectIndex, growth: u64) {
        if self.list.len() == self.list.capacity() {
            self.sum_by_object();
            self.list.reserve(self.list.len() / 2);
        }
        self.list.push((object, growth));
    }

    fn sum_by_object(&mut self) {
        self.list.sort_unstable();
        self.list.dedup_by(|(object, growth), (kept_object, sum)| {
            let is_same = object == kept_object;
            if is_same {
                *sum = sum.wrapping_add(*growth);
            }
            is_same
        });
        self.list.retain(|&(_, sum)| sum != 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_takes_only_its_own_bytes_along_whichever_ends_first() {
        for (ending, left_bytes) in [(0, 20), (1, 100)] {
            let mut live = LiveBytes::default();
            for (process, bytes) in [(0, 100), (1, 20)] {
                let site = SiteActivity {
                    bytes,
                    ..SiteActivity::default()
                };
                live.add(ProcessId(process), 3, &site);
            }
            live.end_process(ProcessId(ending));
            assert_eq!(live.held_by_ended(), [3]);
            live.drop_ended();
            assert_eq!(live.of(3), left_bytes);
        }
    }
}
