//! Chooses a fix for each group of objects, and replays it to see whether it pays.
//!
//! All the fixes are for one set of seats, and each is replayed on top of those before it. They
//! make one *proposal*, from which both the advice and the plan are written, so neither can
//! contradict the other.

use super::gain::{MOVE_NS_FOR_EACH_BYTE, RunTime};
use super::gathering::gather_turn_takers;
use super::grouping::Group;
use super::pattern::{Pattern, WORTH_FIXING};
use super::segments::{interleaved_segment, segment_needs_spreading};
use super::sizes::bytes_at_once;
use crate::counting::{Frequencies, saturating_sum};
use crate::traffic::{Access, Flow, NodeView};
use crate::what_if::{Fix, Placement, Reading, ScoredFix, Seats, WhatIf};
use memprof_profile::ObjectIndex;
use memprof_trace::NodeId;
use rustc_hash::FxHashMap;

/// A saving is clear if it is this many standard errors.
const CLEARLY: f64 = 3.0;
/// A group must cost this share of the time that all the sampled accesses take, to be worth a word.
const NOTICEABLE_SHARE: f64 = 0.01;
/// Pinning alone is enough if it saves this share of what the best placement does.
const NEARLY_AS_MUCH: f64 = 0.85;
/// A change may make this much more of an object's accesses remote, besides what chance explains.
const TOLERATED_RISE: f64 = 0.03;
/// Memory is this crowded if one of two busy nodes serves three quarters of it.
const CROWDED: f64 = 0.125;
/// A block is cut into this many parts, to tell a thread that lingers from one that moves on.
const PARTS_OF_A_BLOCK: u64 = 256;
/// With no write in this many samples, under 2% of the accesses can be writes, at 95% confidence.
const ENOUGH_TO_MISS_NO_WRITES: usize = 150;
/// A node does not count as a user if the busiest one has more than this many times its samples.
const TRIFLING_RATIO: u64 = 10;

/// What the advice amounts to.
#[derive(Default)]
pub struct Proposal {
    /// The node that each thread is to be pinned to.
    pub seats: Seats,
    /// The seats put threads that take turns on this one node.
    pub gathered_on: Option<NodeId>,
    /// A fix for each group of objects that has a finding.
    pub fixes: Vec<ProposedFix>,
}

/// The fix for some objects that are used alike.
pub struct ProposedFix {
    /// The objects, of which there is at least one.
    pub objects: Vec<ObjectIndex>,
    /// How they are used.
    pub pattern: Pattern,
    /// What they have in common with the other groups of their finding.
    pub cause: String,
    /// The best fix that was found.
    pub fix: Fix,
    /// The fix lowers the modelled cost of the whole run, and so is advised.
    pub pays: bool,
    /// Why the fix is not a copy on each node, if the objects seem only to be read.
    pub copy_obstacle: Option<CopyObstacle>,
}

/// Why memory that seems only to be read is not to be copied to each node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyObstacle {
    /// The samples are too few to rule out writes.
    TooFewSamples,
    /// The hardware sampled only loads.
    StoresNotSampled,
    /// Some node has too little memory.
    NoRoom,
    /// It is a file or a segment of shared memory, of which there is one by design.
    Shared,
}

/// Returns the proposal. A group that nothing would clearly improve is renamed `Local`.
pub fn propose(what_if: &mut WhatIf, groups: &mut [Group], time: &RunTime) -> Proposal {
    let view = what_if.view;
    let mut chooser = FixChooser {
        whole_run: Flow::today(&view.distances, &view.accesses),
        gathered_on: gather_turn_takers(what_if, groups),
        what_if,
        time,
    };

    // Whether spreading a shared object pays depends on what else crowds its node by then.
    groups.sort_by_key(|group| {
        (
            !matches!(group.reading, Reading::Owned(_)),
            usize::MAX - group.judged.len(),
        )
    });
    let mut fixes = Vec::new();
    for group in groups {
        if group.is_worth_placing
            && !matches!(group.pattern, Pattern::Local | Pattern::InsufficientData)
        {
            fixes.extend(chooser.answer(group));
        }
    }
    Proposal {
        gathered_on: chooser.gathered_on,
        seats: what_if.seats.clone(),
        fixes: without_trifles(view, fixes),
    }
}

/// Drops the fixes of each finding that would be about too little of the run.
fn without_trifles(view: &NodeView, mut fixes: Vec<ProposedFix>) -> Vec<ProposedFix> {
    let mut costs = Frequencies::default();
    for proposed in &fixes {
        let accesses = all_accesses(view, &proposed.objects);
        let today = Flow::today(&view.distances, accesses.clone());
        // At another start, any of a segment's accesses may be the remote ones.
        let cost = match interleaved_segment(view.profile, &proposed.fix, accesses) {
            Some(_) => today.weight.max(today.excess),
            None => today.excess,
        };
        costs.add((proposed.cause.clone(), proposed.pattern), cost as u64);
    }
    let whole_run = Flow::today(&view.distances, &view.accesses);
    let least_cost = NOTICEABLE_SHARE * (whole_run.weight + whole_run.excess);
    fixes.retain(|proposed| {
        let cost = costs.weight_of(&(proposed.cause.clone(), proposed.pattern));
        cost.unwrap_or(0) as f64 >= least_cost
    });
    fixes
}

/// Returns every kept access to some objects.
pub fn all_accesses<'a>(
    view: &'a NodeView<'a>,
    objects: &[ObjectIndex],
) -> impl Iterator<Item = &'a Access<'a>> + Clone {
    objects.iter().flat_map(|&object| view.accesses_of(object))
}

/// Returns the nodes that make some accesses, in order, without those that have a trifling share.
pub fn main_users(what_if: &WhatIf, accesses: &[&Access]) -> Vec<NodeId> {
    let users = accesses
        .iter()
        .filter_map(|access| Some((what_if.user(access)?, access.sample.weight)));
    main_nodes(users.collect())
}

/// Returns the nodes in order, without those that have a trifling share.
pub fn main_nodes(nodes: Frequencies<NodeId>) -> Vec<NodeId> {
    let least_weight = nodes.top_weight().div_ceil(TRIFLING_RATIO);
    let main = nodes
        .by_value()
        .filter(|&(_, weight)| weight >= least_weight);
    main.map(|(node, _)| node).collect()
}

/// Tells whether a change leaves no more of some accesses remote, as far as this many samples show.
pub fn is_no_worse(before: &Flow, after: &Flow, samples: usize) -> bool {
    let by_chance = 1.0 / (samples.max(1) as f64).sqrt();
    let rise = after.non_local_share() - before.non_local_share();
    rise <= TOLERATED_RISE + by_chance || after.excess <= before.excess
}

/// Tells whether it saves enough of the whole run's cost if one part goes from `before` to `after`.
pub fn is_worth_it(whole_run: &Flow, before: &Flow, after: &Flow) -> bool {
    let saving = whole_run.cost() - whole_run.replacing(before, after).cost();
    saving > WORTH_FIXING / 2.0 * (before.weight + before.excess)
}

/// Spreading an object again would only even out what chance has put on the nodes, or has made it
/// seem from these accesses.
pub fn is_spread_already<'a>(
    view: &NodeView,
    fix: &Fix,
    before: &Flow,
    after: &Flow,
    accesses: impl Iterator<Item = &'a Access<'a>>,
) -> bool {
    if !matches!(&fix.placement, Placement::Over(nodes) if nodes.len() > 1) {
        return false;
    }
    let visits = count_visits(accesses).max(1) as f64;
    let saving = before.excess - after.excess;
    let standard_error = before.weight * view.distances.typical_excess() / 2.0 / visits.sqrt();
    let comes_nearer = saving >= WORTH_FIXING * (before.weight + before.excess)
        && saving >= CLEARLY * standard_error;
    let by_chance = CLEARLY.powi(2) / visits;
    !comes_nearer && before.crowding() - after.crowding() < CROWDED + by_chance
}

/// Counts the times that a thread comes to another part of a block. A thread that lingers in one
/// part shows where that lies many times over, which is no more evidence than once.
fn count_visits<'a>(accesses: impl Iterator<Item = &'a Access<'a>>) -> usize {
    let mut latest_parts = FxHashMap::default();
    let mut visits = 0;
    for access in accesses {
        let offset = access.sample.address.0.saturating_sub(access.block.start.0);
        let part = (
            access.block_id,
            offset / access.block.size.div_ceil(PARTS_OF_A_BLOCK).max(1),
        );
        if latest_parts.insert(access.sample.thread, part) != Some(part) {
            visits += 1;
        }
    }
    visits
}

struct FixChooser<'c, 'a> {
    what_if: &'c WhatIf<'a>,
    time: &'c RunTime,
    /// These are all the accesses, under the fixes so far.
    whole_run: Flow,
    gathered_on: Option<NodeId>,
}

impl FixChooser<'_, '_> {
    fn answer(&mut self, group: &mut Group) -> Option<ProposedFix> {
        let Some(fix) = self.best_fix(group) else {
            group.pattern = Pattern::Local;
            return None;
        };

        let (before, after) = self.flows(group, &fix);
        let is_only_today =
            matches!(fix.placement, Placement::AsTouched) && !self.clearly_saves(group, &fix);
        let view = self.what_if.view;
        let judged = group.judged.iter().copied();
        let helps =
            segment_needs_spreading(self.what_if, &fix, judged.clone()).unwrap_or_else(|| {
                is_worth_it(&self.whole_run, &before, &after)
                    && !is_spread_already(view, &fix, &before, &after, judged)
                    && is_no_worse(&before, &after, group.judged.len())
            });
        let pays = !is_only_today && helps;
        if pays {
            self.whole_run = self.whole_run.replacing(&before, &after);
        }
        Some(ProposedFix {
            objects: group.objects.clone(),
            pattern: group.pattern,
            cause: group.cause.clone(),
            fix,
            pays,
            copy_obstacle: self.copy_obstacle(group),
        })
    }

    /// Sums a group's accesses in every phase, as they are and as they would be.
    fn flows(&self, group: &Group, fix: &Fix) -> (Flow, Flow) {
        let view = self.what_if.view;
        let accesses = all_accesses(view, &group.objects);
        (
            Flow::today(&view.distances, accesses.clone()),
            self.what_if.flow(fix, accesses),
        )
    }

    /// Returns `None` if the group has owners, and lies with them about as well as it could.
    fn best_fix(&self, group: &Group) -> Option<Fix> {
        if let Some(node) = self.gathered_on {
            return self.placed_or_only_pinned(group, Placement::Over(vec![node]).into());
        }
        match (&group.reading, group.pattern) {
            (Reading::Owned(scored), Pattern::Alternating) if self.moving_pays(group, scored) => {
                Some(scored.fix.clone())
            }
            (Reading::Owned(scored), pattern)
                if pattern != Pattern::Alternating && !scored.moves_pages() =>
            {
                let fix = Fix {
                    is_filled_by_users: pattern != Pattern::SlowTier,
                    ..scored.fix.clone()
                };
                self.placed_or_only_pinned(group, fix)
            }
            (_, Pattern::ConcurrentReadMostly) if self.copy_obstacle(group).is_none() => {
                Some(Placement::Copied.into())
            }
            _ => Some(self.spread_over_users(group)),
        }
    }

    /// Where the right threads touch the pages first already, they only need to stay put.
    fn placed_or_only_pinned(&self, group: &Group, placed: Fix) -> Option<Fix> {
        if !self.clearly_saves(group, &placed) {
            return None;
        }
        let only_pinned = Fix::from(Placement::AsTouched);
        let saving = |fix: &Fix| {
            self.savings(group, fix)
                .map(|(weight, saving)| weight * saving)
                .sum::<f64>()
        };
        if saving(&only_pinned) >= NEARLY_AS_MUCH * saving(&placed) {
            Some(only_pinned)
        } else {
            Some(placed)
        }
    }

    /// With no user known, the pages can only stay where they are.
    fn spread_over_users(&self, group: &Group) -> Fix {
        let users = main_users(self.what_if, &group.judged);
        if users.is_empty() {
            return Placement::AsTouched.into();
        }
        Placement::Over(users).into()
    }

    /// Returns the weight of each judged access, with the excess that a fix would save it.
    fn savings(&self, group: &Group, fix: &Fix) -> impl Iterator<Item = (f64, f64)> {
        let distances = &self.what_if.view.distances;
        group.judged.iter().map(move |access| {
            let saving = distances.excess_of(access) - self.what_if.excess(fix, access);
            (access.weight(), saving)
        })
    }

    /// Tells whether a fix shortens the judged accesses by enough, and by more than chance would.
    fn clearly_saves(&self, group: &Group, fix: &Fix) -> bool {
        let mut saved = 0.0;
        let mut variance = 0.0;
        for (weight, saving) in self.savings(group, fix) {
            saved += weight * saving;
            variance += (weight * saving).powi(2);
        }
        let today = Flow::today(&self.what_if.view.distances, group.judged.iter().copied());
        saved >= WORTH_FIXING * (today.weight + today.excess) && saved >= CLEARLY * variance.sqrt()
    }

    /// Tells whether following the turns would save more time than moving the pages takes.
    fn moving_pays(&self, group: &Group, turns: &ScoredFix) -> bool {
        let Placement::Mapped(map) = &turns.fix.placement else {
            return false;
        };
        let scopes = map.by_scope().count().max(1);
        let moves_of_each_page = (map.pieces.len() - scopes) as f64 / scopes as f64;
        let moving_ns = moves_of_each_page * self.bytes_of(group) as f64 * MOVE_NS_FOR_EACH_BYTE;
        let saved_ns = self
            .time
            .saved_ns(self.what_if, &turns.fix, group.judged.iter().copied());
        saved_ns > 2.0 * moving_ns
    }

    /// A copy is safe only if writes would have been seen, and must have room on every node.
    fn copy_obstacle(&self, group: &Group) -> Option<CopyObstacle> {
        let view = self.what_if.view;
        let total = &view.profile.total;
        let samples_stores = total.hardware.is_none() || total.has_writes();

        let topology = &view
            .profile
            .setup_of(group.judged[0].sample.thread)
            .topology;
        let has_room = |&node: &NodeId| {
            let memory_bytes = topology.node(node).and_then(|node| node.memory_bytes);
            view.assumption.is_some()
                || memory_bytes.is_none_or(|bytes| self.bytes_of(group) <= bytes / 2)
        };
        if group.pattern != Pattern::ConcurrentReadMostly {
            None
        } else if group
            .objects
            .iter()
            .any(|&index| view.profile.objects[index].is_shared())
        {
            Some(CopyObstacle::Shared)
        } else if !samples_stores {
            Some(CopyObstacle::StoresNotSampled)
        } else if group.judged.len() < ENOUGH_TO_MISS_NO_WRITES {
            Some(CopyObstacle::TooFewSamples)
        } else {
            let all_have_room = main_users(self.what_if, &group.judged).iter().all(has_room);
            (!all_have_room).then_some(CopyObstacle::NoRoom)
        }
    }

    fn bytes_of(&self, group: &Group) -> u64 {
        let view = self.what_if.view;
        let objects = group.objects.iter();
        saturating_sum(objects.map(|&object| bytes_at_once(view, object)))
    }
}
