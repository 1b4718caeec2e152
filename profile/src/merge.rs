//! Merges the drafts of several recordings, such as the ranks of an MPI job, into one.
//!
//! A draft is a profile whose objects have no final names yet. Objects of two recordings become one
//! if they have the same kind, label and call stack in the source code. Processes, threads, samples
//! and instances (the single blocks that samples fell on) are put side by side, under new numbers.

use crate::draft::Draft;
use crate::model::{
    Instance, KernelActivity, Object, ObjectIndex, Profile, RunShare, Sample, TypedAccessIndex,
    add_to,
};
use memprof_trace::{ProcessId, StackId, ThreadId};

/// The numbers that one recording's things get in the merged profile.
struct Renumbering {
    run: usize,
    first_process: u32,
    first_thread: u32,
    first_instance: u32,
    first_typed_access: usize,
    stacks: Vec<StackId>,
    objects: Vec<ObjectIndex>,
}

impl Renumbering {
    fn process(&self, id: ProcessId) -> ProcessId {
        ProcessId(self.first_process + id.0)
    }

    fn thread(&self, id: ThreadId) -> ThreadId {
        ThreadId(self.first_thread + id.0)
    }

    fn stack(&self, id: StackId) -> StackId {
        self.stacks[id.index()]
    }

    fn instance(&self, instance: Instance) -> Instance {
        Instance {
            object: self.objects[instance.object],
            process: self.process(instance.process),
            allocating_thread: instance.allocating_thread.map(|thread| self.thread(thread)),
            holder: instance.holder.map(|holder| self.first_instance + holder),
            ..instance
        }
    }

    fn sample(&self, mut sample: Sample) -> Sample {
        sample.thread = self.thread(sample.thread);
        sample.stack = self.stack(sample.stack);
        sample.instance += self.first_instance;
        if let Some(position) = sample.typed_access.position() {
            sample.typed_access = TypedAccessIndex::at(self.first_typed_access + position);
        }
        if let Some(touch) = &mut sample.first_touch {
            touch.thread = self.thread(touch.thread);
            touch.code = self.stack(touch.code);
            if let Some(object) = &mut touch.inherited_from {
                *object = self.objects[*object as usize] as u32;
            }
        }
        sample
    }
}

impl Draft {
    /// Adds the draft of one more recording.
    pub fn merge(&mut self, other: Draft) {
        let mut other = other.profile;
        let mut new = Renumbering {
            run: self.profile.runs.len(),
            first_process: self.profile.processes.len() as u32,
            first_thread: self.profile.threads.len() as u32,
            first_instance: self.profile.instances.len() as u32,
            first_typed_access: self.profile.typed_accesses.len(),
            stacks: self.profile.stacks.absorb(&other.stacks),
            objects: Vec::new(),
        };
        for mut object in std::mem::take(&mut other.objects) {
            for (process, _) in object
                .resident
                .iter_mut()
                .flat_map(|resident| &mut resident.addresses)
            {
                *process = new.process(*process);
            }
            let position = self.find_or_add(Object {
                id: object.id,
                name: object.name.clone(),
                kind: object.kind,
                is_in_module: object.is_in_module,
                stack: new.stack(object.stack),
                declared: object.declared.take(),
                ..Object::default()
            });
            merge_object(&mut self.profile.objects[position], object, new.run);
            new.objects.push(position);
        }

        let profile = &mut self.profile;
        merge_samples(profile, &other, &new);
        merge_kernel(&mut profile.kernel, other.kernel, &new);
        for mut process in other.processes {
            process.run = new.run;
            profile.processes.push(process);
        }
        for mut thread in other.threads {
            thread.process = new.process(thread.process);
            profile.threads.push(thread);
        }
        for mut block in other.live_blocks {
            block.process = new.process(block.process);
            block.object = new.objects[block.object];
            profile.live_blocks.push(block);
        }
        for mut point in other.heap {
            point.process = new.process(point.process);
            profile.heap.push(point);
        }
        for (route, places) in other.traffic {
            profile.traffic.entry(route).or_default().merge(places);
        }
        for warning in other.warnings {
            profile.warn(warning);
        }
        if let Some(residency) = other.residency {
            profile.residency.get_or_insert_default().merge(residency);
        }
        profile.types.types.extend(other.types.types);
        profile.typed_accesses.extend(other.typed_accesses);
        profile.complete &= other.complete;
        profile.duration = profile.duration.max(other.duration);
        profile.unmatched.merge(&other.unmatched);
        profile.weights.merge(other.weights);
        profile.phases.extend(other.phases);
        profile.runs.extend(other.runs);
    }
}

/// Adds the part of an object that is in the recording at position `run`.
fn merge_object(whole: &mut Object, part: Object, run: usize) {
    let mut share = RunShare {
        run,
        places: part.tally().places,
        ..RunShare::default()
    };
    if part.is_in_module {
        // A variable has its one size, however many processes have it.
        whole.allocated = part.allocated;
    } else if let Some(allocated) = part.allocated {
        whole.allocated.get_or_insert_default().merge(allocated);
        share.allocations = allocated.count;
        share.bytes = allocated.bytes;
    }

    // A job has thousands of variables that no rank touches.
    if share.allocations > 0 || share.places.all() > 0 {
        whole.details_mut().by_run.push(share);
    }

    if let Some(resident) = part.resident {
        whole.resident.get_or_insert_default().merge(*resident);
    }
    let Some(part) = part.details else { return };
    let details = whole.details_mut();
    details.tally.merge(&part.tally);
    details.own_stack_places.merge(part.own_stack_places);
    details.held.merge(part.held);
    details.faults.merge(part.faults);
    details.page_moves.merge(&part.page_moves);
    details.symbol = part.symbol;
    details.part_of_symbol = part.part_of_symbol;
    details.unseen_heap = part.unseen_heap;
    if let Some(source) = part.source {
        details.add_source(source);
    }
    for site in part.machine_sites {
        details.add_machine_site(site);
    }
    if let Some(footprint) = part.footprint {
        details.add_footprint(&footprint);
    }
}

fn merge_samples(whole: &mut Profile, part: &Profile, new: &Renumbering) {
    // A thinned profile has dropped samples, and also keeps windows: short stretches of time with
    // all their samples. A recording that kept every sample counts as one long window.
    if whole.is_thinned() || part.is_thinned() {
        let windows = whole.windows.get_or_insert_with(|| whole.samples.clone());
        windows.extend(part.windows().iter().map(|&sample| new.sample(sample)));
    }
    for &sample in &part.samples {
        whole.samples.push(new.sample(sample));
    }
    for &sample in &part.spins {
        whole.spins.push(new.sample(sample));
    }
    for &instance in &part.instances {
        whole.instances.push(new.instance(instance));
    }
}

fn merge_kernel(whole: &mut KernelActivity, part: KernelActivity, new: &Renumbering) {
    whole.faults.merge(part.faults);
    add_to(&mut whole.profiler_faults, part.profiler_faults);
    for mut fault in part.fault_stacks {
        fault.object = fault.object.map(|object| new.objects[object]);
        fault.stack = new.stack(fault.stack);
        whole.fault_stacks.push(fault);
    }
    for (object, code) in part.first_huge_faults {
        let first = whole.first_huge_faults.entry(new.objects[object]);
        first.or_insert(new.stack(code));
    }
    for mut interval in part.fault_intervals {
        interval.thread = new.thread(interval.thread);
        whole.fault_intervals.push(interval);
    }
    for (power, faults) in part.fault_latencies {
        let total = whole.fault_latencies.entry(power).or_default();
        total.add(faults.minor, faults.major);
    }
    whole.balancing.merge(part.balancing, &new.objects);
}
