//! The user's choices about how accesses are sampled.
//!
//! A *source* is one way of sampling them: Intel's or AMD's sampling hardware, or a timer.

/// What shapes a source's events. The default leaves each to the source.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    /// The number of samples to take in each second that a thread runs.
    pub frequency: Option<u32>,
    /// Only loads that took at least this many cycles are sampled.
    pub min_latency: Option<u16>,
    /// Whether only accesses that missed the L3 cache are sampled.
    pub l3_miss_only: bool,
    /// How many CPUs the events will be on, if that is known.
    pub cpus: Option<usize>,
}
