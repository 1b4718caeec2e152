//! Says what a fix would do to the share of some objects' accesses that is not local, in the whole
//! run and in each phase.

use crate::traffic::{Access, Flow, PhaseName, by_phase, weight_of};
use crate::what_if::{Fix, WhatIf};
use memprof_profile::{ObjectIndex, Profile};
use rustc_hash::FxHashMap;

/// A phase is worth a word if it has this share of the objects' samples.
const NOTABLE_SHARE: f64 = 0.05;
/// A share has changed in a phase if it has moved by this much.
const NOTABLE_CHANGE: f64 = 0.1;

/// What a fix is predicted to do. Shares are from 0 to 1, and count every phase.
pub struct Promise {
    /// The share of the objects' accesses that is not local today.
    pub non_local_before: f64,
    /// The share that would not be.
    pub non_local_after: f64,
    /// The share of their parallel accesses that the busiest node's memory serves today.
    pub busiest_before: f64,
    /// The share that it would serve.
    pub busiest_after: f64,
    /// The objects' share of all the run's accesses that are not local today.
    pub share_of_all_non_local: f64,
    /// The same for each phase that has a notable share of the accesses, the busiest first.
    pub by_phase: Vec<PhaseEffect>,
}

/// What a fix is predicted to do in one phase.
pub struct PhaseEffect {
    /// The phase in question.
    pub name: PhaseName,
    /// Its share of the objects' accesses.
    pub share: f64,
    /// The share of those that is not local today.
    pub non_local_before: f64,
    /// The share that would not be.
    pub non_local_after: f64,
}

impl PhaseEffect {
    /// Tells whether the fix makes this phase notably better.
    pub fn is_helped(&self) -> bool {
        self.non_local_before - self.non_local_after >= NOTABLE_CHANGE
    }

    /// Tells whether the fix makes this phase notably worse.
    pub fn is_hurt(&self) -> bool {
        self.non_local_after - self.non_local_before >= NOTABLE_CHANGE
    }

    /// Tells whether the finding holds in this phase, which is when the phase is not local today.
    pub fn has_the_problem(&self) -> bool {
        self.non_local_before >= NOTABLE_CHANGE
    }
}

/// Returns the effect in each notable phase, the busiest first. `fixes` has that of each object.
pub fn effects_by_phase<'a>(
    what_if: &WhatIf,
    fixes: &FxHashMap<ObjectIndex, &Fix>,
    accesses: &[&'a Access<'a>],
) -> Vec<PhaseEffect> {
    let view = what_if.view;
    let all_weight = weight_of(accesses.iter().copied()).max(1) as f64;

    let mut effects = Vec::new();
    for phase in by_phase(view.profile, accesses, NOTABLE_SHARE) {
        let before = Flow::today(&view.distances, phase.accesses.iter().copied());
        let mut after = Flow::empty(&view.distances);
        for access in &phase.accesses {
            what_if.add_to(&mut after, fixes[&access.block.object], access);
        }
        effects.push(PhaseEffect {
            name: phase.name,
            share: weight_of(phase.accesses) as f64 / all_weight,
            non_local_before: before.non_local_share(),
            non_local_after: after.non_local_share(),
        });
    }
    effects
}

/// Returns the phases that have a notable share of some accesses, the busiest first.
pub fn notable_phases<'a>(profile: &Profile, accesses: &[&'a Access<'a>]) -> Vec<PhaseName> {
    let phases = by_phase(profile, accesses, NOTABLE_SHARE);
    phases.into_iter().map(|phase| phase.name).collect()
}
