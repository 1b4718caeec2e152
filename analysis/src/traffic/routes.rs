//! Sums accesses by their *route*: the node of the thread, and the node of the page.

use super::access::Access;
use super::distances::Distances;
use memprof_trace::NodeId;

/// Where some accesses to memory go, as they were made or as they would be.
#[derive(Clone, Default)]
pub struct Traffic {
    /// The share that is not local, from 0 to 1.
    pub non_local_share: f64,
    /// Each route that has any. Where nodes are not known, these add up to less than all.
    pub routes: Vec<RouteShare>,
}

/// The accesses from one node's threads to one node's memory.
#[derive(Clone, Copy)]
pub struct RouteShare {
    /// The node whose memory is local to the threads.
    pub from: NodeId,
    /// The node that has the pages.
    pub to: NodeId,
    /// Their share of all the accesses, from 0 to 1.
    pub share: f64,
    /// No memory is nearer to those threads.
    pub is_local: bool,
}

impl Traffic {
    /// Returns the share that the busiest node's memory serves.
    pub fn busiest_share(&self) -> f64 {
        let mut by_home = self.routes.clone();
        by_home.sort_by_key(|route| route.to);
        let homes = by_home.chunk_by(|left, right| left.to == right.to);
        let served = homes.map(|routes| routes.iter().map(|route| route.share).sum());
        served.fold(0.0, f64::max)
    }
}

/// Adds up a [`Traffic`].
pub struct TrafficSum<'a> {
    distances: &'a Distances,
    /// There is a row for each thread's node, with an entry for each page's node.
    weights: Vec<f64>,
    all: f64,
    non_local: f64,
}

impl<'a> TrafficSum<'a> {
    /// Starts with no accesses.
    pub fn new(distances: &'a Distances) -> TrafficSum<'a> {
        TrafficSum {
            distances,
            weights: vec![0.0; distances.slot_count().pow(2)],
            all: 0.0,
            non_local: 0.0,
        }
    }

    /// Adds an access as it was made.
    pub fn add_as_made(&mut self, access: &Access) {
        self.count(access.weight(), access.locality.is_non_local());
        if let Some((user, home)) = access.user.zip(access.home) {
            self.add_to_route(access.weight(), user, home);
        }
    }

    /// Adds an access as if it came from `user`, and went to each of `homes` equally often.
    pub fn add(&mut self, access: &Access, user: NodeId, homes: &[NodeId]) {
        let weight = access.weight() / homes.len() as f64;
        for &home in homes {
            self.count(weight, self.distances.excess(user, home) > 0.0);
            self.add_to_route(weight, user, home);
        }
    }

    fn count(&mut self, weight: f64, is_non_local: bool) {
        self.all += weight;
        if is_non_local {
            self.non_local += weight;
        }
    }

    fn add_to_route(&mut self, weight: f64, user: NodeId, home: NodeId) {
        if let Some(row) = self.distances.slot(user)
            && let Some(column) = self.distances.slot(home)
        {
            self.weights[row * self.distances.slot_count() + column] += weight;
        }
    }

    /// Turns the sums into shares.
    pub fn finish(self) -> Traffic {
        let all = self.all.max(1.0);
        let nodes = self.distances.nodes();
        let mut routes = Vec::new();
        for (position, &weight) in self.weights.iter().enumerate() {
            if weight > 0.0 {
                let from = nodes[position / nodes.len()];
                let to = nodes[position % nodes.len()];
                routes.push(RouteShare {
                    from,
                    to,
                    share: weight / all,
                    is_local: self.distances.excess(from, to) == 0.0,
                });
            }
        }
        Traffic {
            non_local_share: self.non_local / all,
            routes,
        }
    }
}
