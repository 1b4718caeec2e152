//! Sums the notes, which are facts about a whole run, and adds the warnings that follow from them.

use super::gatherer::Gatherer;
use crate::model::{BareModule, add_to};
use memprof_trace::Time;
use memprof_trace::sample::{Note, Source, describe_lost_records};
use memprof_trace::symbols::NameDetail;

/// This stands as the end of a pause until its real end, or that of the recording, is known.
const STILL_PAUSED: Time = Time(u64::MAX);
const SECOND_NS: u64 = 1_000_000_000;

impl Gatherer<'_> {
    /// Takes in a note that the reader itself has to make, after the recording's last record.
    pub fn add_note(&mut self, note: Note) {
        self.add_timed_note(self.draft.profile.duration, note);
    }

    /// `time` counts from the recording's start.
    pub(super) fn add_timed_note(&mut self, time: Time, note: Note) {
        let profile = &mut self.draft.profile;
        match note {
            Note::Setup(setup) => {
                self.locator.set_topology(setup.topology.clone());
                self.run.setup = *setup;
            }
            Note::LostSamples(count) => add_to(&mut profile.unmatched.lost, count),
            Note::Warning(text) => profile.warn(text),
            Note::Incomplete(text) => profile.report_loss(text),
            Note::Counters(readings) if self.filter.keeps_time(time) => {
                for reading in readings {
                    self.run
                        .add_counter_reading(time, reading, self.recording_count);
                }
            }
            Note::System(counts) if self.filter.keeps_time(time) => {
                self.run.add_system_counts(counts);
            }
            Note::Counters(_) | Note::System(_) => {}
            // A node that was full before the filter's time has still placed the pages.
            Note::NodeFills(fills) => self.run.add_node_fills(fills),
            Note::UserTime(pid, user_ns) => self.sampled_time.add_reading(pid, user_ns),
            Note::Paused(true) => {
                self.sampled_time.set_paused(true);
                self.run.pauses.push(time..STILL_PAUSED);
            }
            Note::Paused(false) => {
                self.sampled_time.set_paused(false);
                if let Some(pause) = self.run.pauses.last_mut() {
                    pause.end = time;
                }
            }
        }
    }

    fn check_sampled_time(&mut self) {
        let setup = &self.run.setup;
        if !matches!(setup.source, Source::Timer | Source::Signal) {
            return;
        }
        self.run.sampled_time = self.sampled_time.totals();

        let profile = &mut self.draft.profile;
        let full_rate = setup.frequency.unwrap_or(1).max(1);
        let period_ns = SECOND_NS / u64::from(full_rate) * profile.weights.largest.max(1);
        if let Some(time) = self.run.sampled_time
            && time.misses_much(period_ns)
        {
            let percent = 100.0 * time.missed_share();
            let remedy = match setup.source {
                Source::Timer => "raise -F, or set kernel.perf_event_paranoid to 0",
                _ => "use the timer source",
            };
            profile.warn(format!(
                "{percent:.0}% of the time that the program spent in its own code was not sampled, \
                 so shares may be far off; either its virtual machine was short of CPU, or its \
                 threads end before their first sample: {remedy}"
            ));
        }
    }

    pub(super) fn finish_notes(&mut self) {
        self.check_sampled_time();
        let profile = &mut self.draft.profile;
        for pause in &mut self.run.pauses {
            if pause.end == STILL_PAUSED {
                pause.end = profile.duration.max(pause.start);
            }
        }

        let lost = profile.unmatched.lost;
        if lost > 0 && self.run.setup.source == Source::Import {
            profile.report_loss(format!(
                "{lost} records were lost because perf fell behind; record again with fewer \
                 samples (-c or -F) or larger buffers (-m)"
            ));
        } else if lost > 0 {
            profile.report_loss(describe_lost_records(lost));
        }
        if let Some(target) = &self.run.setup.attached {
            profile.warn(format!(
                "attached to {target} without the library, so objects are only mappings, stacks \
                 and statics; for heap objects, start the program with `memprof record --paused`"
            ));
        } else if profile.processes.is_empty() && self.run.setup.source != Source::Import {
            let text = "no process was recorded: a static or setuid program ignores the library, \
                        and needs the timer source";
            profile.report_loss(text.into());
        }
        for known in self.translation.modules() {
            self.run.modules.push(known.module.file_name().to_owned());
            if let Some(detail) = known.detail.filter(|&detail| detail < NameDetail::Source) {
                self.run.bare_modules.push(BareModule {
                    path: known.module.path.clone(),
                    is_stripped: detail == NameDetail::Exports,
                    debug_package: known.debug_package.clone(),
                });
            }
        }
        for known in self.translation.modules_in_use() {
            if let Some(problem) = &known.problem {
                let path = &known.module.path;
                profile.warn(format!("{path} has no names here: {problem}"));
            }
        }
    }
}
