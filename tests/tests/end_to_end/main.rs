//! These tests drive the built programs from outside. They are one executable, so that it is linked
//! once and the three-node guest boots once. `docs/testing.md` says how to run them.

// These modules have no tests. They hold what several of the others need.
mod cases;
mod paged;
mod perf_data;
mod postgresql;
mod redis;
mod serving;
mod tracee;
mod workloads;

mod applying;
mod attach;
mod attribution;
mod commands;
mod damage;
mod diagnosis;
mod findings;
mod folding;
mod formats;
mod generated;
mod guest;
mod hardware;
mod hazards;
mod import;
mod installs;
mod interruptions;
mod large_plans;
mod layers;
mod lifetimes;
mod limit;
mod limits;
mod live_redis;
mod logging;
mod measuring;
mod mpi;
mod outputs;
mod page_faults;
mod page_sizes;
mod piped_plans;
mod pitfalls;
mod plans;
mod real_programs;
mod residency;
mod retention;
mod service_life;
mod services;
mod shared_memory;
mod single_step;
mod stacks;
mod synthetic;
mod topology;
