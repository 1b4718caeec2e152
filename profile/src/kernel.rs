//! The kernel's side of a profile: page faults, and what the balancer did.

use super::ObjectIndex;
use super::build::Adding;
use memprof_trace::balancing::{Balancing, PageMove};
use memprof_trace::sample::{FaultDetail, FaultKind};
use memprof_trace::{PAGE_SIZE, StackId, ThreadId, Time};
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub minor: u64,
    pub major: u64,
    /// Of both kinds.
    pub in_kernel: u64,
    /// The pages that faults left behind, where their size is known.
    pub small_page_bytes: u64,
    pub huge_page_bytes: u64,
}

#[derive(Clone, Copy)]
pub struct FaultStack {
    pub object: Option<ObjectIndex>,
    pub stack: StackId,
    pub faults: u64,
}

#[derive(Default)]
pub struct Kernel {
    /// Every fault of the program's, on an object or not.
    pub faults: Faults,
    pub profiler_faults: u64,
    /// By the sampled stack that took them, scaled up by the sampling period.
    pub fault_stacks: Vec<FaultStack>,
    /// One thread's faults of one kind in one interval. True is major.
    pub fault_intervals: Vec<(Range<Time>, ThreadId, bool, u64)>,
    /// By whether they were major, and by their nanoseconds' power of two.
    pub fault_latencies: BTreeMap<(bool, u8), u64>,
    /// With the object that a skipped range was.
    pub balancing: Vec<(ThreadId, Balancing, Option<ObjectIndex>)>,
    pub page_moves: Vec<(Time, PageMove, ObjectIndex)>,
}

fn add(total: &mut u64, count: u64) {
    *total = total.saturating_add(count);
}

impl Faults {
    fn add(&mut self, is_major: bool, detail: FaultDetail, count: u64) {
        add(
            if is_major {
                &mut self.major
            } else {
                &mut self.minor
            },
            count,
        );
        add(
            &mut self.in_kernel,
            if detail.in_kernel { count } else { 0 },
        );
        if let Some(bytes) = detail
            .page_power
            .and_then(|power| 1u64.checked_shl(power.into()))
        {
            add(
                if bytes > PAGE_SIZE {
                    &mut self.huge_page_bytes
                } else {
                    &mut self.small_page_bytes
                },
                bytes.saturating_mul(count),
            );
        }
    }

    pub fn all(self) -> u64 {
        self.minor.saturating_add(self.major)
    }

    /// Of the bytes that it faulted in.
    pub fn huge_page_share(self) -> Option<f64> {
        let (huge, small) = (self.huge_page_bytes as f64, self.small_page_bytes as f64);
        (huge + small > 0.0).then(|| huge / (huge + small))
    }
}

impl Adding<'_> {
    pub(super) fn add_faults(&mut self) {
        for (site, &count) in &self.raw.faults {
            if self.wanted_thread(site.thread).is_none() {
                continue;
            }
            let (object, is_major) = (
                site.origin
                    .and_then(|origin| self.object(origin, site.module_offset)),
                site.kind == FaultKind::Major,
            );
            let kernel = &mut self.profile.kernel;
            if let FaultKind::Stack { period } = site.kind {
                kernel.fault_stacks.push(FaultStack {
                    object,
                    stack: self.translation.stack(site.stack),
                    faults: count.saturating_mul(period.into()),
                });
                continue;
            }
            kernel.faults.add(is_major, site.detail, count);
            object.into_iter().for_each(|object| {
                self.objects.list[object]
                    .faults
                    .add(is_major, site.detail, count)
            });
            site.detail.latency_power.into_iter().for_each(|power| {
                add(
                    kernel
                        .fault_latencies
                        .entry((is_major, power.min(63)))
                        .or_default(),
                    count,
                )
            });
        }
        for (span, thread, kind, count) in &self.raw.fault_intervals {
            let thread = self
                .wanted_thread(*thread)
                .filter(|_| !matches!(kind, FaultKind::Stack { .. }));
            self.profile.kernel.fault_intervals.extend(
                thread.map(|thread| (span.clone(), thread, *kind == FaultKind::Major, *count)),
            );
        }
        add(
            &mut self.profile.kernel.profiler_faults,
            self.raw.profiler_faults,
        );
    }

    pub(super) fn add_balancing(&mut self) {
        for (thread, event, spot) in &self.raw.balancing {
            let object = spot.and_then(|(origin, offset)| self.object(origin, offset));
            let thread = self.wanted_thread(*thread);
            self.profile
                .kernel
                .balancing
                .extend(thread.map(|thread| (thread, event.clone(), object)));
        }
        for &(time, moved, (origin, offset)) in &self.raw.page_moves {
            let object = self.object(origin, offset);
            self.profile
                .kernel
                .page_moves
                .extend(object.map(|object| (time, moved, object)));
        }
    }
}
