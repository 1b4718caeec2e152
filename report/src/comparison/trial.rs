//! What `memprof compare` measured of a program under one placement of its threads and memory.

use crate::{Report, units};
use serde::Serialize;

/// The runs of a program under one placement.
#[derive(Default, Serialize)]
pub struct Trial {
    /// The placement's short name.
    pub name: String,
    /// What the placement does, in words.
    pub description: String,
    /// How long each timed run took. The list is empty if there is a problem.
    pub seconds: Vec<f64>,
    /// Why the program was not run, or how it failed.
    pub problem: Option<String>,
    /// Where the accesses of one more run went, if that run could be profiled.
    pub shares: Option<Shares>,
    /// Anything else that the user should know of these runs.
    pub notes: Vec<String>,
}

/// How a run's accesses to memory on known nodes were divided. The three shares add up to 1.
#[derive(Clone, Copy, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Shares {
    /// The number of samples that the shares are of.
    pub samples: u64,
    /// The share that went to the CPU's own memory.
    pub local: f64,
    /// The share that went to another node's DRAM.
    pub remote: f64,
    /// The share that went to memory that is not DRAM.
    pub tiered: f64,
}

impl Shares {
    /// Returns a report's shares, if more of its samples have a known node than an unknown one.
    pub fn of(report: &Report) -> Option<Shares> {
        let places = report.profile.total.places;
        let samples = places.known();
        if samples <= places.unknown {
            return None;
        }

        Some(Shares {
            samples,
            local: units::share(places.local, samples),
            remote: units::share(places.remote, samples),
            tiered: units::share(places.tiered, samples),
        })
    }
}
