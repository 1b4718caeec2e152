//! Finds one stretch of an object's blocks that is used far less than the rest.
//!
//! Most single pages of any large object have no sample. So a stretch counts only if it is long
//! enough that even use would have given it many.

use crate::counting::{ENOUGH_SAMPLES, count_distinct, saturating_sum, share};
use memprof_plan::Percentages;
use memprof_profile::{Object, Profile, Sample};

const SLICES: usize = 100;

/// A cold stretch has less than this share of its object's accesses for each byte.
const COLD_DENSITY: f64 = 0.2;

/// A stretch of fewer slices is not worth a rule.
const FEWEST_SLICES: usize = 10;

/// With under this share of its pages, an object's unused stretch may simply have none.
const NEARLY_ALL: f64 = 0.9;

/// A stretch of each of an object's blocks.
#[derive(Clone, Copy)]
pub struct BlockRange {
    /// Where it lies.
    pub part: Percentages,
    /// Its share of the object's accesses.
    pub access_share: f64,
}

impl BlockRange {
    /// Returns its share of the object's bytes.
    pub fn byte_share(self) -> f64 {
        f64::from(self.part.to - self.part.from) / SLICES as f64
    }
}

/// How much each hundredth of an object's blocks is used.
#[derive(Clone)]
pub struct UseBySlice {
    weights: [u64; SLICES],
    samples: usize,
}

impl UseBySlice {
    /// `samples` are the object's own. Returns `None` if they might hide some of its use.
    pub fn of(profile: &Profile, object: &Object, samples: &[&Sample]) -> Option<UseBySlice> {
        if !is_known_throughout(profile, object, samples) {
            return None;
        }
        let mut weights = [0u64; SLICES];
        for sample in samples {
            let block = profile.instance_of(sample);
            let offset = sample.address.0.saturating_sub(block.start.0);
            let slice = (share(offset, block.size) * SLICES as f64) as usize;
            let weight = &mut weights[slice.min(SLICES - 1)];
            *weight = weight.saturating_add(sample.weight);
        }
        Some(UseBySlice {
            weights,
            samples: samples.len(),
        })
    }

    /// Returns the stretch that is used far less than the rest, if there is one.
    pub fn cold_range(&self) -> Option<BlockRange> {
        // The samples show where a busy part ends only roughly, so it keeps one more slice.
        let (from, to) = coldest_stretch(&self.weights);
        let from = from + usize::from(from > 0);
        let to = to - usize::from(to < SLICES && to > 0);
        let slices = to.saturating_sub(from);
        let samples_if_even = (self.samples * slices / SLICES) as u64;
        (slices >= FEWEST_SLICES && samples_if_even >= ENOUGH_SAMPLES).then(|| self.range(from, to))
    }

    /// Returns what is beyond the first `byte_share` of each block, which is below 1.
    pub fn beyond(&self, byte_share: f64) -> BlockRange {
        self.range((byte_share * SLICES as f64) as usize, SLICES)
    }

    fn range(&self, from: usize, to: usize) -> BlockRange {
        let sum = |weights: &[u64]| saturating_sum(weights.iter().copied());
        BlockRange {
            part: Percentages {
                from: from as u8,
                to: to as u8,
            },
            access_share: share(sum(&self.weights[from..to]), sum(&self.weights)),
        }
    }
}

/// Tells whether the object has pages throughout, and its samples show all that happens in it.
fn is_known_throughout(profile: &Profile, object: &Object, samples: &[&Sample]) -> bool {
    let Some(resident) = &object.resident else {
        return false;
    };
    let bytes = match (object.allocated, &resident.addresses[..]) {
        (Some(allocated), _) => allocated.live_bytes,
        // A mapping that grew has had other bounds than those that a rule would give.
        (None, [(_, range)])
            if count_distinct(samples.iter().map(|sample| sample.instance)) == 1 =>
        {
            let block = profile.instance_of(samples[0]);
            if block.start.0 != range.start || block.size != range.end - range.start {
                return false;
            }
            block.size
        }
        (None, _) => return false,
    };
    share(resident.bytes(), bytes) >= NEARLY_ALL
        && object.details().held.samples == 0
        && samples.iter().all(|sample| sample.is_exact)
}

/// Returns the first slice and the one after the last, of the stretch that is furthest below the
/// density that counts as cold.
fn coldest_stretch(weights: &[u64; SLICES]) -> (usize, usize) {
    let total: f64 = weights.iter().map(|&weight| weight as f64).sum();
    let cold_weight = COLD_DENSITY * total / SLICES as f64;

    let mut best = (0, 0);
    let mut best_shortfall = 0.0;
    let mut start = 0;
    let mut shortfall = 0.0;
    for (slice, &weight) in weights.iter().enumerate() {
        shortfall += cold_weight - weight as f64;
        if shortfall <= 0.0 {
            start = slice + 1;
            shortfall = 0.0;
        } else if shortfall > best_shortfall {
            best = (start, slice + 1);
            best_shortfall = shortfall;
        }
    }
    best
}
