//! Reads and checks the value of each key of a plan. People edit plans by hand, so every spelling
//! whose meaning is plain is accepted.
//!
//! A plan's rules put memory or threads on NUMA nodes. A rule's weights are the shares of the
//! memory that its nodes get. Threads are numbered in order of creation, from 0.

use super::error::{Mistake, PlanProblem};
use crate::rule::{MappedKind, Percentages, PlanAction, RunningPart, RunningProcess};
use crate::{HIGHEST_THREAD, MAX_PARTS, PLAN_VERSION, site};
use memprof_trace::machine::PageSize;
use memprof_trace::topology::{NodeKind, Topology};
use memprof_trace::{NodeId, Pid, Tid};
use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};
use toml::{Spanned, Value};

/// Linux has at most 1,024 nodes.
const HIGHEST_NODE: u32 = 1023;
/// Linux has no higher pid or tid.
const HIGHEST_TASK: u32 = 1 << 22;

/// This keeps a short text, such as `"0-4000000000"`, from becoming a huge list.
const LONGEST_LIST: usize = 2 * HIGHEST_THREAD as usize;

/// Checks that `version` is one that this build reads.
pub(super) fn check_version(value: &Spanned<Value>) -> Result<(), Mistake> {
    match numbers(value, "version", u32::MAX)?[..] {
        [1..=PLAN_VERSION] => Ok(()),
        [newer] if newer > PLAN_VERSION => Err(PlanProblem::NewerVersion(newer).at(value)),
        _ => Err(PlanProblem::NoSuchVersion.at(value)),
    }
}

/// Reads `action`, in any case, and with spaces or underscores for its hyphens.
pub(super) fn action(value: &Spanned<String>) -> Result<PlanAction, Mistake> {
    let name = value.get_ref().trim().to_ascii_lowercase();
    let name = name.replace(['_', ' '], "-");
    PlanAction::FOR_OBJECTS
        .into_iter()
        .find(|action| action.name() == name)
        .ok_or_else(|| PlanProblem::NoSuchAction(name).at(value))
}

/// Reads `program`, of which only the file name counts. An empty one means every program.
pub(super) fn program_name(path: &str) -> Option<String> {
    let name = path.trim().rsplit('/').next()?;
    if name.is_empty() {
        return None;
    }
    Some(name.to_owned())
}

/// Reads `threads`. A thread that is listed twice is still one thread.
pub(super) fn threads(value: &Spanned<Value>) -> Result<Vec<u32>, Mistake> {
    let mut threads = numbers(value, "threads", HIGHEST_THREAD)?;
    let mut seen = HashSet::new();
    threads.retain(|&thread| seen.insert(thread));
    Ok(threads)
}

/// Reads the `nodes` of a rule that places memory.
pub(super) fn memory_nodes(
    value: &Spanned<Value>,
    topology: &Topology,
) -> Result<Vec<NodeId>, Mistake> {
    let with_memory = topology
        .nodes
        .iter()
        .filter(|node| node.kind != NodeKind::None);
    nodes(value, with_memory.map(|node| node.id).collect(), "memory")
}

/// Reads the `nodes` of a rule that pins threads.
pub(super) fn cpu_nodes(
    value: &Spanned<Value>,
    topology: &Topology,
) -> Result<Vec<NodeId>, Mistake> {
    let with_cpus = topology.nodes.iter().filter(|node| !node.cpus.is_empty());
    nodes(value, with_cpus.map(|node| node.id).collect(), "CPUs")
}

/// Reads a list of nodes that must all be `usable`. Those are the ones that have what is `needed`.
fn nodes(
    value: &Spanned<Value>,
    usable: Vec<NodeId>,
    needed: &'static str,
) -> Result<Vec<NodeId>, Mistake> {
    let ids = numbers(value, "nodes", HIGHEST_NODE)?;
    let nodes: Vec<NodeId> = ids.into_iter().map(|id| NodeId(id as u16)).collect();

    if let Some(&node) = nodes.iter().find(|node| !usable.contains(node)) {
        let problem = PlanProblem::UnusableNode {
            node,
            needed,
            usable,
        };
        return Err(problem.at(value));
    }
    if nodes.len() > MAX_PARTS {
        return Err(PlanProblem::TooManyNodes.at(value));
    }
    Ok(nodes)
}

/// Reads the `weights` of a rule that has this action and so many nodes.
pub(super) fn weights(
    value: &Spanned<Value>,
    action: PlanAction,
    node_count: usize,
) -> Result<Vec<u8>, Mistake> {
    let weights = numbers(value, "weights", u8::MAX.into())?;
    if !matches!(action, PlanAction::Split | PlanAction::WeightedInterleave) {
        return Err(PlanProblem::UnwantedWeights.at(value));
    }
    if weights.len() != node_count || weights.contains(&0) {
        return Err(PlanProblem::WrongWeights(node_count).at(value));
    }
    Ok(weights.into_iter().map(|weight| weight as u8).collect())
}

/// Reads `sites`, each of which is a chain of calls that leads to an allocation.
pub(super) fn sites(value: &Spanned<Value>) -> Result<Vec<String>, Mistake> {
    let mut sites = Vec::new();
    for item in as_list(value) {
        let Some(text) = item.as_str() else {
            return Err(PlanProblem::SiteIsNotText.at(value));
        };
        if let Some(bad_call) = site::calls(text).find_map(Result::err) {
            return Err(PlanProblem::NotACall(bad_call.to_owned()).at(value));
        }
        // The compiled plan has one site on each line.
        sites.push(text.replace('\n', " "));
    }

    if sites.is_empty() {
        return Err(PlanProblem::NoSites.at(value));
    }
    Ok(sites)
}

/// Reads `variable`.
pub(super) fn symbol(value: &Spanned<String>) -> Result<String, Mistake> {
    let symbol = value.get_ref().trim();
    if crate::variable::NamedVariable::parse(symbol).is_none() {
        return Err(PlanProblem::NotASymbol.at(value));
    }
    Ok(symbol.to_owned())
}

/// Reads `range`, or any other name that the program chose.
pub(super) fn name(value: &Spanned<String>) -> Result<String, Mistake> {
    if value.get_ref().trim().is_empty() {
        return Err(PlanProblem::EmptyName.at(value));
    }
    Ok(value.get_ref().clone())
}

/// Reads `file`. The kernel gives a mapped file's path from the root, so a relative one cannot
/// match.
pub(super) fn file(value: &Spanned<String>) -> Result<String, Mistake> {
    let pattern = name(value)?.trim().to_owned();
    if pattern.contains('/') && !pattern.starts_with(['/', '*']) {
        return Err(PlanProblem::RelativePath.at(value));
    }
    Ok(pattern)
}

/// Reads `segment`, in any case, and with or without a space or a hyphen in `system-v`.
pub(super) fn segment(value: &Spanned<String>) -> Result<MappedKind, Mistake> {
    let name = value
        .get_ref()
        .to_ascii_lowercase()
        .replace(['-', '_', ' '], "");
    match name.as_str() {
        "anonymous" => Ok(MappedKind::SharedAnonymous),
        "systemv" | "sysv" => Ok(MappedKind::SystemV),
        _ => Err(PlanProblem::NoSuchSegment.at(value)),
    }
}

/// Reads `pid` and `started`.
pub(super) fn running_process(
    pid: &Spanned<Value>,
    started: Option<&str>,
) -> Result<RunningProcess, Mistake> {
    let [number] = numbers(pid, "pid", HIGHEST_TASK)?[..] else {
        return Err(PlanProblem::SeveralPids.at(pid));
    };
    Ok(RunningProcess {
        pid: Pid(number),
        started: started.map(|mark| mark.trim().to_ascii_lowercase()),
    })
}

/// Reads `tids`.
pub(super) fn tids(value: &Spanned<Value>) -> Result<RunningPart, Mistake> {
    let tids = numbers(value, "tids", HIGHEST_TASK)?.into_iter().map(Tid);
    Ok(RunningPart::Threads(tids.collect()))
}

/// Reads `addresses`, which is `"all"` or ranges as `/proc/PID/maps` shows them.
pub(super) fn addresses(value: &Spanned<Value>) -> Result<RunningPart, Mistake> {
    let texts: Option<Vec<&str>> = as_list(value).iter().map(Value::as_str).collect();
    let ranges = match texts.as_deref() {
        Some([text]) if text.trim().eq_ignore_ascii_case("all") => {
            return Ok(RunningPart::AllMemory);
        }
        Some([]) | None => None,
        Some(texts) => texts.iter().copied().map(parse_addresses).collect(),
    };
    ranges
        .map(RunningPart::Addresses)
        .ok_or_else(|| PlanProblem::NotAddresses.at(value))
}

fn parse_addresses(text: &str) -> Option<Range<u64>> {
    let text = text.to_ascii_lowercase();
    let parse = |number: &str| u64::from_str_radix(number.trim().trim_start_matches("0x"), 16).ok();
    let (start, end) = text.split_once('-')?;
    Some(parse(start)?..parse(end)?).filter(|range| !range.is_empty())
}

/// Reads the `part` of a rule that has this action, such as `"25%-100%"`.
pub(super) fn part(value: &Spanned<String>, action: PlanAction) -> Result<Percentages, Mistake> {
    if !matches!(
        action,
        PlanAction::Bind | PlanAction::Prefer | PlanAction::Interleave
    ) {
        return Err(PlanProblem::UnwantedPart.at(value));
    }
    match parse_range(&value.get_ref().replace('%', ""), 100) {
        Some(range) if range.start() < range.end() => Ok(Percentages {
            from: *range.start() as u8,
            to: *range.end() as u8,
        }),
        _ => Err(PlanProblem::NotAPart.at(value)),
    }
}

/// Reads `min_size`, which is a number of bytes or a text such as `"64k"`.
pub(super) fn min_size(value: &Spanned<Value>, page_size: PageSize) -> Result<u64, Mistake> {
    let bytes = match value.get_ref() {
        Value::Integer(bytes) => u64::try_from(*bytes).ok(),
        Value::String(text) => memprof_settings::parse_size(text),
        _ => None,
    };
    let Some(bytes) = bytes else {
        return Err(PlanProblem::NotASize.at(value));
    };
    if bytes < page_size.bytes() {
        return Err(PlanProblem::SizeBelowPage(page_size.bytes() / 1024).at(value));
    }
    Ok(bytes)
}

/// Returns the items of a list. Any other value stands for a list of one.
fn as_list(value: &Spanned<Value>) -> &[Value] {
    match value.get_ref() {
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

/// Reads `1`, `[0, 1]` or `"0-3,8"` as a list of at least one number.
fn numbers(value: &Spanned<Value>, key: &'static str, highest: u32) -> Result<Vec<u32>, Mistake> {
    let not_numbers = || PlanProblem::NotNumbers { key, highest }.at(value);

    let mut ranges = Vec::new();
    for item in as_list(value) {
        let text = match item {
            Value::Integer(number) => number.to_string(),
            Value::String(text) => text.clone(),
            _ => return Err(not_numbers()),
        };
        for part in text.split(',') {
            ranges.push(parse_range(part, highest).ok_or_else(not_numbers)?);
        }
    }

    if ranges.is_empty() {
        return Err(not_numbers());
    }
    let numbers: Vec<u32> = ranges
        .into_iter()
        .flatten()
        .take(LONGEST_LIST + 1)
        .collect();
    if numbers.len() > LONGEST_LIST {
        let most = LONGEST_LIST;
        return Err(PlanProblem::TooManyNumbers { key, most }.at(value));
    }
    Ok(numbers)
}

/// Reads `8` or `0-3`.
fn parse_range(text: &str, highest: u32) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let first: u32 = first.trim().parse().ok()?;
    let last: u32 = last.trim().parse().ok()?;
    if first > last || last > highest {
        return None;
    }
    Some(first..=last)
}
