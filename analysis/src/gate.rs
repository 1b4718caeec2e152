//! Checks a run against a limit on the share of its accesses that were not local.

use crate::counting::Proportion;
use crate::diagnosis::Diagnosis;

/// The accesses that a limit is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitedAccesses {
    /// It is on those that went to another node's DRAM or cache.
    Remote,
    /// It is on those that went to memory that is not DRAM.
    Tiered,
    /// It is on both kinds together.
    NonLocal,
}

/// The highest share that some kind of accesses may have.
#[derive(Clone, Copy, Debug)]
pub struct ShareLimit {
    /// The accesses that are limited.
    pub accesses: LimitedAccesses,
    /// The share that they must not exceed, from 0 to 1.
    pub highest_share: f64,
}

/// What checking a limit showed.
#[derive(Clone, Copy, Debug)]
pub enum GateOutcome {
    /// The share, which is given, is within the limit.
    Passed(Proportion),
    /// The share, which is given, is above the limit.
    Exceeded(Proportion),
    /// Too few samples have a known node. This must never be taken for a pass.
    CannotTell,
}

impl ShareLimit {
    /// Checks the samples of a whole run.
    pub fn check(self, diagnosis: &Diagnosis) -> GateOutcome {
        let located = diagnosis.places.known();
        if located == 0 || diagnosis.places.unknown > located {
            return GateOutcome::CannotTell;
        }

        // Cache hits and threads' use of their own stacks are left out, since no placement changes
        // what they cost.
        let places = diagnosis.headline_places();
        let limited = match self.accesses {
            LimitedAccesses::Remote => places.remote,
            LimitedAccesses::Tiered => places.tiered,
            LimitedAccesses::NonLocal => places.non_local(),
        };
        let found = Proportion {
            part: limited,
            ..diagnosis.headline()
        };
        if found.share() > self.highest_share {
            GateOutcome::Exceeded(found)
        } else {
            GateOutcome::Passed(found)
        }
    }
}
