//! Predicts which objects keep DRAM when there is only so much, and what share of the accesses they
//! have. Those with the most accesses for each byte, over their lifetimes, are served first.
//!
//! An object's *footprint* is its size in each equal period of the run, so objects that are never
//! alive together can share the same room.

use super::decision::{CapacityPoint, ObjectDemand};
use super::subjects::obstacle;
use crate::analysis::Analysis;
use crate::counting::share;
use memprof_profile::{FOOTPRINT_PERIODS, Footprint, Object, ObjectIndex, ObjectKind};

/// A sweep goes from nothing to the whole program in this many steps.
const SWEEP_STEPS: u64 = 20;
/// Blocks that cannot move are ignored if the capacity is this many times their size.
const NEGLIGIBLE_RATIO: u64 = 100;
const EMPTY_FOOTPRINT: Footprint = [0; FOOTPRINT_PERIODS];

/// The limits on DRAM to predict for.
#[derive(Clone)]
pub enum Capacities {
    /// Predict for each of these sizes, in bytes.
    Given(Vec<u64>),
    /// Predict for even steps from nothing to the whole program.
    Sweep,
}

/// What the program's objects ask of DRAM.
pub struct Demand {
    /// The one with the most accesses for each byte comes first.
    movable: Vec<MovableObject>,
    /// This is the sum of the heap blocks that no rule can move.
    fixed: Footprint,
    /// This counts the accesses to memory of all objects, movable or not.
    accesses: u64,
}

struct MovableObject {
    index: ObjectIndex,
    footprint: Footprint,
    accesses: u64,
}

/// What one limit on DRAM means for one object that a rule can move.
pub(super) struct TierChoice {
    pub object: ObjectIndex,
    pub demand: ObjectDemand,
    pub keeps_dram: bool,
}

/// What one limit on DRAM means for the whole program, and for each object that a rule can move.
pub(super) struct TierAssignment {
    pub point: CapacityPoint,
    pub choices: Vec<TierChoice>,
}

impl MovableObject {
    fn accesses_for_each_byte(&self) -> f64 {
        let bytes_over_time: f64 = self.footprint.iter().map(|&bytes| bytes as f64).sum();
        self.accesses as f64 / bytes_over_time.max(1.0)
    }

    /// Tells whether it has room beside `used` in every period in which it is alive.
    fn fits(&self, used: &Footprint, capacity: u64) -> bool {
        let mut periods = self.footprint.iter().zip(used);
        periods.all(|(&own, used)| own == 0 || used.saturating_add(own) <= capacity)
    }
}

impl Demand {
    /// Sums the demand of `objects`. Returns `None` if no access to them went to memory.
    pub fn new(analysis: &Analysis, objects: &[ObjectIndex]) -> Option<Demand> {
        let mut demand = Demand {
            movable: Vec::new(),
            fixed: EMPTY_FOOTPRINT,
            accesses: 0,
        };
        for &index in objects {
            let object = &analysis.profile.objects[index];
            // This sums the CPU time or hardware events that its samples stand for, leaving out
            // cache hits. These sampling periods are not the periods of a footprint.
            let accesses = object.tally().periods_in_memory;
            demand.accesses = demand.accesses.saturating_add(accesses);

            let Some(footprint) = footprint_of(object) else {
                continue;
            };
            if obstacle(analysis, index).is_none() {
                demand.movable.push(MovableObject {
                    index,
                    footprint,
                    // The pools' objects and named ranges in it go wherever it goes.
                    accesses: accesses.saturating_add(object.details().held.periods_in_memory),
                });
            } else if object.kind == ObjectKind::Heap {
                add_footprint(&mut demand.fixed, &footprint);
            }
        }
        if demand.accesses == 0 {
            return None;
        }

        demand.movable.sort_by(|left, right| {
            let right_density = right.accesses_for_each_byte();
            right_density.total_cmp(&left.accesses_for_each_byte())
        });
        Some(demand)
    }

    /// Returns the most bytes at one time in heap blocks that no rule can move.
    pub fn fixed_bytes(&self) -> u64 {
        peak(&self.fixed)
    }

    /// Returns what is predicted for each of the capacities.
    pub fn predict(&self, capacities: &Capacities) -> Vec<CapacityPoint> {
        let sizes = match capacities {
            Capacities::Given(sizes) => sizes.clone(),
            Capacities::Sweep => self.sweep(),
        };
        sizes
            .into_iter()
            .map(|capacity| self.assign(capacity).point)
            .collect()
    }

    fn sweep(&self) -> Vec<u64> {
        let movable_bytes = self.assign(u64::MAX).point.fast_bytes;
        let all_bytes = movable_bytes.saturating_add(self.fixed_bytes());
        let step_bytes = all_bytes.div_ceil(SWEEP_STEPS);
        (0..=SWEEP_STEPS)
            .map(|step| step_bytes.saturating_mul(step))
            .collect()
    }

    /// Fills `capacity` bytes of DRAM, and sends each object that does not fit to the slow tier.
    pub(super) fn assign(&self, capacity: u64) -> TierAssignment {
        let mut fast = EMPTY_FOOTPRINT;
        let mut slow = EMPTY_FOOTPRINT;
        // Odds and ends should not push out an object that fits exactly.
        if self.fixed_bytes() > capacity / NEGLIGIBLE_RATIO {
            fast = self.fixed;
        }

        let mut slow_accesses: u64 = 0;
        let mut choices = Vec::new();
        for object in &self.movable {
            let keeps_dram = object.fits(&fast, capacity);
            if keeps_dram {
                add_footprint(&mut fast, &object.footprint);
            } else {
                add_footprint(&mut slow, &object.footprint);
                slow_accesses = slow_accesses.saturating_add(object.accesses);
            }
            choices.push(TierChoice {
                object: object.index,
                demand: ObjectDemand {
                    peak_bytes: peak(&object.footprint),
                    access_share: share(object.accesses, self.accesses),
                },
                keeps_dram,
            });
        }

        let point = CapacityPoint {
            fast_capacity: capacity,
            fast_bytes: peak(&fast),
            slow_bytes: peak(&slow),
            predicted_fast_share: 1.0 - share(slow_accesses, self.accesses).min(1.0),
            fits: self.fixed_bytes() <= capacity,
        };
        TierAssignment { point, choices }
    }
}

/// An object whose size over time is not known is taken to have all its bytes all the time.
fn footprint_of(object: &Object) -> Option<Footprint> {
    match &object.details().footprint {
        Some(footprint) => Some(**footprint),
        None => Some([object.allocated?.bytes; FOOTPRINT_PERIODS]),
    }
}

fn add_footprint(total: &mut Footprint, part: &Footprint) {
    for (bytes, more) in total.iter_mut().zip(part) {
        *bytes = bytes.saturating_add(*more);
    }
}

fn peak(footprint: &Footprint) -> u64 {
    footprint.iter().copied().max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ops::Range;

    fn hundred_bytes(index: ObjectIndex, periods: Range<usize>, accesses: u64) -> MovableObject {
        let mut footprint = EMPTY_FOOTPRINT;
        footprint[periods].fill(100);
        MovableObject {
            index,
            footprint,
            accesses,
        }
    }

    #[test]
    fn objects_that_are_never_alive_together_share_the_capacity() {
        let demand = Demand {
            movable: vec![
                hundred_bytes(0, 0..30, 60),
                hundred_bytes(1, 30..64, 30),
                hundred_bytes(2, 0..64, 10),
            ],
            fixed: EMPTY_FOOTPRINT,
            accesses: 100,
        };
        let TierAssignment { point, choices } = demand.assign(150);

        assert_eq!(point.fast_bytes, 100);
        assert_eq!(point.slow_bytes, 100);
        assert_eq!(point.predicted_fast_share, 0.9);
        let keeps_dram: Vec<bool> = choices.iter().map(|choice| choice.keeps_dram).collect();
        assert_eq!(keeps_dram, [true, true, false]);
    }
}
