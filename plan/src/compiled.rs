//! The compiled form of a plan, which `libmemprof.so` maps and reads without allocating.
//!
//! The file holds, in order:
//!
//! 1. the number of rules, as one little-endian 64-bit word;
//! 2. [`OUTCOME_WORDS`] such words for each rule, in which the program's processes count what they
//!    did with it;
//! 3. a [`CompiledRule`] for each rule, in postcard's encoding.
//!
//! It lasts for one run and is never stored, so it has no version of its own.

use crate::rule::{LocatedRule, MappedKind, Percentages, PlanAction, PlanRule, RuleSubject};
use memprof_trace::NodeId;
use memprof_trace::machine::PageSize;
use memprof_trace::topology::Topology;
use serde::{Deserialize, Serialize};

/// The words in which processes count what they did with one rule, in the order of the file.
#[derive(Clone, Copy)]
pub enum RuleCounter {
    /// The number of blocks that were placed, advised or reused, or of threads that were pinned.
    Applied,
    /// The number of bytes in those blocks.
    Bytes,
    /// The number of blocks that hold no whole page, or for `huge-pages` no whole huge page.
    TooSmall,
    /// The number of blocks that were left alone so as to stay below `vm.max_map_count`, or
    /// because the library's tables were full.
    TooMany,
    /// The number of blocks or threads for which the kernel refused the policy.
    Refused,
    /// The error number of the kernel's latest refusal.
    LatestErrno,
    /// The number of blocks that a `retain` rule had to ask the allocator for.
    Fresh,
    /// The number of mappings that a `retain` rule matched, and left alone.
    Mappings,
    /// The number of blocks that were left alone because the process cannot do what the rule says:
    /// it has no transparent huge pages, or its allocator does not tell the size of a block.
    Unsupported,
    /// The number of pages that were looked at, to see whether they lie where the rule says.
    CheckedPages,
    /// The number of those that did not.
    StrayPages,
    /// The number of processes that took the rule up.
    Programs,
}

/// The number of [`RuleCounter`]s that each rule has.
pub const OUTCOME_WORDS: usize = RuleCounter::Programs as usize + 1;

const WORD_BYTES: usize = size_of::<u64>();

/// A rule as the library uses it. Its text and lists are borrowed from the mapped file.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CompiledRule<'a> {
    /// The file name of the executable that the rule is for. `None` means every process.
    pub program: Option<&'a str>,
    /// The chains of calls whose allocations the rule is for, one on each line.
    pub sites: &'a str,
    /// The sort of memory that the rule is for.
    #[serde(borrow)]
    pub subject: CompiledSubject<'a>,
    /// The size of the smallest block that the rule takes. It is `u64::MAX` if it takes none.
    pub min_size: u64,
    /// The symbol of the static variable that the rule is for.
    pub variable: Option<&'a str>,
    /// What is done with the memory or the threads.
    pub action: PlanAction,
    /// The ids of the rule's nodes, with two exceptions. For [`PlanAction::Pin`] they are the CPUs
    /// of those nodes. For [`PlanAction::Local`], entry `n` is the node whose memory is local to
    /// node `n`: itself, or the nearest DRAM if it has CPUs and no memory.
    #[serde(borrow)]
    pub places: Numbers<'a>,
    /// The share of each place. It is empty if the rule gives no weights.
    pub weights: &'a [u8],
    /// The part of each block that is placed. `None` means all of it.
    pub part: Option<Percentages>,
    /// The threads that the rule is for, numbered in order of creation.
    #[serde(borrow)]
    pub threads: Numbers<'a>,
}

/// The sort of memory that a compiled rule is for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum CompiledSubject<'a> {
    /// It is for heap blocks and anonymous mappings, if it is for any memory that is allocated.
    Blocks,
    /// It is for mappings of the files that match this pattern.
    Files(&'a str),
    /// It is for anonymous memory that a fork shares.
    SharedAnonymous,
    /// It is for System V segments.
    SystemV,
    /// It is for the ranges that have this name.
    NamedRange(&'a str),
}

/// A list of little-endian 32-bit numbers, which can be read where it lies, aligned or not.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Numbers<'a>(&'a [u8]);

impl<'a> Numbers<'a> {
    /// Returns the numbers in order.
    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = u32> + Clone + 'a {
        let (numbers, _) = self.0.as_chunks();
        numbers.iter().copied().map(u32::from_le_bytes)
    }
}

/// Returns the rules that `bytes` holds, which is the part of the file after the counters.
#[inline]
pub fn rules(mut bytes: &[u8]) -> impl Iterator<Item = CompiledRule<'_>> {
    std::iter::from_fn(move || {
        // Decoding fails where the bytes end.
        let (rule, rest) = postcard::take_from_bytes(bytes).ok()?;
        bytes = rest;
        Some(rule)
    })
}

/// Returns the whole file for these rules, with every counter at 0.
pub(crate) fn compile(rules: &[LocatedRule], topology: &Topology) -> Vec<u8> {
    let mut bytes = (rules.len() as u64).to_le_bytes().to_vec();
    bytes.resize(counters_offset(rules.len()), 0);
    for located in rules {
        bytes.extend(encode(&located.rule, topology));
    }
    bytes
}

/// Returns where in the file the counters of the rule with this index start.
pub(crate) fn counters_offset(rule_index: usize) -> usize {
    WORD_BYTES + rule_index * OUTCOME_WORDS * WORD_BYTES
}

fn encode(rule: &PlanRule, topology: &Topology) -> Vec<u8> {
    let packed_places = pack(&places(rule, topology));
    let mut compiled = CompiledRule {
        program: rule.program.as_deref(),
        sites: "",
        min_size: u64::MAX,
        subject: CompiledSubject::Blocks,
        part: rule.part,
        variable: None,
        action: rule.action,
        places: Numbers(&packed_places),
        weights: &rule.weights,
        threads: Numbers(&[]),
    };

    let site_lines;
    let packed_threads;
    match &rule.subject {
        RuleSubject::Sites { sites, min_size } => {
            site_lines = sites.join("\n");
            compiled.sites = &site_lines;
            compiled.min_size = *min_size;
        }
        RuleSubject::Mappings {
            kind,
            sites,
            min_size,
        } => {
            site_lines = sites.join("\n");
            compiled.sites = &site_lines;
            compiled.min_size = *min_size;
            compiled.subject = match kind {
                MappedKind::Files(pattern) => CompiledSubject::Files(pattern),
                MappedKind::SharedAnonymous => CompiledSubject::SharedAnonymous,
                MappedKind::SystemV => CompiledSubject::SystemV,
            };
        }
        RuleSubject::NamedRange(name) => {
            // Any block that holds a page may hold such a range, so its free must be seen.
            compiled.min_size = PageSize::FOUR_KIB.bytes();
            compiled.subject = CompiledSubject::NamedRange(name);
        }
        RuleSubject::Running(..) => {}
        RuleSubject::Variable(symbol) => compiled.variable = Some(symbol),
        RuleSubject::Threads(threads) => {
            packed_threads = pack(threads);
            compiled.threads = Numbers(&packed_threads);
        }
    }

    postcard::to_stdvec(&compiled).expect("text, numbers and slices can always be encoded")
}

/// Returns the bytes of a [`Numbers`].
fn pack(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().copied().flat_map(u32::to_le_bytes).collect()
}

/// Returns the numbers for [`CompiledRule::places`].
fn places(rule: &PlanRule, topology: &Topology) -> Vec<u32> {
    match rule.action {
        PlanAction::Local => local_memory_by_node(topology),
        PlanAction::Pin => topology
            .cpu_nodes()
            .filter(|(_, node)| rule.nodes.contains(node))
            .map(|(cpu, _)| cpu.0)
            .collect(),
        _ => rule.nodes.iter().map(|node| node.0.into()).collect(),
    }
}

/// Returns, for every id up to the highest, the node whose memory is local to that node's CPUs.
fn local_memory_by_node(topology: &Topology) -> Vec<u32> {
    let highest_id = topology.nodes.iter().map(|node| node.id.0).max();

    let mut homes = Vec::new();
    for id in (0..=highest_id.unwrap_or(0)).map(NodeId) {
        let home = topology.node(id).and_then(|node| node.local_memory);
        homes.push(home.unwrap_or(id).0.into());
    }
    homes
}
