//! The two commands, `memprof` and `memreport`. This crate holds their arguments, their messages
//! and their exit statuses, and leaves the work to the other crates.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod attach;
pub mod commands;
mod library;
mod machine;
pub mod memreport;
mod output;
mod plans;
mod recording;
mod refusals;
mod sampling;
mod settings;
