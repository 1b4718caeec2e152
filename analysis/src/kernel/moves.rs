//! Sums the moves of an object's pages between nodes.
//!
//! The recorder watches only some pages, so every count is a lower bound.

use memprof_profile::{ObjectIndex, PageRoute, Profile};
use memprof_trace::NodeId;

/// Pages go back and forth if at least one in this many of their moves is a return.
const MOVES_FOR_EACH_RETURN: u64 = 10;

/// The moves of one object's pages.
#[derive(Clone, Copy)]
pub struct PageMoves<'a> {
    /// How many moves there were.
    pub moves: u64,
    /// How many took a page back to the node that it had last left.
    pub returns: u64,
    /// How many took a page out of a slow tier.
    pub promotions: u64,
    /// How many took a page into a slow tier.
    pub demotions: u64,
    /// Each pair of nodes that a page moved between.
    pub routes: &'a [PageRoute],
}

impl<'a> PageMoves<'a> {
    /// Returns `None` if none of the object's pages was seen to move.
    pub fn of(profile: &'a Profile, object: ObjectIndex) -> Option<PageMoves<'a>> {
        let totals = &profile.objects[object].details().page_moves;
        if totals.routes.is_empty() {
            return None;
        }

        let mut sums = PageMoves {
            moves: 0,
            returns: totals.returns,
            promotions: 0,
            demotions: 0,
            routes: &totals.routes,
        };
        for route in &totals.routes {
            let leaves_slow_tier = is_slow(profile, route.from);
            let reaches_slow_tier = is_slow(profile, route.to);
            sums.moves += route.moves;
            if leaves_slow_tier && !reaches_slow_tier {
                sums.promotions += route.moves;
            }
            if reaches_slow_tier && !leaves_slow_tier {
                sums.demotions += route.moves;
            }
        }
        Some(sums)
    }

    /// Tells whether the pages keep coming back to nodes that they have left.
    pub fn is_back_and_forth(self) -> bool {
        self.returns > 1 && self.returns * MOVES_FOR_EACH_RETURN >= self.moves
    }
}

/// Goes by the machine of the first recording.
fn is_slow(profile: &Profile, id: NodeId) -> bool {
    let node = profile
        .runs
        .first()
        .and_then(|run| run.setup.topology.node(id));
    node.is_some_and(|node| node.kind.is_slow())
}
