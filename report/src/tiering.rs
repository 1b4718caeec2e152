//! The result of `--fast-capacity`: what is predicted for each of some limits on DRAM.

use memprof_analysis::planner::CapacityPoint;

/// How much of a program could live in a slow tier of memory, and at what price.
pub struct Tiering {
    /// The most bytes at one time in heap blocks that no rule of a plan can move.
    pub fixed_bytes: u64,
    /// What is predicted for each limit.
    pub points: Vec<CapacityPoint>,
}
