//! Where a synthetic program's objects lie: at which addresses, and on which nodes.
//!
//! Every object is divided into parts of whole pages, one for each worker. A private object's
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
    /// Where each worker's part starts, and then where the last one ends.
    edges: Vec<u64>,
    /// The first of the workers that use it, if only one node's do.
    first_user: Option<u32>,
}

/// Gives each of the scenario's objects its addresses. Sizes are rounded up to whole parts.
pub fn lay_out(scenario: &Scenario) -> Vec<LaidOutObject<'_>> {
    let mut objects = Vec::new();
    let mut start = HEAP_START;
    for spec in &scenario.objects {
        let mut edges = vec![start];
        for worker in 0..scenario.workers {
            start += part_bytes(spec, worker, scenario.workers);
            edges.push(start);
        }
        start = in_whole_pages(start);

        let is_user = |&worker: &u32| spec.used == ObjectUse::ByNode(scenario.node_of(worker));
        objects.push(LaidOutObject {
            spec,
            scenario,
            edges,
            first_user: (0..scenario.workers).find(is_user),
        });
    }
    objects
}

fn in_whole_pages(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of(PAGE_SIZE.bytes())
}

fn part_bytes(spec: &ObjectSpec, worker: u32, workers: u32) -> u64 {
    let even_bytes = spec.bytes.div_ceil(workers.into());
    match spec.used {
        ObjectUse::FalselyShared => WORD_BYTES,
        ObjectUse::Private => in_whole_pages(spec.bytes),
        ObjectUse::UnevenlyPartitioned => {
            let growth = even_bytes * u64::from(worker) / u64::from(workers.max(2) - 1);
            in_whole_pages(even_bytes / 2 + growth)
        }
        _ => in_whole_pages(even_bytes),
    }
}

impl LaidOutObject<'_> {
    /// Returns the addresses of all its parts together.
    pub fn whole(&self) -> Range<u64> {
        self.edges[0]..self.edges[self.edges.len() - 1]
    }

    /// Returns the addresses of one worker's part.
    pub fn part(&self, worker: u32) -> Range<u64> {
        self.edges[worker as usize]..self.edges[worker as usize + 1]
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
        let page_start = PAGE_SIZE.page_of(address) * PAGE_SIZE.bytes();
        self.first_user.unwrap_or_else(|| self.part_at(page_start))
    }

    /// Returns the worker whose part holds `address`.
    pub fn part_at(&self, address: u64) -> u32 {
        self.edges.partition_point(|&edge| edge <= address) as u32 - 1
    }

    /// Returns the node that holds the page of `address`.
    pub fn page_node(&self, address: Address) -> NodeId {
        let machine = &self.scenario.machine;
        self.page_node_with(address, |worker| {
            machine.node_of(self.scenario.first_cpu_of(worker))
        })
    }

    /// Returns the node that would hold it if each worker touched its pages from `node_of` it.
    pub fn page_node_with(&self, address: Address, node_of: impl Fn(u32) -> NodeId) -> NodeId {
        match self.spec.first_toucher {
            FirstToucher::BoundTo(node) => node,
            FirstToucher::Interleaved => {
                let nodes = u64::from(self.scenario.machine.cpu_nodes);
                NodeId((PAGE_SIZE.page_of(address) % nodes) as u16)
            }
            FirstToucher::MainThread | FirstToucher::ItsUser => node_of(self.toucher(address)),
        }
    }
}
