//! Applies placement plans on this machine, and words what became of their rules.
//!
//! A plan says which objects go on which NUMA nodes. It is compiled into a file, which the
//! program's processes map, and in which they count what they did with each rule.

use crate::machine::Cpuset;
use crate::output::tell;
use crate::{machine, refusals};
use anyhow::{Context, Result, anyhow};
use memprof_plan::toml::{PlanError, PlanProblem, TargetMachine};
use memprof_plan::{
    AppliedPlan, CheckedPlan, PlanAction, PlanRule, RuleOutcome, RuleSubject, Shortfall,
};
use memprof_report::units;
use memprof_sampler::procfs;
use std::io;
use std::path::Path;

/// Reads a plan, and checks that this machine can follow it.
pub fn read(path: &Path) -> Result<CheckedPlan> {
    let machine = TargetMachine {
        topology: machine::topology(),
        page_size: memprof_sampler::sys::page_size(),
    };
    let plan = memprof_plan::toml::read(path, &machine).map_err(|error| match &error {
        PlanError::Invalid {
            problem: PlanProblem::UnusableNode { usable, .. },
            ..
        } => {
            let choices = units::ranges(usable.iter().map(|node| node.0.into()));
            anyhow!("{error}; choose from {choices}")
        }
        _ => error.into(),
    })?;
    log::info!("read {} rules from {}", plan.rules.len(), plan.file_name);
    Ok(plan)
}

/// Writes the compiled form of `plan` to `path`, for the library to map.
pub fn compile_to(plan: CheckedPlan, path: &Path) -> Result<AppliedPlan> {
    AppliedPlan::create(plan, &machine::topology(), path)
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Tells the user what became of each rule, or if `quiet`, only of those that fell short.
pub fn report(applied: &AppliedPlan, quiet: bool) {
    let plan = applied.plan();
    if plan.rules.is_empty() {
        tell(format!(
            "{} has no rules, so nothing was placed",
            plan.file_name
        ));
    }
    for outcome in outcomes(applied) {
        if !quiet || !outcome.shortfalls.is_empty() {
            tell(describe(plan, &outcome));
        }
    }
}

/// Returns a sentence for each rule that fell short.
pub fn warnings(applied: &AppliedPlan) -> Vec<String> {
    outcomes(applied)
        .iter()
        .filter(|outcome| !outcome.shortfalls.is_empty())
        .map(|outcome| describe(applied.plan(), outcome))
        .collect()
}

/// The program has run by now, so a failure here must not hide its exit status.
fn outcomes(applied: &AppliedPlan) -> Vec<RuleOutcome<'_>> {
    applied.outcomes().unwrap_or_else(|error| {
        tell(format!(
            "cannot read what became of the plan's rules: {error}"
        ));
        Vec::new()
    })
}

fn describe(plan: &CheckedPlan, outcome: &RuleOutcome) -> String {
    let mut parts = Vec::new();
    if outcome.applied > 0 {
        parts.push(describe_success(outcome));
    }
    for &shortfall in &outcome.shortfalls {
        parts.push(describe_shortfall(shortfall, outcome.rule));
    }
    format!(
        "{}, line {}: {}",
        plan.file_name,
        outcome.line,
        parts.join("; ")
    )
}

fn describe_success(outcome: &RuleOutcome) -> String {
    let applied = count_of_subjects(outcome.applied, outcome.rule);
    let bytes = units::bytes(outcome.bytes);
    match outcome.rule.action {
        PlanAction::Pin => format!("pinned {applied}"),
        PlanAction::Retain => format!(
            "reused {applied}, {bytes} in all, and allocated {} afresh",
            outcome.fresh_blocks
        ),
        PlanAction::HugePages => format!("advised huge pages for {bytes} in {applied}"),
        PlanAction::SmallPages => format!("advised small pages for {bytes} in {applied}"),
        _ if outcome
            .shortfalls
            .iter()
            .any(|shortfall| matches!(shortfall, Shortfall::Strayed(_))) =>
        {
            format!("set a policy for {bytes} in {applied}")
        }
        _ if outcome.was_checked => format!("placed {bytes} in {applied}"),
        _ => format!("set a policy for {bytes} in {applied}, and saw none of the pages"),
    }
}

fn describe_shortfall(shortfall: Shortfall, rule: &PlanRule) -> String {
    match shortfall {
        Shortfall::NoProgram => format!(
            "matched nothing: {} did not run with the library; \
             check its name, and that it is neither static nor setuid",
            program_of(rule)
        ),
        Shortfall::NoMatch => format!(
            "matched nothing: {} {}",
            program_of(rule),
            what_was_missing(&rule.subject)
        ),
        Shortfall::UnseenThreads(count) => {
            format!("{count} of its threads never started, or belong to an earlier rule")
        }
        Shortfall::Refused { count, errno } => {
            let error = io::Error::from_raw_os_error(errno);
            format!(
                "the kernel refused {}: {}",
                count_of_subjects(count, rule),
                explain_refusal(&error, rule)
            )
        }
        Shortfall::OnlyForApply => {
            "is for a process that was running already; use `memprof apply`".into()
        }
        Shortfall::Strayed(percent) => {
            let why = Cpuset::of_this_process().why_not(&rule.nodes);
            let why = why
                .unwrap_or("record under this plan, and `memreport` says what placed them".into());
            format!(
                "but {percent}% of the pages that were checked are not where the rule says; {why}"
            )
        }
        Shortfall::TooSmall(count) => format!(
            "{}: {}",
            why_too_small(rule.action),
            count_of_subjects(count, rule)
        ),
        Shortfall::TooMany(count) => format!(
            "left {} alone, since too many were alive at once; raise min_size",
            count_of_subjects(count, rule)
        ),
        Shortfall::NeverReused(count) => format!(
            "reused nothing: it had {}, and none was freed before an allocation that it fitted",
            count_of_subjects(count, rule)
        ),
        Shortfall::Mappings(count) => format!(
            "left {} alone, since only heap blocks can be retained; reuse them in the source",
            units::counted(count as usize, "mapping")
        ),
        Shortfall::Unsupported(count) => format!(
            "left {} alone, since {}",
            count_of_subjects(count, rule),
            why_unsupported(rule.action)
        ),
    }
}

fn why_too_small(action: PlanAction) -> &'static str {
    match action {
        PlanAction::HugePages => "too small to hold a whole, aligned huge page",
        PlanAction::SmallPages => "too small to advise, since advice applies to whole pages",
        _ => "too small to place, since a policy applies to whole pages",
    }
}

fn why_unsupported(action: PlanAction) -> &'static str {
    match action {
        PlanAction::Retain => "the program's allocator has no malloc_usable_size",
        PlanAction::SmallPages => "transparent huge pages are off, and every page is small anyway",
        _ => {
            "transparent huge pages are off; write `madvise` to \
             /sys/kernel/mm/transparent_hugepage/enabled, and check that neither the program nor \
             a parent of it sets PR_SET_THP_DISABLE"
        }
    }
}

/// Returns `3 threads` or `3 blocks`, whichever the rule is for.
fn count_of_subjects(count: u64, rule: &PlanRule) -> String {
    let noun = match (rule.action, &rule.subject) {
        (PlanAction::Pin, _) => "thread",
        (_, RuleSubject::Mappings { .. }) => "mapping",
        _ => "block",
    };
    units::counted(count as usize, noun)
}

fn program_of(rule: &PlanRule) -> String {
    match &rule.program {
        Some(name) => format!("a program called {name}"),
        None => "the program".into(),
    }
}

/// Returns the rest of a sentence that starts with the program's name.
fn what_was_missing(subject: &RuleSubject) -> String {
    match subject {
        RuleSubject::Sites { min_size, .. } => format!(
            "allocated no block of {} or more there that an earlier rule did not take; \
             if that code has changed, record and plan again",
            units::bytes(*min_size)
        ),
        RuleSubject::Variable(symbol) => {
            format!("did not start with a variable whose symbol is {symbol}")
        }
        RuleSubject::Threads(_) | RuleSubject::Running(..) => "had no such thread".into(),
        RuleSubject::Mappings { min_size, .. } => format!(
            "made no such mapping of {} or more that an earlier rule did not take",
            units::bytes(*min_size)
        ),
        RuleSubject::NamedRange(name) => format!("gave no range the name {name}"),
    }
}

fn explain_refusal(error: &io::Error, rule: &PlanRule) -> String {
    let is_before = |version| procfs::kernel_version().is_some_and(|own| own < version);
    match rule.action {
        // The kernel gives this only if none of the CPUs is allowed.
        PlanAction::Pin if error.kind() == io::ErrorKind::InvalidInput => {
            format!("{error}; the program's cpuset has none of those nodes' CPUs")
        }
        PlanAction::WeightedInterleave if rule.weights.is_empty() && is_before((6, 9)) => {
            format!("{error}; before Linux 6.9, give weights")
        }
        PlanAction::Prefer if rule.nodes.len() > 1 && is_before((5, 15)) => {
            format!("{error}; before Linux 5.15, prefer one node")
        }
        PlanAction::Pin | PlanAction::HugePages | PlanAction::SmallPages => error.to_string(),
        _ => refusals::of_policy(error, &rule.nodes),
    }
}
