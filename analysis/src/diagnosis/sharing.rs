//! Finds cache lines that several threads fight over: for different bytes, which is *false
//! sharing*, or for the same bytes, which is *true sharing*.
//!
//! A fight shows only in samples that are neighbours in time, so this goes by the profile's
//! windows, which are stretches of time that were kept whole.
//!
//! A sample's `weight` is how many of the run's samples it stands for.

use super::advice::Advice;
use super::finding::{Conclusion, ContendedLines, Finding, FindingDetail, LineUse};
use super::gain::{Gain, RunTime};
use crate::counting::{ENOUGH_SAMPLES, Frequencies, Proportion, saturating_sum, share};
use crate::traffic::LINE_BYTES;
use memprof_profile::{ObjectIndex, ObjectKind, Profile, Sample};
use memprof_trace::{Address, ProcessId, ThreadId};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Threads that hand a line over fewer times than this are not using it at once.
const FEWEST_HANDOVERS: usize = 8;
/// Two threads' samples of a line are a handover if they are less than this far apart.
const HANDOVER_NS: u64 = 10_000_000;
/// A line is fought over only if this share of its samples are writes.
const LEAST_WRITE_SHARE: f64 = 0.05;
/// Sharing is true if more than this share of a line's samples are to another thread's bytes.
const COMMON_BYTES_SHARE: f64 = 0.1;
/// False sharing is worth a word if it has this share of all samples.
const NOTICEABLE_FALSE_SHARING: f64 = 0.01;
/// Every lock is truly shared, so true sharing is worth a word only if it has this share.
const NOTICEABLE_TRUE_SHARING: f64 = 0.1;

/// The samples of one cache line, in time order. There is at least one.
type LineSamples<'a> = &'a [&'a Sample];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SharedBytes {
    Different,
    Same,
}

/// What the lines of one finding have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Contention {
    bytes: SharedBytes,
    objects: BTreeSet<ObjectIndex>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CacheLine {
    process: ProcessId,
    start: Address,
}

impl CacheLine {
    fn of(profile: &Profile, sample: &Sample) -> CacheLine {
        CacheLine {
            process: profile.instance_of(sample).process,
            start: Address(sample.address.0 / LINE_BYTES * LINE_BYTES),
        }
    }
}

/// Returns a finding for each set of objects that has contended lines.
pub fn find_contended_lines(profile: &Profile, time: &RunTime) -> Vec<Finding> {
    let mut samples = Vec::new();
    for sample in profile.windows() {
        // A gather or scatter is not exact: its address is only the array's base. `Allocator`
        // memory is in none of the program's live blocks.
        let kind = profile.objects[profile.object_of(sample)].kind;
        if sample.is_exact && kind != ObjectKind::Allocator {
            samples.push(sample);
        }
    }
    samples.sort_by_cached_key(|sample| CacheLine::of(profile, sample));

    let mut groups: BTreeMap<Contention, Vec<LineSamples>> = BTreeMap::new();
    for line in samples
        .chunk_by(|left, right| CacheLine::of(profile, left) == CacheLine::of(profile, right))
    {
        if is_contended(line) {
            let contention = Contention {
                bytes: shared_bytes(line),
                objects: line
                    .iter()
                    .map(|sample| profile.object_of(sample))
                    .collect(),
            };
            groups.entry(contention).or_default().push(line);
        }
    }

    let all_weight = weight(profile.windows());
    let mut findings = Vec::new();
    for (contention, lines) in groups {
        let evidence = Proportion {
            part: weight(lines.iter().copied().flatten().copied()),
            whole: all_weight,
            observed: profile.windows().len() as u64,
        };
        let noticeable_share = match contention.bytes {
            SharedBytes::Different => NOTICEABLE_FALSE_SHARING,
            SharedBytes::Same => NOTICEABLE_TRUE_SHARING,
        };
        if evidence.share() >= noticeable_share {
            // The windows of a long run are only a part of it.
            let scale = share(profile.total.samples, all_weight);
            let gain = time.gain_without(&lines.concat(), scale);
            findings.push(finding(profile, contention, lines, evidence, gain));
        }
    }
    findings
}

fn weight<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> u64 {
    saturating_sum(samples.into_iter().map(|sample| sample.weight))
}

fn threads_of(samples: &[&Sample]) -> Frequencies<ThreadId> {
    samples
        .iter()
        .map(|sample| (sample.thread, sample.weight))
        .collect()
}

fn is_contended(line: LineSamples) -> bool {
    if (line.len() as u64) < ENOUGH_SAMPLES {
        return false;
    }

    let mut handovers = 0;
    for pair in line.windows(2) {
        if pair[0].thread != pair[1].thread && pair[1].time.since(pair[0].time) < HANDOVER_NS {
            handovers += 1;
        }
    }
    let writes = line.iter().copied().filter(|sample| sample.write);
    let write_share = share(weight(writes), weight(line.iter().copied()));
    handovers >= FEWEST_HANDOVERS && write_share >= LEAST_WRITE_SHARE
}

/// Decides whether much of a line's traffic is to written addresses that several threads use.
fn shared_bytes(line: LineSamples) -> SharedBytes {
    let mut by_address = line.to_vec();
    by_address.sort_by_key(|sample| sample.address);

    let mut weight_of_other_threads = 0;
    for of_address in by_address.chunk_by(|left, right| left.address == right.address) {
        if of_address.iter().any(|sample| sample.write) {
            let threads = threads_of(of_address);
            weight_of_other_threads += threads.total_weight() - threads.top_weight();
        }
    }
    if share(weight_of_other_threads, weight(by_address)) > COMMON_BYTES_SHARE {
        SharedBytes::Same
    } else {
        SharedBytes::Different
    }
}

fn finding(
    profile: &Profile,
    contention: Contention,
    mut lines: Vec<LineSamples>,
    evidence: Proportion,
    gain: Gain,
) -> Finding {
    lines.sort_by_cached_key(|line| Reverse((weight(line.iter().copied()), line[0].address)));
    let busiest = lines[0];
    let contended = ContendedLines {
        count: lines.len(),
        busiest: CacheLine::of(profile, busiest[0]).start,
        uses: usual_uses(profile, busiest),
    };

    let mut advice = Vec::new();
    let detail = match contention.bytes {
        SharedBytes::Same => FindingDetail::TrueSharing(contended),
        SharedBytes::Different => {
            advice.push(Advice::Pad);
            FindingDetail::FalseSharing(contended)
        }
    };
    let conclusion = Conclusion {
        detail,
        objects: contention.objects.into_iter().collect(),
        advice,
        evidence,
        gain: Some(gain),
    };
    Finding::new(profile, conclusion, lines.concat())
}

/// Returns what each thread mostly does in a line, the busiest thread first.
fn usual_uses(profile: &Profile, line: LineSamples) -> Vec<LineUse> {
    let mut uses_by_thread: BTreeMap<ThreadId, Frequencies<LineUse>> = BTreeMap::new();
    for sample in line {
        let line_use = LineUse {
            thread: sample.thread,
            offset: sample.address.0 % LINE_BYTES,
            is_write: sample.write,
            frame: profile.stacks.user_frame(sample.stack),
        };
        uses_by_thread
            .entry(sample.thread)
            .or_default()
            .add(line_use, sample.weight);
    }

    let mut threads: Vec<Frequencies<LineUse>> = uses_by_thread.into_values().collect();
    threads.sort_by_cached_key(|uses| Reverse(uses.total_weight()));
    threads
        .iter()
        .filter_map(Frequencies::most_frequent)
        .collect()
}
