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

/// Threads that hand some objects' lines over fewer times than this are not using them at once.
const FEWEST_HANDOVERS: usize = 8;
/// Two threads' samples of a line are a handover if they are less than this far apart.
const HANDOVER_NS: u64 = 10_000_000;
/// A line is fought over only if this many writes were sampled. Their share says little, because a
/// thread seldom has to wait for a store, and so a timer seldom catches one.
const FEWEST_WRITES: usize = 3;
/// Other threads that make less than this share of the writes to a place only set it up or reset
/// it.
const RIVALS_SHARE: f64 = 0.1;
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
        if may_be_contended(line) {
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
        let handovers: usize = lines.iter().copied().map(count_handovers).sum();
        if handovers >= FEWEST_HANDOVERS && evidence.share() >= noticeable_share {
            // The windows of a long run are only a part of it.
            let scale = share(profile.total.samples, all_weight);
            let mut gain = time.gain_without(&lines.concat(), scale);
            gain.estimate = gain
                .estimate
                .map(|estimate| estimate * share_lost_to_handovers(&lines));
            findings.push(finding(profile, contention, lines, evidence, gain));
        }
    }
    findings
}

fn weight<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> u64 {
    saturating_sum(samples.into_iter().map(|sample| sample.weight))
}

fn count_handovers(line: LineSamples) -> usize {
    let is_handover = |pair: &&[&Sample]| {
        // Threads that share a CPU share its cache too.
        let is_same_cpu = pair[0].cpu.is_some() && pair[0].cpu == pair[1].cpu;
        pair[0].thread != pair[1].thread
            && !is_same_cpu
            && pair[1].time.since(pair[0].time) < HANDOVER_NS
    };
    line.windows(2).filter(is_handover).count()
}

fn may_be_contended(line: LineSamples) -> bool {
    line.len() as u64 >= ENOUGH_SAMPLES
        && line.iter().filter(|sample| sample.write).count() >= FEWEST_WRITES
        && count_handovers(line) >= FEWEST_HANDOVERS / 2
}

/// Each handover stalls the thread that takes the line, and about as long the one that takes it
/// back. The rest of the busiest thread's time on a line is its own work, and so is the time of
/// threads that seldom run at once.
fn share_lost_to_handovers(lines: &[LineSamples]) -> f64 {
    let mut samples = 0;
    let mut lost = 0;
    for line in lines {
        let threads: Frequencies<ThreadId> = line.iter().map(|sample| (sample.thread, 1)).collect();
        let visits = threads.total_weight() - threads.top_weight();
        samples += threads.total_weight();
        lost += (2 * visits).min(count_handovers(line) as u64);
    }
    share(lost, samples)
}

/// How many writes to one place were sampled.
#[derive(Default)]
struct WriteCounts {
    all: u64,
    by_thread: BTreeMap<ThreadId, u64>,
}

impl WriteCounts {
    fn add(&mut self, writer: ThreadId) {
        self.all += 1;
        *self.by_thread.entry(writer).or_default() += 1;
    }

    fn are_partly_by_others(&self, thread: ThreadId) -> bool {
        let own = self.by_thread.get(&thread).copied().unwrap_or(0);
        share(self.all - own, self.all) >= RIVALS_SHARE
    }
}

/// Decides whether the samples that suffer from another thread's writes to a line are mostly to the
/// very addresses that it writes.
fn shared_bytes(line: LineSamples) -> SharedBytes {
    let mut writers = WriteCounts::default();
    for write in line.iter().filter(|sample| sample.write) {
        writers.add(write.thread);
    }

    let most_writes_went_unseen = are_writes_scattered(line);
    let may_write_there = |sample: &Sample| {
        sample.write || (most_writes_went_unseen && writers.by_thread.contains_key(&sample.thread))
    };
    let mut writers_by_address: BTreeMap<Address, WriteCounts> = BTreeMap::new();
    for sample in line.iter().filter(|sample| may_write_there(sample)) {
        writers_by_address
            .entry(sample.address)
            .or_default()
            .add(sample.thread);
    }

    let mut suffering = Frequencies::default();
    for sample in line {
        let has_rivals = |writes: &WriteCounts| writes.are_partly_by_others(sample.thread);
        if writers_by_address
            .get(&sample.address)
            .is_some_and(has_rivals)
        {
            suffering.add(SharedBytes::Same, sample.weight);
        } else if has_rivals(&writers) {
            suffering.add(SharedBytes::Different, sample.weight);
        }
    }
    suffering.most_frequent().unwrap_or(SharedBytes::Different)
}

/// Tells whether most sampled writes are the only one to their address. By Good and Turing's rule,
/// most of all the writes are then to addresses at which none was sampled.
fn are_writes_scattered(line: LineSamples) -> bool {
    let writes = line.iter().filter(|sample| sample.write);
    let by_address: Frequencies<Address> = writes.map(|write| (write.address, 1)).collect();
    let all = by_address.total_weight();
    let lone = by_address.by_value().filter(|&(_, count)| count == 1);
    2 * lone.count() as u64 > all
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
