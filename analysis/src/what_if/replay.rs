//! Replays accesses: says where each would have gone with other seats and another placement.
//!
//! A thread's *seat* is the node that it is imagined to be pinned to. An access's *excess* is how
//! much longer it takes than a local one, as a share of that.

use super::placement::{Fix, Placement};
use super::seats::Seats;
use crate::traffic::{Access, Flow, NodeView, TrafficSum};
use memprof_trace::NodeId;

/// A run, imagined with some of its threads pinned.
pub struct WhatIf<'a> {
    /// The run as it was.
    pub view: &'a NodeView<'a>,
    /// The threads that are imagined pinned.
    pub seats: Seats,
}

/// The nodes that an access goes to equally often.
enum Homes<'p> {
    One(NodeId),
    Several(&'p [NodeId]),
}

impl Homes<'_> {
    fn as_slice(&self) -> &[NodeId] {
        match self {
            Homes::One(node) => std::slice::from_ref(node),
            Homes::Several(nodes) => nodes,
        }
    }
}

impl<'a> WhatIf<'a> {
    /// Returns the node that an access would come from.
    pub fn user(&self, access: &Access) -> Option<NodeId> {
        self.seats.of(access.sample.thread).or(access.user)
    }

    /// Returns the one node that a placement gives an access, if it gives it one.
    pub fn node_for(&self, placement: &Placement, access: &Access) -> Option<NodeId> {
        match placement {
            Placement::AsTouched => {
                let toucher_seat = access.placed_by.and_then(|thread| self.seats.of(thread));
                toucher_seat.or(access.home)
            }
            Placement::WithAllocator => {
                let allocator = access.block.allocating_thread?;
                self.seats.of(allocator).or(self.view.usual_node(allocator))
            }
            Placement::Over(_) => None,
            Placement::Mapped(map) => map.node_of(access),
            Placement::Copied => self.user(access),
        }
    }

    /// Returns `None` if the access stays as it was, or if too little is known of it to say.
    fn route<'p>(&self, fix: &'p Fix, access: &Access) -> Option<(NodeId, Homes<'p>)> {
        if access.hit_a_remote_cache() {
            return None;
        }
        let user = self.user(access)?;
        let homes = if fix.is_filled_by_users && access.is_set_up {
            Homes::One(user)
        } else if let Placement::Over(nodes) = &fix.placement {
            Homes::Several(nodes)
        } else {
            let held_out = fix.held_out.get(&access.id).copied();
            let placed = held_out.or_else(|| self.node_for(&fix.placement, access));
            Homes::One(placed.or_else(|| self.node_for(&Placement::AsTouched, access))?)
        };
        Some((user, homes))
    }

    /// Returns the mean excess that an access would have.
    pub fn excess(&self, fix: &Fix, access: &Access) -> f64 {
        let distances = &self.view.distances;
        let Some((user, homes)) = self.route(fix, access) else {
            return distances.excess_of(access);
        };
        let homes = homes.as_slice();
        let excesses = homes.iter().map(|&home| distances.excess(user, home));
        excesses.sum::<f64>() / homes.len() as f64
    }

    /// Sums some accesses as they would be.
    pub fn flow<'b>(&self, fix: &Fix, accesses: impl IntoIterator<Item = &'b Access<'b>>) -> Flow {
        let mut flow = Flow::empty(&self.view.distances);
        for access in accesses {
            self.add_to(&mut flow, fix, access);
        }
        flow
    }

    /// Adds one access, as it would be, to some totals.
    pub fn add_to(&self, flow: &mut Flow, fix: &Fix, access: &Access) {
        let distances = &self.view.distances;
        match self.route(fix, access) {
            Some((user, homes)) => flow.add(distances, access, user, homes.as_slice()),
            None => flow.add_as_made(distances, access),
        }
    }

    /// Adds one access, as it would be, to the traffic between the nodes.
    pub fn add_to_traffic(&self, traffic: &mut TrafficSum, fix: &Fix, access: &Access) {
        match self.route(fix, access) {
            Some((user, homes)) => traffic.add(access, user, homes.as_slice()),
            None => traffic.add_as_made(access),
        }
    }

    /// Sums some accesses as they would be with these seats alone.
    pub fn flow_as_touched<'b>(&self, accesses: impl IntoIterator<Item = &'b Access<'b>>) -> Flow {
        self.flow(&Placement::AsTouched.into(), accesses)
    }
}
