//! The recorder's sampling thread.
//!
//! In each round it sleeps until there is work, gathers what the kernel has recorded, and stores
//! that as a batch. A process that is about to exit or exec asks for a flush, which is a round that
//! holds nothing back, and waits until the recording's header says that it is done.

use super::batches::{BatchWriter, Urgency};
use super::listen::FlushAlarm;
use super::overload::OverloadGuard;
use crate::recording::LiveRecording;
use memprof_sampler::{ProgramFacts, Sampler, sys};
use memprof_trace::Time;
use memprof_trace::log::header::{HeaderField, Stage};
use std::sync::mpsc::{Receiver, SyncSender};

/// A flush is the sign of an exit. For this long after one, the thread sleeps only briefly, so that
/// it soon sees the program's end.
const ALERT_AFTER_FLUSH_NS: u64 = 15_000_000;
const ALERT_SLEEP_MS: i32 = 1;

/// A function that gives the warnings to add to a recording when its run is over.
pub type ClosingWarnings = Box<dyn FnOnce() -> Vec<String>>;

/// The state of the sampling thread.
pub(super) struct SamplingLoop {
    recording: LiveRecording,
    sampler: Sampler,
    alarm: FlushAlarm,
    flushed_at: Time,
    overload: OverloadGuard,
    /// Where each round's records go.
    pub batches: BatchWriter,
    /// What to ask for warnings before the last batch is written.
    pub closing_warnings: Option<ClosingWarnings>,
}

impl SamplingLoop {
    /// Returns a loop that has yet to run its first round.
    pub fn new(
        recording: &LiveRecording,
        sampler: Sampler,
        batches: BatchWriter,
        alarm: FlushAlarm,
        overload: OverloadGuard,
    ) -> SamplingLoop {
        SamplingLoop {
            recording: recording.clone(),
            sampler,
            alarm,
            flushed_at: Time(0),
            overload,
            batches,
            closing_warnings: None,
        }
    }

    /// Samples until `finish_if_over` says yes, or the recording is deleted.
    ///
    /// The folding thread hears of each batch through `batch_notifier`, and takes the closing of
    /// that channel as the end of sampling. It answers through `facts`.
    pub fn run(
        &mut self,
        batch_notifier: SyncSender<()>,
        facts: Receiver<ProgramFacts>,
        finish_if_over: &dyn Fn(&Sampler) -> bool,
    ) {
        loop {
            self.sleep();
            for fact in facts.try_iter() {
                self.sampler.learn(fact);
            }

            let flush = self.waiting_flush();
            let is_over = self.finish_if_deleted() || finish_if_over(&self.sampler);
            if is_over {
                log::info!("stage: {:?}", Stage::Finishing);
                self.add_closing_warnings();
                self.sampler.finish_census();
            }

            let urgency = if is_over || flush.is_some() {
                Urgency::Now
            } else {
                Urgency::WhenDue
            };
            let batch = if is_over {
                self.sampler.last_round()
            } else {
                self.sampler.round(urgency == Urgency::Now)
            };
            if let Some(batch) = batch
                && self.batches.store(batch, urgency)
            {
                // This fails if a notice is already waiting, which serves as well, or if the
                // folding thread has panicked, which is in the log.
                _ = batch_notifier.try_send(());
            }

            self.overload.check(&self.recording);
            if let Some(ticket) = flush {
                self.confirm_flush(ticket);
            }
            if is_over {
                break;
            }
        }
        self.batches.finish();
    }

    /// Sleeps until the sampler has work, or a process asks for a flush.
    fn sleep(&mut self) {
        let is_alert = sys::now().since(self.flushed_at) < ALERT_AFTER_FLUSH_NS;
        let limit_ms = if is_alert { ALERT_SLEEP_MS } else { i32::MAX };
        self.sampler.wait(Some(self.alarm.descriptor()), limit_ms);
        self.alarm.reset();
    }

    /// Returns the number of the latest request for a flush, if that has yet to be answered.
    fn waiting_flush(&self) -> Option<u64> {
        let header = self.recording.header();
        let wanted = header.get(HeaderField::FlushesWanted);
        (wanted != header.get(HeaderField::FlushesDone)).then_some(wanted)
    }

    fn confirm_flush(&mut self, ticket: u64) {
        self.recording
            .header()
            .set(HeaderField::FlushesDone, ticket);
        self.recording.shared_log().wake(HeaderField::FlushesDone);
        self.flushed_at = sys::now();
        log::debug!("answered request {ticket} for a flush");
    }

    /// Moves the recording to `Finishing` and returns true, if someone has deleted it.
    fn finish_if_deleted(&self) -> bool {
        if !self.recording.shared_log().is_deleted() {
            return false;
        }
        log::warn!("the recording has been deleted");

        // Nobody can read it, so the program should not go on filling the disk with it. The first
        // zero leaves its log no room to grow, and the second turns off its sampling by signal.
        let header = self.recording.header();
        header.set(HeaderField::CapacityChunks, 0);
        header.set(HeaderField::SignalPeriod, 0);
        header.set_stage(Stage::Finishing);
        true
    }

    fn add_closing_warnings(&mut self) {
        let Some(closing_warnings) = self.closing_warnings.take() else {
            return;
        };
        let time = self.batches.written_until();
        for warning in closing_warnings() {
            self.batches.add_warning(time, warning);
        }
    }
}
