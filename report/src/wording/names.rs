//! The short names of patterns, findings, nodes and code. Scripts match on the names of patterns
//! and findings, so those must never change.

use crate::units;
use memprof_analysis::diagnosis::{Cause, Pattern, PhaseKind, PhaseName, Topic, Verdict};
use memprof_profile::{Frame, Profile, Thread};
use memprof_trace::NodeId;

/// A list of nodes names at most this many.
const NODES_NAMED: usize = 8;

/// Returns the name of a pattern of use.
pub fn pattern(pattern: Pattern) -> &'static str {
    match pattern {
        Pattern::Local => "local",
        Pattern::RemoteAfterAllocation => "remote-after-allocation",
        Pattern::Alternating => "alternating",
        Pattern::ConcurrentReadMostly => "concurrent-read-mostly",
        Pattern::ConcurrentReadWrite => "concurrent-read-write",
        Pattern::Partitioned => "partitioned",
        Pattern::SlowTier => "slow-tier",
        Pattern::InsufficientData => "insufficient-data",
    }
}

/// Returns the name of a kind of finding.
pub fn topic(topic: Topic) -> &'static str {
    match topic {
        Topic::Placement(found) => pattern(found),
        Topic::OverloadedNode => "overloaded-node",
        Topic::FalseSharing => "false-sharing",
        Topic::TrueSharing => "true-sharing",
        Topic::SparseUse => "sparse-use",
        Topic::Reallocated => "reallocated",
        Topic::Cold => "cold",
    }
}

/// Returns the name of what placed some pages.
pub fn cause(cause: Cause) -> &'static str {
    match cause {
        Cause::FirstTouch => "first-touch",
        Cause::Recycled => "recycled",
        Cause::HugePage => "huge-page",
        Cause::Balancer => "balancer",
        Cause::Policy => "policy",
        Cause::Cpuset => "cpuset",
        Cause::PageCache => "page-cache",
        Cause::NodeFull => "node-full",
        Cause::Unknown => "unknown",
    }
}

/// Names a phase by how its threads work, and by its function or the name that the program gave it.
pub fn phase(profile: &Profile, phase: &PhaseName) -> String {
    let mut text = String::from(match phase.kind {
        PhaseKind::SetUp => "the set-up",
        PhaseKind::Serial => "the serial work",
        PhaseKind::Parallel => "the parallel work",
        PhaseKind::OpenMpRegion => "the OpenMP region",
    });
    if let Some(given) = &phase.given {
        text += &format!(" of \"{given}\"");
    }
    if let Some(line) = phase.line {
        text += " in ";
        text += &profile.stacks.frame(line).label();
    }
    text
}

/// Says that an object lives in a cache, and how surely. Returns `None` if it does not.
pub fn residency(verdict: &Verdict) -> Option<&'static str> {
    if verdict.is_assumed_cached() {
        Some("likely cached")
    } else if verdict.cache_resident {
        Some("cache-resident")
    } else {
        None
    }
}

/// Returns `node 1` or `nodes 0 and 1`. An empty list stands for a node that is not known.
pub fn nodes(nodes: &[NodeId]) -> String {
    let numbers: Vec<String> = nodes.iter().map(NodeId::to_string).collect();
    match &numbers[..] {
        [] => "another node".to_owned(),
        [only] => format!("node {only}"),
        _ => format!("nodes {}", units::listed(&numbers, NODES_NAMED)),
    }
}

/// Returns a thread's tid and name.
pub fn thread(thread: &Thread) -> String {
    format!("{} {}", thread.tid, thread.name)
}

/// Returns a frame's function and place, and then its line of source if that is known.
pub fn line_of_source(frame: &Frame) -> String {
    match &frame.source.text {
        Some(text) => format!("{}: {text}", frame.label()),
        None => frame.label(),
    }
}

/// Returns the word for what a profile's shares, levels and latencies are of.
pub fn measured_accesses(profile: &Profile) -> &'static str {
    if profile.total.hardware.is_none() && profile.unmatched.hardware.is_none() {
        "samples"
    } else if profile.total.is_of_stores() {
        "stores"
    } else {
        "loads"
    }
}
