//! These tests cover the hardware sources, PEBS on Intel and IBS on AMD, on a machine that has no
//! PMU. They use made-up sysfs trees and records, and the real kernel with a stand-in event.

mod callers;
mod counters;
mod decoding;
mod events;
mod pmus;
mod saved;
mod stand_in;
mod stores;
