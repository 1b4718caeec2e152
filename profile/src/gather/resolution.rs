//! Says how finely a profile follows time.
//!
//! Moments that are close, compared with the run so far, are not told apart. So whatever is kept
//! for each stretch of time grows only with the logarithm of the run's length.

use memprof_trace::Time;

/// The run so far is this many times as long as a stretch.
const STRETCHES_IN_THE_RUN_SO_FAR: u64 = 200;

/// Tells whether what happened from `start` to `end` may be kept as one stretch. Both count from
/// the run's start.
pub fn is_one_stretch(start: Time, end: Time) -> bool {
    end.since(start) <= end.0 / STRETCHES_IN_THE_RUN_SO_FAR
}
