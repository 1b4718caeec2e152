//! Keeps a problem that comes back in every round from filling the log.

/// How many times one place in the code logs at `warn`.
pub const MAX_WARNINGS: u64 = 5;

/// Logs at `warn` the first few times that this place in the code is reached, and then at `debug`.
macro_rules! limited_warn {
    ($($message:tt)+) => {{
        use std::sync::atomic::{AtomicU64, Ordering};

        static TIMES: AtomicU64 = AtomicU64::new(0);
        let level = if TIMES.fetch_add(1, Ordering::Relaxed) < $crate::logging::MAX_WARNINGS {
            log::Level::Warn
        } else {
            log::Level::Debug
        };
        log::log!(level, $($message)+);
    }};
}

pub(crate) use limited_warn;
