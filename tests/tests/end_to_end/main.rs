//! The built programs, tested from outside. One executable, so that it links once and the guest boots once.

mod attach;
mod attribution;
mod commands;
mod damage;
mod diagnosis;
mod faults;
mod formats;
mod guest;
mod hardware;
mod hazards;
mod import;
mod installs;
mod lifetimes;
mod logging;
mod mpi;
mod outputs;
mod page_faults;
mod piped_plans;
mod plans;
mod real_programs;
mod services;
mod single_step;
mod stacks;
mod topology;
