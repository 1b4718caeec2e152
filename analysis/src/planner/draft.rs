//! Chooses the seats and the placements of a plan together, by replaying them against the
//! recording.
//!
//! One *draft* is made with the threads pinned to their seats, and one without. Each keeps only the
//! rules that lower the modelled cost, leave their objects no worse off, and fit on their nodes.
//! The cheaper draft is the plan.

use super::decision::{ObjectPlacement, Obstacle, PinObstacle, ShareChange};
use super::options::{RuleOption, options_for};
use super::pins::plannable_seats;
use super::room::Room;
use super::targets::Target;
use crate::diagnosis::{
    MOVE_NS_FOR_EACH_BYTE, RunTime, bytes_at_once, faulted_bytes, is_no_worse, is_spread_already,
    is_worth_it, segment_needs_spreading,
};
use crate::traffic::{Access, Flow, NodeView, weight_of};
use crate::what_if::{Fix, Placement, Seats, WhatIf};
use memprof_profile::ObjectIndex;
use std::collections::BTreeMap;

/// Pinning has drawbacks that the model does not see, so it must save this share of the run's cost.
const LEAST_GAIN_OF_PINS: f64 = 0.01;
/// Giving a part of a block a policy, and taking it away again, takes about this long.
const POLICY_NS: f64 = 10_000.0;

/// The seats and placements of a plan, and what they are predicted to do.
pub struct Draft<'a> {
    /// The run, with the threads that the plan pins.
    pub what_if: WhatIf<'a>,
    /// The rule for each object that has one.
    pub placements: BTreeMap<ObjectIndex, ObjectPlacement>,
    /// What the rules of each target do, by its first object.
    pub fixes: BTreeMap<ObjectIndex, Fix>,
    /// Why each of the other objects of the targets has none.
    pub obstacles: Vec<(ObjectIndex, Obstacle)>,
    /// Why no thread is pinned, if some should be.
    pub pin_obstacle: Option<PinObstacle>,
    /// The accesses that no cache serves, as they would be under the plan.
    pub whole_run: Flow,
    room: Room,
}

/// Returns the best draft for some targets. `proposed` are the seats that their fixes assume.
pub fn best_draft<'a>(view: &'a NodeView<'a>, proposed: &Seats, targets: &[Target]) -> Draft<'a> {
    let time = RunTime::new(view);
    let mut unpinned = Draft::new(view, Seats::default(), targets, &time);

    let pinned = plannable_seats(view, proposed, targets).and_then(|seats| {
        let draft = Draft::new(view, seats, targets, &time);
        if !draft.leaves_none_worse_off(targets) {
            return Err(PinObstacle::WouldHarm);
        }
        if !draft.room.is_no_fuller_than_allowed(&unpinned.room) {
            return Err(PinObstacle::NoRoom);
        }
        Ok(draft)
    });
    let least_gain = LEAST_GAIN_OF_PINS * (unpinned.whole_run.weight + unpinned.whole_run.excess);
    match pinned {
        Ok(pinned) if pinned.whole_run.cost() + least_gain <= unpinned.whole_run.cost() => {
            return pinned;
        }
        Ok(_) => {}
        Err(obstacle) => unpinned.pin_obstacle = Some(obstacle),
    }
    unpinned
}

/// Returns the accesses that no cache serves.
pub fn in_memory<'a>(accesses: &'a [Access<'a>]) -> impl Iterator<Item = &'a Access<'a>> + Clone {
    accesses.iter().filter(|access| !access.is_cached)
}

impl<'a> Draft<'a> {
    fn new(view: &'a NodeView<'a>, seats: Seats, targets: &[Target], time: &RunTime) -> Draft<'a> {
        let what_if = WhatIf { view, seats };
        let mut draft = Draft {
            whole_run: what_if.flow_as_touched(in_memory(&view.accesses)),
            room: Room::new(&what_if),
            what_if,
            placements: BTreeMap::new(),
            fixes: BTreeMap::new(),
            obstacles: Vec::new(),
            pin_obstacle: None,
        };
        for target in targets {
            draft.place(target, time);
        }
        draft
    }

    /// Takes the first option that passes, or else notes why the best one did not.
    fn place(&mut self, target: &Target, time: &RunTime) {
        let mut first_obstacle = None;
        for option in options_for(&self.what_if, target) {
            match self.try_option(target, option, time) {
                Ok(()) => return,
                Err(obstacle) => first_obstacle = first_obstacle.or(Some(obstacle)),
            }
        }
        if !matches!(target.ideal, Placement::AsTouched) {
            let obstacle = first_obstacle.unwrap_or(Obstacle::NoGain);
            let objects = target.objects.iter();
            self.obstacles
                .extend(objects.map(|&object| (object, obstacle)));
        }
    }

    fn try_option(
        &mut self,
        target: &Target,
        option: RuleOption,
        time: &RunTime,
    ) -> Result<(), Obstacle> {
        let what_if = &self.what_if;
        if option.needs_seats && self.is_mostly_used_by_free_threads(target) {
            return Err(Obstacle::ThreadsNotPinned);
        }

        if !is_within_cpusets(what_if, target, &option) {
            return Err(Obstacle::OutsideCpuset);
        }

        let fix = Fix::from(option.effect);
        let accesses = in_memory(&target.accesses);
        let samples = accesses.clone().count();
        let today = Flow::today(&what_if.view.distances, accesses.clone());
        let without_rule = what_if.flow_as_touched(accesses.clone());
        let with_rule = what_if.flow(&fix, accesses.clone());
        match segment_needs_spreading(what_if, &fix, accesses.clone()) {
            Some(true) => {}
            Some(false) => return Err(Obstacle::NoGain),
            None if !is_no_worse(&today, &with_rule, samples) => return Err(Obstacle::NoGain),
            None => {
                let saving = self
                    .saving(target, &fix, &without_rule, &with_rule)
                    .ok_or(Obstacle::NoGain)?;
                let saved_ns = saving * time.mean_local_ns(what_if.view, accesses);
                if 2.0 * placing_ns(what_if.view, target, &option.rule) > saved_ns {
                    return Err(Obstacle::BlocksTooShortLived);
                }
            }
        }

        let mut room = self.room.clone();
        for accesses in target
            .accesses
            .chunk_by(|left, right| left.block.object == right.block.object)
        {
            room = room.with_rule(what_if, accesses[0].block.object, accesses, &option.rule);
        }
        if !room.is_no_fuller_than_allowed(&self.room) {
            return Err(Obstacle::NoRoom);
        }

        self.room = room;
        self.whole_run = self.whole_run.replacing(&without_rule, &with_rule);
        let rule = ObjectPlacement {
            change: Some(ShareChange::between(&today, &with_rule)),
            ..option.rule
        };
        self.placements
            .extend(target.objects.iter().map(|&object| (object, rule.clone())));
        self.fixes.insert(target.objects[0], fix);
        Ok(())
    }

    /// Returns how much of the modelled cost a rule saves, if that is enough to be worth it.
    fn saving(
        &self,
        target: &Target,
        fix: &Fix,
        without_rule: &Flow,
        with_rule: &Flow,
    ) -> Option<f64> {
        let accesses = in_memory(&target.accesses);
        let pays = is_worth_it(&self.whole_run, without_rule, with_rule)
            && !is_spread_already(self.what_if.view, fix, without_rule, with_rule, accesses);
        pays.then(|| {
            self.whole_run.cost() - self.whole_run.replacing(without_rule, with_rule).cost()
        })
    }

    /// Where such a thread happened to run says nothing of the next run.
    fn is_mostly_used_by_free_threads(&self, target: &Target) -> bool {
        let is_free = |access: &&Access| {
            let thread = access.sample.thread;
            self.what_if.view.is_free(thread) && self.what_if.seats.of(thread).is_none()
        };
        let steady = || target.accesses.iter().filter(|access| !access.is_set_up);
        weight_of(steady().filter(is_free)) * 2 > weight_of(steady())
    }

    /// Checks the objects that have no rule. Those that have one were checked as they got it.
    fn leaves_none_worse_off(&self, targets: &[Target]) -> bool {
        let view = self.what_if.view;
        let has_rule = |access: &Access| {
            let outermost = access.on_holder(view.profile).unwrap_or(*access);
            self.placements.contains_key(&outermost.block.object)
                || self.placements.contains_key(&access.block.object)
        };
        // A pool's objects are judged together too, since each may have too few samples alone.
        let together = targets.iter().map(|target| &target.accesses[..]);
        view.by_object().chain(together).all(|accesses| {
            let accesses = in_memory(accesses).filter(|access| !has_rule(access));
            let today = Flow::today(&view.distances, accesses.clone());
            is_no_worse(
                &today,
                &self.what_if.flow_as_touched(accesses.clone()),
                accesses.count(),
            )
        })
    }
}

fn is_within_cpusets(what_if: &WhatIf, target: &Target, option: &RuleOption) -> bool {
    let view = what_if.view;
    let is_allowed = |access: &Access| {
        let process = &view.profile.processes[access.block.process.index()];
        let Some(surroundings) = &process.surroundings else {
            return true;
        };
        // A `local` rule names no node, but has one for each block.
        let of_block = what_if.node_for(&option.effect, access);
        let mut nodes = option.rule.nodes.iter().copied().chain(of_block);
        nodes.all(|node| surroundings.allows(node))
    };
    view.assumption.is_some() || target.accesses.iter().all(is_allowed)
}

/// Estimates how long the library would spend on a rule. A block on recycled pages has them moved
/// to its nodes when it is allocated, and back when it is freed.
fn placing_ns(view: &NodeView, target: &Target, rule: &ObjectPlacement) -> f64 {
    let profile = view.profile;
    let mut ns = 0.0;
    for &index in &target.objects {
        let object = &profile.objects[index];
        let allocated = object.allocated.unwrap_or_default();
        let at_once = bytes_at_once(view, index);
        let fresh_bytes = at_once.max(faulted_bytes(profile, object.faults()));
        ns += 2.0 * allocated.bytes.saturating_sub(fresh_bytes) as f64 * MOVE_NS_FOR_EACH_BYTE;
        ns += allocated.count as f64 * rule.policies_for_each_block() as f64 * POLICY_NS;
    }
    ns
}
