//! Diagnoses and plans one synthetic run, and checks both against what the run was made to be.

use memprof_analysis::diagnosis::{Advice, Diagnosis, Pattern};
use memprof_analysis::planner::{RuleReason, decide_plan};
use memprof_analysis::{Analysis, Prediction, rank_objects};
use memprof_profile::{Filter, LoadOptions, ObjectIndex, Profile};
use memprof_synthetic::{
    FirstToucher, ObjectSpec, ObjectUse, Outcome, Pinning, RuleFor, Scenario, TruePattern, Truth,
    outcome_under, write_recording,
};
use memprof_tests::Scratch;
use memprof_trace::folder::Folder;
use std::collections::BTreeMap;

/// Two draws of the same program's accesses differ in cost by up to this share.
const COST_BY_CHANCE: f64 = 0.01;
/// A family of objects has a pattern if those that have it account for this share of its samples.
const NEARLY_ALL: f64 = 0.9;

/// What the product made of one synthetic run.
pub struct Trial {
    pub seed: u64,
    pub samples: u64,
    /// The true pattern of each family of objects, with the one that was named.
    pub patterns: Vec<(TruePattern, Pattern)>,
    /// No advice could improve the program.
    pub is_well_placed: bool,
    pub has_advice: bool,
    /// Each piece of advice that does not suit its object.
    pub wrong_advice: Vec<String>,
    /// Each way in which the plan would do harm.
    pub harm: Vec<String>,
    /// The modelled cost under the plan, as a share of that without it. It is `None` with no rules.
    pub cost_ratio: Option<f64>,
}

impl Trial {
    pub fn of(scenario: &Scenario) -> Trial {
        let scratch = Scratch::default();
        let truth = write_recording(scenario, &scratch.path("run")).unwrap();
        let options = LoadOptions {
            for_planning: true,
            ..LoadOptions::default()
        };
        let profile =
            Profile::load(&[Folder::open(&scratch.path("run")).unwrap()], &options).unwrap();
        let analysis = Analysis::new(&profile, Prediction::Off);
        let diagnosis = &analysis.measured;

        let index_of = |name: &str| {
            profile
                .objects
                .iter()
                .position(|object| *object.name == *name)
                .unwrap()
        };
        let objects: Vec<ObjectIndex> = truth
            .objects
            .iter()
            .map(|object| index_of(&object.name))
            .collect();
        let rules = plan(&analysis, &objects);
        let before = outcome_under(scenario, &[]);
        let after = outcome_under(scenario, &rules);

        let mut made = scenario.objects.iter().zip(&truth.objects);
        Trial {
            seed: scenario.seed,
            samples: scenario.phases.iter().map(|phase| phase.samples).sum(),
            patterns: patterns_by_family(scenario, &truth, diagnosis, &objects),
            is_well_placed: made.all(|(spec, object)| cannot_be_improved(spec, object.pattern)),
            has_advice: diagnosis
                .findings
                .iter()
                .any(|finding| !finding.advice.is_empty()),
            wrong_advice: wrong_advice(scenario, &truth, diagnosis, &objects),
            harm: harm(scenario, &before, &after),
            cost_ratio: (!rules.is_empty()).then_some(after.cost / before.cost),
        }
    }

    pub fn has_right_patterns(&self) -> bool {
        self.patterns
            .iter()
            .all(|&(truth, named)| named == expected(truth))
    }
}

pub fn expected(truth: TruePattern) -> Pattern {
    match truth {
        TruePattern::Local => Pattern::Local,
        TruePattern::RemoteAfterAllocation => Pattern::RemoteAfterAllocation,
        TruePattern::Partitioned => Pattern::Partitioned,
        TruePattern::Alternating => Pattern::Alternating,
        TruePattern::ConcurrentReadMostly => Pattern::ConcurrentReadMostly,
        TruePattern::ConcurrentReadWrite | TruePattern::FalseSharing => {
            Pattern::ConcurrentReadWrite
        }
        TruePattern::SlowTier => Pattern::SlowTier,
    }
}

/// `objects` has the position in the profile of each of the scenario's objects.
fn plan(analysis: &Analysis, objects: &[ObjectIndex]) -> Vec<RuleFor> {
    let ranking = rank_objects(analysis, &Filter::default());
    let mut rules = Vec::new();
    for decided in decide_plan(analysis, &ranking, None).unwrap().rules {
        let object = match decided.reason {
            RuleReason::Places(index, ..) => objects.iter().position(|&object| object == index),
            RuleReason::PinsThreads => None,
            _ => panic!("{:?}", decided.rule),
        };
        rules.push(RuleFor {
            object,
            rule: decided.rule,
        });
    }
    rules
}

/// A family whose objects are not nearly all given one pattern counts as not judged.
fn patterns_by_family(
    scenario: &Scenario,
    truth: &Truth,
    diagnosis: &Diagnosis,
    objects: &[ObjectIndex],
) -> Vec<(TruePattern, Pattern)> {
    let mut samples_by_family: BTreeMap<usize, BTreeMap<Pattern, u64>> = BTreeMap::new();
    for (index, spec) in scenario.objects.iter().enumerate() {
        let family = samples_by_family
            .entry(spec.filled_with.unwrap_or(index))
            .or_default();
        let named = diagnosis.verdict(objects[index]).pattern;
        *family.entry(named).or_default() += truth.objects[index].samples();
    }

    let mut patterns = Vec::new();
    for (first, by_pattern) in samples_by_family {
        let least_samples = NEARLY_ALL * by_pattern.values().sum::<u64>() as f64;
        let usual = by_pattern
            .into_iter()
            .find(|&(_, samples)| samples as f64 >= least_samples);
        let named = usual.map_or(Pattern::InsufficientData, |(pattern, _)| pattern);
        patterns.push((truth.objects[first].pattern, named));
    }
    patterns
}

fn is_spread(spec: &ObjectSpec) -> bool {
    matches!(
        spec.first_toucher,
        FirstToucher::Interleaved | FirstToucher::ItsUser
    )
}

fn cannot_be_improved(spec: &ObjectSpec, pattern: TruePattern) -> bool {
    pattern == TruePattern::Local
        || (pattern == TruePattern::ConcurrentReadWrite && is_spread(spec))
}

fn wrong_advice(
    scenario: &Scenario,
    truth: &Truth,
    diagnosis: &Diagnosis,
    objects: &[ObjectIndex],
) -> Vec<String> {
    let mut wrong = Vec::new();
    for finding in &diagnosis.findings {
        for (index, object) in objects.iter().enumerate() {
            // Advice that names no object is for them all.
            if !finding.objects.is_empty() && !finding.objects.contains(object) {
                continue;
            }
            let spec = &scenario.objects[index];
            let pattern = truth.objects[index].pattern;
            for advice in finding
                .advice
                .iter()
                .filter(|advice| !suits(advice, spec, pattern, scenario))
            {
                wrong.push(format!(
                    "{advice:?} for {:?}, {:?}",
                    spec.used, spec.first_toucher
                ));
            }
        }
    }
    wrong.dedup();
    wrong
}

fn suits(advice: &Advice, spec: &ObjectSpec, pattern: TruePattern, scenario: &Scenario) -> bool {
    use TruePattern::*;
    let threads_are_free = matches!(scenario.pinning, Pinning::Free | Pinning::Wandering);
    let has_no_owner = matches!(
        pattern,
        ConcurrentReadMostly | ConcurrentReadWrite | Alternating
    );
    match advice {
        _ if cannot_be_improved(spec, pattern) => false,
        Advice::PinThreadsFirst => threads_are_free,
        Advice::PinThreadsOnly => threads_are_free && !has_no_owner && pattern != SlowTier,
        Advice::PinTurnTakersTogether => {
            let mut objects = scenario.objects.iter();
            objects.all(|object| matches!(object.used, ObjectUse::InTurns(_)))
        }
        Advice::Bind { users } => match spec.used {
            ObjectUse::ByNode(node) => threads_are_free || users.contains(&node),
            used => matches!(used, ObjectUse::Private | ObjectUse::InTurns(_)),
        },
        Advice::MigrateOnce => matches!(pattern, RemoteAfterAllocation | Alternating),
        Advice::MigrateEachTurn => pattern == Alternating,
        Advice::Replicate => pattern == ConcurrentReadMostly,
        Advice::Interleave | Advice::InterleaveEverything { .. } => {
            has_no_owner && !is_spread(spec)
        }
        Advice::ParallelFirstTouch { .. } => pattern == Partitioned,
        Advice::Promote { .. } => pattern == SlowTier,
        // No generated run has any other fault, or is of a running process.
        _ => false,
    }
}

fn harm(scenario: &Scenario, before: &Outcome, after: &Outcome) -> Vec<String> {
    let machine = &scenario.machine;
    let mut harm = Vec::new();
    if after.cost > before.cost * (1.0 + COST_BY_CHANCE) {
        harm.push(format!(
            "the cost goes from {:.3} to {:.3}",
            before.cost, after.cost
        ));
    }
    let mut in_dram = after.bytes_by_node.iter().take(machine.cpu_nodes.into());
    if in_dram.any(|&bytes| bytes > machine.node_bytes) {
        harm.push(format!(
            "{:?} overfills {}",
            after.bytes_by_node, machine.node_bytes
        ));
    }
    let busy_cpus = |outcome: &Outcome| -> u32 {
        let by_node = outcome.workers_by_node.iter();
        by_node
            .map(|&workers| workers.min(machine.cpus_in_a_node))
            .sum()
    };
    if busy_cpus(after) < busy_cpus(before) {
        harm.push(format!(
            "{:?} leaves CPUs idle, of {} each",
            after.workers_by_node, machine.cpus_in_a_node
        ));
    }
    harm
}
