//! Predicts which objects keep DRAM when there is only so much, and what share of the accesses they
//! have. Those that matter most for each byte, over their lifetimes, are served first.
//!
//! An object's *footprint* is its resident size in each equal period of the run. It is *movable* if
//! a rule can send it to a slow tier. All other resident memory is *fixed*, and stays in DRAM.

use super::by_page::{PageClasses, PageGroup};
use super::cold_range::UseBySlice;
use super::decision::{CapacityPoint, ObjectDemand, Obstacle};
use super::dram::{Claim, Dram};
use super::footprints::{
    EMPTY_FOOTPRINT, add_footprint, footprint_of, mean_bytes, peak, remove_footprint, spare_part,
};
use super::subjects::obstacle;
use crate::analysis::Analysis;
use crate::counting::{ENOUGH_SAMPLES, share};
use crate::diagnosis::busy_twins;
use memprof_plan::Percentages;
use memprof_profile::{FOOTPRINT_PERIODS, Footprint, ObjectIndex, ObjectKind, Profile, Sample};
use std::collections::BTreeMap;

/// A sweep goes from nothing to the whole program in this many steps.
const SWEEP_STEPS: u64 = 20;

/// Memory that cannot move is ignored if the capacity is this many times its size.
const NEGLIGIBLE_RATIO: u64 = 100;

/// An object with fewer resident bytes than this is not worth a rule.
const FEWEST_MOVABLE_BYTES: u64 = 16 << 10;

/// Objects are ranked by their waiting if this many samples measured some.
const ENOUGH_WAITING_SAMPLES: u64 = 10 * ENOUGH_SAMPLES;

/// They must also be one in this many of all the samples.
const SAMPLES_FOR_EACH_THAT_WAITED: u64 = 10;

/// Accesses still count for this much then, because a stream that never waits needs bandwidth.
const WORTH_OF_ACCESSES: f64 = 0.1;

/// The limits on DRAM to predict for.
#[derive(Clone, Debug)]
pub enum Capacities {
    /// Predict for each of these sizes, in bytes.
    Given(Vec<u64>),
    /// Predict for even steps from nothing to the whole program.
    Sweep,
}

/// What the program's objects ask of DRAM.
pub struct Demand {
    /// The one that matters most for each byte comes first.
    claims: Vec<Claim>,
    fixed: Footprint,
    by_page: PageClasses,
    ranks_by_waiting: bool,
}

/// The use of a movable object and of all that goes with it, as shares of the whole program's.
#[derive(Clone, Copy)]
struct Usage {
    accesses: f64,
    waiting: f64,
}

/// What one limit on DRAM means for one object that a rule can move.
pub(super) struct TierChoice {
    pub object: ObjectIndex,
    /// This is that of all that leaves DRAM, unless nothing does.
    pub demand: ObjectDemand,
    pub tier: Tier,
}

/// Where an object is to lie.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tier {
    Fast,
    Slow,
    /// Only this part of each of its blocks leaves DRAM.
    PartlySlow(Percentages),
}

/// What one limit on DRAM means for the whole program, and for each object that a rule can move.
pub(super) struct TierAssignment {
    pub point: CapacityPoint,
    pub choices: Vec<TierChoice>,
}

impl Demand {
    /// Sums the demand of `objects`. Returns `None` if no access to them went to memory.
    pub fn new(analysis: &Analysis, objects: &[ObjectIndex]) -> Option<Demand> {
        let profile = analysis.profile;
        let mut movable = BTreeMap::new();
        let unlisted_bytes = profile
            .residency
            .as_ref()
            .map_or(0, |residency| residency.unlisted_bytes);
        let mut fixed = [unlisted_bytes; FOOTPRINT_PERIODS];
        let mut of_allocators = EMPTY_FOOTPRINT;
        for &index in objects {
            let object = &profile.objects[index];
            let footprint = footprint_of(profile, object);
            let can_have_a_rule = matches!(
                obstacle(analysis, index),
                None | Some(Obstacle::ProcessHasEnded)
            );
            if can_have_a_rule && peak(&footprint) >= FEWEST_MOVABLE_BYTES {
                movable.insert(index, footprint);
            } else if object.kind == ObjectKind::Allocator {
                add_footprint(&mut of_allocators, &footprint);
            } else if object.kind != ObjectKind::Pool {
                add_footprint(&mut fixed, &footprint);
            }
        }
        let mut of_objects = fixed;
        for footprint in movable.values() {
            add_footprint(&mut of_objects, footprint);
        }
        add_footprint(
            &mut fixed,
            &spare_part(profile, &of_allocators, &of_objects),
        );

        let usages = usages_of(analysis, objects, &movable)?;
        let ranks_by_waiting = has_enough_waiting(profile);
        let worth = |usage: Usage| {
            if ranks_by_waiting {
                usage.waiting + WORTH_OF_ACCESSES * usage.accesses
            } else {
                usage.accesses
            }
        };

        let twins = busy_twins(profile);
        let mut claims = Vec::new();
        for (&object, footprint) in &movable {
            let twin_usage = twins.get(&object).and_then(|twin| usages.get(twin));
            // Samples miss a twin, and so say nothing of its parts.
            let slices = UseBySlice::of(
                profile,
                &profile.objects[object],
                analysis.samples_of(object),
            )
            .filter(|_| twin_usage.is_none());
            let cold_range = slices.as_ref().and_then(UseBySlice::cold_range);
            let whole = Claim {
                slices: slices.map(Box::new),
                object,
                cold_part: None,
                footprint: *footprint,
                access_share: usages[&object].accesses,
                priority: worth(*twin_usage.unwrap_or(&usages[&object])) / mean_bytes(footprint),
            };
            match cold_range {
                Some(range) => claims.extend(whole.divide(range)),
                None => claims.push(whole),
            }
        }
        claims.sort_by(|left, right| right.priority.total_cmp(&left.priority));

        let groups = page_groups(analysis, objects, &movable, &usages, fixed);
        Some(Demand {
            claims,
            fixed,
            by_page: PageClasses::new(profile, groups),
            ranks_by_waiting,
        })
    }

    /// Returns the most bytes at one time in memory that no rule can move.
    pub fn fixed_bytes(&self) -> u64 {
        peak(&self.fixed)
    }

    /// Returns the most bytes at one time in all.
    pub fn resident_bytes(&self) -> u64 {
        let mut all = self.fixed;
        for claim in &self.claims {
            add_footprint(&mut all, &claim.footprint);
        }
        peak(&all)
    }

    /// Tells whether objects are ranked by stalled time or latency, and not by their accesses.
    pub fn ranks_by_waiting(&self) -> bool {
        self.ranks_by_waiting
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
        let step_bytes = self.resident_bytes().div_ceil(SWEEP_STEPS);
        (0..=SWEEP_STEPS)
            .map(|step| step_bytes.saturating_mul(step))
            .collect()
    }

    /// Fills `capacity` bytes of DRAM, and sends each object that does not fit to the slow tier.
    pub(super) fn assign(&self, capacity: u64) -> TierAssignment {
        // Odds and ends should not push out an object that fits exactly.
        let is_negligible = self.fixed_bytes() <= capacity / NEGLIGIBLE_RATIO;
        let fixed = if is_negligible {
            EMPTY_FOOTPRINT
        } else {
            self.fixed
        };
        let mut claims = self.claims.clone();
        let dram = Dram::filled(capacity, fixed, &mut claims);

        let mut fast = dram.used;
        let mut slow = EMPTY_FOOTPRINT;

        let mut slow_share = 0.0;
        let mut choices: BTreeMap<ObjectIndex, TierChoice> = BTreeMap::new();
        for (position, claim) in claims.iter().enumerate() {
            let choice = choices.entry(claim.object).or_insert(TierChoice {
                object: claim.object,
                demand: ObjectDemand::default(),
                tier: Tier::Fast,
            });
            // A cold range comes after the rest of its object, and cannot stay without it.
            let is_kept = dram.kept.binary_search(&position).is_ok();
            if is_kept && choice.tier != Tier::Fast {
                remove_footprint(&mut fast, &claim.footprint);
            }
            if !is_kept || choice.tier != Tier::Fast {
                add_footprint(&mut slow, &claim.footprint);
                slow_share += claim.access_share;
                if choice.tier == Tier::Fast {
                    choice.tier = claim.cold_part.map_or(Tier::Slow, Tier::PartlySlow);
                    choice.demand = ObjectDemand::default();
                }
            }
            choice.demand.peak_bytes = choice
                .demand
                .peak_bytes
                .saturating_add(peak(&claim.footprint));
            choice.demand.access_share += claim.access_share;
        }

        let point = CapacityPoint {
            fast_capacity: capacity,
            fast_bytes: peak(&fast),
            slow_bytes: peak(&slow),
            predicted_fast_share: (1.0 - slow_share).clamp(0.0, 1.0),
            fits: self.fixed_bytes() <= capacity,
            by_page: self.by_page.predict(capacity),
        };
        TierAssignment {
            point,
            choices: choices.into_values().collect(),
        }
    }
}

fn has_enough_waiting(profile: &Profile) -> bool {
    let total = &profile.total;
    let measured = if total.hardware.is_some() {
        total.places.placed()
    } else {
        total.stalled
    };
    total.waiting > 0
        && measured >= ENOUGH_WAITING_SAMPLES
        && measured >= total.samples / SAMPLES_FOR_EACH_THAT_WAITED
}

/// Returns the usage of each movable object, or `None` if no access to `objects` went to memory.
fn usages_of(
    analysis: &Analysis,
    objects: &[ObjectIndex],
    movable: &BTreeMap<ObjectIndex, Footprint>,
) -> Option<BTreeMap<ObjectIndex, Usage>> {
    let profile = analysis.profile;
    let mut all_accesses: u64 = 0;
    let mut all_waiting: u64 = 0;
    for &index in objects {
        let tally = profile.objects[index].tally();
        all_accesses = all_accesses.saturating_add(tally.periods_in_memory);
        all_waiting = all_waiting.saturating_add(tally.waiting);
    }
    let usage = |accesses, waiting| Usage {
        accesses: share(accesses, all_accesses),
        waiting: share(waiting, all_waiting),
    };

    // The pools' objects and named ranges in a block go wherever it goes.
    let mut usages = BTreeMap::new();
    for &index in movable.keys() {
        let details = profile.objects[index].details();
        let accesses = details
            .tally
            .periods_in_memory
            .saturating_add(details.held.periods_in_memory);
        let waiting = details.tally.waiting.saturating_add(details.held.waiting);
        usages.insert(index, usage(accesses, waiting));
    }
    // But a named range that has a rule of its own does not.
    for &index in movable.keys() {
        let holder = analysis
            .samples_of(index)
            .first()
            .and_then(|sample| holder_of(profile, sample));
        let own = usages[&index];
        if let Some(of_holder) = holder.and_then(|holder| usages.get_mut(&holder)) {
            of_holder.accesses = (of_holder.accesses - own.accesses).max(0.0);
            of_holder.waiting = (of_holder.waiting - own.waiting).max(0.0);
        }
    }
    (all_accesses > 0).then_some(usages)
}

fn holder_of(profile: &Profile, sample: &Sample) -> Option<ObjectIndex> {
    let holder = profile.instance_of(sample).holder?;
    Some(profile.instances[holder as usize].object)
}

/// Makes a group of each movable object, and one of all the fixed memory, whose small blocks share
/// their pages with each other.
fn page_groups<'a>(
    analysis: &Analysis<'a>,
    objects: &[ObjectIndex],
    movable: &BTreeMap<ObjectIndex, Footprint>,
    usages: &BTreeMap<ObjectIndex, Usage>,
    fixed: Footprint,
) -> Vec<PageGroup<'a>> {
    let profile = analysis.profile;
    let working_set = profile
        .residency
        .as_ref()
        .and_then(|residency| residency.working_set);
    let mut rest = PageGroup {
        footprint: fixed,
        access_share: 1.0,
        samples: Vec::new(),
        used_bytes: working_set.map(|working_set| working_set.bytes),
    };

    let mut groups = BTreeMap::new();
    for (&index, &footprint) in movable {
        let used = profile.objects[index]
            .resident
            .as_ref()
            .and_then(|resident| resident.used);
        let group = PageGroup {
            footprint,
            access_share: usages[&index].accesses,
            samples: Vec::new(),
            used_bytes: used.map(|used| used.at_most),
        };
        rest.access_share = (rest.access_share - group.access_share).max(0.0);
        if let Some((left, used)) = rest.used_bytes.as_mut().zip(used) {
            *left = left.saturating_sub(used.at_least);
        }
        groups.insert(index, group);
    }

    for &index in objects {
        for &sample in analysis.samples_of(index) {
            let owner = Some(index).filter(|index| movable.contains_key(index));
            let owner = owner.or_else(|| holder_of(profile, sample));
            let group = owner.and_then(|owner| groups.get_mut(&owner));
            group.unwrap_or(&mut rest).samples.push(sample);
        }
    }
    groups.into_values().chain([rest]).collect()
}
