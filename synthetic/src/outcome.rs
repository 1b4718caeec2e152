//! Works out what a plan would really do to a synthetic program, with none of the product's
//! analysis.
//!
//! It applies the rules as the library does, and draws accesses afresh. The cost is the one that
//! `docs/diagnosis.md` defines: distance, and crowding at the nodes' memory.

use crate::draw::draw_samples;
use crate::memory::{LaidOutObject, PAGE_SIZE, lay_out};
use crate::scenario::{ObjectUse, PhaseWork, Scenario};
use memprof_plan::{PlanAction, PlanRule, RuleSubject};
use memprof_trace::{Address, NodeId};

/// This many accesses give any share to within about half a point.
const ACCESSES: u64 = 40_000;
const LOCAL_DISTANCE: f64 = 10.0;

/// One rule of a plan.
pub struct RuleFor {
    /// The position in the scenario of the object that it places, unless it pins threads.
    pub object: Option<usize>,
    /// The rule itself.
    pub rule: PlanRule,
}

/// What a synthetic program does under a plan.
#[derive(Debug)]
pub struct Outcome {
    /// The mean time of an access, on a scale where a local one to uncrowded memory takes 1.
    pub cost: f64,
    /// The bytes on each node, by its id.
    pub bytes_by_node: Vec<u64>,
    /// The workers that run on each node with CPUs, by its id.
    pub workers_by_node: Vec<u32>,
}

/// Returns what the program does under some rules. With none, that is what it does by itself.
pub fn outcome_under(scenario: &Scenario, rules: &[RuleFor]) -> Outcome {
    let objects = lay_out(scenario);
    let planned = PlannedRun::new(scenario, rules);
    let machine = &scenario.machine;

    let mut bytes_by_node = vec![0; usize::from(machine.cpu_nodes + machine.slow_nodes)];
    for (index, object) in objects.iter().enumerate() {
        for page in PAGE_SIZE.pages_of(&object.whole()) {
            let node = planned.home(index, object, Address(page * PAGE_SIZE.bytes()));
            bytes_by_node[usize::from(node.0)] += PAGE_SIZE.bytes();
        }
    }
    let mut workers_by_node = vec![0; machine.cpu_nodes.into()];
    for worker in 0..scenario.workers {
        workers_by_node[usize::from(planned.node_of(worker).0)] += 1;
    }
    Outcome {
        cost: planned.cost(&objects),
        bytes_by_node,
        workers_by_node,
    }
}

struct PlannedRun<'a> {
    scenario: &'a Scenario,
    /// The node that each worker is pinned to, if the plan pins it.
    seats: Vec<Option<NodeId>>,
    /// The rule that places each object, if there is one.
    placements: Vec<Option<&'a PlanRule>>,
}

impl<'a> PlannedRun<'a> {
    fn new(scenario: &'a Scenario, rules: &'a [RuleFor]) -> PlannedRun<'a> {
        let mut planned = PlannedRun {
            scenario,
            seats: vec![None; (scenario.workers + scenario.idle_threads) as usize],
            placements: vec![None; scenario.objects.len()],
        };
        for RuleFor { object, rule } in rules {
            if let Some(object) = *object {
                planned.placements[object] = Some(rule);
            } else if let RuleSubject::Threads(threads) = &rule.subject {
                for &thread in threads {
                    planned.seats[thread as usize] = Some(rule.nodes[0]);
                }
            }
        }
        planned
    }

    fn node_of(&self, worker: u32) -> NodeId {
        self.seats[worker as usize].unwrap_or_else(|| self.scenario.node_of(worker))
    }

    fn first_node_of(&self, worker: u32) -> NodeId {
        let unpinned = || {
            self.scenario
                .machine
                .node_of(self.scenario.first_cpu_of(worker))
        };
        self.seats[worker as usize].unwrap_or_else(unpinned)
    }

    fn home(&self, index: usize, object: &LaidOutObject, address: Address) -> NodeId {
        let Some(rule) = self.placements[index] else {
            return object.page_node_with(address, |worker| self.first_node_of(worker));
        };
        let (block_number, block) = match object.spec.used {
            ObjectUse::Private => {
                let worker = object.part_at(address.0);
                (worker as usize, object.part(worker))
            }
            _ => (0, object.whole()),
        };
        let position = match rule.action {
            // The main thread allocates every block.
            PlanAction::Local => return self.first_node_of(0),
            PlanAction::Interleave => PAGE_SIZE.page_of(address) as usize,
            PlanAction::InTurn => block_number,
            PlanAction::Split => part_of_split(
                rule,
                (address.0 - block.start) as f64 / (block.end - block.start) as f64,
            ),
            _ => 0,
        };
        rule.nodes[position % rule.nodes.len()]
    }

    fn cost(&self, objects: &[LaidOutObject]) -> f64 {
        let machine = &self.scenario.machine;
        let mut made = vec![0.0; usize::from(machine.cpu_nodes + machine.slow_nodes)];
        let mut served = made.clone();
        let mut time = 0.0;
        let mut accesses = 0.0;

        let longer = with_enough_accesses(self.scenario);
        draw_samples(&longer, objects, |drawn| {
            let Some(access) = drawn.access else { return };
            let user = self.node_of(drawn.worker);
            let home = self.home(access.object, &objects[access.object], access.address);
            accesses += 1.0;
            time += f64::from(machine.distance(user, home)) / LOCAL_DISTANCE;
            if matches!(longer.phases[drawn.phase].work, PhaseWork::Parallel { .. }) {
                made[usize::from(user.0)] += 1.0;
                served[usize::from(home.0)] += 1.0;
            }
        });

        let sum_of_squares = |loads: &[f64]| loads.iter().map(|load| load * load).sum::<f64>();
        let crowding =
            (sum_of_squares(&served) - sum_of_squares(&made)).max(0.0) / made.iter().sum::<f64>();
        (time + crowding) / accesses
    }
}

/// Returns the position among a split's parts of the one that has this fraction of its block.
fn part_of_split(rule: &PlanRule, fraction: f64) -> usize {
    let weight_of = |part: usize| f64::from(rule.weights.get(part).copied().unwrap_or(1));
    let mut weight_left = fraction * (0..rule.nodes.len()).map(weight_of).sum::<f64>();
    let mut part = 0;
    while part + 1 < rule.nodes.len() && weight_left >= weight_of(part) {
        weight_left -= weight_of(part);
        part += 1;
    }
    part
}

/// Returns the same run, sampled at another rate and with other random choices.
fn with_enough_accesses(scenario: &Scenario) -> Scenario {
    let samples: u64 = scenario.phases.iter().map(|phase| phase.samples).sum();
    let mut longer = scenario.clone();
    longer.seed = !scenario.seed;
    longer.period_ns = (scenario.period_ns * samples / ACCESSES).max(1);
    for phase in &mut longer.phases {
        phase.samples = phase.samples * ACCESSES / samples;
    }
    longer
}
