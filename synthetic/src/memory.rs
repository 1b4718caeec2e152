//! Where a synthetic program's objects lie: at which addresses, and on which nodes.
//!
//! Every object is divided into equal parts of whole pages, one for each worker. A private object's
//! parts are separate blocks. Any other object is one block. A falsely shared object's parts are
//! single words instead, so that workers share cache lines. Worker 0 is the main thread.

use crate::scenario::{FirstToucher, ObjectSpec, ObjectUse, Scenario};
use memprof_trace::machine::PageSize;
use memprof_trace::{Address, NodeId};
use std::ops::Range;

/// The size of a page on the made-up machine.
pub const PAGE_SIZE: PageSize = PageSize::FOUR_KIB;
/// The size of one access.
pub const WORD_BYTES: u64 = 8;
const HEAP_START: u64 = 0x7f00_0000_0000;

/// One object at its addresses.
pub struct LaidOutObject<'a> {
    pub spec: &'a ObjectSpec,
    scenario: &'a Scenario,
    start: u64,
    part_bytes: u64,
}

/// Gives each of the scenario's objects its addresses. Sizes are rounded up to whole parts.
pub fn lay_out(scenario: &Scenario) -> Vec<LaidOutObject<'_>> {
    let mut objects = Vec::new();
    let mut start = HEAP_START;
    for spec in &scenario.objects {
        let in_whole_pages = |bytes: u64| bytes.max(1).next_multiple_of(PAGE_SIZE.bytes());
        let part_bytes = match spec.used {
            ObjectUse::FalselyShared => WORD_BYTES,
            ObjectUse::Private => in_whole_pages(spec.bytes),
            _ => in_whole_pages(spec.bytes.div_ceil(scenario.workers.into())),
        };
        let object = LaidOutObject {
            spec,
            scenario,
            start,
            part_bytes,
        };
        start = in_whole_pages(object.whole().end);
        objects.push(object);
    }
    objects
}

impl LaidOutObject<'_> {
    /// Returns the addresses of all its parts together.
    pub fn whole(&self) -> Range<u64> {
        self.start..self.part(self.scenario.workers).start
    }

    /// Returns the addresses of one worker's part.
    pub fn part(&self, worker: u32) -> Range<u64> {
        let start = self.start + u64::from(worker) * self.part_bytes;
        start..start + self.part_bytes
    }

    /// Returns the addresses of each block that is allocated for it.
    pub fn blocks(&self) -> Vec<Range<u64>> {
        if self.spec.used == ObjectUse::Private {
            (0..self.scenario.workers)
                .map(|worker| self.part(worker))
                .collect()
        } else {
            vec![self.whole()]
        }
    }

    /// Returns the worker that touches the page of `address` first.
    pub fn toucher(&self, address: Address) -> u32 {
        if self.spec.first_toucher != FirstToucher::ItsUser {
            return 0;
        }
        if let ObjectUse::ByNode(node) = self.spec.used {
            // This is the first worker on that node, since they are seated evenly and in order.
            let nodes = u32::from(self.scenario.machine.cpu_nodes);
            return (u32::from(node.0) * self.scenario.workers).div_ceil(nodes);
        }
        let page_start = PAGE_SIZE.page_of(address) * PAGE_SIZE.bytes();
        ((page_start - self.start) / self.part_bytes) as u32
    }

    /// Returns the node that holds the page of `address`.
    pub fn page_node(&self, address: Address) -> NodeId {
        match self.spec.first_toucher {
            FirstToucher::BoundTo(node) => node,
            FirstToucher::Interleaved => {
                let nodes = u64::from(self.scenario.machine.cpu_nodes);
                NodeId((PAGE_SIZE.page_of(address) % nodes) as u16)
            }
            FirstToucher::MainThread | FirstToucher::ItsUser => {
                self.scenario.node_of(self.toucher(address))
            }
        }
    }
}
