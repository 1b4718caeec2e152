//! The kernel's side of a run: page faults, moved pages, its NUMA balancer, and its CPU time.

pub mod balancing;
mod cpu_time;
pub mod faults;
pub mod moves;

pub use cpu_time::{CpuTime, cpu_time, share_of_cpu_time};
