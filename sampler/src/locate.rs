//! Asks which node each sampled page is on. Every sample is asked about afresh, because pages move.

use crate::{procfs, sys};
use memprof_trace::sample::{Access, AccessOutcome, DataAccess, KernelRecord, Note, Task};
use memprof_trace::topology::Topology;
use memprof_trace::{NodeId, Pid, Time};
use std::collections::BTreeMap;

/// Reading `numa_maps` walks the process's page tables, so it gets at most this share of the time.
const NUMA_MAPS_DUTY: u64 = 50;
const NUMA_MAPS_INTERVAL_NS: u64 = 50_000_000;

pub enum Locator {
    OneNode(NodeId),
    MovePages,
    /// `move_pages` is forbidden. Holds the earliest time for the next reading.
    NumaMaps(Time),
}

impl Locator {
    pub fn new(topology: &Topology) -> Locator {
        topology
            .only_memory_node()
            .map_or(Locator::MovePages, Locator::OneNode)
    }

    pub fn asks_the_kernel(&self) -> bool {
        !matches!(self, Locator::OneNode(_))
    }

    /// Fills in the placement of each access. Returns false, having done nothing, if it is too soon to ask again.
    pub fn locate(
        &mut self,
        records: &mut [(Time, KernelRecord)],
        is_urgent: bool,
        notes: &mut Vec<Note>,
    ) -> bool {
        if matches!(self, Locator::NumaMaps(next) if !is_urgent && sys::now() < *next) {
            return false;
        }
        let mut by_process: BTreeMap<Pid, (Task, Vec<&mut DataAccess>)> = BTreeMap::new();
        for (time, record) in records {
            let KernelRecord::Access(
                task,
                Access {
                    outcome: AccessOutcome::Data(data),
                    ..
                },
            ) = record
            else {
                continue;
            };
            if let Locator::OneNode(node) = self {
                data.page_node = Some(memprof_trace::sample::PageNode {
                    node: *node,
                    answered_at: *time,
                });
            } else if data.is_exact {
                by_process
                    .entry(task.pid)
                    .or_insert((*task, Vec::new()))
                    .1
                    .push(data);
            }
        }
        let start = sys::now();
        for (task, accesses) in by_process.into_values() {
            let nodes = self.nodes(task, &accesses, notes);
            let answered = sys::now();
            accesses.into_iter().zip(nodes).for_each(|(data, node)| {
                data.page_node = node.map(|node| memprof_trace::sample::PageNode {
                    node,
                    answered_at: answered,
                })
            });
        }
        if let Locator::NumaMaps(next) = self {
            *next = start.plus(NUMA_MAPS_INTERVAL_NS.max(sys::now().since(start) * NUMA_MAPS_DUTY));
        }
        true
    }

    fn nodes(
        &mut self,
        task: Task,
        accesses: &[&mut DataAccess],
        notes: &mut Vec<Note>,
    ) -> Vec<Option<NodeId>> {
        let addresses: Vec<_> = accesses.iter().map(|data| data.address).collect();
        if let Locator::MovePages = self {
            // The main thread may have ended before the others.
            match sys::memory::page_nodes(task.pid.0, &addresses)
                .or_else(|_| sys::memory::page_nodes(task.tid.0, &addresses))
            {
                Ok(nodes) => return nodes,
                Err(_) if sys::memory::page_nodes(0, &[]).is_ok() => return Vec::new(),
                Err(_) => notes.push(Note::Warning(MOVE_PAGES_REFUSED.into())),
            }
            *self = Locator::NumaMaps(Time(0));
        }
        let mappings = procfs::single_node_mappings(task.pid);
        let node = |address: u64| {
            mappings
                .get(mappings.partition_point(|(range, _)| range.end <= address))
                .filter(|(range, _)| range.contains(&address))
        };
        addresses
            .iter()
            .map(|address| node(address.0).map(|&(_, node)| node))
            .collect()
    }
}

pub const MOVE_PAGES_REFUSED: &str = "move_pages is forbidden here, so a page's node is known only where its whole mapping \
    lies on one node, and is `unknown` elsewhere; in Docker, allow it in the seccomp profile or pass `--security-opt seccomp=unconfined`";
