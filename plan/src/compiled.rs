//! A checked plan as the library maps it: the number of rules, an outcome for each, and then the rules.
//!
//! It lasts for one run and is never stored, so it has no version of its own.

use super::{PlanAction, PlanRule, RuleSubject};
use memprof_trace::topology::Topology;
use serde::{Deserialize, Serialize};

/// What became of a rule, as words that every process adds to.
#[derive(Clone, Copy)]
pub enum RuleCounter {
    /// Blocks or threads.
    Applied,
    Bytes,
    /// Blocks that hold no whole page.
    TooSmall,
    /// Blocks left alone so as to stay below `vm.max_map_count`.
    TooMany,
    Refused,
    LatestErrno,
    /// Processes that took the rule up.
    Programs,
}

pub const OUTCOME_WORDS: usize = 7;

/// A list of numbers that can be read where it lies.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Numbers<'a>(&'a [u8]);

impl<'a> Numbers<'a> {
    pub fn iter(self) -> impl ExactSizeIterator<Item = u32> + Clone + 'a {
        self.0.as_chunks().0.iter().copied().map(u32::from_le_bytes)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CompiledRule<'a> {
    pub program: Option<&'a str>,
    /// One on each line.
    pub sites: &'a str,
    pub min_size: u64,
    pub variable: Option<&'a str>,
    pub action: PlanAction,
    /// For [`PlanAction::Local`], the memory that is local to each node by id; for [`PlanAction::Pin`], CPUs.
    #[serde(borrow)]
    pub places: Numbers<'a>,
    pub weights: &'a [u8],
    #[serde(borrow)]
    pub threads: Numbers<'a>,
}

pub fn compile(rules: &[PlanRule], topology: &Topology) -> Vec<u8> {
    let mut bytes = (rules.len() as u64).to_le_bytes().to_vec();
    bytes.resize(8 + 8 * OUTCOME_WORDS * rules.len(), 0);
    for rule in rules {
        let pack = |numbers: &[u32]| {
            numbers
                .iter()
                .flat_map(|number| number.to_le_bytes())
                .collect::<Vec<u8>>()
        };
        let (sites, min_size, variable, threads) = match &rule.subject {
            RuleSubject::Sites { sites, min_size } => {
                (sites.join("\n"), *min_size, None, Vec::new())
            }
            RuleSubject::Variable(symbol) => {
                (String::new(), u64::MAX, Some(symbol.as_str()), Vec::new())
            }
            RuleSubject::Threads(threads) => (String::new(), u64::MAX, None, pack(threads)),
        };
        let compiled = CompiledRule {
            program: rule.program.as_deref(),
            sites: &sites,
            min_size,
            variable,
            action: rule.action,
            places: Numbers(&pack(&places(rule, topology))),
            weights: &rule.weights,
            threads: Numbers(&threads),
        };
        bytes.extend(postcard::to_stdvec(&compiled).unwrap_or_default());
    }
    bytes
}

fn places(rule: &PlanRule, topology: &Topology) -> Vec<u32> {
    match rule.action {
        PlanAction::Local => {
            let home = |id| {
                topology
                    .node(memprof_trace::NodeId(id))
                    .and_then(|node| node.local_memory)
                    .map_or(id, |home| home.0)
            };
            (0..=topology
                .nodes
                .iter()
                .map(|node| node.id.0)
                .max()
                .unwrap_or(0))
                .map(|id| home(id).into())
                .collect()
        }
        PlanAction::Pin => topology
            .cpu_nodes()
            .filter(|(_, node)| rule.nodes.contains(node))
            .map(|(cpu, _)| cpu.0)
            .collect(),
        _ => rule.nodes.iter().map(|node| node.0.into()).collect(),
    }
}

/// The rules in what follows the outcomes.
pub fn rules(mut bytes: &[u8]) -> impl Iterator<Item = CompiledRule<'_>> {
    std::iter::from_fn(move || {
        let rule;
        (rule, bytes) = postcard::take_from_bytes(bytes).ok()?;
        Some(rule)
    })
}

/// Each rule's outcome, from a copy of the whole file.
pub fn outcomes(bytes: &[u8]) -> Vec<[u64; OUTCOME_WORDS]> {
    let words: Vec<u64> = bytes
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u64::from_le_bytes)
        .collect();
    words.split_first().map_or(Vec::new(), |(&count, rest)| {
        rest.as_chunks()
            .0
            .iter()
            .take(count as usize)
            .copied()
            .collect()
    })
}
