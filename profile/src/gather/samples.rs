//! Sums one sample: into its thread, its object and its pair of nodes. It then offers the sample to
//! the keeper, which holds a bounded part of them. This is the inner loop of reading a recording.
//!
//! An instance is the one block, mapping or variable that a sample fell on. An object is all the
//! instances that a report shows in one row.

use super::gatherer::Gatherer;
use super::positions::Position;
use crate::model::{
    FirstTouch, HeldSamples, Instance, ObjectKind, Route, Sample, TypedAccessIndex, add_to,
};
use memprof_trace::joined::{
    JoinedInstance, JoinedSample, ObjectKey, PageOwner, PlacingFault, SampleSubject,
};
use memprof_trace::sample::AddressEvidence;
use memprof_trace::topology::Locality;
use memprof_trace::{Address, StackId, ThreadId};

/// A sample with the block that it fell on, and any block that that one lies in.
struct PlacedSample {
    sample: Sample,
    instance: Instance,
    holder: Option<Instance>,
}

impl Gatherer<'_> {
    pub(super) fn add_sample(&mut self, joined: &JoinedSample) {
        let time = self.since_start(joined.time);
        self.extend_duration(time);
        let weight = joined.thinning.weight();
        self.draft.profile.weights.add(time, weight);
        self.sampled_time
            .add_sample(joined.period.saturating_mul(weight));
        let Some(thread) = self.any_thread(joined.thread) else {
            return;
        };
        let process = self.draft.profile.thread(thread).process;
        self.stack_arrays.note_sample(process, thread, time);
        if !self.filter.keeps_time(time) || self.wanted_thread(joined.thread).is_none() {
            return;
        }
        let cpu_node = self.locator.node_of(joined.cpu);
        if let Some(cpu) = joined.cpu {
            let threads = &mut self.draft.profile.threads;
            let position = Position {
                time,
                thread,
                cpu,
                node: cpu_node,
                thinning: joined.thinning,
            };
            self.positions.add(position, threads);
        }
        let stack = self.translation.stack(joined.stack);
        if !self.filter.keeps_node(cpu_node) || !self.is_wanted_stack(stack) {
            return;
        }

        let SampleSubject::Data {
            instance: Some(_), ..
        } = joined.subject
        else {
            self.add_unmatched(joined);
            return;
        };
        if let Some(placed) = self.place(joined, thread) {
            self.add_placed(placed);
        }
    }

    /// Keeps what a waiting thread was spinning on, which bears only on contended cache lines.
    pub(super) fn add_spin(&mut self, joined: &JoinedSample) {
        let stack = self.translation.stack(joined.stack);
        if self.filter.keeps_time(self.since_start(joined.time))
            && self.filter.keeps_node(self.locator.node_of(joined.cpu))
            && self.is_wanted_stack(stack)
            && let Some(thread) = self.wanted_thread(joined.thread)
            && let Some(PlacedSample {
                sample, instance, ..
            }) = self.place(joined, thread)
            && self
                .filter
                .keeps_kind(self.draft.profile.objects[instance.object].kind)
            && self.filter.keeps_access(&sample)
        {
            self.keeper.offer_spin(&sample, &instance);
        }
    }

    /// Finds the object of a sample that fell on a block.
    #[inline(always)]
    fn place(&mut self, joined: &JoinedSample, thread: ThreadId) -> Option<PlacedSample> {
        let SampleSubject::Data {
            data,
            instance: Some(block),
            first_touch,
            holder,
            shared,
        } = joined.subject
        else {
            return None;
        };
        let route = Route {
            cpu_node: self.locator.node_of(joined.cpu),
            page_node: self.locator.page_node(data.page_node),
        };
        let place = self.locator.place(route, data);
        let mut sample = Sample {
            time: self.since_start(joined.time),
            // It stands for more once the keeper drops others of its object.
            weight: joined.thinning.weight(),
            thread,
            cpu: joined.cpu,
            cpu_node: route.cpu_node,
            stack: self.translation.stack(joined.stack),
            // The keeper numbers the blocks of the samples that stay.
            instance: 0,
            address: data.address,
            is_exact: data.is_exact,
            write: data.write,
            period: joined.period,
            evidence: data.evidence,
            page_node: route.page_node,
            locality: place.locality,
            locality_for_cost: place.for_cost,
            first_touch: first_touch.and_then(|fault| self.first_touch(fault, block, holder)),
            typed_access: TypedAccessIndex::default(),
        };
        // The stack of an upcoming access starts at another instruction than the one that makes it.
        if data.evidence != AddressEvidence::Upcoming {
            let list = &mut self.draft.profile.typed_accesses;
            sample.typed_access = self.translation.typed_access(joined.stack, list);
        }

        let mut instance = self.instance(block, data.address, thread)?;
        let mut holder = holder.and_then(|holder| self.instance(holder, data.address, thread));
        match self.draft.profile.objects[instance.object].kind {
            ObjectKind::Stack => {
                let variable = self
                    .stack_arrays
                    .narrow(instance, sample.address, sample.time);
                instance = variable.unwrap_or(instance);
            }
            ObjectKind::Mmap | ObjectKind::Allocator => {
                if let Some(part) = self.first_touched_part(instance, &sample) {
                    holder = Some(std::mem::replace(&mut instance, part));
                }
            }
            _ => {}
        }

        if let Some(home) = shared.filter(|home| home.process.index() < self.wanted_processes.len())
        {
            sample.address = Address(sample.address.0.wrapping_add(home.shift));
            for block in std::iter::once(&mut instance).chain(&mut holder) {
                block.process = home.process;
                block.start = Address(block.start.0.wrapping_add(home.shift));
            }
        }
        Some(PlacedSample {
            sample,
            instance,
            holder,
        })
    }

    #[inline(always)]
    fn add_placed(&mut self, placed: PlacedSample) {
        let PlacedSample {
            sample,
            instance,
            holder,
        } = placed;
        let thread = sample.thread;
        let profile = &mut self.draft.profile;
        let object = &mut profile.objects[instance.object];
        if !self.filter.keeps_kind(object.kind) || !self.filter.keeps_access(&sample) {
            return;
        }
        if object.kind == ObjectKind::Stack && instance.is_stack_of(thread) {
            let places = &mut object.details_mut().own_stack_places;
            places.add(sample.locality_for_cost, sample.weight);
        }
        let tally = &mut object.details_mut().tally;
        self.keeper
            .offer(&sample, &instance, holder.as_ref(), tally.samples);
        tally.add(&sample);
        let route = Route {
            cpu_node: sample.cpu_node,
            page_node: sample.page_node,
        };
        if sample.locality == Locality::Store
            && self.locator.may_have_gone_far(route, sample.evidence)
        {
            add_to(&mut tally.far_stores, sample.weight);
        }
        // A run that is too long to keep every sample may also round its latencies, to save memory.
        if self.keeper.has_dropped_any() {
            for hardware in tally.hardware.iter_mut().chain(&mut tally.stores) {
                hardware.latency.limit_size();
            }
        }
        if let Some(holder) = holder {
            let is_cached = !sample.counts_as_memory();
            let held = &mut profile.objects[holder.object].details_mut().held;
            held.merge(HeldSamples {
                samples: sample.weight,
                periods_in_memory: if is_cached {
                    0
                } else {
                    sample.period.max(1).saturating_mul(sample.weight)
                },
                waiting: if is_cached { 0 } else { sample.waiting() },
            });
        }
        profile.threads[thread.index()]
            .places
            .add(sample.locality, sample.weight);
        self.locator.count(route, sample.locality, sample.weight);
    }

    fn is_wanted_stack(&mut self, stack: StackId) -> bool {
        if self.filter.functions.is_empty() {
            return true;
        }
        let stacks = &self.draft.profile.stacks;
        let entry = self.wanted_stacks.entry(stack);
        *entry.or_insert_with(|| self.filter.keeps_stack(stack, stacks))
    }

    fn add_unmatched(&mut self, joined: &JoinedSample) {
        if self.filter.needs_an_object() {
            return;
        }
        let unmatched = &mut self.draft.profile.unmatched;
        let weight = joined.thinning.weight();
        match joined.subject {
            SampleSubject::Data { data, .. } => {
                unmatched.unattributed += weight;
                if let AddressEvidence::Hardware(detail) = data.evidence {
                    let hardware = unmatched.hardware.get_or_insert_default();
                    if !self.locator.is_set_apart(data) {
                        hardware.add(detail, weight, joined.period);
                    }
                    if self.keeper.has_dropped_any() {
                        hardware.latency.limit_size();
                    }
                }
            }
            SampleSubject::NoAddress => unmatched.no_address += weight,
            SampleSubject::Waiting => unmatched.waiting += weight,
            SampleSubject::Profiler => unmatched.profiler += weight,
        }
    }

    /// Describes the block that `thread` accessed at `address`. In a module, that is one variable.
    fn instance(
        &mut self,
        block: JoinedInstance,
        address: Address,
        thread: ThreadId,
    ) -> Option<Instance> {
        // A module's block starts at its load bias, so the offset is an address in the file's own
        // tables. For any other block the offset is ignored.
        let key = ObjectKey {
            origin: block.origin,
            module_offset: address.0.wrapping_sub(block.start.0),
        };
        let found = self.translation.object(key, &mut self.draft)?;
        let mut instance = Instance {
            object: found.index,
            process: self.draft.profile.thread(thread).process,
            start: block.start,
            size: block.size,
            born: self.since_start(block.born),
            allocating_thread: block
                .allocating_thread
                .and_then(|thread| self.any_thread(thread)),
            // The keeper numbers the holder too.
            holder: None,
        };
        if let Some(extent) = found.extent {
            instance.start = Address(block.start.0.wrapping_add(extent.start));
            instance.size = extent.end - extent.start;
        }
        Some(instance)
    }

    /// Describes the fault that placed the page of a sample on `block`, which may lie in `holder`.
    fn first_touch(
        &mut self,
        fault: PlacingFault,
        block: JoinedInstance,
        holder: Option<JoinedInstance>,
    ) -> Option<FirstTouch> {
        let thread = self.any_thread(fault.thread)?;
        // The page may have been placed for another block that lay on it, such as one since freed.
        let present_owners = [Some(block), holder].map(|owner| owner.map(PageOwner::from));
        let former_owner = fault
            .owner
            .filter(|&owner| !present_owners.contains(&Some(owner)));
        let inherited_from = former_owner.and_then(|owner| self.object_of_origin(owner.origin));
        Some(FirstTouch {
            thread,
            cpu: fault.cpu,
            node: self.locator.node_of(fault.cpu),
            code: self.translation.stack(fault.code),
            inherited_from: inherited_from.map(|object| object as u32),
            is_huge: fault.is_huge,
        })
    }
}
