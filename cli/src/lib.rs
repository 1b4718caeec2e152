//! The two commands, `memprof` and `memreport`: arguments, progress, exit statuses and wiring.
#![forbid(unsafe_code)]

mod attach;
pub mod commands;
mod library;
pub mod memreport;
mod output;
mod plan;
mod recorder;
mod settings;
