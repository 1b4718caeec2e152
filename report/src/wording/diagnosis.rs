//! Words what is said of a diagnosis as a whole: its heading, what a prediction assumes, and why
//! there are no findings.
//!
//! A *prediction* imagines the run on more nodes than it had, and a thread's *seat* is the imagined
//! node that it is given.

use super::findings;
use crate::report::Report;
use crate::units;
use memprof_analysis::diagnosis::{
    Assumption, Diagnosis, HugePageSetting, SeatingRule, WhyNoFindings,
};
use memprof_profile::Profile;
use memprof_trace::NodeId;

/// An assumption describes this many of the imagined nodes.
const NODES_DESCRIBED: usize = 4;
/// An assumption names this many of the threads on each node.
const THREADS_NAMED: usize = 4;
/// An assumption mentions a kind of guess if that covers this share of the samples.
const NOTABLE_GUESSED_SHARE: f64 = 0.1;

/// Returns the heading that goes above a diagnosis's findings.
pub fn heading(diagnosis: &Diagnosis) -> String {
    if diagnosis.is_predicted() {
        format!("Predicted for {} nodes, not measured", diagnosis.nodes)
    } else {
        "Findings".to_owned()
    }
}

/// Says why there are no findings.
pub fn no_findings(report: &Report, why: WhyNoFindings) -> String {
    let text = match why {
        WhyNoFindings::PageNodesUnknown => {
            "The nodes of most sampled pages are not known, so placement cannot be judged."
        }
        WhyNoFindings::TooFewSamples { .. } if report.is_filtered() => {
            "Too few samples pass the filters to judge placement; check their names and times, \
             or leave them out."
        }
        WhyNoFindings::TooFewSamples { times_longer } => {
            let longer = times_longer.map_or("longer".to_owned(), |times| {
                format!("about {times} times as long")
            });
            return format!(
                "There are too few samples to judge placement: run for {longer}, or raise the rate \
                 with -F."
            );
        }
        WhyNoFindings::CpusUnknown => {
            "Some objects are not local, but too few samples say which CPU they came from to \
             name a pattern; pass --sample-cpu to perf."
        }
        WhyNoFindings::OneNode => {
            "Nothing to fix: this machine has one node, so every access was local."
        }
        WhyNoFindings::WellPlaced if !report.analysis.measured.findings.is_empty() => {
            "No other object is reached from the wrong node or tier often enough to matter."
        }
        WhyNoFindings::WellPlaced => {
            "Nothing to fix: no object is reached from the wrong node or tier often enough to \
             matter."
        }
    };
    text.to_owned()
}

/// Says which objects have too few samples to be judged, if they might matter.
pub fn shortage_of(profile: &Profile, diagnosis: &Diagnosis) -> Option<String> {
    Some(findings::shortage(
        profile,
        diagnosis,
        diagnosis.shortage.as_ref()?,
    ))
}

/// Says what a diagnosis assumes, if it is a prediction.
pub fn assumption_of(profile: &Profile, diagnosis: &Diagnosis) -> Option<String> {
    Some(assumption(profile, diagnosis.assumption.as_ref()?))
}

/// Says where a prediction imagines the threads and the pages to be.
pub fn assumption(profile: &Profile, assumption: &Assumption) -> String {
    let rule = match assumption.rule {
        SeatingRule::ByCreation => "in order of creation",
        SeatingRule::ByPinnedCpus => "by the CPUs that they were pinned to",
        SeatingRule::Mixed => "by their CPUs if they were pinned, and else in order of creation",
    };
    let mut text = format!(
        "Threads are dealt onto {} imagined nodes {rule}: {}. Each page is assumed to lie with \
         the thread that touched it first.",
        assumption.machine.nodes,
        threads_on_nodes(profile, assumption)
    );
    text += match assumption.machine.huge_pages {
        HugePageSetting::AsRecorded => {
            " Pages have the sizes that they had here (see --huge-pages)."
        }
        HugePageSetting::Always => " All anonymous memory is taken to be in huge pages.",
        HugePageSetting::Never => " All memory is taken to be in small pages.",
    };
    let guesses = assumption.guesses;
    if guesses.cached_file_share >= NOTABLE_GUESSED_SHARE {
        text += " A file that was in the page cache already is taken to lie on one node.";
    }
    if guesses.inferred_share >= NOTABLE_GUESSED_SHARE {
        text += &format!(
            " For {} of samples no page fault was seen, so the first touch is inferred: from \
             early samples, or else taken to be the allocating or the main thread's.",
            units::percent(guesses.inferred_share)
        );
    }
    text
}

fn threads_on_nodes(profile: &Profile, assumption: &Assumption) -> String {
    let mut descriptions = Vec::new();
    for node in (0..assumption.machine.nodes).map(NodeId) {
        let mut tids = Vec::new();
        for (&thread, &seat) in &assumption.seats {
            if seat == node {
                tids.push(profile.thread(thread).tid.to_string());
            }
        }
        // A thread keeps its id across an exec.
        tids.dedup();
        if !tids.is_empty() {
            descriptions.push(format!(
                "{} on node {node}",
                units::listed(&tids, THREADS_NAMED)
            ));
        }
    }

    if descriptions.is_empty() {
        return "none was sampled".to_owned();
    }
    if let Some(more @ 1..) = descriptions.len().checked_sub(NODES_DESCRIBED) {
        descriptions.truncate(NODES_DESCRIBED);
        descriptions.push(format!(
            "and others on {}",
            units::counted(more, "more node")
        ));
    }
    descriptions.join("; ")
}
