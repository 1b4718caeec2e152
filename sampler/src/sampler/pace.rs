//! Keeps a sampler's rate within the run's budget, and notes the time that its samples should
//! cover.

use super::Sampler;
use crate::rate::RateBudget;
use memprof_trace::Time;
use memprof_trace::log::header::HeaderField;
use memprof_trace::sample::Thinning;

/// A join that is further behind than this is not keeping up. An idle one is a second behind.
const TOLERABLE_LAG_NS: u64 = 3_000_000_000;

impl Sampler {
    /// Returns how far the rate is lowered now.
    pub(super) fn thinning(&self) -> Thinning {
        self.budget
            .as_ref()
            .map(RateBudget::thinning)
            .unwrap_or_default()
    }

    /// Adjusts the rate to what the latest round has found.
    pub(super) fn keep_pace(&mut self, now: Time) {
        let activity = std::mem::take(&mut self.interpreter.activity);
        self.has_lost_records |= activity.has_lost_records;
        if self.is_paused {
            return;
        }
        if let Some(budget) = &mut self.budget
            && let Some(log) = &self.log
        {
            let joined_until = Time(log.header().get(HeaderField::JoinedUntil));
            let is_behind =
                now.since(joined_until.max(log.header().origin().time)) > TOLERABLE_LAG_NS;
            budget.update(now, activity, is_behind);
        }

        let thinning = self.thinning();
        if let Some(timer) = &mut self.timer
            && let Some(events) = &mut self.events
        {
            timer.update(now, activity, thinning, events);
        }
        if self
            .user_times
            .as_ref()
            .is_some_and(|times| times.is_due(now))
        {
            self.read_user_times(now);
        }
    }

    /// Gives a new stretch of sampling a budget of its own.
    pub(super) fn return_to_full_rate(&mut self, now: Time) {
        if let Some(budget) = &mut self.budget {
            *budget = RateBudget::new(now);
        }
        if let Some(timer) = &mut self.timer
            && let Some(events) = &mut self.events
        {
            timer.start_afresh(now, events);
        }
    }

    pub(super) fn read_user_times(&mut self, now: Time) {
        if let Some(times) = &mut self.user_times {
            for note in times.read(now, self.interpreter.pids()) {
                self.interpreter.note(now, note);
            }
        }
    }
}
