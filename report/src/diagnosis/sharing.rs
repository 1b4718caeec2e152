//! Cache lines that several threads fight over: for different bytes (false sharing), or for the same ones.

use super::ENOUGH_SAMPLES;
use super::finding::{Evidence, Finding, Topic, subject};
use crate::tally::by_frequency;
use crate::units::{self, share};
use memprof_profile::{ObjectIndex, ObjectKind, Profile, Sample};
use memprof_trace::ProcessId;
use std::collections::{BTreeMap, BTreeSet, HashMap};

const LINE_BYTES: u64 = 64;
/// Threads that hand a line over fewer times than this are not using it at once.
const HANDOVERS: usize = 8;
const HANDOVER_NS: u64 = 10_000_000;
const NOTICEABLE_FALSE: f64 = 0.01;
/// Every lock is truly shared, so this is worth a word only if it is hot.
const NOTICEABLE_TRUE: f64 = 0.1;

pub fn find(profile: &Profile) -> Vec<Finding> {
    let mut lines: HashMap<(ProcessId, u64), Vec<&Sample>> = HashMap::new();
    for sample in profile.samples.iter().filter(|sample| {
        sample.is_exact
            && profile.objects[profile.instance_of(sample).object].kind != ObjectKind::Allocator
    }) {
        lines
            .entry((
                profile.instance_of(sample).process,
                sample.address.0 / LINE_BYTES,
            ))
            .or_default()
            .push(sample);
    }
    let mut groups: BTreeMap<(bool, Vec<ObjectIndex>), Vec<Vec<&Sample>>> = BTreeMap::new();
    for line in lines.into_values().filter(|line| is_contended(line)) {
        let objects: BTreeSet<_> = line
            .iter()
            .map(|sample| profile.instance_of(sample).object)
            .collect();
        groups
            .entry((has_common_bytes(&line), objects.into_iter().collect()))
            .or_default()
            .push(line);
    }
    let mut findings: Vec<_> = groups
        .into_iter()
        .filter_map(|((is_true, objects), lines)| of_group(profile, is_true, objects, lines))
        .collect();
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.evidence.part));
    findings
}

fn is_contended(line: &[&Sample]) -> bool {
    let handovers = line.windows(2).filter(|pair| {
        pair[0].thread != pair[1].thread && pair[1].time.since(pair[0].time) < HANDOVER_NS
    });
    let writes = line.iter().filter(|sample| sample.write).count();
    line.len() as u64 >= ENOUGH_SAMPLES
        && handovers.count() >= HANDOVERS
        && writes * 20 >= line.len()
}

/// Whether much of the traffic is to addresses that are written and that more than one thread uses.
fn has_common_bytes(line: &[&Sample]) -> bool {
    let mut by_address = line.to_vec();
    by_address.sort_by_key(|sample| sample.address);
    let shared = |same: &[&Sample]| match &by_frequency(same.iter().map(|sample| sample.thread))[..]
    {
        [_, others @ ..] if same.iter().any(|sample| sample.write) => {
            others.iter().map(|(_, count)| count).sum()
        }
        _ => 0,
    };
    share(
        by_address
            .chunk_by(|left, right| left.address == right.address)
            .map(shared)
            .sum(),
        line.len() as u64,
    ) > 0.1
}

fn of_group(
    profile: &Profile,
    is_true: bool,
    objects: Vec<ObjectIndex>,
    mut lines: Vec<Vec<&Sample>>,
) -> Option<Finding> {
    lines.sort_by_key(|line| std::cmp::Reverse((line.len(), line[0].address)));
    let part = lines.iter().map(|line| line.len() as u64).sum();
    let evidence = Evidence {
        meaning: "samples were on the contended lines",
        part,
        samples: profile.samples.len() as u64,
    };
    if evidence.share()
        < if is_true {
            NOTICEABLE_TRUE
        } else {
            NOTICEABLE_FALSE
        }
    {
        return None;
    }
    let topic = if is_true {
        Topic::TrueSharing
    } else {
        Topic::FalseSharing
    };
    let mut finding = Finding::new(
        profile,
        topic,
        objects,
        evidence,
        lines.iter().flatten().copied(),
    );
    let ((subject, is_plural), count) = (
        subject(profile, &finding.objects),
        units::counted(lines.len(), "cache line"),
    );
    let (has, bytes) = (
        if is_plural { "have" } else { "has" },
        if is_true {
            "the same bytes"
        } else {
            "different bytes"
        },
    );
    let address = lines[0][0].address.0 / LINE_BYTES * LINE_BYTES;
    finding.text = format!(
        "{subject} {has} {count} in which threads use {bytes} at once, and write. In the line at {address:#x}, {}.",
        uses(profile, &lines[0])
    );
    if is_true {
        finding.text += " Padding cannot help with that: keep a value for each thread, and combine them less often.";
    } else {
        finding.advise(
            "pad",
            "Give each thread's data a line of its own: align it to 64 bytes (alignas(64)), or work on a local copy.",
        );
    }
    Some(finding)
}

fn uses(profile: &Profile, line: &[&Sample]) -> String {
    let describe = |(thread, _)| {
        let own = line.iter().filter(|sample| sample.thread == thread);
        let (offset, write, stack) = crate::tally::most_frequent(own.map(|sample| {
            (
                sample.address.0 % LINE_BYTES,
                sample.write,
                profile.stacks.user_frame(sample.stack),
            )
        }))?;
        let place = stack
            .map(|frame| format!(" in {}", profile.stacks.frame(frame).label()))
            .unwrap_or_default();
        Some(format!(
            "thread {} {} offset {offset}{place}",
            profile.threads[memprof_trace::ThreadId::index(thread)].tid,
            if write { "writes" } else { "reads" }
        ))
    };
    units::listed(
        &by_frequency(line.iter().map(|sample| sample.thread))
            .into_iter()
            .filter_map(describe)
            .collect::<Vec<_>>(),
        4,
    )
}
