//! Sets the ranks of a job side by side, and finds those that differ from the rest.
//!
//! A rank is one process of an MPI job, and has a recording of its own.
//!
//! The profile's `runs` are those recordings. `Places` counts samples as local, remote, tiered,
//! cached or unknown, and its `known()` sums the first three.

use crate::counting::{ENOUGH_SAMPLES, Proportion};
use memprof_profile::{ObjectIndex, Places, Profile};
use std::cmp::Ordering;
use std::collections::HashSet;

/// A rank's bytes must differ from the median by at least this much to be worth a word.
const NOTABLE_BYTES: u64 = 1 << 20;
/// A rank's samples must differ from the median by at least this many.
const NOTABLE_SAMPLES: u64 = 3 * ENOUGH_SAMPLES;
/// A rank's non-local share must differ from the median by more than this.
const NOTABLE_SHARE: f64 = 0.2;
/// A recording that claims a larger job than this is damaged.
const LARGEST_JOB: u32 = 1 << 20;

/// The ranks of one job.
pub struct Ranks {
    /// The totals of each rank that was recorded, in order of rank.
    pub totals: Vec<RankTotals>,
    /// The ranks whose recordings are not in the profile.
    pub missing: Vec<u32>,
    /// Each rank that is far from the median rank in its use of some object.
    pub outliers: Vec<RankOutlier>,
}

/// The totals of one rank.
pub struct RankTotals {
    /// Its number in the job.
    pub rank: u32,
    /// The machine that it ran on.
    pub host: String,
    /// Where its samples went.
    pub places: Places,
    /// The most bytes that the heap of any of its processes held at once.
    pub peak_heap_bytes: u64,
}

/// One rank's part of one object.
#[derive(Clone, Copy)]
pub struct RankPart {
    /// The rank's number in the job.
    pub rank: u32,
    /// How many blocks it allocated, unless no rank was seen to allocate the object.
    pub allocations: Option<u64>,
    /// The bytes of those blocks.
    pub bytes: Option<u64>,
    /// Where its samples of the object went.
    pub places: Places,
}

/// A rank that uses one object unlike the median rank.
pub struct RankOutlier {
    /// The rank's number in the job.
    pub rank: u32,
    /// The object in question.
    pub object: ObjectIndex,
    /// The ways in which it differs. There is at least one.
    pub deviations: Vec<Deviation>,
}

/// One way in which a rank differs from the median rank.
pub enum Deviation {
    /// It allocates more or fewer bytes.
    Bytes(AgainstMedian<u64>),
    /// A greater or lesser share of its samples is not local.
    NonLocalShare(AgainstMedian<f64>),
    /// It has more or fewer samples.
    Samples(AgainstMedian<u64>),
}

/// A rank's value, and the median rank's.
#[derive(Clone, Copy)]
pub struct AgainstMedian<T> {
    /// The rank's own value.
    pub own: T,
    /// The median of all the ranks' values.
    pub median: T,
}

impl AgainstMedian<u64> {
    /// Tells whether the two differ by at least `least`, and by at least half of the smaller.
    fn is_far(self, least: u64) -> bool {
        let half_the_smaller = self.own.min(self.median) / 2;
        self.own.abs_diff(self.median) >= least.max(half_the_smaller)
    }
}

impl Ranks {
    /// Compares the ranks' use of `objects`. Returns `None` unless the profile is of a job.
    pub fn new(profile: &Profile, objects: &[ObjectIndex]) -> Option<Ranks> {
        let mut totals = totals_by_run(profile);
        let missing = missing_ranks(profile);
        if totals.len() <= 1 && missing.is_empty() {
            return None;
        }
        totals.sort_by_key(|totals| totals.rank);

        let mut outliers = Vec::new();
        for &object in objects {
            if let Some(parts) = parts_by_rank(profile, object) {
                outliers.extend(find_outliers(profile, object, &parts));
            }
        }
        Some(Ranks {
            totals,
            missing,
            outliers,
        })
    }
}

/// Returns each rank's part of an object, in the order of the recordings. Returns `None` unless
/// several of those are ranks.
pub fn parts_by_rank(profile: &Profile, index: ObjectIndex) -> Option<Vec<RankPart>> {
    profile
        .runs
        .iter()
        .filter(|run| run.setup.rank.is_some())
        .nth(1)?;
    let object = &profile.objects[index];
    // A variable or a section of a binary has a size, but no rank allocated it.
    let was_allocated = object.allocated.is_some() && !object.is_in_module;

    let mut parts = Vec::new();
    for run in &profile.runs {
        parts.push(run.setup.rank.map(|rank| RankPart {
            rank,
            allocations: was_allocated.then_some(0),
            bytes: was_allocated.then_some(0),
            places: Places::default(),
        }));
    }
    for share in &object.details().by_run {
        let Some(part) = &mut parts[share.run] else {
            continue;
        };
        part.places.merge(share.places);
        if was_allocated {
            part.allocations = Some(share.allocations);
            part.bytes = Some(share.bytes);
        }
    }
    Some(parts.into_iter().flatten().collect())
}

/// Leaves out any recording that is not a rank, such as the launcher's.
fn totals_by_run(profile: &Profile) -> Vec<RankTotals> {
    let mut totals = Vec::new();
    for run in &profile.runs {
        totals.push(run.setup.rank.map(|rank| RankTotals {
            rank,
            host: run.setup.host.clone(),
            places: Places::default(),
            peak_heap_bytes: 0,
        }));
    }
    for thread in profile.thread_ids() {
        if let Some(rank) = &mut totals[profile.process_of(thread).run] {
            rank.places.merge(profile.thread(thread).places);
        }
    }
    for process in &profile.processes {
        if let Some(rank) = &mut totals[process.run] {
            rank.peak_heap_bytes = process.peak_bytes.max(rank.peak_heap_bytes);
        }
    }
    totals.into_iter().flatten().collect()
}

fn missing_ranks(profile: &Profile) -> Vec<u32> {
    let mut job_size = 0;
    let mut present = HashSet::new();
    for run in &profile.runs {
        job_size = job_size.max(run.setup.job_size.unwrap_or(0));
        present.extend(run.setup.rank);
    }
    let ranks = 0..job_size.min(LARGEST_JOB);
    ranks.filter(|rank| !present.contains(rank)).collect()
}

/// Returns the lower median, or 0 if there are no values.
fn median<T: Copy + Default + PartialOrd>(values: impl Iterator<Item = T>) -> T {
    let mut values: Vec<T> = values.collect();
    values.sort_by(|left, right| left.partial_cmp(right).unwrap_or(Ordering::Equal));
    let middle = values.len().saturating_sub(1) / 2;
    values.get(middle).copied().unwrap_or_default()
}

/// Returns a part's non-local share, if it has enough samples for that to be judged.
fn judged_share(profile: &Profile, part: &RankPart) -> Option<Proportion> {
    let share = Proportion::of_samples(profile, part.places.non_local(), part.places.known());
    (share.observed >= ENOUGH_SAMPLES).then_some(share)
}

fn find_outliers(profile: &Profile, object: ObjectIndex, parts: &[RankPart]) -> Vec<RankOutlier> {
    let median_bytes = median(parts.iter().filter_map(|part| part.bytes));
    let median_samples = median(parts.iter().map(|part| part.places.all()));
    let shares = parts.iter().filter_map(|part| judged_share(profile, part));
    let median_share = median(shares.map(Proportion::share));

    let mut outliers = Vec::new();
    for part in parts {
        let mut deviations = Vec::new();
        // Which rank makes a shared segment, and which only maps it, says nothing of their work.
        if let Some(own) = part.bytes.filter(|_| !profile.objects[object].is_shared()) {
            let bytes = AgainstMedian {
                own,
                median: median_bytes,
            };
            if bytes.is_far(NOTABLE_BYTES) {
                deviations.push(Deviation::Bytes(bytes));
            }
        }
        if let Some(own) = judged_share(profile, part)
            && (own.share() - median_share).abs() > NOTABLE_SHARE
            && !own.interval().contains(median_share)
        {
            deviations.push(Deviation::NonLocalShare(AgainstMedian {
                own: own.share(),
                median: median_share,
            }));
        }
        let samples = AgainstMedian {
            own: part.places.all(),
            median: median_samples,
        };
        if samples.is_far(NOTABLE_SAMPLES) {
            deviations.push(Deviation::Samples(samples));
        }

        if !deviations.is_empty() {
            outliers.push(RankOutlier {
                rank: part.rank,
                object,
                deviations,
            });
        }
    }
    outliers
}
