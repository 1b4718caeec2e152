//! Asks the kernel which node each sampled page is on. Every sample is asked about afresh, because
//! pages move.

use crate::logging::limited_warn;
use crate::{procfs, sys};
use memprof_trace::sample::{AccessOutcome, DataAccess, KernelRecord, Note, PageNode};
use memprof_trace::topology::Topology;
use memprof_trace::{Address, NodeId, Pid, Tid, Time};
use std::collections::BTreeMap;

/// The warning for the user where the `move_pages` system call is forbidden.
pub const MOVE_PAGES_REFUSED: &str = "move_pages is forbidden here, so a page's node is known only \
    where its whole mapping lies on one node, and is `unknown` elsewhere; in Docker, allow it in \
    the seccomp profile or pass `--security-opt seccomp=unconfined`";

/// Reading `numa_maps` walks the process's page tables, so it gets at most one part in this many of
/// the time.
const NUMA_MAPS_TIME_PARTS: u64 = 50;
/// `numa_maps` is read at most this often.
const NUMA_MAPS_INTERVAL_NS: u64 = 50_000_000;

/// The way in which the node of a page is found.
#[derive(Debug)]
pub(crate) enum Locator {
    /// Only this node has memory, so there is no need to ask.
    OneNode(NodeId),
    /// The `move_pages` system call is asked about each page.
    MovePages,
    /// `move_pages` is forbidden, so `/proc/PID/numa_maps` is asked about whole mappings.
    NumaMaps {
        /// The earliest time for the next reading.
        next_reading: Time,
    },
}

/// The accesses of one process whose pages are to be asked about.
struct UnlocatedAccesses<'a> {
    /// One of the threads that made them.
    tid: Tid,
    accesses: Vec<&'a mut DataAccess>,
}

impl Locator {
    /// Returns the best way for a machine with these nodes.
    pub fn new(topology: &Topology) -> Locator {
        match topology.only_memory_node() {
            Some(node) => Locator::OneNode(node),
            None => Locator::MovePages,
        }
    }

    /// Returns whether a page can be located only while its process lives.
    pub fn asks_the_kernel(&self) -> bool {
        !matches!(self, Locator::OneNode(_))
    }

    /// Returns whether locating had better wait, because it was done a moment ago and is costly.
    pub fn is_resting(&self) -> bool {
        match self {
            Locator::NumaMaps { next_reading } => sys::now() < *next_reading,
            Locator::OneNode(_) | Locator::MovePages => false,
        }
    }

    /// Fills in the node of each access in `records`. Any warning for the user is added to `notes`.
    pub fn locate(&mut self, records: &mut [(Time, KernelRecord)], notes: &mut Vec<Note>) {
        if let Locator::OneNode(node) = *self {
            place_all_on(node, records);
            return;
        }

        let by_process = exact_accesses_by_process(records);
        let start = sys::now();
        for (pid, UnlocatedAccesses { tid, accesses }) in by_process {
            let addresses: Vec<Address> = accesses.iter().map(|access| access.address).collect();
            let nodes = self.nodes(pid, tid, &addresses, notes);
            let answered_at = sys::now();
            for (access, node) in accesses.into_iter().zip(nodes) {
                access.page_node = node.map(|node| PageNode { node, answered_at });
            }
        }

        if let Locator::NumaMaps { next_reading } = self {
            let spent_ns = sys::now().since(start);
            *next_reading = start.plus(NUMA_MAPS_INTERVAL_NS.max(spent_ns * NUMA_MAPS_TIME_PARTS));
        }
    }

    /// Returns the node of each address, or an empty list if the process cannot be asked.
    fn nodes(
        &mut self,
        pid: Pid,
        tid: Tid,
        addresses: &[Address],
        notes: &mut Vec<Note>,
    ) -> Vec<Option<NodeId>> {
        if let Locator::MovePages = self {
            // The main thread may have ended before the others.
            let answer = sys::memory::page_nodes(pid.0, addresses)
                .or_else(|_| sys::memory::page_nodes(tid.0, addresses));
            match answer {
                Ok(nodes) => return nodes,
                Err(error) if move_pages_is_allowed() => {
                    log_unanswered(pid, &error);
                    return Vec::new();
                }
                Err(error) => {
                    log::warn!("move_pages is refused, so numa_maps is read instead: {error}");
                    notes.push(Note::Warning(MOVE_PAGES_REFUSED.into()));
                    *self = Locator::NumaMaps {
                        next_reading: Time(0),
                    };
                }
            }
        }

        let nodes = procfs::single_node_mappings(pid);
        addresses
            .iter()
            .map(|address| nodes.get(&address.0).copied())
            .collect()
    }
}

/// Asks about none of this process's own pages, which fails only if the call itself is forbidden.
fn move_pages_is_allowed() -> bool {
    sys::memory::page_nodes(0, &[]).is_ok()
}

fn log_unanswered(pid: Pid, error: &std::io::Error) {
    // A zombie, which has no address space, gives EINVAL.
    if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::EINVAL)) {
        log::debug!("process {pid} ended before its pages were located");
    } else {
        limited_warn!("cannot locate the pages of process {pid}: {error}");
    }
}

fn place_all_on(node: NodeId, records: &mut [(Time, KernelRecord)]) {
    for (time, record) in records {
        if let KernelRecord::Access(_, access) = record
            && let AccessOutcome::Data(data) = &mut access.outcome
        {
            data.page_node = Some(PageNode {
                node,
                answered_at: *time,
            });
        }
    }
}

/// Groups the accesses whose very address is known. Of the others only the start of the array is
/// known, which does not say which page was touched.
fn exact_accesses_by_process(
    records: &mut [(Time, KernelRecord)],
) -> BTreeMap<Pid, UnlocatedAccesses<'_>> {
    let mut by_process = BTreeMap::new();
    for (_, record) in records {
        if let KernelRecord::Access(task, access) = record
            && let AccessOutcome::Data(data) = &mut access.outcome
            && data.is_exact
        {
            let unlocated = by_process.entry(task.pid).or_insert(UnlocatedAccesses {
                tid: task.tid,
                accesses: Vec::new(),
            });
            unlocated.accesses.push(data);
        }
    }
    by_process
}
