//! Sums the records that are about processes and threads.

use super::gatherer::{GatheredThread, Gatherer};
use crate::model::{Allocated, LiveBlock, Process, Thread};
use memprof_symbols::is_system_library;
use memprof_trace::balancing::Balancing;
use memprof_trace::joined::{ObjectKey, ProcessEnd, STAND_IN_TID};
use memprof_trace::policy::Surroundings;
use memprof_trace::sample::invoked_name;
use memprof_trace::{OriginId, Pid, ProcessId, ThreadId, Tid, Time};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// This stands as the end of a process until its real end, or that of the recording, is known.
const NOT_ENDED: Time = Time(u64::MAX);

impl Gatherer<'_> {
    pub(super) fn add_process(&mut self, pid: Pid, start: Time) {
        let id = ProcessId::at(self.wanted_processes.len());
        // Final names come late in a recording. If the filter needs them, an earlier pass has
        // collected them in the survey.
        let is_wanted = self.filter.keeps_process(pid, self.survey.command(id));
        self.wanted_processes.push(is_wanted);
        if self.run.setup.attached.is_none() {
            self.sampled_time.add_new_process(pid);
        }
        let process = Process {
            pid,
            start: self.since_start(start),
            end: NOT_ENDED,
            ..Process::default()
        };
        self.draft.profile.processes.push(process);
    }

    pub(super) fn end_process(&mut self, end: ProcessEnd) {
        let end_time = self.since_start(end.end);
        let peak_time = self.since_start(end.peak_time);
        let is_peak_kept = self.filter.keeps_time(peak_time);
        self.extend_duration(end_time);
        let Some(process) = self.draft.profile.processes.get_mut(end.process.index()) else {
            return;
        };

        let executable = end.executable.and_then(|id| self.translation.module(id));
        process.executable = executable.map(|known| known.module.file_name().to_owned());
        process.program = process.executable.clone();
        let threads = self.threads_by_tid.remove(&end.process).unwrap_or_default();
        if let Some(main) = threads.get(&Tid(process.pid.0))
            && let Some(name) =
                invoked_name(&end.command, &self.draft.profile.threads[main.index()].name)
            // A program may be started through the loader.
            && !is_system_library(name)
        {
            process.program = Some(name.to_owned());
        }
        process.lives_on = end.lives_on;
        self.live_bytes.end_process(end.process);
        self.stack_arrays.end_process(end.process);
        self.unseen_heaps.end_process(end.process);
        process.command = end.command;
        process.end = end_time;
        process.usage = end.usage;
        if let Some(usage) = end.usage {
            self.sampled_time.add_exit(process.pid, usage);
        }
        process.tracked = end.tracked;
        process.peak_time = peak_time;
        let peaks = end.peak.iter().map(|site| site.bytes);
        process.peak_bytes = peaks.fold(0, u64::saturating_add);

        if self.wanted_processes[end.process.index()] {
            self.executables.extend(end.executable);
        }
        let mut sites = end.peak;
        sites.retain(|site| {
            let at_peak = Allocated {
                peak_bytes: site.bytes,
                ..Allocated::default()
            };
            self.add_allocated(site.origin, site.thread, at_peak)
                .is_some()
        });
        // Intervals follow each thread apart, and so miss what several hold briefly together.
        if is_peak_kept {
            sites.sort_unstable_by_key(|site| site.origin);
            for of_origin in sites.chunk_by(|left, right| left.origin == right.origin) {
                let of_threads = of_origin.iter().map(|site| site.bytes);
                self.raise_live_bytes(of_origin[0].origin, of_threads.fold(0, u64::saturating_add));
            }
        }
    }

    pub(super) fn add_thread(&mut self, process: ProcessId, tid: Tid, start: Time) {
        let Some(&process_is_wanted) = self.wanted_processes.get(process.index()) else {
            self.threads.push(None);
            return;
        };
        if tid == STAND_IN_TID && self.filter.has_tids() {
            let text = "so many threads ended that the later ones' allocations are summed by name, \
                        and a tid does not select them";
            self.draft.profile.warn(text.into());
        }
        let name = self.survey.thread_name(ThreadId::at(self.threads.len()));
        self.threads.push(Some(GatheredThread {
            id: ThreadId::at(self.draft.profile.threads.len()),
            is_wanted: process_is_wanted && self.filter.keeps_thread(tid, name),
        }));
        let of_process = self.threads_by_tid.entry(process).or_default();
        of_process.insert(tid, ThreadId::at(self.draft.profile.threads.len()));

        let thread = Thread {
            process,
            tid,
            start: self.since_start(start),
            ..Thread::default()
        };
        self.draft.profile.threads.push(thread);
    }

    pub(super) fn add_live_blocks(
        &mut self,
        process: ProcessId,
        blocks: Vec<(OriginId, Range<u64>)>,
    ) {
        if self.planning.is_none() || self.wanted_processes.get(process.index()) != Some(&true) {
            return;
        }
        for (origin, range) in blocks {
            if let Some(object) = self.object_of_origin(origin) {
                self.draft.profile.live_blocks.push(LiveBlock {
                    process,
                    object,
                    range,
                });
            }
        }
    }

    pub(super) fn add_surroundings(&mut self, id: ProcessId, mut surroundings: Surroundings) {
        let profile = &mut self.draft.profile;
        let Some(process) = profile.processes.get_mut(id.index()) else {
            return;
        };
        for (tid, policy) in std::mem::take(&mut surroundings.thread_policies) {
            if let Some(thread) = self
                .threads_by_tid
                .get(&id)
                .and_then(|threads| threads.get(&tid))
            {
                profile.threads[thread.index()].policy = Some(policy);
            }
        }
        process.surroundings = Some(surroundings);
    }

    /// Returns the profile's entry for one of the recording's threads.
    pub(super) fn thread_mut(&mut self, thread: ThreadId) -> Option<&mut Thread> {
        let id = self.any_thread(thread)?;
        Some(&mut self.draft.profile.threads[id.index()])
    }

    /// Counts what the kernel's balancer did on behalf of a thread.
    pub(super) fn add_balancing(
        &mut self,
        thread: ThreadId,
        event: Balancing,
        skipped_object: Option<ObjectKey>,
    ) {
        let skipped_object = skipped_object.and_then(|key| self.object(key));
        let Some(thread) = self.wanted_thread(thread) else {
            return;
        };
        let profile = &mut self.draft.profile;
        if matches!(event, Balancing::Moved | Balancing::Swapped(_)) {
            profile.threads[thread.index()].balancer_moves += 1;
        }
        if let Balancing::Swapped(swap) = &event {
            *self.swaps_as_partner.entry(swap.partner).or_default() += 1;
        }
        profile.kernel.balancing.add(event, skipped_object);
    }

    pub(super) fn finish_tasks(&mut self) {
        let profile = &mut self.draft.profile;
        let mut later_pids = FxHashSet::default();
        let processes = profile.processes.iter_mut().zip(&self.wanted_processes);
        for (process, &is_wanted) in processes.rev() {
            if process.end == NOT_ENDED {
                process.end = profile.duration;
            }
            // An exec starts a new process under the same pid. The one before it is of interest
            // only if it used its heap.
            let is_last_of_its_pid = later_pids.insert(process.pid);
            let did_something = is_last_of_its_pid || process.peak_bytes > 0;
            process.is_listed = is_wanted && did_something && !process.command.is_empty();
        }

        // A partner in a swap is known only by its tid, which is taken to mean its last holder.
        for thread in profile.threads.iter_mut().rev() {
            thread.balancer_moves += self.swaps_as_partner.remove(&thread.tid).unwrap_or(0);
        }

        // A program's variables are listed even if nothing touched them, but they are no thread's.
        if self.filter.threads.is_empty() {
            for &executable in &self.executables {
                self.translation
                    .add_every_static(executable, &mut self.draft);
            }
        }
    }
}
