//! Places objects in DRAM or in a slow tier, so that a plan keeps to a limit on DRAM.

use super::decision::{ObjectDemand, ObjectPlacement, PlacementReason, PlanRemark};
use super::demand::{Demand, Tier, TierChoice};
use memprof_plan::PlanAction;
use memprof_profile::{ObjectIndex, ObjectKind, Profile};
use memprof_trace::NodeId;
use memprof_trace::topology::NodeKind;
use std::collections::BTreeMap;

/// Samples whose block is not known are ignored if the run has this many times more.
const NEGLIGIBLE_RATIO: u64 = 100;

/// An object is busy if it has this share of the accesses.
const NOTABLE_SHARE: f64 = 0.01;

/// A limit on DRAM, and where the rest is to go.
pub struct TierRequest {
    /// The bytes of DRAM that the program may use.
    pub capacity: u64,
    /// The nodes of the slow tier. If there are none, those of the recorded machine are used.
    pub slow_nodes: Vec<NodeId>,
}

/// A limit on DRAM, together with what the program asks of DRAM.
#[derive(Clone, Copy)]
pub struct TierLimit<'a> {
    /// What the user asked for.
    pub request: &'a TierRequest,
    /// What the program's objects ask for.
    pub demand: &'a Demand,
}

/// Why a plan cannot keep to a limit on DRAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TierProblem {
    /// The recorded machine has no slow tier, and the request names none.
    NoSlowNodes,
    /// The program's cpuset has no node of the slow tier.
    SlowTierOutsideCpuset,
    /// The request names every DRAM node as slow.
    NoFastNodes,
    /// More would have to leave DRAM than the slow nodes have room for.
    SlowTierTooSmall {
        /// The bytes that would have to.
        needed: u64,
        /// The bytes that the slow nodes have.
        available: u64,
    },
    /// The recording does not say which blocks hold the program's pools and named ranges.
    PoolsNotLocated,
}

/// Adds or replaces a placement for each object that needs one, and returns what is expected of
/// them.
pub(super) fn place_in_tiers(
    profile: &Profile,
    limit: TierLimit,
    placements: &mut BTreeMap<ObjectIndex, ObjectPlacement>,
) -> Result<PlanRemark, TierProblem> {
    let mut slow_nodes = limit.request.slow_nodes.clone();
    if slow_nodes.is_empty() {
        slow_nodes = recorded_nodes(profile, NodeKind::is_slow);
        if !slow_nodes.is_empty() && !slow_nodes.iter().any(|&node| is_allowed(profile, node)) {
            return Err(TierProblem::SlowTierOutsideCpuset);
        }
        slow_nodes.retain(|&node| is_allowed(profile, node));
    }
    if slow_nodes.is_empty() {
        return Err(TierProblem::NoSlowNodes);
    }
    let mut fast_nodes = recorded_nodes(profile, |kind| kind == NodeKind::Dram);
    fast_nodes.retain(|node| !slow_nodes.contains(node) && is_allowed(profile, *node));
    if fast_nodes.is_empty() {
        return Err(TierProblem::NoFastNodes);
    }

    if profile.unlocated_pool_samples() > profile.total.samples / NEGLIGIBLE_RATIO {
        return Err(TierProblem::PoolsNotLocated);
    }

    let assignment = limit.demand.assign(limit.request.capacity);
    let needed = assignment.point.slow_bytes;
    if let Some(available) = memory_bytes(profile, &slow_nodes).filter(|&bytes| bytes < needed) {
        return Err(TierProblem::SlowTierTooSmall { needed, available });
    }
    // A named range may lie in a block that leaves DRAM, and must then be brought back.
    let is_named = |object: ObjectIndex| profile.objects[object].kind == ObjectKind::Pool;
    for TierChoice {
        object,
        demand,
        tier,
    } in assignment.choices
    {
        let prefer = |nodes: &[NodeId], reason| {
            ObjectPlacement::new(PlanAction::Prefer, nodes.to_vec(), reason)
        };
        match tier {
            Tier::Slow => {
                placements.insert(
                    object,
                    prefer(&slow_nodes, PlacementReason::GivesUpDram(demand)),
                );
            }
            Tier::PartlySlow(part) => {
                let mut placement = prefer(&slow_nodes, PlacementReason::RangeGivesUpDram(demand));
                placement.part = Some(part);
                placements.insert(object, placement);
            }
            // A placement that answers a finding is in DRAM already, and says more.
            Tier::Fast if is_notable(demand) || is_named(object) => {
                placements
                    .entry(object)
                    .or_insert(prefer(&fast_nodes, PlacementReason::KeepsDram(demand)));
            }
            Tier::Fast => {}
        }
    }
    Ok(PlanRemark::KeepsToCapacity {
        point: assignment.point,
        fixed_bytes: limit.demand.fixed_bytes(),
    })
}

fn is_allowed(profile: &Profile, node: NodeId) -> bool {
    let mut surroundings = profile
        .processes
        .iter()
        .filter_map(|process| process.surroundings.as_ref())
        .peekable();
    surroundings.peek().is_none() || surroundings.any(|surroundings| surroundings.allows(node))
}

/// Returns the nodes of the first recording's machine whose kind is wanted.
fn recorded_nodes(profile: &Profile, is_wanted: fn(NodeKind) -> bool) -> Vec<NodeId> {
    let Some(run) = profile.runs.first() else {
        return Vec::new();
    };
    let nodes = run.setup.topology.nodes.iter();
    nodes
        .filter(|node| is_wanted(node.kind))
        .map(|node| node.id)
        .collect()
}

/// Returns the size of some nodes together, if one machine was recorded and it has them all.
fn memory_bytes(profile: &Profile, nodes: &[NodeId]) -> Option<u64> {
    let first = &profile.runs.first()?.setup;
    if profile.runs.iter().any(|run| run.setup.host != first.host) {
        return None;
    }
    let mut bytes: u64 = 0;
    for &node in nodes {
        bytes = bytes.saturating_add(first.topology.node(node)?.memory_bytes?);
    }
    Some(bytes)
}

/// An object stays in DRAM with no rule, so only a busy one is worth the lines that make sure of
/// it.
fn is_notable(demand: ObjectDemand) -> bool {
    demand.access_share >= NOTABLE_SHARE && demand.peak_bytes > 0
}
