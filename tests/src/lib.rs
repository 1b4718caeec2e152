//! This crate holds what the end-to-end tests share.
//!
//! Those tests drive the release build of memprof from outside, on the programs that `tests/run`
//! has compiled. A test makes a [`Scratch`] folder, runs commands in it, and checks the
//! [`JsonReport`] of the recording that they leave.

#![warn(missing_docs)]

mod background;
mod checks;
mod json;
mod ordinary_user;
mod paths;
mod random;
mod recorder;
mod report;
mod scratch;
pub mod status;

pub use background::{Background, free_port, send_signal};
pub use checks::{
    assert_above, assert_at_least, assert_at_most, assert_below, assert_contains, assert_fails,
    assert_lacks, perf_count, stderr_of, succeed, wait_until,
};
pub use json::{count, json_lines, list, number, parse_json, text};
pub use ordinary_user::AS_NOBODY;
pub use paths::{built, fixture, in_repository, preload_variable, program, root};
pub use random::Random;
pub use report::JsonReport;
pub use scratch::Scratch;
