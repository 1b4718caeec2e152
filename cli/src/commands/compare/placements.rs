//! The placements that are worth timing on a machine. Each is a way of putting a program's threads
//! and memory on its NUMA nodes.

use crate::machine::{AllowedCpus, Cpuset};
use crate::plans;
use anyhow::Result;
use memprof_plan::CheckedPlan;
use memprof_report::comparison::Shares;
use memprof_report::units;
use memprof_sampler::procfs;
use memprof_sampler::sys::policy::{MemoryPolicy, ThreadPolicy};
use memprof_trace::NodeId;
use memprof_trace::topology::{Node, NodeKind, Topology};
use std::path::Path;

/// The name of the placement that changes nothing, with which the others are compared.
pub const DEFAULT: &str = "default";

/// A placement has held if at least this share of the accesses went where it sends them.
const HELD_SHARE: f64 = 0.85;

/// One placement under which to time the program.
pub struct TrialPlacement {
    /// Its name in the results and for `--only`.
    pub name: String,
    /// What it does, in a few words.
    pub description: String,
    /// The CPUs and the memory policy that the program starts with.
    pub policy: ThreadPolicy,
    /// The plan that the program runs under, if any.
    pub plan: Option<CheckedPlan>,
    /// Why it cannot be tried here.
    pub obstacle: Option<String>,
    expected: ExpectedAccesses,
}

/// What nearly all accesses are under a placement, unless the program overrides it.
enum ExpectedAccesses {
    Local,
    Remote,
    Unknown,
}

impl TrialPlacement {
    /// Returns a placement that leaves the threads where they would run anyway.
    fn new(name: &str, description: &str, memory: MemoryPolicy) -> TrialPlacement {
        TrialPlacement {
            name: name.into(),
            description: description.into(),
            policy: ThreadPolicy {
                cpus: Vec::new(),
                memory,
            },
            plan: None,
            obstacle: None,
            expected: ExpectedAccesses::Unknown,
        }
    }

    /// Returns whether a run with these shares of accesses is what this placement should give.
    pub fn held(&self, shares: Shares) -> bool {
        match self.expected {
            ExpectedAccesses::Local => shares.local >= HELD_SHARE,
            ExpectedAccesses::Remote => shares.remote >= HELD_SHARE,
            ExpectedAccesses::Unknown => true,
        }
    }
}

/// Returns the placements that need no plan. The default comes first.
pub fn standard(
    topology: &Topology,
    allowed: &AllowedCpus,
    cpuset: &Cpuset,
) -> Vec<TrialPlacement> {
    let (dram, other_memory): (Vec<&Node>, Vec<&Node>) = topology
        .memory_nodes()
        .partition(|node| node.kind == NodeKind::Dram);
    let sockets: Vec<&Node> = dram
        .iter()
        .copied()
        .filter(|node| !allowed.on(node).is_empty())
        .collect();

    let mut all = vec![unchanged()];
    if dram.len() > 1 {
        all.push(interleaved(&dram, cpuset));
    }
    for socket in &sockets {
        all.push(on_one_node(socket, allowed));
    }
    if let Some(socket) = sockets.first()
        && let Some(far) = farthest(socket, &dram, cpuset)
    {
        all.push(remote(socket, far, allowed));
    }
    all.extend(on_each_tier(other_memory));
    all.push(with_balancing(topology));
    all.push(without_balancing());

    // The kernel would drop the nodes that a cpuset lacks, in silence.
    for placement in &mut all {
        if let MemoryPolicy::Bind(nodes) = &placement.policy.memory
            && let Some(reason) = cpuset.why_not(nodes)
        {
            placement.obstacle = Some(reason);
        }
    }
    all
}

/// Returns the default placement.
pub fn unchanged() -> TrialPlacement {
    let description = "as the program runs by itself";
    TrialPlacement::new(DEFAULT, description, MemoryPolicy::Unchanged)
}

/// Reads a plan, and returns the placement that applies it. The file is never read again, so it may
/// be a pipe.
pub fn of_plan(path: &Path) -> Result<TrialPlacement> {
    let checked = plans::read(path)?;
    let mut placement = TrialPlacement::new(
        &checked.file_name,
        "the plan's rules",
        MemoryPolicy::Unchanged,
    );
    placement.plan = Some(checked);
    Ok(placement)
}

fn interleaved(dram: &[&Node], cpuset: &Cpuset) -> TrialPlacement {
    let mut usable = dram.to_vec();
    usable.retain(|node| cpuset.allows(node.id));
    let policy = MemoryPolicy::Interleave(ids(&usable));
    if usable.len() < 2 {
        let mut placement =
            TrialPlacement::new("interleave", "pages dealt to the nodes in turn", policy);
        placement.obstacle = cpuset.why_not(&ids(dram));
        return placement;
    }
    let description = format!("pages dealt in turn to nodes {}", as_ranges(&usable));
    TrialPlacement::new("interleave", &description, policy)
}

fn on_one_node(node: &Node, allowed: &AllowedCpus) -> TrialPlacement {
    let name = format!("node-{}", node.id);
    let description = format!("threads and memory on node {}", node.id);

    let mut placement = TrialPlacement::new(&name, &description, MemoryPolicy::Bind(vec![node.id]));
    placement.policy.cpus = allowed.on(node);
    placement.expected = ExpectedAccesses::Local;
    placement
}

fn remote(node: &Node, far: NodeId, allowed: &AllowedCpus) -> TrialPlacement {
    let near = node.id;
    let description =
        format!("threads on node {near} and memory on node {far}: the worst case, on purpose");

    let mut placement = TrialPlacement::new("remote", &description, MemoryPolicy::Bind(vec![far]));
    placement.policy.cpus = allowed.on(node);
    placement.expected = ExpectedAccesses::Remote;
    placement
}

/// Returns a placement for each tier of these nodes, and for each kind of memory within a tier.
fn on_each_tier(mut nodes: Vec<&Node>) -> Vec<TrialPlacement> {
    nodes.sort_by_key(|node| (node.tier, node.kind.name()));

    let mut placements = Vec::new();
    for tier in nodes.chunk_by(|left, right| left.tier == right.tier && left.kind == right.kind) {
        let name = format!("tier-{}", tier[0].id);
        let description = format!(
            "all memory on {} node {}",
            tier[0].kind.name(),
            as_ranges(tier)
        );
        placements.push(TrialPlacement::new(
            &name,
            &description,
            MemoryPolicy::Bind(ids(tier)),
        ));
    }
    placements
}

fn with_balancing(topology: &Topology) -> TrialPlacement {
    let description = "first touch, and the kernel may move pages later";
    let everywhere = topology.memory_nodes().map(|node| node.id).collect();

    let mut placement = TrialPlacement::new(
        "balancing-on",
        description,
        MemoryPolicy::Balanced(everywhere),
    );
    if !procfs::numa_balancing_is_on() {
        let obstacle = "automatic balancing is off on this machine; \
            to try it, run `sudo sysctl kernel.numa_balancing=1`";
        placement.obstacle = Some(obstacle.into());
    }
    placement
}

/// `Local` places pages as the default does, but balancing leaves a thread with that policy alone.
fn without_balancing() -> TrialPlacement {
    let description = "first touch, and pages stay where they are";
    TrialPlacement::new("balancing-off", description, MemoryPolicy::Local)
}

/// Returns the one of `candidates` that is farthest from `node`, which is never `node` itself. One
/// that the cpuset allows comes first.
fn farthest(node: &Node, candidates: &[&Node], cpuset: &Cpuset) -> Option<NodeId> {
    let others = ids(candidates).into_iter().filter(|&id| id != node.id);
    others.max_by_key(|&id| (cpuset.allows(id), distance(node, id)))
}

fn distance(from: &Node, to: NodeId) -> Option<u32> {
    let (_, distance) = from.distances.iter().find(|(id, _)| *id == to)?;
    Some(*distance)
}

fn ids(nodes: &[&Node]) -> Vec<NodeId> {
    nodes.iter().map(|node| node.id).collect()
}

/// Lists the nodes' ids as in `0-3,8`.
fn as_ranges(nodes: &[&Node]) -> String {
    units::ranges(nodes.iter().map(|node| node.id.0.into()))
}
