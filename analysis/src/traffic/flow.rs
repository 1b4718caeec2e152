//! Sums accesses, and says what they cost. This is the *modelled cost*, by which every piece of
//! advice and every rule of a plan is judged.
//!
//! The cost is in units of one local access, and has two parts:
//!
//! - **Distance.** Each access costs its excess: how much longer it takes than a local one.
//! - **Crowding.** While several threads work, each access also costs the chance that it meets
//!   another at the same node's memory, less the chance that it would if every access were local.
//!   That is a half if one of two busy nodes serves everything, and 0 for a lone thread.

use super::access::Access;
use super::distances::Distances;
use memprof_trace::NodeId;

/// The totals of some accesses, as they were made or as they would be under another placement.
#[derive(Clone)]
pub struct Flow {
    /// The weight of those that are known to be local or not.
    pub weight: f64,
    /// The weight of those that are not local.
    pub non_local: f64,
    /// The sum of the excess of those that no cache served.
    pub excess: f64,
    /// The weight of the parallel accesses to memory that each node makes, by its slot.
    made: Vec<f64>,
    /// The weight of those that each node's memory serves.
    served: Vec<f64>,
}

impl Flow {
    /// Returns the totals of no accesses.
    pub fn empty(distances: &Distances) -> Flow {
        Flow {
            weight: 0.0,
            non_local: 0.0,
            excess: 0.0,
            made: vec![0.0; distances.slot_count()],
            served: vec![0.0; distances.slot_count()],
        }
    }

    /// Sums some accesses as they were made.
    pub fn today<'a>(
        distances: &Distances,
        accesses: impl IntoIterator<Item = &'a Access<'a>>,
    ) -> Flow {
        let mut flow = Flow::empty(distances);
        for access in accesses {
            flow.add_as_made(distances, access);
        }
        flow
    }

    /// Adds an access as it was made.
    pub fn add_as_made(&mut self, distances: &Distances, access: &Access) {
        self.add_excess(access, access.weight(), distances.excess_of(access));
        if let Some((user, home)) = access.user.zip(access.home) {
            self.add_load(distances, access, access.weight(), user, home);
        }
    }

    /// Adds an access as if it came from `user`, and went to each of `homes` equally often.
    pub fn add(&mut self, distances: &Distances, access: &Access, user: NodeId, homes: &[NodeId]) {
        let weight = access.weight() / homes.len() as f64;
        for &home in homes {
            self.add_excess(access, weight, distances.excess(user, home));
            self.add_load(distances, access, weight, user, home);
        }
    }

    fn add_excess(&mut self, access: &Access, weight: f64, excess: f64) {
        if !access.is_located() {
            return;
        }
        self.weight += weight;
        if excess > 0.0 {
            self.non_local += weight;
        }
        if !access.is_cached {
            self.excess += weight * excess;
        }
    }

    fn add_load(
        &mut self,
        distances: &Distances,
        access: &Access,
        weight: f64,
        user: NodeId,
        home: NodeId,
    ) {
        if access.is_located()
            && access.is_parallel
            && !access.is_cached
            && let Some(user) = distances.slot(user)
            && let Some(home) = distances.slot(home)
        {
            self.made[user] += weight;
            self.served[home] += weight;
        }
    }

    /// Returns what these totals become if the part of them that is `old` turns into `new`.
    pub fn replacing(&self, old: &Flow, new: &Flow) -> Flow {
        let mut flow = self.clone();
        flow.add_scaled(old, -1.0);
        flow.add_scaled(new, 1.0);
        flow
    }

    fn add_scaled(&mut self, other: &Flow, scale: f64) {
        self.weight += scale * other.weight;
        self.non_local += scale * other.non_local;
        self.excess += scale * other.excess;
        for slot in 0..self.made.len() {
            self.made[slot] += scale * other.made[slot];
            self.served[slot] += scale * other.served[slot];
        }
    }

    /// Returns the share that is not local, from 0 to 1. It is 0 if there are no accesses.
    pub fn non_local_share(&self) -> f64 {
        (self.non_local / self.weight.max(1.0)).clamp(0.0, 1.0)
    }

    /// Returns the share of the parallel accesses that the busiest node's memory serves.
    pub fn busiest_share(&self) -> f64 {
        let busiest = self.served.iter().copied().fold(0.0, f64::max);
        (busiest / self.parallel_weight().max(1.0)).min(1.0)
    }

    /// Returns what crowding costs each parallel access.
    pub fn crowding(&self) -> f64 {
        let sum_of_squares = |loads: &[f64]| loads.iter().map(|load| load * load).sum::<f64>();
        let surplus = sum_of_squares(&self.served) - sum_of_squares(&self.made);
        surplus.max(0.0) / self.parallel_weight().max(1.0).powi(2)
    }

    /// Returns what these accesses cost beyond what as many local ones would.
    pub fn cost(&self) -> f64 {
        self.excess + self.parallel_weight() * self.crowding()
    }

    fn parallel_weight(&self) -> f64 {
        self.made.iter().sum()
    }
}
