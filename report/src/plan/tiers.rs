//! Which objects keep DRAM when there is only so much: those with the most accesses for each byte over their lifetimes.

use super::{Placement, subjects};
use crate::Report;
use crate::units::{self, share};
use memprof_plan::PlanAction;
use memprof_profile::{Footprint, ObjectIndex, ObjectKind};
use memprof_trace::NodeId;
use memprof_trace::topology::{Locality, NodeKind};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

const SWEEP_STEPS: u64 = 20;

#[derive(Clone)]
pub enum Capacities {
    Given(Vec<u64>),
    /// From nothing to the whole program.
    Sweep,
}

/// What is predicted for one capacity.
#[derive(Serialize)]
pub struct Point {
    pub fast_capacity: u64,
    /// The most that is in each tier at one time.
    pub fast_bytes: u64,
    pub slow_bytes: u64,
    pub predicted_fast_share: f64,
    /// False if what cannot move exceeds the capacity by itself.
    pub fits: bool,
    #[serde(skip)]
    demoted: BTreeSet<ObjectIndex>,
}

#[derive(Serialize)]
pub struct Tiering {
    /// Heap blocks that no rule can move.
    pub fixed_bytes: u64,
    pub points: Vec<Point>,
}

struct Candidate {
    object: ObjectIndex,
    footprint: Footprint,
    accesses: u64,
}

struct Demand {
    /// The most accesses for each byte first.
    candidates: Vec<Candidate>,
    fixed: Footprint,
    accesses: u64,
}

fn add(total: &mut Footprint, part: &Footprint) {
    total
        .iter_mut()
        .zip(part)
        .for_each(|(total, part)| *total = total.saturating_add(*part));
}

fn highest(footprint: &Footprint) -> u64 {
    footprint.iter().copied().max().unwrap_or(0)
}

impl Demand {
    fn of(report: &Report) -> Result<Demand, String> {
        let mut demand = Demand {
            candidates: Vec::new(),
            fixed: [0; _],
            accesses: 0,
        };
        for &index in &report.ranking {
            let object = &report.profile.objects[index];
            let in_memory = report
                .samples_of(index)
                .iter()
                .filter(|sample| sample.locality != Locality::Cached);
            let accesses = in_memory
                .map(|sample| sample.period.max(1))
                .fold(0, u64::saturating_add);
            demand.accesses = demand.accesses.saturating_add(accesses);
            let always = || object.allocated.map(|allocated| [allocated.bytes; _]);
            let Some(footprint) = object
                .details()
                .footprint
                .as_deref()
                .copied()
                .or_else(always)
            else {
                continue;
            };
            match subjects::obstacle(report, index) {
                None => demand.candidates.push(Candidate {
                    object: index,
                    footprint,
                    accesses,
                }),
                Some(_) if object.kind == ObjectKind::Heap => add(&mut demand.fixed, &footprint),
                Some(_) => {}
            }
        }
        let density = |candidate: &Candidate| {
            candidate.accesses as f64
                / candidate
                    .footprint
                    .iter()
                    .map(|&bytes| bytes as f64)
                    .sum::<f64>()
                    .max(1.0)
        };
        demand
            .candidates
            .sort_by(|left, right| density(right).total_cmp(&density(left)));
        match demand.accesses {
            0 => Err("--fast-capacity needs sampled accesses, and there are none; record for longer, and see `memprof doctor`".into()),
            _ => Ok(demand),
        }
    }

    fn at(&self, capacity: u64) -> Point {
        // Odds and ends should not push out an object that fits exactly.
        let mut fast = if highest(&self.fixed) > capacity / 100 {
            self.fixed
        } else {
            [0; _]
        };
        let (mut slow, mut demoted, mut lost) = ([0; _], BTreeSet::new(), 0u64);
        for candidate in &self.candidates {
            let fits = fast
                .iter()
                .zip(&candidate.footprint)
                .all(|(used, &more)| more == 0 || used.saturating_add(more) <= capacity);
            add(
                if fits { &mut fast } else { &mut slow },
                &candidate.footprint,
            );
            if !fits {
                demoted.insert(candidate.object);
                lost = lost.saturating_add(candidate.accesses);
            }
        }
        let predicted_fast_share = 1.0 - share(lost, self.accesses);
        Point {
            fast_capacity: capacity,
            fast_bytes: highest(&fast),
            slow_bytes: highest(&slow),
            predicted_fast_share,
            fits: highest(&self.fixed) <= capacity,
            demoted,
        }
    }
}

impl Tiering {
    pub fn new(report: &Report, capacities: &Capacities) -> Result<Tiering, String> {
        let demand = Demand::of(report)?;
        let whole = demand
            .at(u64::MAX)
            .fast_bytes
            .saturating_add(highest(&demand.fixed));
        let capacities = match capacities {
            Capacities::Given(capacities) => capacities.clone(),
            Capacities::Sweep => (0..=SWEEP_STEPS)
                .map(|step| whole.div_ceil(SWEEP_STEPS).saturating_mul(step))
                .collect(),
        };
        Ok(Tiering {
            fixed_bytes: highest(&demand.fixed),
            points: capacities
                .into_iter()
                .map(|capacity| demand.at(capacity))
                .collect(),
        })
    }

    pub fn caveat(&self) -> String {
        format!(
            "Objects move whole. Stacks, files and {} of blocks that are too small to place stay in DRAM whatever the limit.",
            units::bytes(self.fixed_bytes)
        )
    }
}

/// Adds or replaces a placement for each object that can have one, and returns what is expected of it.
pub(super) fn place(
    report: &Report,
    request: &super::TierRequest,
    placements: &mut BTreeMap<ObjectIndex, Placement>,
) -> Result<String, String> {
    let nodes = || {
        report
            .profile
            .runs
            .iter()
            .take(1)
            .flat_map(|run| &run.setup.topology.nodes)
    };
    let of_kinds = |kinds: &[NodeKind]| {
        nodes()
            .filter(|node| kinds.contains(&node.kind))
            .map(|node| node.id)
            .collect::<Vec<NodeId>>()
    };
    let slow = Some(request.slow_nodes.clone()).filter(|given| !given.is_empty());
    let slow =
        slow.unwrap_or_else(|| of_kinds(&[NodeKind::Cxl, NodeKind::Pmem, NodeKind::MemoryOnly]));
    if slow.is_empty() {
        return Err(
            "the recorded machine has no slow tier; name the nodes of the one that will run the plan with --slow-nodes"
                .into(),
        );
    }
    let fast: Vec<NodeId> = of_kinds(&[NodeKind::Dram])
        .into_iter()
        .filter(|node| !slow.contains(node))
        .collect();
    if fast.is_empty() {
        return Err(
            "--slow-nodes names every DRAM node of the recorded machine; name only those of the slow tier".into()
        );
    }
    let demand = Demand::of(report)?;
    let point = demand.at(request.capacity);
    for Candidate {
        object,
        footprint,
        accesses,
    } in &demand.candidates
    {
        let facts = format!(
            "{} with {} of the accesses",
            units::bytes(highest(footprint)),
            units::percent(share(*accesses, demand.accesses))
        );
        if point.demoted.contains(object) {
            placements.insert(
                *object,
                Placement::new(
                    PlanAction::Prefer,
                    slow.clone(),
                    format!("{facts}, so it gives up DRAM."),
                ),
            );
        } else if *accesses > 0 {
            placements.entry(*object).or_insert_with(|| {
                Placement::new(
                    PlanAction::Prefer,
                    fast.clone(),
                    format!("{facts}, so it keeps DRAM."),
                )
            });
        }
    }
    Ok(format!(
        "With {} of DRAM, {} of accesses are predicted to stay in it, and up to {} goes to the slow tier. {}",
        units::bytes(request.capacity),
        units::percent(point.predicted_fast_share),
        units::bytes(point.slow_bytes),
        Tiering {
            fixed_bytes: highest(&demand.fixed),
            points: Vec::new()
        }
        .caveat()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_that_are_never_alive_together_share_the_capacity() {
        let during = |object, periods: std::ops::Range<usize>, accesses| Candidate {
            object,
            footprint: std::array::from_fn(
                |period| if periods.contains(&period) { 100 } else { 0 },
            ),
            accesses,
        };
        let candidates = vec![
            during(0, 0..30, 60),
            during(1, 30..64, 30),
            during(2, 0..64, 10),
        ];
        let point = Demand {
            candidates,
            fixed: [0; _],
            accesses: 100,
        }
        .at(150);
        assert_eq!(
            (
                point.fast_bytes,
                point.slow_bytes,
                point.predicted_fast_share
            ),
            (100, 100, 0.9)
        );
        assert_eq!(Vec::from_iter(point.demoted), [2]);
    }
}
