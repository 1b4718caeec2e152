//! Chooses the placement of objects, and the pinning of threads, that answer each finding.
//!
//! The node that a thread is to be pinned to is its *seat*. An access's *user* is the node that its
//! thread was on. Only accesses after a block has been filled count.
//!
//! An access's `home` is the node of its page, and its sample's `weight` is how many of the run's
//! samples it stands for. An object's *blocks* are its separate allocations. To split a block among
//! nodes, it is first cut into equal *slices*.

use super::decision::{ObjectPlacement, Obstacle, PlacementReason, PlanRemark};
use super::split::{SLICES, Split, slice_of};
use crate::counting::{Frequencies, share};
use crate::diagnosis::{
    Advice, Diagnosis, Finding, LocatedAccess, NodeView, Pattern, Topic, by_block, frequencies_of,
    weight_of, without_set_up,
};
use memprof_plan::{MAX_PARTS, PlanAction};
use memprof_profile::{ObjectIndex, Profile};
use memprof_trace::{NodeId, ThreadId};
use std::collections::{BTreeMap, BTreeSet};

/// One node with this share of an object's accesses decides where all its blocks go.
const MAIN_USER_SHARE: f64 = 0.85;

/// The answers to all of a diagnosis's findings.
#[derive(Default)]
pub struct Answers {
    /// Where each object is to go.
    pub placements: BTreeMap<ObjectIndex, ObjectPlacement>,
    /// Where each thread is to run. The first finding that needs it on a node decides.
    pub seats: BTreeMap<ThreadId, NodeId>,
    /// What could not be answered.
    pub remarks: Vec<PlanRemark>,
    /// Some objects are cold, which only a limit on DRAM answers.
    pub has_cold_objects: bool,
}

impl Answers {
    /// Answers each finding in turn.
    pub fn new(profile: &Profile, diagnosis: &Diagnosis) -> Answers {
        let view = match &diagnosis.assumption {
            Some(assumption) => NodeView::predicted(profile, assumption.nodes),
            None => NodeView::measured(profile),
        };
        let mut answers = Answers::default();
        for finding in &diagnosis.findings {
            answers.answer(&view, finding);
        }
        answers
    }

    fn answer(&mut self, view: &NodeView, finding: &Finding) {
        let mut accesses = Vec::new();
        for &object in &finding.objects {
            accesses.extend(without_set_up(view.accesses_of(object)));
        }

        match finding.topic() {
            Topic::Placement(Pattern::RemoteAfterAllocation) => {
                self.bring_to_users(view, finding, &accesses);
            }
            Topic::Placement(Pattern::SlowTier) => self.promote(view, finding, &accesses),
            Topic::Placement(Pattern::Partitioned) => self.split(view, finding, &accesses),
            Topic::Placement(Pattern::Alternating) => self.gather_on_one_node(finding, &accesses),
            Topic::Placement(Pattern::ConcurrentReadMostly) => {
                self.interleave(finding, &accesses, PlacementReason::CannotReplicate);
            }
            Topic::Placement(pattern @ Pattern::ConcurrentReadWrite)
                if finding.advice.contains(&Advice::Interleave) =>
            {
                self.interleave(finding, &accesses, PlacementReason::Answers(pattern));
            }
            Topic::Cold => self.has_cold_objects = true,
            _ if finding.advice.is_empty() => {}
            topic => self.remarks.push(PlanRemark::Unanswered(topic)),
        }
    }

    fn bring_to_users(&mut self, view: &NodeView, finding: &Finding, accesses: &[LocatedAccess]) {
        let by_unpinned = accesses
            .iter()
            .filter(|access| view.is_by_unpinned_thread(access));
        self.seat_where_they_mostly_ran(by_unpinned);

        for &object in &finding.objects {
            if let Some(placement) = self.near_users(view, object, Pattern::RemoteAfterAllocation) {
                self.placements.insert(object, placement);
            } else {
                self.remarks
                    .push(PlanRemark::LeftAlone(object, Obstacle::BlocksInNoOrder));
            }
        }
    }

    fn promote(&mut self, view: &NodeView, finding: &Finding, accesses: &[LocatedAccess]) {
        let reason = PlacementReason::Answers(Pattern::SlowTier);
        let in_any_users_dram =
            ObjectPlacement::new(PlanAction::Prefer, users_of(accesses), reason);
        for &object in &finding.objects {
            let near_users = self.near_users(view, object, Pattern::SlowTier);
            let placement = near_users.unwrap_or_else(|| in_any_users_dram.clone());
            self.placements.insert(object, placement);
        }
    }

    fn interleave(
        &mut self,
        finding: &Finding,
        accesses: &[LocatedAccess],
        reason: PlacementReason,
    ) {
        let placement = ObjectPlacement::new(PlanAction::Interleave, users_of(accesses), reason);
        self.place_all(finding, placement);
    }

    /// Puts the objects and their threads on the user that already has most of the pages.
    fn gather_on_one_node(&mut self, finding: &Finding, accesses: &[LocatedAccess]) {
        let users = users_of(accesses);
        let homes = frequencies_of(accesses, |access| {
            access.home.filter(|home| users.contains(home))
        });
        let Some(node) = homes.most_frequent().or(users.first().copied()) else {
            return;
        };

        for access in accesses {
            self.seat(access.sample.thread, node);
        }
        let reason = PlacementReason::TurnTakersPinnedWithIt;
        self.place_all(
            finding,
            ObjectPlacement::new(PlanAction::Prefer, vec![node], reason),
        );
    }

    /// Gives each part of the objects' blocks to the node of the threads that work on it.
    fn split(&mut self, view: &NodeView, finding: &Finding, accesses: &[LocatedAccess]) {
        self.seat_unpinned_in_order_of_parts(view, accesses);
        self.seat_where_they_mostly_ran(accesses.iter());

        let mut users_by_slice = vec![Frequencies::default(); SLICES];
        for access in accesses {
            if access.sample.is_exact
                && let Some(user) = self.planned_user(access)
            {
                let slice = slice_of(view.profile, access.sample);
                users_by_slice[slice].add(user, access.sample.weight);
            }
        }
        let owners: Vec<Option<NodeId>> = users_by_slice
            .iter()
            .map(Frequencies::most_frequent)
            .collect();

        let split = Split::from_owners(&owners);
        let placement = ObjectPlacement {
            action: PlanAction::Split,
            nodes: split.nodes,
            weights: split.weights,
            reason: PlacementReason::EachPartToItsThreads,
        };
        self.place_all(finding, placement);
    }

    /// Gives all of a finding's objects one placement, unless it names no node.
    fn place_all(&mut self, finding: &Finding, placement: ObjectPlacement) {
        if placement.nodes.is_empty() {
            return;
        }
        for &object in &finding.objects {
            self.placements.insert(object, placement.clone());
        }
    }

    /// Gives a thread a seat, unless it has one.
    fn seat(&mut self, thread: ThreadId, node: NodeId) {
        self.seats.entry(thread).or_insert(node);
    }

    fn seat_where_they_mostly_ran<'a>(
        &mut self,
        accesses: impl Iterator<Item = &'a LocatedAccess<'a>>,
    ) {
        let stays = frequencies_of(accesses, |access| {
            Some((access.sample.thread, access.user?))
        });
        for ((thread, node), _) in stays.by_frequency() {
            self.seat(thread, node);
        }
    }

    /// Where an unpinned thread happened to run says nothing, so such threads are dealt evenly onto
    /// the nodes, in the order of the parts that they work on.
    fn seat_unpinned_in_order_of_parts(&mut self, view: &NodeView, accesses: &[LocatedAccess]) {
        let mut slices_by_thread: BTreeMap<ThreadId, Frequencies<usize>> = BTreeMap::new();
        for access in accesses {
            if view.is_by_unpinned_thread(access) {
                let slices = slices_by_thread.entry(access.sample.thread).or_default();
                slices.add(slice_of(view.profile, access.sample), access.sample.weight);
            }
        }
        let mut in_order = Vec::new();
        for (thread, slices) in slices_by_thread {
            in_order.push((mean_slice(slices), thread));
        }
        in_order.sort();

        let nodes = view.cpu_nodes();
        for (position, &(_, thread)) in in_order.iter().enumerate() {
            if let Some(&node) = nodes.get(position * nodes.len() / in_order.len()) {
                self.seat(thread, node);
            }
        }
    }

    /// Returns the node that an access will come from under the plan.
    fn planned_user(&self, access: &LocatedAccess) -> Option<NodeId> {
        let seat = self.seats.get(&access.sample.thread).copied();
        seat.or(access.user)
    }

    /// Finds a placement that puts each of an object's blocks on the node that uses it.
    fn near_users(
        &self,
        view: &NodeView,
        object: ObjectIndex,
        pattern: Pattern,
    ) -> Option<ObjectPlacement> {
        let profile = view.profile;
        let accesses = without_set_up(view.accesses_of(object));
        let all_weight = weight_of(&accesses);
        let reason = PlacementReason::Answers(pattern);

        let users = frequencies_of(&accesses, |access| self.planned_user(access));
        let main_user = users.most_frequent()?;
        if share(users.top_weight(), all_weight) >= MAIN_USER_SHARE {
            return Some(ObjectPlacement::new(
                PlanAction::Prefer,
                vec![main_user],
                reason,
            ));
        }

        // `Local` puts each block on the node of the thread that allocates it.
        let by_allocators = accesses.iter().filter(|access| {
            profile.instance_of(access.sample).allocating_thread == Some(access.sample.thread)
        });
        if share(weight_of(by_allocators), all_weight) >= MAIN_USER_SHARE {
            return Some(ObjectPlacement::new(PlanAction::Local, Vec::new(), reason));
        }

        // `InTurn` gives consecutive blocks, whole, to the listed nodes in turn.
        let nodes = self.user_of_each_block(profile, object, &accesses)?;
        let reason = PlacementReason::EachBlockToItsUser(pattern);
        Some(ObjectPlacement::new(PlanAction::InTurn, nodes, reason))
    }

    /// Returns the main user of each block in order of allocation, if every block was sampled and a
    /// rule has room for them all.
    fn user_of_each_block(
        &self,
        profile: &Profile,
        object: ObjectIndex,
        accesses: &[LocatedAccess],
    ) -> Option<Vec<NodeId>> {
        let mut blocks: Vec<&[LocatedAccess]> = by_block(accesses).collect();
        let all_were_sampled = profile.objects[object].allocated?.count == blocks.len() as u64;
        if !all_were_sampled || !(2..=MAX_PARTS).contains(&blocks.len()) {
            return None;
        }
        blocks.sort_by_key(|block| profile.instance_of(block[0].sample).born);

        let mut nodes = Vec::new();
        for block in blocks {
            let users = frequencies_of(block, |access| self.planned_user(access));
            nodes.push(users.most_frequent()?);
        }
        Some(nodes)
    }
}

/// Returns every node that made one of the accesses, in order.
fn users_of(accesses: &[LocatedAccess]) -> Vec<NodeId> {
    let users: BTreeSet<NodeId> = accesses.iter().filter_map(|access| access.user).collect();
    users.into_iter().collect()
}

fn mean_slice(slices: Frequencies<usize>) -> u64 {
    let all_weight = slices.total_weight().max(1);
    let products = slices
        .by_value()
        .map(|(slice, weight)| slice as u64 * weight);
    products.sum::<u64>() / all_weight
}
