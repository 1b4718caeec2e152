//! The result of `--fast-capacity`: what is predicted for each of some limits on DRAM.

use memprof_analysis::planner::CapacityPoint;

/// How much of a program could live in a slow tier of memory, and at what price.
pub struct Tiering {
    /// The most bytes at one time in all.
    pub resident_bytes: u64,
    /// Objects are ranked by stalled time or latency, and not by their accesses.
    pub ranks_by_waiting: bool,
    /// The most bytes at one time in memory that no rule of a plan can move.
    pub fixed_bytes: u64,
    /// What is predicted for each limit.
    pub points: Vec<CapacityPoint>,
}
