//! Asks again and again which node some of the sampled pages are on. In a large object no page is
//! sampled twice, so moves between nodes would otherwise go unseen.

use crate::sys;
use memprof_trace::balancing::PageMove;
use memprof_trace::machine::PageSize;
use memprof_trace::sample::{AccessOutcome, KernelRecord, PageNode};
use memprof_trace::{Address, NodeId, Pid, Time};
use std::collections::BTreeMap;

const MAX_WATCHED_PAGES: usize = 4096;
/// The kernel is asked this often.
const INTERVAL_NS: u64 = 250_000_000;
/// It is asked this often if the round is urgent, as it is when a process is about to end.
const URGENT_INTERVAL_NS: u64 = 50_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WatchedPageId {
    pid: Pid,
    page_number: u64,
}

struct WatchedPage {
    /// The address in it that was sampled.
    address: Address,
    node: NodeId,
    /// When it was last seen on that node.
    seen_at: Time,
    /// The node that it last left.
    former_node: Option<NodeId>,
}

/// A bounded set of sampled pages, each with the node on which it was last seen.
pub struct PageWatch {
    page_size: PageSize,
    pages: BTreeMap<WatchedPageId, WatchedPage>,
    /// The keys of `pages`, from which a newcomer displaces one at random.
    ids: Vec<WatchedPageId>,
    asked_at: Time,
}

impl PageWatch {
    /// Starts with no pages.
    pub fn new() -> PageWatch {
        PageWatch {
            page_size: sys::page_size(),
            pages: BTreeMap::new(),
            ids: Vec::new(),
            asked_at: Time(0),
        }
    }

    /// Takes up the pages of the accesses in `records`, and adds a record for each move that it
    /// finds.
    pub fn update(&mut self, now: Time, is_urgent: bool, records: &mut Vec<(Time, KernelRecord)>) {
        for (_, record) in records.iter() {
            if let KernelRecord::Access(task, access) = record
                && let AccessOutcome::Data(data) = access.outcome
                && let Some(page_node) = data.page_node
            {
                self.watch(task.pid, data.address, page_node);
            }
        }

        let interval_ns = if is_urgent {
            URGENT_INTERVAL_NS
        } else {
            INTERVAL_NS
        };
        if now.since(self.asked_at) >= interval_ns {
            self.asked_at = now;
            self.find_moves(now, records);
        }
    }

    fn watch(&mut self, pid: Pid, address: Address, page_node: PageNode) {
        let id = WatchedPageId {
            pid,
            page_number: self.page_size.page_of(address),
        };
        if self.pages.contains_key(&id) {
            return;
        }

        if self.ids.len() == MAX_WATCHED_PAGES {
            let displaced = self.ids.swap_remove(fastrand::usize(..MAX_WATCHED_PAGES));
            self.pages.remove(&displaced);
        }
        let page = WatchedPage {
            address,
            node: page_node.node,
            seen_at: page_node.answered_at,
            former_node: None,
        };
        self.pages.insert(id, page);
        self.ids.push(id);
    }

    fn find_moves(&mut self, now: Time, records: &mut Vec<(Time, KernelRecord)>) {
        let mut by_process: BTreeMap<Pid, Vec<&mut WatchedPage>> = BTreeMap::new();
        for (id, page) in &mut self.pages {
            by_process.entry(id.pid).or_default().push(page);
        }

        for (pid, pages) in by_process {
            let addresses: Vec<Address> = pages.iter().map(|page| page.address).collect();
            let nodes = match sys::memory::page_nodes(pid.0, &addresses) {
                Ok(nodes) => nodes,
                // The pages of a process that has gone stay until they are displaced.
                Err(error) => {
                    log::debug!("cannot ask again about the pages of process {pid}: {error}");
                    continue;
                }
            };
            for (page, node) in pages.into_iter().zip(nodes) {
                if let Some(node) = node
                    && let Some(page_move) = page.found_on(node, now)
                {
                    records.push((now, KernelRecord::PageMove(pid, page_move)));
                }
            }
        }
    }
}

impl WatchedPage {
    /// Notes where the page is now, and returns the move if that is another node.
    fn found_on(&mut self, node: NodeId, now: Time) -> Option<PageMove> {
        let since = self.seen_at;
        self.seen_at = now;
        if node == self.node {
            return None;
        }

        let page_move = PageMove {
            address: self.address,
            from: self.node,
            to: node,
            since,
            returns: self.former_node == Some(node),
        };
        self.former_node = Some(self.node);
        self.node = node;
        Some(page_move)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_goes_back_to_the_node_it_left_returns() {
        let mut page = WatchedPage {
            address: Address(0x1000),
            node: NodeId(0),
            seen_at: Time(1),
            former_node: None,
        };
        assert_eq!(page.found_on(NodeId(0), Time(2)), None);

        let away = page.found_on(NodeId(1), Time(3)).unwrap();
        assert_eq!(away.from, NodeId(0));
        assert_eq!(away.since, Time(2));
        assert!(!away.returns);

        assert!(page.found_on(NodeId(0), Time(4)).unwrap().returns);
    }
}
