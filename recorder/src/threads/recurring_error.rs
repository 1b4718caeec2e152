//! Logs an error that may come again in every round, without filling the log with it.

use std::fmt::Display;

/// One kind of failure. It is logged the first time, and after that it is only counted.
pub(super) struct RecurringError {
    consequence: &'static str,
    count: u64,
}

impl RecurringError {
    /// Returns a failure that has yet to happen. `consequence` says what it means when it does.
    pub fn new(consequence: &'static str) -> RecurringError {
        RecurringError {
            consequence,
            count: 0,
        }
    }

    /// Counts one failure, and logs it if it is the first.
    pub fn report(&mut self, error: &impl Display) {
        if self.count == 0 {
            log::error!("{}: {error}", self.consequence);
        }
        self.count += 1;
    }

    /// Logs how many failures there were, if there were more than the one that has been logged.
    pub fn log_total(&self) {
        if self.count > 1 {
            log::warn!("{} times in all, {}", self.count, self.consequence);
        }
    }
}
