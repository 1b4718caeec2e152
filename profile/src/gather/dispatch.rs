//! Hands each joined record to the code that sums its kind, and closes the sums at the end.

use super::gatherer::Gatherer;
use crate::draft::Draft;
use crate::model::{FaultStack, Phase};
use memprof_trace::joined::JoinedRecord;

impl Gatherer<'_> {
    /// Takes in the recording's next records.
    pub fn add_all(&mut self, records: impl IntoIterator<Item = JoinedRecord>) {
        for record in records {
            self.add(record);
        }
    }

    #[inline]
    fn add(&mut self, record: JoinedRecord) {
        match record {
            JoinedRecord::Sample(sample) => self.add_sample(&sample),
            JoinedRecord::Interval(interval) => self.add_interval(interval),
            JoinedRecord::Note(time, note) => self.add_timed_note(self.since_start(time), note),
            JoinedRecord::Module(module) => self.translation.add_module(module),
            JoinedRecord::Origin(origin) => self.translation.add_origin(origin),
            JoinedRecord::Stack { caller, location } => {
                let stacks = &mut self.draft.profile.stacks;
                self.translation.add_stack(caller, location, stacks);
            }
            // Its text comes with the other names.
            JoinedRecord::InterpretedLine(..) => {}
            JoinedRecord::Spin(sample) => self.add_spin(&sample),
            JoinedRecord::LargeFrame {
                time,
                thread,
                code,
                frame,
            } => self.add_large_frame(self.since_start(time), thread, code, frame),
            JoinedRecord::FaultOutsideBlocks {
                thread,
                address,
                stack,
            } => self.add_fault_outside_blocks(thread, address, stack),
            JoinedRecord::Process { pid, start } => self.add_process(pid, start),
            JoinedRecord::ProcessEnd(end) => self.end_process(end),
            JoinedRecord::Thread {
                process,
                tid,
                start,
            } => self.add_thread(process, tid, start),
            JoinedRecord::ThreadName(thread, name) => {
                if let Some(thread) = self.thread_mut(thread) {
                    thread.name = name;
                }
            }
            JoinedRecord::Affinity(thread, cpus) => {
                if let Some(thread) = self.thread_mut(thread) {
                    thread.allowed_cpus = cpus;
                }
            }
            JoinedRecord::LiveBlocks(process, blocks) => self.add_live_blocks(process, blocks),
            JoinedRecord::Census(census) => self.add_census(*census),
            JoinedRecord::Surroundings(process, surroundings) => {
                self.add_surroundings(process, *surroundings)
            }
            JoinedRecord::Phase(time, name) => {
                let start = self.since_start(time);
                self.draft.profile.phases.push(Phase { start, name });
            }
            JoinedRecord::Balancing {
                time,
                thread,
                event,
                skipped_object,
            } => {
                if self.filter.keeps_time(self.since_start(time)) {
                    self.add_balancing(thread, event, skipped_object);
                }
            }
            JoinedRecord::PageMove {
                time,
                moved,
                object,
            } => {
                if self.filter.keeps_time(self.since_start(time))
                    && let Some(object) = self.object(object)
                {
                    let details = self.draft.profile.objects[object].details_mut();
                    details.page_moves.add(moved);
                }
            }
        }
    }

    /// Returns the draft of a profile of this one recording. A draft has all its sums, but its
    /// objects have no final names yet.
    pub fn finish(mut self) -> Draft {
        self.finish_tasks();
        self.finish_notes();
        self.finish_censuses();
        self.finish_unseen_heaps();
        if let Some(planning) = self.planning.take() {
            planning.finish(&self.translation, &mut self.draft.profile, self.run.machine);
        }

        let profile = &mut self.draft.profile;
        self.positions.finish(&mut profile.threads);
        self.recent_faults
            .close(&mut profile.kernel.fault_intervals);
        profile.traffic = self.locator.into_traffic();
        for ((object, stack), faults) in self.fault_stacks {
            profile.kernel.fault_stacks.push(FaultStack {
                object,
                stack,
                faults,
            });
        }
        // Only some samples are kept: a random spread of each object's, and all those in some short
        // windows of time. The instances are the blocks that they fell on.
        let kept = self.keeper.finish();
        profile.samples = kept.spread;
        profile.windows = kept.windows;
        profile.spins = kept.spins;
        profile.instances = kept.instances;
        profile.types.types = self.translation.names.types().clone();
        profile.runs.push(self.run);
        self.draft
    }
}
