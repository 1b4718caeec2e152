//! Adds recordings to a profile, applying the filter.

use super::code::stable_hash;
use super::locality::{as_if_dram, locality};
use super::objects::{Objects, Translation};
use super::raw::Raw;
use super::*;
use memprof_trace::joined::{self, SampleSubject};
use memprof_trace::sample::{DataAccess, Note, Source};
use memprof_trace::topology::Topology;
use rustc_hash::FxHashMap;

pub struct Builder<'a> {
    options: &'a LoadOptions,
    profile: Profile,
    objects: Objects,
    recordings: usize,
}

/// The state of adding one recording.
pub(super) struct Adding<'a> {
    filter: &'a Filter,
    pub profile: &'a mut Profile,
    pub objects: &'a mut Objects,
    pub raw: &'a Raw,
    pub translation: Translation<'a>,
    topology: Topology,
    cpu_nodes: FxHashMap<CpuId, NodeId>,
    first_process: usize,
    is_one_of_several: bool,
    /// For each of the recording's threads: its id in the profile, and whether the filter lets it through.
    threads: Vec<Option<(ThreadId, bool)>>,
    instances: FxHashMap<(ObjectIndex, ProcessId, Address, Time), u32>,
}

impl<'a> Builder<'a> {
    pub fn new(options: &'a LoadOptions, recordings: usize) -> Builder<'a> {
        Builder {
            options,
            profile: Profile {
                complete: true,
                ..Profile::default()
            },
            objects: Objects::default(),
            recordings,
        }
    }

    pub fn add(&mut self, raw: &Raw) {
        let run = self.read_notes(raw);
        let mut adding = Adding {
            filter: &self.options.filter,
            translation: Translation::new(raw, &mut self.profile.code),
            topology: run.setup.topology.clone(),
            cpu_nodes: run.setup.topology.cpu_nodes().collect(),
            first_process: self.profile.processes.len(),
            is_one_of_several: self.recordings > 1,
            profile: &mut self.profile,
            objects: &mut self.objects,
            raw,
            threads: Vec::new(),
            instances: FxHashMap::default(),
        };
        adding.add_tasks();
        adding.add_allocations();
        adding.add_faults();
        adding.add_balancing();
        adding.add_planning_facts();
        raw.samples
            .iter()
            .for_each(|sample| _ = adding.add_sample(sample));
        self.profile.duration = self.profile.duration.max(raw.end);
        self.profile.phases.extend_from_slice(&raw.phases);
        self.profile.runs.push(run);
    }

    fn read_notes(&mut self, raw: &Raw) -> Run {
        let (mut run, profile, mut lost) = (Run::default(), &mut self.profile, 0u64);
        for (time, note) in &raw.notes {
            match note {
                Note::Setup(setup) => run.setup = (**setup).clone(),
                Note::LostSamples(count) => lost = lost.saturating_add(*count),
                Note::Warning(text) => profile.warn(text.clone(), false),
                Note::Incomplete(text) => profile.warn(text.clone(), true),
                Note::Counters(readings) if self.options.filter.time(*time) => run
                    .counters
                    .extend(readings.iter().map(|reading| (*time, reading.clone()))),
                Note::System(counts) if self.options.filter.time(*time) => {
                    for (total, count) in run.system.get_or_insert_default().iter_mut().zip(counts)
                    {
                        *total = count.map(|count| count.saturating_add(total.unwrap_or(0)));
                    }
                }
                Note::Paused(true) => run.pauses.push(*time..raw.end.max(*time)),
                Note::Paused(false) => run
                    .pauses
                    .last_mut()
                    .into_iter()
                    .for_each(|pause| pause.end = *time),
                Note::Counters(_) | Note::System(_) => {}
            }
        }
        if lost > 0 {
            profile.warn(format!("{lost} records of samples or page faults were lost because the recorder fell behind; lower -F, choose a lesser --faults, or allow larger buffers with `ulimit -l`"), true);
            profile.unmatched.lost = profile.unmatched.lost.saturating_add(lost);
        }
        if let Some(target) = &run.setup.attached {
            profile.warn(format!("attached to {target} without the library, so objects are only mappings, stacks and statics; for heap objects, start the program with `memprof record --paused`"), false);
        } else if raw.processes.is_empty() && run.setup.source != Source::Import {
            profile.warn(
                "no process was recorded: a static or setuid program ignores the library, and needs the timer source"
                    .into(),
                true,
            );
        }
        for names in &raw.symbols {
            names.problem.iter().for_each(|problem| {
                profile.warn(
                    format!("{} has no names here: {problem}", names.module.path),
                    false,
                )
            });
        }
        run
    }

    pub fn finish(self) -> Profile {
        let (mut profile, mut objects) = (self.profile, self.objects.list);
        naming::choose_sites(
            &mut objects,
            &profile.code,
            &self.options.allocation_functions,
        );
        naming::name_objects(&mut objects, &profile.code);
        let hashes = profile.code.stable_hashes();
        objects.iter_mut().for_each(|object| {
            object.id = stable_hash(object.id, &hashes[object.stack.index()].to_le_bytes())
        });
        profile.objects = objects;
        profile.samples.sort_by_key(|sample| sample.time);
        profile
            .threads
            .iter_mut()
            .for_each(|thread| thread.positions.sort_by_key(|position| position.time));
        profile.heap.sort_by_key(|point| point.time);
        profile.phases.sort();
        profile
    }
}

impl Profile {
    fn warn(&mut self, text: String, loses_data: bool) {
        self.complete &= !loses_data;
        if !self.warnings.contains(&text) {
            self.warnings.push(text);
        }
    }
}

impl Adding<'_> {
    fn add_tasks(&mut self) {
        let last_image: FxHashMap<Pid, usize> = self
            .raw
            .processes
            .iter()
            .enumerate()
            .map(|(index, (pid, ..))| (*pid, index))
            .collect();
        let mut passes = Vec::new();
        for (index, (pid, start, end)) in self.raw.processes.iter().enumerate() {
            let mut process = Process {
                run: self.profile.runs.len(),
                pid: *pid,
                start: *start,
                end: self.raw.end,
                ..Process::default()
            };
            if let Some(end) = end {
                let executable = end
                    .executable
                    .and_then(|module| self.raw.symbols.get(module.index()));
                process.program = executable
                    .and_then(|names| names.module.path.rsplit('/').next())
                    .map(str::to_owned);
                (process.command, process.end, process.usage, process.tracked) =
                    (end.command.clone(), end.end, end.usage, end.tracked);
                (process.peak_bytes, process.peak_time) = (
                    end.peak
                        .iter()
                        .fold(0, |sum, site| site.2.saturating_add(sum)),
                    end.peak_time,
                );
            }
            passes.push(self.filter.process(&process));
            process.is_listed = passes[index]
                && !process.command.is_empty()
                && (last_image[pid] == index || process.peak_bytes > 0);
            self.profile.processes.push(process);
        }
        for own in &self.raw.threads {
            let thread = Thread {
                process: ProcessId::at(self.first_process + own.process.index()),
                ..own.clone()
            };
            let passes = passes
                .get(own.process.index())
                .map(|&passes| passes && self.filter.thread(&thread));
            self.threads
                .push(passes.map(|passes| (ThreadId::at(self.profile.threads.len()), passes)));
            self.profile.threads.extend(passes.map(|_| thread));
        }
        for (time, level) in self
            .raw
            .heap
            .iter()
            .filter(|(_, level)| passes.get(level.process.index()) == Some(&true))
        {
            let process = ProcessId::at(self.first_process + level.process.index());
            self.profile.heap.push(HeapPoint {
                time: *time,
                process,
                highest_bytes: level.highest_bytes,
                final_bytes: level.final_bytes,
            });
        }
        let executables = self
            .raw
            .processes
            .iter()
            .zip(passes)
            .filter_map(|((_, _, end), passes)| end.as_ref()?.executable.filter(|_| passes));
        for module in executables
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .filter(|_| self.filter.threads.is_empty())
        {
            for variable in self
                .raw
                .symbols
                .get(module.index())
                .into_iter()
                .flat_map(|names| &names.statics)
            {
                self.translation
                    .part_of_module(module, variable.start, self.objects);
            }
        }
    }

    fn any_thread(&self, thread: ThreadId) -> Option<ThreadId> {
        self.threads.get(thread.index())?.map(|(id, _)| id)
    }

    pub fn wanted_thread(&self, thread: ThreadId) -> Option<ThreadId> {
        self.threads
            .get(thread.index())?
            .filter(|(_, passes)| *passes)
            .map(|(id, _)| id)
    }

    pub fn object(&mut self, origin: memprof_trace::OriginId, offset: u64) -> Option<ObjectIndex> {
        self.translation
            .object(origin, offset, self.objects, &self.profile.code)
            .map(|(object, _)| object)
    }

    fn add_allocations(&mut self) {
        let peaks = self
            .raw
            .processes
            .iter()
            .filter_map(|(_, _, end)| end.as_ref())
            .flat_map(|end| &end.peak);
        let peaks = peaks.map(|&(origin, thread, peak_bytes)| {
            (
                origin,
                thread,
                Allocated {
                    peak_bytes,
                    ..Allocated::default()
                },
            )
        });
        for (origin, thread, allocated) in self
            .raw
            .sites
            .iter()
            .map(|(&(origin, thread), &total)| (origin, thread, total))
            .chain(peaks)
        {
            if let Some(object) = self
                .wanted_thread(thread)
                .and_then(|_| self.object(origin, 0))
            {
                let (object, run) = (&mut self.objects.list[object], self.profile.runs.len());
                object.allocated.get_or_insert_default().add(allocated);
                if self.is_one_of_several {
                    object.by_run.resize(run + 1, [0; 2]);
                    object.by_run[run] = [
                        object.by_run[run][0].saturating_add(allocated.count),
                        object.by_run[run][1].saturating_add(allocated.bytes),
                    ];
                }
            }
        }
    }

    fn add_planning_facts(&mut self) {
        for (&(origin, thread), levels) in self.raw.levels.iter().flatten() {
            let Some((thread, object)) = self.wanted_thread(thread).zip(self.object(origin, 0))
            else {
                continue;
            };
            let (object, end) = (
                &mut self.objects.list[object],
                self.profile.process_of(thread).end,
            );
            planning::add_levels(
                object.footprint.get_or_insert_with(|| Box::new([0; _])),
                levels,
                end,
                self.raw.end,
            );
            if levels
                .iter()
                .any(|level| level.highest >= memprof_trace::PAGE_SIZE)
            {
                let site = self
                    .raw
                    .machine_site(self.raw.origins[origin.index()].stack);
                if !site.is_empty() && !object.machine_sites.contains(&site) {
                    object.machine_sites.push(site);
                }
            }
        }
    }

    fn node_of(&self, cpu: Option<CpuId>) -> Option<NodeId> {
        cpu.and_then(|cpu| self.cpu_nodes.get(&cpu).copied())
    }

    fn add_sample(&mut self, sample: &joined::JoinedSample) -> Option<()> {
        let (thread, cpu_node, stack) = (
            self.wanted_thread(sample.thread)?,
            self.node_of(sample.cpu),
            self.translation.stack(sample.stack),
        );
        self.profile.threads[thread.index()]
            .positions
            .extend(sample.cpu.map(|cpu| Position {
                time: sample.time,
                cpu,
                node: cpu_node,
            }));
        self.filter
            .place(cpu_node, stack, &self.profile.code)
            .then_some(())?;
        let SampleSubject::Data {
            data,
            instance: Some(instance),
            first_touch,
        } = sample.subject
        else {
            return (!self.filter.looks_at_accesses())
                .then(|| self.profile.unmatched.add(sample.subject));
        };
        let index = self.instance(
            instance,
            data.address,
            self.profile.threads[thread.index()].process,
        )?;
        let page_node = data
            .page_node
            .map(|page| page.node)
            .or(self.topology.only_memory_node());
        let first_touch = first_touch.and_then(|touch| {
            let former_owner = touch
                .owner
                .filter(|owner| *owner != (instance.origin, instance.born));
            Some(FirstTouch {
                thread: self.any_thread(touch.thread)?,
                cpu: touch.cpu,
                node: self.node_of(touch.cpu),
                code: self.translation.stack(touch.code),
                inherited_from: former_owner
                    .and_then(|(origin, _)| self.object(origin, 0))
                    .map(|object| object as u32),
            })
        });
        let DataAccess {
            address,
            is_exact,
            write,
            evidence,
            ..
        } = data;
        let locality = locality(&self.topology, cpu_node, page_node, evidence);
        let sample = Sample {
            time: sample.time,
            thread,
            cpu: sample.cpu,
            cpu_node,
            stack,
            instance: index,
            address,
            is_exact,
            write,
            period: sample.period,
            evidence,
            page_node,
            locality,
            locality_for_cost: as_if_dram(&self.topology, cpu_node, page_node)
                .filter(|_| locality == Locality::Tiered)
                .unwrap_or(locality),
            first_touch,
        };
        let kind = self.objects.list[self.profile.instance_of(&sample).object].kind;
        (self.filter.kind(kind) && self.filter.access(&sample))
            .then(|| self.profile.samples.push(sample))
    }

    fn instance(
        &mut self,
        instance: joined::JoinedInstance,
        address: Address,
        process: ProcessId,
    ) -> Option<u32> {
        let (object, extent) = self.translation.object(
            instance.origin,
            address.0.wrapping_sub(instance.start.0),
            self.objects,
            &self.profile.code,
        )?;
        let (start, size) = extent.map_or((instance.start, instance.size), |extent| {
            (
                Address(instance.start.0.wrapping_add(extent.start)),
                extent.size,
            )
        });
        let (born, allocator) = (
            self.raw.relative(instance.born),
            instance
                .allocator
                .and_then(|thread| self.any_thread(thread)),
        );
        let instances = &mut self.profile.instances;
        let index = *self
            .instances
            .entry((object, process, start, born))
            .or_insert_with(|| {
                instances.push(Instance {
                    object,
                    process,
                    start,
                    size,
                    born,
                    allocator,
                });
                instances.len() as u32 - 1
            });
        // A mapping that only the kernel reports, such as the heap, can grow.
        instances[index as usize].size = instances[index as usize]
            .size
            .max(size)
            .max(address.0.wrapping_sub(start.0).saturating_add(1));
        Some(index)
    }
}

impl Unmatched {
    fn add(&mut self, subject: SampleSubject) {
        match subject {
            SampleSubject::Data { data, .. } => {
                self.unattributed += 1;
                if let AddressEvidence::Hardware(measured) = data.evidence {
                    self.measured.push(measured);
                }
            }
            SampleSubject::NoAddress => self.no_address += 1,
            SampleSubject::Waiting => self.waiting += 1,
            SampleSubject::Profiler => self.profiler += 1,
        }
    }
}
