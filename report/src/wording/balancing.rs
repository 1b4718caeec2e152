//! Words what the kernel's automatic NUMA balancing did.

use super::cells;
use crate::section::Section;
use crate::units::{self, count};
use memprof_analysis::counting::Frequencies;
use memprof_analysis::kernel::balancing::{BalancingSummary, EventCount, WhyNoEvents};
use memprof_analysis::kernel::faults;
use memprof_profile::Profile;
use memprof_trace::balancing::Tracepoint;
use std::collections::BTreeSet;

/// The table of the objects that the balancer's scanner skipped has this many rows.
const SKIPPED_OBJECTS_LISTED: usize = 5;

/// One count, with the words for what it counts.
struct LabelledCount<'a> {
    label: String,
    events: &'a EventCount,
}

/// Says why a count is absent or zero.
pub fn reason(reason: &WhyNoEvents) -> String {
    match reason {
        WhyNoEvents::DidNotHappen => "it did not happen".to_owned(),
        WhyNoEvents::BalancingOff => "automatic balancing was off".to_owned(),
        WhyNoEvents::OneNode => "this machine has one node".to_owned(),
        WhyNoEvents::Refused(refusal) => refusal.clone(),
        WhyNoEvents::SourceHasNoTracepoints(source) => {
            format!("the {} source opens no tracepoints", source.name())
        }
        WhyNoEvents::NotRead => "it was not read".to_owned(),
        WhyNoEvents::NoSuchCounter => "this kernel has no such counter".to_owned(),
    }
}

/// Gives the counts that are above zero, for a view that has room for one line.
pub fn line(summary: &BalancingSummary) -> String {
    let mut parts = Vec::new();
    for LabelledCount { label, events } in labelled_counts(summary) {
        if let Some(number @ 1..) = events.count {
            parts.push(format!("{} {label}", count(number)));
        }
    }
    if !parts.is_empty() {
        return parts.join("; ");
    }
    // Every count is absent or zero. There is room for one reason, so that of thread moves is
    // given.
    let why = summary.firings(Tracepoint::Move).reason.as_ref();
    format!("none: {}", why.map_or(String::new(), reason))
}

/// Returns the section that has every count.
pub fn section(profile: &Profile, summary: &BalancingSummary) -> Section {
    let mut section = Section::new("NUMA balancing");
    let counts = labelled_counts(summary);
    if counts
        .iter()
        .all(|labelled| labelled.events.count.unwrap_or(0) == 0)
    {
        let reasons = Vec::from_iter(reasons_for_nothing(&counts));
        section.text(format!("Nothing was counted: {}.", reasons.join("; ")));
        add_undercount(profile, summary, &mut section);
        return section;
    }

    section.table(["count", "event"], counts.iter().map(count_row));
    add_undercount(profile, summary, &mut section);
    add_thread_moves(summary, &mut section);
    add_page_migrations(profile, &mut section);
    add_skips(profile, summary, &mut section);
    section
}

/// Tracepoints share the rings and the pauses of page faults, and so miss events when those do.
fn add_undercount(profile: &Profile, summary: &BalancingSummary, section: &mut Section) {
    let is_counted = |tracepoint| summary.firings(tracepoint).count.is_some();
    if Tracepoint::ALL.into_iter().any(is_counted) && faults::undercount(profile).is_some() {
        section.text(
            "Records were lost or sampling was paused, so the program's own counts may be too low.",
        );
    }
}

fn labelled_counts(summary: &BalancingSummary) -> Vec<LabelledCount<'_>> {
    let mut counts = Vec::new();
    for tracepoint in Tracepoint::ALL {
        counts.push(LabelledCount {
            label: what_it_counts(tracepoint).to_owned(),
            events: summary.firings(tracepoint),
        });
    }
    for system_wide in &summary.system_wide {
        counts.push(LabelledCount {
            label: format!("{}, system-wide", system_wide.name.replace('_', " ")),
            events: &system_wide.count,
        });
    }
    counts
}

fn what_it_counts(tracepoint: Tracepoint) -> &'static str {
    match tracepoint {
        Tracepoint::Move => "threads moved",
        Tracepoint::Swap => "threads swapped",
        Tracepoint::Stick => "threads stuck on the wrong node",
        Tracepoint::Skip => "ranges that the scanner skipped",
        Tracepoint::Migrate => "page migration calls",
    }
}

/// Returns each different reason once. That nothing happened is given only if there is no other.
fn reasons_for_nothing(counts: &[LabelledCount]) -> BTreeSet<String> {
    let mut reasons = BTreeSet::new();
    for labelled in counts {
        if let Some(why) = &labelled.events.reason
            && *why != WhyNoEvents::DidNotHappen
        {
            reasons.insert(reason(why));
        }
    }
    if reasons.is_empty() {
        reasons.insert(reason(&WhyNoEvents::DidNotHappen));
    }
    reasons
}

fn count_row(labelled: &LabelledCount) -> [String; 2] {
    let event = match &labelled.events.reason {
        Some(why) => format!("{}: {}", labelled.label, reason(why)),
        None => labelled.label.clone(),
    };
    [cells::or_dash(labelled.events.count.map(count)), event]
}

fn add_thread_moves(summary: &BalancingSummary, section: &mut Section) {
    if let Some(swaps) = summary.swaps
        && swaps.within_node + swaps.across_nodes > 0
    {
        section.text(format!(
            "Swaps: {} within a node, {} across nodes, {} within a NUMA group.",
            swaps.within_node, swaps.across_nodes, swaps.within_group
        ));
    }
    if let Some(moves) = summary.thread_moves
        && moves.max > 0
    {
        section.text(format!(
            "Migrations for each of {}: mean {:.1}, standard deviation {:.1}, most {}.",
            units::counted(moves.threads, "thread"),
            moves.mean,
            moves.standard_deviation,
            moves.max
        ));
    }
}

fn add_page_migrations(profile: &Profile, section: &mut Section) {
    let mut rows = Vec::new();
    for (why, migrated) in &profile.kernel.balancing.migrations {
        rows.push([
            count(migrated.pages),
            count(migrated.failed_pages),
            why.clone(),
        ]);
    }
    section.table(["pages migrated", "failed", "reason"], rows);
}

fn add_skips(profile: &Profile, summary: &BalancingSummary, section: &mut Section) {
    let mut by_reason = Frequencies::default();
    for (skipped, skips) in &summary.skips {
        by_reason.add(&skipped.reason, *skips);
    }
    let totals = by_reason.by_frequency().into_iter();
    section.table(
        ["skipped", "reason"],
        totals.map(|(why, skips)| [count(skips), why.clone()]),
    );

    let mut rows = Vec::new();
    for (skipped, skips) in &summary.skips {
        let name = match skipped.object {
            Some(object) => profile.title_of(object),
            None => "several objects, or none".to_owned(),
        };
        rows.push([count(*skips), skipped.reason.clone(), name]);
    }
    section.long_table(
        SKIPPED_OBJECTS_LISTED,
        ["skipped", "reason", "object"],
        rows,
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use memprof_profile::Run;
    use memprof_trace::sample::TracepointAttempt;

    fn warns_of_undercount(open: &[Tracepoint], lost_records: u64, hint_faults: u64) -> bool {
        let mut run = Run::default();
        for &tracepoint in open {
            run.setup.tracepoints.push(TracepointAttempt {
                tracepoint,
                refusal: None,
            });
        }
        let mut profile = Profile::default();
        profile.runs.push(run);
        profile.unmatched.lost = lost_records;
        profile.complete = lost_records == 0;

        let mut summary = BalancingSummary::new(&profile);
        summary.system_wide[0].count.count = Some(hint_faults);
        let words = serde_json::to_string(&section(&profile, &summary)).unwrap();
        words.contains("may be too low")
    }

    #[test]
    fn counts_from_tracepoints_are_doubted_if_records_were_lost_even_when_all_are_zero() {
        for hint_faults in [0, 10] {
            assert!(warns_of_undercount(&Tracepoint::ALL, 1, hint_faults));
            assert!(!warns_of_undercount(&Tracepoint::ALL, 0, hint_faults));
            assert!(!warns_of_undercount(&[], 1, hint_faults));
        }
    }
}
