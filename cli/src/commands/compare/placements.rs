//! The placements that are worth timing on a machine.

use crate::plan::Plan;
use memprof_report::comparison::Shares;
use memprof_report::units;
use memprof_sampler::sys::policy::{Memory, Policy};
use memprof_trace::topology::{Node, NodeKind, Topology};
use memprof_trace::{CpuId, NodeId};
use std::path::PathBuf;

#[derive(Default)]
pub struct Placement {
    pub name: String,
    pub description: String,
    pub policy: Policy,
    pub plan: Option<(PathBuf, Plan)>,
    /// Why it cannot be tried here.
    pub obstacle: Option<String>,
    /// The share that is near 1 unless the program overrides the placement.
    pub expected: Option<fn(Shares) -> f64>,
}

fn placement(
    name: impl Into<String>,
    description: impl Into<String>,
    cpus: &[CpuId],
    memory: Memory,
) -> Placement {
    Placement {
        name: name.into(),
        description: description.into(),
        policy: Policy {
            cpus: cpus.to_vec(),
            memory,
        },
        ..Placement::default()
    }
}

/// The default comes first. `allowed` is the CPUs that this process may use.
pub fn standard(topology: &Topology, allowed: &[CpuId], balancing_is_on: bool) -> Vec<Placement> {
    let of_kind = |is_dram: bool| {
        topology
            .memory_nodes()
            .filter(move |node| (node.kind == NodeKind::Dram) == is_dram)
    };
    let dram: Vec<NodeId> = of_kind(true).map(|node| node.id).collect();
    let cpus = |node: &Node| {
        node.cpus
            .iter()
            .copied()
            .filter(|cpu| allowed.contains(cpu))
            .collect::<Vec<_>>()
    };
    let sockets: Vec<&Node> = of_kind(true)
        .filter(|node| !cpus(node).is_empty())
        .collect();

    let mut all = vec![placement(
        "default",
        "as the program runs by itself",
        &[],
        Memory::Unchanged,
    )];
    if dram.len() > 1 {
        let description = format!(
            "pages dealt in turn to nodes {}",
            units::ranges(dram.iter().map(|node| node.0.into()))
        );
        all.push(placement(
            "interleave",
            description,
            &[],
            Memory::Interleave(dram.clone()),
        ));
    }
    for node in &sockets {
        let description = format!("threads and memory on node {}", node.id);
        let bound = placement(
            format!("node-{}", node.id),
            description,
            &cpus(node),
            Memory::Bind(vec![node.id]),
        );
        all.push(Placement {
            expected: Some(|shares| shares.local),
            ..bound
        });
    }
    let farthest = |node: &Node| {
        let distance = |id: &NodeId| {
            node.distances
                .iter()
                .find(|(other, _)| other == id)
                .map(|(_, distance)| *distance)
        };
        dram.iter()
            .copied()
            .filter(|&id| id != node.id)
            .max_by_key(distance)
    };
    if let Some((node, far)) = sockets
        .first()
        .and_then(|node| Some((node, farthest(node)?)))
    {
        let description = format!(
            "threads on node {} and memory on node {far}: the worst case, on purpose",
            node.id
        );
        all.push(Placement {
            expected: Some(|shares| shares.remote),
            ..placement("remote", description, &cpus(node), Memory::Bind(vec![far]))
        });
    }
    let mut others: Vec<&Node> = of_kind(false).collect();
    others.sort_by_key(|node| (node.tier, node.kind.name()));
    for tier in others.chunk_by(|left, right| (left.tier, left.kind) == (right.tier, right.kind)) {
        let (kind, list) = (
            tier[0].kind.name(),
            units::ranges(tier.iter().map(|node| node.id.0.into())),
        );
        let memory = Memory::Bind(tier.iter().map(|node| node.id).collect());
        all.push(placement(
            format!("tier-{}", tier[0].id),
            format!("all memory on {kind} node {list}"),
            &[],
            memory,
        ));
    }
    let is_off = "automatic balancing is off on this machine; to try it, run `sudo sysctl kernel.numa_balancing=1`";
    let everywhere = Memory::Balanced(topology.memory_nodes().map(|node| node.id).collect());
    let on = placement(
        "balancing-on",
        "first touch, and the kernel may move pages later",
        &[],
        everywhere,
    );
    all.push(Placement {
        obstacle: (!balancing_is_on).then(|| is_off.into()),
        ..on
    });
    all.push(placement(
        "balancing-off",
        "first touch, and pages stay where they are",
        &[],
        Memory::Local,
    ));
    all
}

pub fn of_plan(path: PathBuf) -> anyhow::Result<Placement> {
    let (name, plan) = (path.display().to_string(), Plan::read(&path)?);
    Ok(Placement {
        name,
        description: "the plan's rules".into(),
        plan: Some((path, plan)),
        ..Placement::default()
    })
}
