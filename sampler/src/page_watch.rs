//! Asks again about some of the sampled pages. In a large object no page is sampled twice, so moves would go unseen.

use crate::sys;
use memprof_trace::balancing::PageMove;
use memprof_trace::sample::{Access, AccessOutcome, DataAccess, KernelRecord};
use memprof_trace::{Address, NodeId, PAGE_SIZE, Pid, Time};
use std::collections::BTreeMap;

const WATCHED: usize = 4096;
const INTERVAL_NS: u64 = 250_000_000;

#[derive(Clone, Copy)]
struct Page {
    address: Address,
    node: NodeId,
    seen: Time,
    /// The node that it last left.
    former: Option<NodeId>,
}

#[derive(Default)]
pub struct PageWatch {
    pages: BTreeMap<(Pid, u64), Page>,
    /// The keys, from which a newcomer displaces one at random.
    order: Vec<(Pid, u64)>,
    asked: Time,
}

impl PageWatch {
    /// Takes up the pages of the accesses in `records`, and adds a record for each move that it finds.
    pub fn update(&mut self, now: Time, is_urgent: bool, records: &mut Vec<(Time, KernelRecord)>) {
        for (_, record) in records.iter() {
            if let KernelRecord::Access(
                task,
                Access {
                    outcome:
                        AccessOutcome::Data(DataAccess {
                            address,
                            page_node:
                                Some(memprof_trace::sample::PageNode {
                                    node,
                                    answered_at: seen,
                                }),
                            ..
                        }),
                    ..
                },
            ) = *record
            {
                self.add(
                    task.pid,
                    Page {
                        address,
                        node,
                        seen,
                        former: None,
                    },
                );
            }
        }
        if now.since(self.asked)
            < if is_urgent {
                INTERVAL_NS / 5
            } else {
                INTERVAL_NS
            }
        {
            return;
        }
        self.asked = now;
        let mut pages = Vec::from_iter(&mut self.pages);
        for pages in pages.chunk_by_mut(|(left, _), (right, _)| left.0 == right.0) {
            let (pid, addresses) = (
                pages[0].0.0,
                pages
                    .iter()
                    .map(|(_, page)| page.address)
                    .collect::<Vec<_>>(),
            );
            for ((_, page), node) in pages
                .iter_mut()
                .zip(sys::memory::page_nodes(pid.0, &addresses).unwrap_or_default())
            {
                records.extend(
                    node.and_then(|node| page.found_on(node, now))
                        .map(|moved| (now, KernelRecord::PageMove(pid, moved))),
                );
            }
        }
    }

    fn add(&mut self, pid: Pid, page: Page) {
        let key = (pid, page.address.0 / PAGE_SIZE);
        if self.pages.contains_key(&key) {
            return;
        }
        if self.order.len() == WATCHED {
            self.pages
                .remove(&self.order.swap_remove(fastrand::usize(..WATCHED)));
        }
        self.pages.insert(key, page);
        self.order.push(key);
    }
}

impl Page {
    fn found_on(&mut self, node: NodeId, now: Time) -> Option<PageMove> {
        let (from, since) = (
            std::mem::replace(&mut self.node, node),
            std::mem::replace(&mut self.seen, now),
        );
        (from != node).then(|| PageMove {
            address: self.address,
            from,
            to: node,
            since,
            returns: self.former.replace(from) == Some(node),
        })
    }
}
