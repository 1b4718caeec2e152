//! The ranks of an MPI job.

use super::code::shortened;
use super::positions::Positions;
use crate::report::Report;
use crate::wording;
use serde::Serialize;

const MOST_DIFFERENCES: usize = 1000;

/// The ranks side by side.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct JobData {
    ranks: Vec<RankData>,
    /// Says which ranks have no recording here, if any.
    missing: Option<String>,
    differences: Vec<RankDifference>,
    difference_count: usize,
}

/// One rank's totals.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct RankData {
    rank: u32,
    host: String,
    places: [u64; 5],
    peak_heap_bytes: u64,
}

/// One rank's use of one object, where that is unlike the median rank's.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct RankDifference {
    rank: u32,
    object: Option<usize>,
    text: String,
}

impl JobData {
    /// Returns `None` unless the report is of a job.
    pub fn new(report: &Report, positions: &Positions) -> Option<JobData> {
        let job = report.ranks()?;
        let mut ranks = Vec::new();
        for totals in &job.totals {
            ranks.push(RankData {
                rank: totals.rank,
                host: shortened(&totals.host),
                places: totals.places.counts(),
                peak_heap_bytes: totals.peak_heap_bytes,
            });
        }
        let mut differences = Vec::new();
        for outlier in job.outliers.iter().take(MOST_DIFFERENCES) {
            differences.push(RankDifference {
                rank: outlier.rank,
                object: positions.of_object(outlier.object),
                text: wording::ranks::deviations(outlier),
            });
        }
        Some(JobData {
            ranks,
            missing: wording::ranks::missing(job),
            differences,
            difference_count: job.outliers.len(),
        })
    }
}
