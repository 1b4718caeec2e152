//! Words a finding in brief, for the first screen: what is wrong, where, and what would change.

use super::verdict::NOTABLE_RELIEF;
use crate::report::Report;
use crate::units::{self, percent};
use memprof_analysis::diagnosis::{
    ContendedLines, Finding, FindingDetail, Pattern, Promise, Topic, accessing_lines,
};
use memprof_profile::{FrameId, ObjectIndex, Profile};
use serde::Serialize;

/// A title names at most this many objects.
const OBJECTS_NAMED: usize = 3;
/// It stops naming them once the names have this many characters.
const ROOM_FOR_NAMES: usize = 40;

/// Names a finding's objects, and says what is wrong with them.
pub fn title(profile: &Profile, finding: &Finding) -> String {
    match finding.detail {
        FindingDetail::OverloadedNode { node, .. } => {
            format!("Node {node}: {}", meaning(finding.topic()))
        }
        _ => format!(
            "{}: {}",
            subject(profile, &finding.objects),
            meaning(finding.topic())
        ),
    }
}

fn subject(profile: &Profile, objects: &[ObjectIndex]) -> String {
    let mut names: Vec<String> = Vec::new();
    for &object in objects {
        let characters: usize = names.iter().map(String::len).sum();
        if names.len() == OBJECTS_NAMED || characters >= ROOM_FOR_NAMES {
            break;
        }
        let name = profile.short_name_of(object);
        if !names.contains(&name) {
            names.push(name);
        }
    }
    match objects.len() - names.len() {
        0 => units::listed(&names, OBJECTS_NAMED),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

/// Says what a kind of finding or a pattern means.
pub fn meaning(topic: Topic) -> &'static str {
    match topic {
        Topic::Placement(pattern) => match pattern {
            Pattern::Local => "well placed, or no other placement would gain enough",
            Pattern::RemoteAfterAllocation => "used from one node, and placed on another",
            Pattern::Alternating => "used by several nodes in turn",
            Pattern::ConcurrentReadMostly => "read by several nodes at once",
            Pattern::ConcurrentReadWrite => "read and written by several nodes at once",
            Pattern::Partitioned => "split among threads, but not placed with them",
            Pattern::SlowTier => "hot, but in slow memory",
            Pattern::InsufficientData => "too few samples to tell how it is used",
        },
        Topic::OverloadedNode => "its memory serves far more than its share",
        Topic::FalseSharing => "threads fight over cache lines, for different bytes",
        Topic::TrueSharing => "threads fight over the same bytes",
        Topic::SparseUse => "the hot loops use little of each element",
        Topic::Reallocated => "freed and faulted in again and again",
        Topic::Cold => "large, but hardly used",
    }
}

/// The line of source to look at first.
#[derive(Clone, Copy)]
pub struct KeyLine {
    /// What the line does to the memory, such as `first touch at`.
    pub role: &'static str,
    /// The line itself.
    pub frame: FrameId,
}

/// Returns the line that causes a finding's problem. If the user cannot edit that, as when it is in
/// a library, this is the next most telling one.
pub fn key_line(report: &Report, finding: &Finding) -> Option<KeyLine> {
    let line = |role, frame: Option<FrameId>| {
        Some(KeyLine {
            role,
            frame: frame?,
        })
    };
    let first_touch = line("first touch at", finding.first_touched_at.first().copied());
    let allocation = line("allocated at", finding.allocated_at.first().copied());
    let access = finding.objects.first().and_then(|&object| {
        let lines = accessing_lines(report.profile, report.analysis.samples_of(object));
        line("used at", lines.most_frequent())
    });
    let write = |lines| line("written at", writing_line(lines));

    let candidates = match &finding.detail {
        // A layout is changed where the memory is made, and a shared value where it is written.
        FindingDetail::FalseSharing(lines) => [allocation, write(lines), access],
        FindingDetail::TrueSharing(lines) => [write(lines), allocation, access],
        FindingDetail::SparseUse(_) => [access, allocation, first_touch],
        FindingDetail::Placement(_) => [first_touch, allocation, access],
        _ => [allocation, first_touch, access],
    };
    let can_be_edited = |line: &KeyLine| {
        let frame = report.profile.stacks.frame(line.frame);
        frame.source.line.is_some() && frame.is_the_users() && !frame.is_in_package
    };
    let mut known = candidates.into_iter().flatten();
    known.clone().find(can_be_edited).or(known.next())
}

fn writing_line(lines: &ContendedLines) -> Option<FrameId> {
    let uses = lines.busiest.parts.iter().flat_map(|part| &part.uses);
    let (&(_, frame), _) = uses.max_by_key(|(_, counts)| counts.writes)?;
    frame
}

/// What a finding's fix is predicted to change.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Change {
    /// What is measured, such as `Not local`.
    pub measure: &'static str,
    /// Its value as things are.
    pub before: Amount,
    /// Its predicted value, unless there is no advice.
    pub after: Option<Amount>,
}

/// A value in words, and as the length of a bar.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Amount {
    /// The value with its unit.
    pub text: String,
    /// The share of a whole bar that stands for it.
    pub share: f64,
}

impl Amount {
    fn of_share(share: f64) -> Amount {
        Amount {
            text: percent(share),
            share,
        }
    }

    fn of_bytes(bytes: u64, whole: u64) -> Amount {
        Amount {
            text: units::bytes(bytes),
            share: units::share(bytes, whole),
        }
    }
}

/// Returns the figure that shows a finding best, before and after its fix.
pub fn change(profile: &Profile, finding: &Finding) -> Change {
    let shares =
        |measure, before, after| (measure, Amount::of_share(before), Amount::of_share(after));
    let evidence = finding.evidence.share();
    let (measure, before, after) = match (&finding.detail, &finding.promise) {
        (_, Some(promise)) if only_spreads(promise) && !finding.advice.is_empty() => shares(
            "Served by the busiest node",
            promise.busiest_before,
            promise.busiest_after,
        ),
        (_, Some(promise)) => shares(
            "Not local",
            promise.non_local_before,
            promise.non_local_after,
        ),
        (FindingDetail::FalseSharing(_) | FindingDetail::TrueSharing(_), None) => {
            shares("Samples on contended lines", evidence, 0.0)
        }
        (&FindingDetail::Reallocated { kernel_share }, None) => {
            let saved = finding.gain.and_then(|gain| gain.estimate).unwrap_or(0.0);
            // The run gets shorter by what the kernel saves.
            let left = (kernel_share - saved).max(0.0) / (1.0 - saved).max(f64::EPSILON);
            shares("CPU time in the kernel", kernel_share, left)
        }
        (FindingDetail::SparseUse(sparse), None) => {
            let element = profile.type_of(finding.objects[0]);
            let size = element.map_or(0, |element| element.size);
            (
                "Bytes from one element to the next",
                Amount::of_bytes(size, size),
                Amount::of_bytes(sparse.used_bytes, size),
            )
        }
        (&FindingDetail::Cold { bytes }, None) => (
            "In DRAM",
            Amount::of_bytes(bytes, bytes),
            Amount::of_bytes(0, bytes),
        ),
        (FindingDetail::OverloadedNode { .. }, None) => {
            shares("Served by that node", evidence, evidence)
        }
        (FindingDetail::Placement(_), None) => shares("Not local", evidence, evidence),
    };
    Change {
        measure,
        before,
        after: (!finding.advice.is_empty()).then_some(after),
    }
}

/// Tells whether a fix takes load off a node, and brings hardly any memory nearer.
fn only_spreads(promise: &Promise) -> bool {
    promise.non_local_before - promise.non_local_after < NOTABLE_RELIEF
        && promise.busiest_before - promise.busiest_after >= NOTABLE_RELIEF
}
