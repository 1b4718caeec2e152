//! Turns the tables of a plan's TOML into rules that one machine can follow.
//!
//! A `[[place]]` table is a rule for memory, and a `[[pin]]` table is a rule for threads. Most keys
//! are taken as any TOML value and checked afterwards, so that the message can say what to write.

use super::error::{Mistake, PlanProblem};
use super::values;
use crate::rule::{ActionKind, MappedKind, PlanAction, PlanRule, RuleSubject};
use memprof_trace::machine::PageSize;
use memprof_trace::topology::Topology;
use serde::Deserialize;
use toml::{Spanned, Value};

/// The machine on which a plan is to be applied.
pub struct TargetMachine {
    /// Its nodes, which are the only ones that a rule may list.
    pub topology: Topology,
    /// The size of its pages, which is that of the smallest block that can be placed.
    pub page_size: PageSize,
}

/// The one key that plans of every version have.
#[derive(Deserialize)]
struct VersionOnly {
    version: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlanDocument {
    #[serde(rename = "version")]
    _version: Option<Spanned<Value>>,
    #[serde(default)]
    place: Vec<Spanned<PlaceTable>>,
    #[serde(default)]
    pin: Vec<Spanned<PinTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule that starts with [[place]]")]
struct PlaceTable {
    program: Option<String>,
    sites: Option<Spanned<Value>>,
    min_size: Option<Spanned<Value>>,
    variable: Option<Spanned<String>>,
    file: Option<Spanned<String>>,
    segment: Option<Spanned<String>>,
    range: Option<Spanned<String>>,
    pid: Option<Spanned<Value>>,
    started: Option<String>,
    addresses: Option<Spanned<Value>>,
    part: Option<Spanned<String>>,
    action: Spanned<String>,
    nodes: Option<Spanned<Value>>,
    weights: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule that starts with [[pin]]")]
struct PinTable {
    program: Option<String>,
    threads: Option<Spanned<Value>>,
    pid: Option<Spanned<Value>>,
    started: Option<String>,
    tids: Option<Spanned<Value>>,
    nodes: Spanned<Value>,
}

/// Returns the rules in the text's order, each with the span of its table.
pub(super) fn parse(
    text: &str,
    machine: &TargetMachine,
) -> Result<Vec<Spanned<PlanRule>>, Mistake> {
    // The version comes first: a newer plan may have keys that mean nothing here, and the user
    // needs to hear of the version and not of those.
    let VersionOnly { version } = toml::from_str(text)?;
    let Some(version) = version else {
        return Err(Mistake {
            offset: 0,
            problem: PlanProblem::NoVersion,
        });
    };
    values::check_version(&version)?;

    let document: PlanDocument = toml::from_str(text)?;
    let mut rules = Vec::new();
    for table in &document.place {
        rules.push(Spanned::new(table.span(), place_rule(table, machine)?));
    }
    for table in &document.pin {
        rules.push(Spanned::new(table.span(), pin_rule(table, machine)?));
    }
    rules.sort_by_key(|rule| rule.span().start);
    Ok(rules)
}

fn place_rule(table: &Spanned<PlaceTable>, machine: &TargetMachine) -> Result<PlanRule, Mistake> {
    let keys = table.get_ref();
    let action = values::action(&keys.action)?;

    let nodes = match (action, &keys.nodes) {
        (PlanAction::Local, Some(nodes)) => return Err(PlanProblem::NodesForLocal.at(nodes)),
        (_, Some(nodes)) if !action.needs_nodes() => {
            return Err(PlanProblem::UnwantedNodes(action).at(nodes));
        }
        (_, None) if action.needs_nodes() => {
            return Err(PlanProblem::NoNodes(action).at(&keys.action));
        }
        (_, None) => Vec::new(),
        (_, Some(nodes)) => values::memory_nodes(nodes, &machine.topology)?,
    };
    let weights = match &keys.weights {
        Some(weights) => values::weights(weights, action, nodes.len())?,
        None => Vec::new(),
    };

    let subject = place_subject(table, machine.page_size)?;
    if action == PlanAction::Retain && !matches!(subject, RuleSubject::Sites { .. }) {
        return Err(match &keys.variable {
            Some(variable) => PlanProblem::RetainedVariable.at(variable),
            None => PlanProblem::RetainedMapping.at(&keys.action),
        });
    }
    if action.kind() == ActionKind::PageSize && matches!(subject, RuleSubject::NamedRange(_)) {
        return Err(PlanProblem::PageSizeOfRange.at(&keys.action));
    }

    Ok(PlanRule {
        program: keys.program.as_deref().and_then(values::program_name),
        subject,
        action,
        nodes,
        weights,
        part: keys
            .part
            .as_ref()
            .map(|part| values::part(part, action))
            .transpose()?,
    })
}

/// Returns the memory that a `[[place]]` table is for.
fn place_subject(table: &Spanned<PlaceTable>, page_size: PageSize) -> Result<RuleSubject, Mistake> {
    let keys = table.get_ref();
    let has_size = keys.sites.is_some() || keys.file.is_some() || keys.segment.is_some();
    let subjects = [
        has_size,
        keys.variable.is_some(),
        keys.range.is_some(),
        keys.addresses.is_some(),
    ];
    if subjects.into_iter().filter(|&is_given| is_given).count() != 1
        || (keys.file.is_some() && keys.segment.is_some())
    {
        return Err(PlanProblem::NotOneSubject.at(table));
    }
    if let Some(min_size) = keys.min_size.as_ref().filter(|_| !has_size) {
        return Err(match keys.variable {
            Some(_) => PlanProblem::SizeForVariable.at(min_size),
            None => PlanProblem::UnwantedSize.at(min_size),
        });
    }

    match (&keys.pid, &keys.addresses) {
        (Some(pid), Some(addresses)) => {
            let process = values::running_process(pid, keys.started.as_deref())?;
            return Ok(RuleSubject::Running(process, values::addresses(addresses)?));
        }
        (None, None) if keys.started.is_none() => {}
        _ => return Err(PlanProblem::PidWithout("addresses").at(table)),
    }
    if let Some(variable) = &keys.variable {
        return Ok(RuleSubject::Variable(values::symbol(variable)?));
    }
    if let Some(name) = &keys.range {
        return Ok(RuleSubject::NamedRange(values::name(name)?));
    }
    subject_with_size(keys, page_size)
}

/// Returns the blocks or the mappings that a table with `sites`, `file` or `segment` is for.
fn subject_with_size(keys: &PlaceTable, page_size: PageSize) -> Result<RuleSubject, Mistake> {
    let sites = match &keys.sites {
        Some(sites) => values::sites(sites)?,
        None => Vec::new(),
    };
    let min_size = match &keys.min_size {
        Some(min_size) => values::min_size(min_size, page_size)?,
        None => page_size.bytes(),
    };
    let kind = match (&keys.file, &keys.segment) {
        (Some(pattern), _) => MappedKind::Files(values::file(pattern)?),
        (None, Some(segment)) => values::segment(segment)?,
        (None, None) => return Ok(RuleSubject::Sites { sites, min_size }),
    };
    Ok(RuleSubject::Mappings {
        kind,
        sites,
        min_size,
    })
}

fn pin_rule(table: &Spanned<PinTable>, machine: &TargetMachine) -> Result<PlanRule, Mistake> {
    let keys = table.get_ref();
    let subject = match (&keys.threads, &keys.pid, &keys.tids) {
        (Some(threads), None, None) if keys.started.is_none() => {
            RuleSubject::Threads(values::threads(threads)?)
        }
        (None, Some(pid), Some(tids)) => RuleSubject::Running(
            values::running_process(pid, keys.started.as_deref())?,
            values::tids(tids)?,
        ),
        (None, Some(_), None) | (None, None, Some(_)) => {
            return Err(PlanProblem::PidWithout("tids").at(table));
        }
        _ => return Err(PlanProblem::NotOneSetOfThreads.at(table)),
    };
    Ok(PlanRule {
        program: keys.program.as_deref().and_then(values::program_name),
        subject,
        action: PlanAction::Pin,
        nodes: values::cpu_nodes(&keys.nodes, &machine.topology)?,
        weights: Vec::new(),
        part: None,
    })
}
