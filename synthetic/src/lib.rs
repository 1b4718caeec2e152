//! Synthetic runs with a known truth, for tests and benchmarks.
//!
//! A [`Scenario`] describes a machine and a program: any number of nodes, threads, objects and
//! phases. [`write_recording`] plays it out as the events that the library and the kernel would
//! report, feeds those through the real join, and stores the result as a recording. It returns the
//! [`Truth`], which it counts by itself, for comparing with what a report says.
//!
//! [`outcome_under`] says what a plan would really do to such a program.
//!
//! A [`Service`] is simpler, and is a load for the recorder itself. It writes the raw files as the
//! library and the sampler would, for as long a run as is wanted.
//!
//! The same scenario always gives the same recording. Nothing is measured: it can show that a
//! report is right about 256 threads on 8 nodes, and never how fast such a machine is.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod code;
mod draw;
mod machine;
mod memory;
mod outcome;
mod player;
mod puzzle;
mod random;
mod raw_files;
mod recording;
mod scenario;
mod service;
mod start_up;
mod truth;

pub use machine::SyntheticMachine;
pub use outcome::{Outcome, RuleFor, outcome_under};
pub use random::ScenarioSize;
pub use recording::write_recording;
pub use scenario::{FirstToucher, ObjectSpec, ObjectUse, PhaseSpec, PhaseWork, Pinning, Scenario};
pub use service::{Service, ServiceRun};
pub use truth::{ObjectTruth, TruePattern, Truth};
