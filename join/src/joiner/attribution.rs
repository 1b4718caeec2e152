//! Gives each sample and page fault its object. Some must wait for what the process does next.

use super::Machine;
use super::blocks::Block;
use super::catalog::Catalog;
use super::process::Process;
use super::space::{Holder, pages, span};
use memprof_trace::balancing::{Balancing, PageMove};
use memprof_trace::joined::{
    FaultSite, JoinedInstance, JoinedRecord, JoinedSample, OriginKind, PlacingFault, SampleSubject,
    Spot,
};
use memprof_trace::sample::{Access, AccessOutcome, Fault, FaultKind, Task};
use memprof_trace::{Address, PAGE_SIZE, StackId, ThreadId, Time};
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Longer than any calloc or realloc takes.
const BLOCK_WAIT_NS: u64 = 5_000_000_000;
const MAX_WAITING: usize = 1 << 20;
/// The allocator keeps its own links in the first bytes of a free block.
const FREE_BLOCK_LINK_BYTES: u64 = 32;

/// It fell in the allocator's memory, perhaps inside the call that is about to return that very block.
#[derive(Serialize, Deserialize)]
pub enum Early {
    Sample(JoinedSample),
    Fault(Time, Address, FaultSite),
}

impl Process {
    pub fn doubt_answers(&mut self, pages: Range<u64>, now: Time) {
        for sample in &mut self.unanswered {
            if let SampleSubject::Data { data, .. } = &mut sample.subject {
                data.page_node
                    .take_if(|page| page.answered_at > now && pages.contains(&data.address.page()));
            }
        }
    }

    /// The object at an address, and whether the allocator may yet hand that address out.
    fn attribute(
        &self,
        address: Address,
        machine: Machine,
        catalog: &mut Catalog,
    ) -> (Option<JoinedInstance>, bool) {
        match self.space.holder(address.0, &self.ledger) {
            Some(Holder::Untracked(instance))
                if self.image.is_some() && !self.has_own_allocator =>
            {
                let kind = if machine.skips_small_blocks {
                    OriginKind::SmallBlocks
                } else {
                    OriginKind::Allocator
                };
                (
                    Some(JoinedInstance {
                        origin: catalog.origin(kind, StackId::default(), ""),
                        ..instance
                    }),
                    true,
                )
            }
            Some(Holder::Object(instance) | Holder::Untracked(instance)) => (Some(instance), false),
            None => (None, self.image.is_some()),
        }
    }

    pub fn access(
        &mut self,
        now: Time,
        task: Task,
        access: &Access,
        machine: Machine,
        catalog: &mut Catalog,
    ) {
        let (thread, mut is_early) = (self.thread(task.tid, now, catalog), false);
        let in_profiler = access
            .stack
            .first()
            .is_some_and(|&ip| self.space.is_profiler(ip));
        let subject = match access.outcome {
            _ if in_profiler => SampleSubject::Profiler,
            AccessOutcome::NoAddress => SampleSubject::NoAddress,
            AccessOutcome::Waiting => SampleSubject::Waiting,
            AccessOutcome::Data(data) => {
                let instance;
                (instance, is_early) = self.attribute(data.address, machine, catalog);
                SampleSubject::Data {
                    data,
                    instance,
                    first_touch: self.space.first_touch(data.address, machine.huge_pages),
                }
            }
        };
        let stack = if in_profiler {
            StackId::default()
        } else {
            self.space.stack(&access.stack, catalog)
        };
        let sample = JoinedSample {
            time: now,
            thread,
            cpu: task.cpu,
            stack,
            period: access.period,
            subject,
        };
        if is_early {
            self.hold(thread, Early::Sample(sample), catalog)
        } else {
            self.pass_on(sample, catalog)
        }
    }

    fn pass_on(&mut self, sample: JoinedSample, catalog: &mut Catalog) {
        match answer_time(&sample) {
            Some(answered) if answered > sample.time => self.unanswered.push(sample),
            _ => catalog.output.push(JoinedRecord::Sample(sample)),
        }
    }

    pub fn fault(
        &mut self,
        now: Time,
        task: Task,
        fault: &Fault,
        machine: Machine,
        catalog: &mut Catalog,
    ) {
        if fault
            .stack
            .first()
            .is_some_and(|&ip| self.space.is_profiler(ip))
            || self.space.is_profiler(fault.address.0)
        {
            self.profiler_faults += u64::from(!matches!(fault.kind, FaultKind::Stack { .. }));
            return;
        }
        let (thread, stack) = (
            self.thread(task.tid, now, catalog),
            self.space.stack(&fault.stack, catalog),
        );
        let (instance, is_early) = self.attribute(fault.address, machine, catalog);
        let owner = instance
            .filter(|_| !is_early)
            .map(|instance| (instance.origin, instance.born));
        let count = fault
            .detail
            .page_power
            .and_then(|power| 1u64.checked_shl(power.into()))
            .map_or(1, |bytes| bytes.div_ceil(PAGE_SIZE));
        let page = span(fault.address.page() / count * count, count);
        // A balancing fault looks like any other, so there only a new owner's fault counts as placing the page again.
        let is_placed = |touch: PlacingFault| {
            machine.numa_balancing && (touch.owner == owner || touch.owner.is_none())
        };
        if !matches!(fault.kind, FaultKind::Stack { .. })
            && !self
                .space
                .first_touches
                .get(fault.address.page())
                .is_some_and(is_placed)
        {
            if self.space.first_touches.get(fault.address.page()).is_some() {
                self.doubt_answers(page.clone(), now);
            }
            self.space.first_touches.insert(
                page,
                PlacingFault {
                    thread,
                    cpu: task.cpu,
                    code: stack,
                    owner,
                },
            );
        }
        let module_offset = instance
            .and_then(|instance| self.space.module_offset(instance, fault.address.0))
            .unwrap_or(0);
        let site = FaultSite {
            origin: instance.map(|instance| instance.origin),
            module_offset,
            thread,
            stack,
            kind: fault.kind,
            detail: fault.detail,
        };
        if is_early {
            self.hold(thread, Early::Fault(now, fault.address, site), catalog)
        } else {
            *self.faults.entry(site).or_default() += 1
        }
    }

    fn spot(&self, instance: JoinedInstance, address: Address) -> Spot {
        (
            instance.origin,
            self.space.module_offset(instance, address.0).unwrap_or(0),
        )
    }

    pub fn balancing(
        &mut self,
        now: Time,
        task: Task,
        event: Balancing,
        machine: Machine,
        catalog: &mut Catalog,
    ) {
        let mut skipped = None;
        if let Balancing::Skipped { start, length, .. } = event {
            let middle = Address(start.0.wrapping_add(length / 2));
            // A module's instance has no size.
            let fills_it =
                |instance: &JoinedInstance| instance.size == 0 || instance.size >= length / 2;
            skipped = self
                .attribute(middle, machine, catalog)
                .0
                .filter(fills_it)
                .map(|instance| self.spot(instance, middle));
        }
        let thread = self.thread(task.tid, now, catalog);
        catalog
            .output
            .push(JoinedRecord::Balancing(now, thread, event, skipped));
    }

    /// A page of an object that is younger than the last look is another page, and has not moved.
    pub fn page_move(
        &mut self,
        now: Time,
        moved: PageMove,
        machine: Machine,
        catalog: &mut Catalog,
    ) {
        if let Some(instance) = self
            .attribute(moved.address, machine, catalog)
            .0
            .filter(|instance| instance.born <= moved.since)
        {
            catalog.output.push(JoinedRecord::PageMove(
                now,
                moved,
                self.spot(instance, moved.address),
            ));
        }
    }

    fn hold(&mut self, thread: ThreadId, early: Early, catalog: &mut Catalog) {
        let waiting = self.early.entry(thread).or_default();
        waiting.push(early);
        if waiting.len() > MAX_WAITING {
            self.settle_early(thread, None, catalog);
        }
    }

    /// The thread has now allocated `block`, or done nothing for too long.
    #[inline(never)]
    pub fn settle_early(
        &mut self,
        thread: ThreadId,
        block: Option<(u64, Block)>,
        catalog: &mut Catalog,
    ) {
        let Some(waiting) = self.early.remove(&thread) else {
            return;
        };
        let allocated = block.and_then(|(start, block)| self.ledger.instance(start, block));
        let range = allocated.map_or(0..0, |instance| span(instance.start.0, instance.size));
        for early in waiting {
            match early {
                Early::Sample(mut sample) => {
                    if let SampleSubject::Data { data, instance, .. } = &mut sample.subject
                        && (range.start.saturating_add(FREE_BLOCK_LINK_BYTES)..range.end)
                            .contains(&data.address.0)
                    {
                        *instance = allocated;
                    }
                    self.pass_on(sample, catalog);
                }
                Early::Fault(_, address, mut site) => {
                    if let Some(instance) =
                        allocated.filter(|_| pages(&range).contains(&address.page()))
                    {
                        site.origin = Some(instance.origin);
                        if let Some(touch) = self
                            .space
                            .first_touches
                            .get(address.page())
                            .filter(|touch| touch.owner.is_none())
                        {
                            let owner = Some((instance.origin, instance.born));
                            self.space
                                .first_touches
                                .insert(span(address.page(), 1), PlacingFault { owner, ..touch });
                        }
                    }
                    *self.faults.entry(site).or_default() += 1;
                }
            }
        }
    }

    /// Passes on whatever nothing after `now` can change.
    pub fn release_held(&mut self, now: Time, catalog: &mut Catalog) {
        let is_stale = |waiting: &[Early]| match waiting.first() {
            Some(Early::Sample(JoinedSample { time, .. }) | Early::Fault(time, ..)) => {
                now.since(*time) > BLOCK_WAIT_NS
            }
            None => true,
        };
        let stale: Vec<ThreadId> = self
            .early
            .iter()
            .filter(|(_, waiting)| is_stale(waiting))
            .map(|(&thread, _)| thread)
            .collect();
        stale
            .into_iter()
            .for_each(|thread| self.settle_early(thread, None, catalog));
        let is_answered =
            |sample: &mut JoinedSample| answer_time(sample).is_none_or(|answered| answered <= now);
        catalog.output.extend(
            self.unanswered
                .extract_if(.., is_answered)
                .map(JoinedRecord::Sample),
        );
    }

    /// The address space is being replaced, so later answers are about the next program's pages.
    pub fn doubt_all_answers(&mut self, now: Time) {
        self.doubt_answers(0..u64::MAX, now);
    }
}

fn answer_time(sample: &JoinedSample) -> Option<Time> {
    let SampleSubject::Data { data, .. } = sample.subject else {
        return None;
    };
    data.page_node.map(|page| page.answered_at)
}
