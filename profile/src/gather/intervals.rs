//! Sums the recording's intervals, each of which has the allocations and page faults of a short
//! stretch of time. An interval is inside a time filter if its middle is.
//!
//! Allocations come summed by site: one thread together with one origin, such as one allocating
//! call stack. Each origin belongs to one object of the profile.

use super::gatherer::Gatherer;
use crate::model::{Allocated, Faults, HeapPoint, ObjectIndex, add_to};
use memprof_trace::joined::{FaultCount, HeapLevel, Interval, Lifetimes, SiteActivity};
use memprof_trace::sample::FaultKind;
use memprof_trace::{OriginId, ThreadId, Time};
use std::ops::Range;

/// A latency is a power of two of nanoseconds, and only damage gives a higher one than this.
const HIGHEST_LATENCY_POWER: u8 = 63;

impl Gatherer<'_> {
    pub(super) fn add_interval(&mut self, interval: Interval) {
        let span = self.since_start(interval.start)..self.since_start(interval.end);
        let middle = self.since_start(Time(interval.start.0.midpoint(interval.end.0)));
        // An interval before the filter's start is not skipped, since its blocks may live on.
        if self.filter.to.is_some_and(|to| middle >= to) {
            return;
        }
        for site in &interval.sites {
            self.add_site_activity(site, middle);
        }
        if !self.filter.keeps_time(middle) {
            let changed = self.live_bytes.held_by_ended();
            self.live_bytes.drop_ended();
            for object in changed {
                self.set_live_bytes(object, self.live_bytes.of(object));
            }
            return;
        }
        self.live_bytes.drop_ended();

        self.add_heap_levels(&interval.heaps, span.end);
        self.add_faults(&interval.faults, span);
        let kernel = &mut self.draft.profile.kernel;
        add_to(&mut kernel.profiler_faults, interval.profiler_faults);
    }

    fn add_site_activity(&mut self, site: &SiteActivity, time: Time) {
        let is_kept = self.filter.keeps_time(time);
        let growth = site.bytes.wrapping_sub(site.freed_bytes);
        let mut allocated = Allocated {
            count: site.allocations,
            bytes: site.bytes,
            unfreed_bytes: growth,
            lifetimes: site.lifetimes,
            ..Allocated::default()
        };
        // Of what came before the filter's time, only what is still alive at its start counts.
        if !is_kept {
            let frees = site.lifetimes.into_iter().fold(0, u64::wrapping_add);
            allocated.count = site.allocations.wrapping_sub(frees);
            allocated.bytes = growth;
            allocated.lifetimes = Lifetimes::default();
        }
        let Some(object) = self.add_allocated(site.origin, site.thread, allocated) else {
            return;
        };
        let Some(thread) = self.any_thread(site.thread) else {
            return;
        };

        let profile = &self.draft.profile;
        let highest = self
            .live_bytes
            .add(profile.thread(thread).process, object, site);
        let so_far = profile.objects[object]
            .allocated
            .map_or(0, |allocated| allocated.live_bytes);
        let most = if is_kept {
            highest.max(so_far)
        } else {
            self.live_bytes.of(object)
        };
        self.set_live_bytes(object, most);

        if let Some(planning) = &mut self.planning {
            planning.add_activity(site, thread, object, time);
        }
    }

    /// Notes that an origin had at least so many bytes alive at some time.
    pub(super) fn raise_live_bytes(&mut self, origin: OriginId, bytes: u64) {
        if let Some(object) = self.object_of_origin(origin)
            && let Some(allocated) = &mut self.draft.profile.objects[object].allocated
        {
            allocated.live_bytes = allocated.live_bytes.max(bytes);
        }
    }

    fn set_live_bytes(&mut self, object: ObjectIndex, bytes: u64) {
        if let Some(allocated) = &mut self.draft.profile.objects[object].allocated {
            allocated.live_bytes = bytes;
        }
    }

    /// Adds to the totals of an origin's object, and returns that object. Does nothing if the
    /// filter leaves out the allocating thread.
    pub(super) fn add_allocated(
        &mut self,
        origin: OriginId,
        thread: ThreadId,
        allocated: Allocated,
    ) -> Option<ObjectIndex> {
        self.wanted_thread(thread)?;
        let index = self.object_of_origin(origin)?;
        let total = self.draft.profile.objects[index]
            .allocated
            .get_or_insert_default();
        total.merge(allocated);
        Some(index)
    }

    fn add_heap_levels(&mut self, levels: &[HeapLevel], time: Time) {
        for level in levels {
            if self.wanted_processes.get(level.process.index()) == Some(&true) {
                let point = HeapPoint {
                    time,
                    process: level.process,
                    highest_bytes: level.highest_bytes,
                    final_bytes: level.final_bytes,
                };
                self.recent_heaps.add(point, &mut self.draft.profile.heap);
            }
        }
    }

    fn add_faults(&mut self, counts: &[FaultCount], span: Range<Time>) {
        let finished = &mut self.draft.profile.kernel.fault_intervals;
        self.recent_faults.begin_interval(span, finished);
        for &FaultCount { site, count } in counts {
            let Some(thread) = self.wanted_thread(site.thread) else {
                continue;
            };
            let object = site.object.and_then(|key| self.object(key));
            // Stacks are taken for only one fault in `period`. These records give just the stack,
            // and their faults are counted by other records.
            if let FaultKind::Stack { period } = site.kind {
                let stack = self.translation.stack(site.stack);
                let total = self.fault_stacks.entry((object, stack)).or_default();
                add_to(total, count.saturating_mul(period.into()));
                continue;
            }

            let page_size = self.run.machine.page_size;
            let faults = Faults::alike(count, site.kind, site.detail, page_size);
            let profile = &mut self.draft.profile;
            profile.kernel.faults.merge(faults);
            if let Some(object) = object {
                profile.objects[object].details_mut().faults.merge(faults);
                if faults.huge_page_bytes > 0 {
                    let first = profile.kernel.first_huge_faults.entry(object);
                    first.or_insert_with(|| self.translation.stack(site.stack));
                }
            }
            if let Some(power) = site.detail.latency_power {
                let power = power.min(HIGHEST_LATENCY_POWER);
                let total = profile.kernel.fault_latencies.entry(power).or_default();
                total.add(faults.minor, faults.major);
            }
            self.recent_faults.add(thread, faults.minor, faults.major);
        }
    }
}
