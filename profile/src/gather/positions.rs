//! Follows each thread from CPU to CPU, by the position that each of its samples gives.
//!
//! Counting moves needs a thread's samples in time order, and a recording has them only roughly so.
//! They therefore wait in a buffer of bounded size, and are sorted there. A sample that comes even
//! later than that is still counted as a sample, but cannot show a move.

use super::resolution::is_one_stretch;
use crate::model::{Stay, Thread};
use memprof_trace::sample::Thinning;
use memprof_trace::{CpuId, NodeId, ThreadId, Time};

/// When this many are waiting, the earlier half is counted. The half that stays is about one
/// second's samples of 256 busy threads.
const MAX_WAITING: usize = 1 << 19;

/// Where a thread was at one of its samples.
#[derive(Clone, Copy)]
pub struct Position {
    pub time: Time,
    pub thread: ThreadId,
    pub cpu: CpuId,
    pub node: Option<NodeId>,
    pub thinning: Thinning,
}

/// Puts positions in time order, and sums them into their threads.
#[derive(Default)]
pub struct PositionSorter {
    waiting: Vec<Position>,
    /// The latest position that has been counted for each thread, by its id.
    latest: Vec<Option<Position>>,
}

impl PositionSorter {
    /// Notes that a thread was sampled on a CPU. It is counted in `threads` now or later.
    #[inline]
    pub fn add(&mut self, position: Position, threads: &mut [Thread]) {
        self.waiting.push(position);
        if self.waiting.len() >= MAX_WAITING {
            self.count_earliest(MAX_WAITING / 2, threads);
        }
    }

    /// Counts all that are still waiting.
    pub fn finish(mut self, threads: &mut [Thread]) {
        self.count_earliest(self.waiting.len(), threads);
    }

    #[inline(never)]
    fn count_earliest(&mut self, count: usize, threads: &mut [Thread]) {
        self.waiting.sort_by_key(|position| position.time);
        self.latest.resize(threads.len(), None);
        for position in self.waiting.drain(..count) {
            let thread = &mut threads[position.thread.index()];
            thread.samples += position.thinning.weight();
            thread.last_sampled = thread.last_sampled.max(position.time);
            add_to_stay(&mut thread.stays, position);

            let latest = &mut self.latest[position.thread.index()];
            if let Some(previous) = *latest {
                if position.time < previous.time {
                    continue;
                }
                thread.cpu_moves += u64::from(position.cpu != previous.cpu);
                thread.node_moves += u64::from(position.node != previous.node);
            }
            thread.last_node = position.node;
            *latest = Some(position);
        }
    }
}

/// Counts a position in a recent stay on the same node, or else starts a new stay. A stay is a
/// thread's samples on one node in one short stretch of time. They are kept in time order.
fn add_to_stay(stays: &mut Vec<Stay>, position: Position) {
    let place = match stays.last() {
        Some(last) if position.time < last.start => {
            stays.partition_point(|stay| stay.start <= position.time)
        }
        _ => stays.len(),
    };
    let recent = stays[..place].iter_mut().rev();
    let matching = recent
        .take_while(|stay| is_one_stretch(stay.start, position.time))
        .find(|stay| stay.node == position.node);
    let weight = position.thinning.weight() as u32;
    match matching {
        Some(stay) => stay.samples = stay.samples.saturating_add(weight),
        None => stays.insert(
            place,
            Stay {
                start: position.time,
                node: position.node,
                samples: weight,
            },
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moves_are_counted_in_time_order_and_stays_are_few() {
        const SAMPLES: u64 = 3 * MAX_WAITING as u64;
        const SAMPLES_ON_A_CPU: u64 = 1024;
        let mut threads = [Thread::default()];
        let mut sorter = PositionSorter::default();
        for arrival in 0..SAMPLES {
            // Each run of 4,096 samples arrives backwards. There are two CPUs to a node.
            let index = arrival ^ 4095;
            let cpu = index / SAMPLES_ON_A_CPU % 4;
            let node = Some(NodeId(cpu as u16 / 2));
            let time = Time(index * 1_000_000);
            let position = Position {
                time,
                thread: ThreadId(0),
                cpu: CpuId(cpu as u32),
                node,
                thinning: Thinning::default(),
            };
            sorter.add(position, &mut threads);
        }
        sorter.finish(&mut threads);

        let [thread] = threads;
        assert_eq!(thread.samples, SAMPLES);
        assert_eq!(thread.cpu_moves, SAMPLES / SAMPLES_ON_A_CPU - 1);
        assert_eq!(thread.node_moves, SAMPLES / SAMPLES_ON_A_CPU / 2 - 1);
        let in_stays: u64 = thread
            .stays
            .iter()
            .map(|stay| u64::from(stay.samples))
            .sum();
        assert_eq!(in_stays, SAMPLES);
        assert!(thread.stays.len() < 3000, "{}", thread.stays.len());
    }
}
