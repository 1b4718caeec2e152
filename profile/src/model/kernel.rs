//! The kernel's side of a profile: page faults, and what its NUMA balancer did.

use super::count::add_to;
use super::index::ObjectIndex;
use memprof_trace::balancing::{Balancing, PageMove, Tracepoint};
use memprof_trace::machine::PageSize;
use memprof_trace::sample::{FaultDetail, FaultKind};
use memprof_trace::{NodeId, StackId, ThreadId, Time};
use std::collections::BTreeMap;
use std::ops::Range;

/// What the kernel did for the program, and to it.
#[derive(Default)]
pub struct KernelActivity {
    /// Every fault of the program's, on an object or not.
    pub faults: Faults,
    /// The faults that the library took itself.
    pub profiler_faults: u64,
    /// The program's faults by the code that took them, sorted by object.
    pub fault_stacks: Vec<FaultStack>,
    /// The instruction that took each object's first fault on a huge page. Such faults are so few
    /// that none of their stacks may have been taken.
    pub first_huge_faults: BTreeMap<ObjectIndex, StackId>,
    /// The program's faults over time.
    pub fault_intervals: Vec<FaultInterval>,
    /// The faults whose time was measured, by their nanoseconds as a power of two.
    pub fault_latencies: BTreeMap<u8, FaultsByKind>,
    /// What the balancer's tracepoints reported.
    pub balancing: BalancingTotals,
}

impl KernelActivity {
    /// Returns the part of [`Self::fault_stacks`] that is about one object.
    pub fn fault_stacks_of(&self, object: ObjectIndex) -> &[FaultStack] {
        let stacks = &self.fault_stacks;
        let start = stacks.partition_point(|fault| fault.object < Some(object));
        let end = stacks.partition_point(|fault| fault.object <= Some(object));
        &stacks[start..end]
    }
}

/// The totals of some page faults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Faults {
    /// How many needed no disk.
    pub minor: u64,
    /// How many waited for a disk.
    pub major: u64,
    /// How many, of both kinds, were taken inside system calls.
    pub in_kernel: u64,
    /// The bytes that they left in ordinary pages, as far as the kernel said.
    pub small_page_bytes: u64,
    /// The bytes that they left in huge pages, as far as the kernel said.
    pub huge_page_bytes: u64,
}

impl Faults {
    /// Returns `count` faults of one kind, on a machine whose ordinary pages have this size.
    pub(crate) fn alike(
        count: u64,
        kind: FaultKind,
        detail: FaultDetail,
        page_size: PageSize,
    ) -> Faults {
        let mut faults = Faults::default();
        match kind {
            FaultKind::Major => faults.major = count,
            _ => faults.minor = count,
        }
        if detail.in_kernel {
            faults.in_kernel = count;
        }
        match detail.page_bytes() {
            Some(bytes) if bytes > page_size.bytes() => {
                faults.huge_page_bytes = bytes.saturating_mul(count);
            }
            Some(bytes) => faults.small_page_bytes = bytes.saturating_mul(count),
            None => {}
        }
        faults
    }

    pub(crate) fn merge(&mut self, other: Faults) {
        add_to(&mut self.minor, other.minor);
        add_to(&mut self.major, other.major);
        add_to(&mut self.in_kernel, other.in_kernel);
        add_to(&mut self.small_page_bytes, other.small_page_bytes);
        add_to(&mut self.huge_page_bytes, other.huge_page_bytes);
    }

    /// Returns how many there were of both kinds.
    pub fn all(self) -> u64 {
        self.minor.saturating_add(self.major)
    }

    /// Returns the share of the bytes that they left in huge pages, if any size is known.
    pub fn huge_page_share(self) -> Option<f64> {
        let huge = self.huge_page_bytes as f64;
        let all = huge + self.small_page_bytes as f64;
        (all > 0.0).then(|| huge / all)
    }
}

/// A number of page faults of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FaultsByKind {
    /// How many needed no disk.
    pub minor: u64,
    /// How many waited for a disk.
    pub major: u64,
}

impl FaultsByKind {
    pub(crate) fn add(&mut self, minor: u64, major: u64) {
        add_to(&mut self.minor, minor);
        add_to(&mut self.major, major);
    }
}

/// The faults that one call stack took on one object.
#[derive(Clone, Copy)]
pub struct FaultStack {
    /// The object, unless none was known at the address.
    pub object: Option<ObjectIndex>,
    /// The code that took them.
    pub stack: StackId,
    /// How many there were. Unless every fault's stack was taken, this is scaled up from a few.
    pub faults: u64,
}

/// The faults of one thread in one short interval.
#[derive(Clone)]
pub struct FaultInterval {
    /// The interval's start and end.
    pub span: Range<Time>,
    /// The thread that took them.
    pub thread: ThreadId,
    /// How many there were.
    pub faults: FaultsByKind,
}

/// The totals of what the balancer's tracepoints reported.
#[derive(Default)]
pub struct BalancingTotals {
    /// The exchanges of CPUs between two threads.
    pub swaps: SwapTotals,
    /// How often the scanner passed over a mapping, by why and what.
    pub skips: BTreeMap<SkippedRanges, u64>,
    /// The pages that were migrated, by the kernel's word for why.
    pub migrations: BTreeMap<String, MigratedPages>,
    firings: [u64; Tracepoint::ALL.len()],
}

/// Counts of exchanges of CPUs between two threads.
#[derive(Clone, Copy, Default)]
pub struct SwapTotals {
    /// Both CPUs were on one node.
    pub within_node: u64,
    /// They were on different nodes.
    pub across_nodes: u64,
    /// Of both kinds, the kernel had grouped the threads because they share pages.
    pub within_group: u64,
}

/// What some mappings that the balancer's scanner passed over have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SkippedRanges {
    /// The kernel's word for why.
    pub reason: String,
    /// The object that they were, unless they were several objects or none.
    pub object: Option<ObjectIndex>,
}

/// Counts of pages that the kernel tried to move.
#[derive(Clone, Copy, Default)]
pub struct MigratedPages {
    /// These moved.
    pub pages: u64,
    /// These could not be moved.
    pub failed_pages: u64,
}

impl BalancingTotals {
    /// Returns how often a tracepoint fired.
    pub fn firings(&self, tracepoint: Tracepoint) -> u64 {
        self.firings[tracepoint as usize]
    }

    pub(crate) fn add(&mut self, event: Balancing, skipped_object: Option<ObjectIndex>) {
        self.firings[event.tracepoint() as usize] += 1;
        match event {
            Balancing::Moved | Balancing::Stuck => {}
            Balancing::Swapped(swap) => {
                self.swaps.within_node += u64::from(!swap.crosses_nodes);
                self.swaps.across_nodes += u64::from(swap.crosses_nodes);
                self.swaps.within_group += u64::from(swap.within_group);
            }
            Balancing::Skipped { reason, .. } => self.add_skips(reason, skipped_object, 1),
            Balancing::Migrated {
                reason,
                pages,
                failed_pages,
            } => self.add_migrations(reason, pages, failed_pages),
        }
    }

    /// `new_objects` has the position here of each of the other's objects.
    pub(crate) fn merge(&mut self, other: BalancingTotals, new_objects: &[ObjectIndex]) {
        for (count, more) in self.firings.iter_mut().zip(other.firings) {
            *count += more;
        }
        self.swaps.within_node += other.swaps.within_node;
        self.swaps.across_nodes += other.swaps.across_nodes;
        self.swaps.within_group += other.swaps.within_group;
        for (skipped, count) in other.skips {
            let object = skipped.object.map(|object| new_objects[object]);
            self.add_skips(skipped.reason, object, count);
        }
        for (reason, migrated) in other.migrations {
            self.add_migrations(reason, migrated.pages, migrated.failed_pages);
        }
    }

    fn add_skips(&mut self, reason: String, object: Option<ObjectIndex>, count: u64) {
        let skipped = SkippedRanges { reason, object };
        *self.skips.entry(skipped).or_default() += count;
    }

    fn add_migrations(&mut self, reason: String, pages: u64, failed_pages: u64) {
        let total = self.migrations.entry(reason).or_default();
        add_to(&mut total.pages, pages);
        add_to(&mut total.failed_pages, failed_pages);
    }
}

/// The moves of one object's pages. The recorder watches only some pages, so these are lower
/// bounds.
#[derive(Clone, Default)]
pub struct PageMoveTotals {
    /// Each pair of nodes that a page moved between, in the order in which they were first seen.
    pub routes: Vec<PageRoute>,
    /// How many moves took a page back to the node that it had last left.
    pub returns: u64,
}

/// The moves of pages from one node to another.
#[derive(Clone, Copy)]
pub struct PageRoute {
    /// The node that they left.
    pub from: NodeId,
    /// The node that they went to.
    pub to: NodeId,
    /// How many moves there were.
    pub moves: u64,
}

impl PageMoveTotals {
    pub(crate) fn add(&mut self, moved: PageMove) {
        self.returns += u64::from(moved.returns);
        self.add_route(PageRoute {
            from: moved.from,
            to: moved.to,
            moves: 1,
        });
    }

    pub(crate) fn merge(&mut self, other: &PageMoveTotals) {
        self.returns += other.returns;
        for &route in &other.routes {
            self.add_route(route);
        }
    }

    fn add_route(&mut self, new: PageRoute) {
        let is_same = |route: &&mut PageRoute| route.from == new.from && route.to == new.to;
        match self.routes.iter_mut().find(is_same) {
            Some(route) => route.moves += new.moves,
            None => self.routes.push(new),
        }
    }
}
