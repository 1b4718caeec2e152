//! This layer sets the library going: `begin` decides what to do in this process, and `recorder`
//! starts the process that takes samples and reads the log.

pub mod begin;
mod recorder;
