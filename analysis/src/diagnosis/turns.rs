//! Tells whether nodes use some memory in turn, and not at once.
//!
//! In a thinned profile the kept samples may be too far apart to show short turns, and the windows,
//! which are short stretches of time that were kept whole, too brief to show long ones. So both are
//! asked, and either is believed.
//!
//! A profile is *thinned* if the run was so long that it kept only some samples, each weighted by
//! how many it stands for. A visit's `user` is its thread's node, and a block is one allocation.

use super::access::LocatedAccess;
use super::exclusivity::{EXCLUSIVE, exclusivity};
use crate::counting::{ENOUGH_SAMPLES, saturating_sum, share};
use memprof_profile::{ObjectIndex, Profile, Sample};
use memprof_trace::{NodeId, Time};

/// The scheduler's own slices are shorter than this, so threads that only share a CPU do not seem
/// to take turns.
const SHORTEST_TURN_NS: u64 = 15_000_000;
/// A turn has at least this many samples.
const FEWEST_SAMPLES_IN_A_TURN: usize = 3;
/// At least this share of the samples must be in such turns.
const SHARE_IN_TURNS: f64 = 0.7;

/// One node's use of a block at one moment.
#[derive(Clone, Copy)]
pub struct Visit {
    object: ObjectIndex,
    /// The position of the block in the profile's instances.
    pub instance: u32,
    /// When the sample was taken.
    pub time: Time,
    user: Option<NodeId>,
    weight: u64,
}

impl Visit {
    fn new(profile: &Profile, sample: &Sample, user: Option<NodeId>) -> Visit {
        Visit {
            object: profile.object_of(sample),
            instance: sample.instance,
            time: sample.time,
            user,
            weight: sample.weight,
        }
    }
}

/// The visits in a thinned profile's windows. There are none if the profile kept every sample.
pub struct WindowVisits {
    /// These are sorted by object, then by block, and then by time.
    visits: Vec<Visit>,
}

impl WindowVisits {
    /// `user_of` returns the node that a sample's thread was on.
    pub fn new(profile: &Profile, user_of: impl Fn(&Sample) -> Option<NodeId>) -> WindowVisits {
        let mut visits = Vec::new();
        if profile.is_thinned() {
            for sample in profile.windows() {
                visits.push(Visit::new(profile, sample, user_of(sample)));
            }
        }
        visits.sort_by_key(|visit| (visit.object, visit.instance));
        WindowVisits { visits }
    }

    /// Returns the visits to one object, by block and then by time.
    pub fn of_object(&self, object: ObjectIndex) -> &[Visit] {
        let start = self.visits.partition_point(|visit| visit.object < object);
        let end = self.visits.partition_point(|visit| visit.object <= object);
        &self.visits[start..end]
    }
}

/// Tells whether nodes take turns, by some kept accesses or by the windows' visits to the same
/// memory. Neither list need be in time order.
pub fn takes_turns(profile: &Profile, accesses: &[LocatedAccess], in_windows: &[Visit]) -> bool {
    let mut kept = Vec::with_capacity(accesses.len());
    for access in accesses {
        kept.push(Visit::new(profile, access.sample, access.user));
    }
    if shows_turns(kept) {
        return true;
    }
    // A handful of visits can fall into runs by chance.
    in_windows.len() as u64 >= ENOUGH_SAMPLES && shows_turns(in_windows.to_vec())
}

fn shows_turns(mut visits: Vec<Visit>) -> bool {
    visits.sort_by_key(|visit| visit.time);

    let mut weight_in_turns: u64 = 0;
    for run in visits.chunk_by(|left, right| left.user == right.user) {
        let duration_ns = run[run.len() - 1].time.since(run[0].time);
        if run.len() >= FEWEST_SAMPLES_IN_A_TURN && duration_ns >= SHORTEST_TURN_NS {
            weight_in_turns = weight_in_turns.saturating_add(weight(run));
        }
    }
    if share(weight_in_turns, weight(&visits)) < SHARE_IN_TURNS {
        return false;
    }

    // Exclusivity is 0 if the users change as often as by chance, and 1 if each has a single run.
    let users: Vec<Option<NodeId>> = visits.iter().map(|visit| visit.user).collect();
    exclusivity(&users) >= EXCLUSIVE
}

fn weight(visits: &[Visit]) -> u64 {
    saturating_sum(visits.iter().map(|visit| visit.weight))
}
