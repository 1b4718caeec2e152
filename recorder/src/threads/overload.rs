//! Has the program stop logging its small blocks, if it allocates faster than the join can follow.
//! The log would otherwise grow until the disk was full.
//!
//! The sampling thread decides that, because the folding thread is the one that is busy.

use crate::recording::LiveRecording;
use memprof_sampler::sys;
use memprof_trace::Time;
use memprof_trace::log::header::HeaderField;

/// These become the smallest size that is logged, one after another.
const RAISED_SIZES: [u64; 3] = [4 << 10, 64 << 10, 1 << 20];
/// The next of them is due when the log has grown by this much more on disk,
const LOG_BYTES_FOR_EACH_RAISE: u64 = 2 << 30;
/// provided that the join is this far behind. A report that is being read also makes the log grow.
const TOLERABLE_LAG_NS: u64 = 5_000_000_000;

/// Decides when the program is to log less.
pub(super) struct OverloadGuard {
    /// The user has not asked for every lifetime to be kept.
    may_raise: bool,
}

impl OverloadGuard {
    pub fn new(may_raise: bool) -> OverloadGuard {
        OverloadGuard { may_raise }
    }

    /// Raises the smallest size that is logged, if that is due.
    pub fn check(&self, recording: &LiveRecording) {
        let header = recording.header();
        let joined_until = Time(header.get(HeaderField::JoinedUntil)).max(header.origin().time);
        if !self.may_raise || sys::now().since(joined_until) < TOLERABLE_LAG_NS {
            return;
        }

        let size = size_for(recording.shared_log().disk_bytes());
        if size
            > header
                .get(HeaderField::RaisedMinSize)
                .max(recording.min_size())
        {
            log::warn!("the join is far behind, so blocks under {size} bytes are no longer logged");
            header.set(HeaderField::RaisedMinSize, size);
        }
    }
}

fn size_for(log_bytes: u64) -> u64 {
    let raises = (log_bytes / LOG_BYTES_FOR_EACH_RAISE) as usize;
    RAISED_SIZES
        .into_iter()
        .take(raises)
        .next_back()
        .unwrap_or(0)
}
