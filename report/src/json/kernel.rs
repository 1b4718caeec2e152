//! Writes the kernel's side of a run as JSON: page faults, moved pages, and NUMA balancing.

use crate::report::Report;
use crate::series::TIME_BINS;
use crate::wording;
use memprof_analysis::kernel::balancing::{BalancingSummary, EventCount, MovesForEachThread};
use memprof_analysis::kernel::faults;
use memprof_analysis::kernel::moves::PageMoves;
use memprof_profile::{Profile, SwapTotals};
use memprof_trace::balancing::Tracepoint;
use serde_json::{Map, Value, json};

/// Sums up the page faults, unless they were not recorded.
pub fn faults(report: &Report) -> Option<Value> {
    if !report.has_faults() {
        return None;
    }
    let profile = report.profile;
    let totals = profile.kernel.faults;
    let over_time = faults::over_time(profile, TIME_BINS);

    let mut latencies = Vec::new();
    for bucket in faults::latencies(profile) {
        latencies.push(json!({
            "from_ns": bucket.from_ns,
            "minor": bucket.faults.minor,
            "major": bucket.faults.major,
        }));
    }
    Some(json!({
        "minor": totals.minor,
        "major": totals.major,
        "in_system_calls": faults::include_system_calls(profile).then_some(totals.in_kernel),
        "profiler": profile.kernel.profiler_faults,
        "exact": faults::undercount(profile).is_none(),
        "over_time": {"minor": over_time.minor, "major": over_time.major},
        "latency": (!latencies.is_empty()).then_some(latencies),
    }))
}

/// Sums up the moves of one object's pages.
pub fn page_moves(moves: PageMoves) -> Value {
    let mut routes = Vec::new();
    for route in moves.routes {
        routes.push(json!({"from": route.from, "to": route.to, "moves": route.moves}));
    }
    json!({
        "moves": moves.moves,
        "returns": moves.returns,
        "back_and_forth": moves.is_back_and_forth(),
        "promotions": moves.promotions,
        "demotions": moves.demotions,
        "routes": routes,
    })
}

/// Sums up what the kernel's NUMA balancer did.
pub fn balancing(profile: &Profile, summary: &BalancingSummary) -> Value {
    let mut tracepoints = Map::new();
    for tracepoint in Tracepoint::ALL {
        let count = event_count(summary.firings(tracepoint));
        tracepoints.insert(tracepoint.name().to_owned(), count);
    }
    let mut system_wide = Map::new();
    for counter in &summary.system_wide {
        system_wide.insert(counter.name.to_owned(), event_count(&counter.count));
    }

    json!({
        "tracepoints": tracepoints,
        "swaps": summary.swaps.map(swaps),
        "migrations_per_task": summary.thread_moves.map(thread_moves),
        "skipped": skips(profile, summary),
        "migrated": page_migrations(profile),
        "system_wide": system_wide,
    })
}

fn event_count(events: &EventCount) -> Value {
    let reason = events.reason.as_ref().map(wording::balancing::reason);
    json!({"count": events.count, "reason": reason})
}

fn swaps(swaps: SwapTotals) -> Value {
    json!({
        "within_node": swaps.within_node,
        "across_nodes": swaps.across_nodes,
        "within_group": swaps.within_group,
    })
}

fn thread_moves(moves: MovesForEachThread) -> Value {
    json!({
        "tasks": moves.threads,
        "mean": moves.mean,
        "standard_deviation": moves.standard_deviation,
        "max": moves.max,
    })
}

fn skips(profile: &Profile, summary: &BalancingSummary) -> Vec<Value> {
    let mut list = Vec::new();
    for (skipped, count) in &summary.skips {
        let id = skipped.object.map(|index| profile.objects[index].id_text());
        list.push(json!({"reason": skipped.reason, "object": id, "count": count}));
    }
    list
}

fn page_migrations(profile: &Profile) -> Vec<Value> {
    let mut list = Vec::new();
    for (reason, migrated) in &profile.kernel.balancing.migrations {
        list.push(json!({
            "reason": reason,
            "pages": migrated.pages,
            "failed_pages": migrated.failed_pages,
        }));
    }
    list
}
