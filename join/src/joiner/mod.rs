//! The join itself. It follows every process's memory through time, and gives each sample the
//! object that held its address at that moment.
//!
//! It forgets blocks, mappings, threads and processes once they are gone. It remembers every
//! distinct call stack and origin, and each living thread's totals by origin.

mod attribution;
mod block_stretch;
mod blocks;
mod call_stacks;
mod catalog;
mod census;
mod claimed_mapping;
mod ending;
mod first_touch;
mod kernel_records;
mod ledger;
mod library_events;
mod logged_mappings;
mod pending;
mod pieces;
mod placed_pages;
mod process;
mod races;
mod ranges;
mod segments;
mod settings;
mod snapshot;
mod space;
mod state;
mod stream;
mod stream_writer;
#[cfg(test)]
mod tests;

mod threads;
mod unconfirmed;

pub use snapshot::JoinHistory;
pub use state::{Joiner, ProgramState};
