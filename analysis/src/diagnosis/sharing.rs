//! Finds cache lines that several threads fight over: for different bytes, which is *false
//! sharing*, or for the same bytes, which is *true sharing*.
//!
//! A fight shows only in samples that are neighbours in time, so this goes by the profile's
//! windows, which are stretches of time that were kept whole.
//!
//! A sample's `weight` is how many of the run's samples it stands for.

use super::advice::Advice;
use super::cache_lines::{ContendedLine, LineSample, SharedBytes};
use super::finding::{Conclusion, ContendedLines, Finding, FindingDetail};
use super::gain::RunTime;
use super::padding::padding_for;
use crate::counting::{ENOUGH_SAMPLES, Frequencies, Proportion, saturating_sum, share};
use crate::fields::{ElementPlace, FieldFinder};
use crate::traffic::LINE_BYTES;
use memprof_profile::{ObjectIndex, ObjectKind, Profile, Sample, is_parallel_runtime};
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
type LineSamples<'a> = &'a [LineSample<'a>];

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

/// The lines that threads fight over.
pub struct Contended {
    /// All of them, the busiest first.
    pub lines: Vec<ContendedLine>,
    /// One for each set of objects whose lines have enough samples to matter.
    pub findings: Vec<Finding>,
}

/// Finds the contended lines.
pub fn find_contended_lines(profile: &Profile, time: &RunTime) -> Contended {
    let samples = samples_by_line(profile);
    let line_of = |seen: &LineSample| CacheLine::of(profile, seen.sample);
    let mut fields = FieldFinder::new(profile);
    let mut groups: BTreeMap<Contention, LineGroup> = BTreeMap::new();
    for line in samples.chunk_by(|left, right| line_of(left) == line_of(right)) {
        if may_be_contended(line) {
            let bytes = shared_bytes(line, &mut fields);
            let objects = line
                .iter()
                .map(|seen| profile.object_of(seen.sample))
                .collect();
            let group = groups.entry(Contention { bytes, objects }).or_default();
            let handovers = count_handovers(line);
            let described = ContendedLine::new(profile, line, bytes, handovers, &mut fields);
            group.samples.push(line);
            group.lines.push(described);
        }
    }

    let mut contended = Contended {
        lines: Vec::new(),
        findings: Vec::new(),
    };
    for (contention, group) in groups {
        let handovers: usize = group.lines.iter().map(|line| line.handovers).sum();
        if handovers >= FEWEST_HANDOVERS {
            contended
                .findings
                .extend(finding(profile, time, contention, &group));
            contended.lines.extend(group.lines);
        }
    }
    contended
        .lines
        .sort_by_cached_key(|line| Reverse(line.total().all()));
    contended
}

/// The lines of one [`Contention`].
#[derive(Default)]
struct LineGroup<'a> {
    lines: Vec<ContendedLine>,
    samples: Vec<LineSamples<'a>>,
}

/// Returns the samples that can show a fight, sorted by line and then by time.
fn samples_by_line(profile: &Profile) -> Vec<LineSample<'_>> {
    let accesses = profile.windows().iter().map(|sample| (sample, false));
    let spins = profile
        .spins
        .iter()
        .filter(|spin| !is_at_barrier(profile, spin));
    let mut samples = Vec::new();
    for (sample, is_spin) in accesses.chain(spins.map(|spin| (spin, true))) {
        // A gather or scatter is not exact: its address is only the array's base. `Allocator`
        // memory is in none of the program's live blocks.
        let kind = profile.objects[profile.object_of(sample)].kind;
        if sample.is_exact && kind != ObjectKind::Allocator {
            samples.push(LineSample { sample, is_spin });
        }
    }
    samples.sort_by_cached_key(|seen| (CacheLine::of(profile, seen.sample), seen.sample.time));
    samples
}

/// A runtime that spins on memory of its own is waiting for work, which no layout would change.
fn is_at_barrier(profile: &Profile, spin: &Sample) -> bool {
    let is_in_runtime = |stack| {
        let innermost = profile.stacks.frames(stack).next();
        innermost.is_some_and(|frame| is_parallel_runtime(&frame.module))
    };
    let object = &profile.objects[profile.object_of(spin)];
    let is_programs = match object.kind {
        ObjectKind::Heap => !is_in_runtime(object.stack),
        _ => object.variable().is_some(),
    };
    is_in_runtime(spin.stack) && !is_programs
}

/// Returns how many samples these stand for.
pub(super) fn weight<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> u64 {
    saturating_sum(samples.into_iter().map(|sample| sample.weight))
}

fn samples_of<'a>(line: LineSamples<'a>) -> impl Iterator<Item = &'a Sample> {
    line.iter().map(|seen| seen.sample)
}

fn count_handovers(line: LineSamples) -> usize {
    let is_handover = |pair: &&[LineSample]| {
        let earlier = pair[0].sample;
        let later = pair[1].sample;
        // Threads that share a CPU share its cache too.
        let is_same_cpu = earlier.cpu.is_some() && earlier.cpu == later.cpu;
        earlier.thread != later.thread
            && !is_same_cpu
            && later.time.since(earlier.time) < HANDOVER_NS
    };
    line.windows(2).filter(is_handover).count()
}

fn may_be_contended(line: LineSamples) -> bool {
    line.len() as u64 >= ENOUGH_SAMPLES
        && samples_of(line).filter(|sample| sample.write).count() >= FEWEST_WRITES
        && count_handovers(line) >= FEWEST_HANDOVERS / 2
}

/// Each handover stalls the thread that takes the line, and about as long the one that takes it
/// back. The rest of the busiest thread's time on a line is its own work, and so is the time of
/// threads that seldom run at once.
fn share_lost_to_handovers(lines: &[LineSamples]) -> f64 {
    let mut samples = 0;
    let mut lost = 0;
    for line in lines {
        let threads: Frequencies<ThreadId> =
            samples_of(line).map(|sample| (sample.thread, 1)).collect();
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
/// very addresses that it writes, or to the rest of a field that has such an address.
fn shared_bytes(line: LineSamples, fields: &mut FieldFinder) -> SharedBytes {
    let mut writers = WriteCounts::default();
    for write in samples_of(line).filter(|sample| sample.write) {
        writers.add(write.thread);
    }

    let most_writes_went_unseen = are_writes_scattered(line);
    let may_write_there = |sample: &Sample| {
        sample.write || (most_writes_went_unseen && writers.by_thread.contains_key(&sample.thread))
    };
    let mut writers_by_address: BTreeMap<Address, WriteCounts> = BTreeMap::new();
    for sample in samples_of(line).filter(|sample| may_write_there(sample)) {
        writers_by_address
            .entry(sample.address)
            .or_default()
            .add(sample.thread);
    }

    let is_on_rivals_write = |sample: &Sample| {
        let writes = writers_by_address.get(&sample.address);
        writes.is_some_and(|writes| writes.are_partly_by_others(sample.thread))
    };
    let mut whole_field = |sample: &Sample| {
        let place = fields.place_of(sample).filter(ElementPlace::is_one_thing)?;
        Some((sample.instance, place))
    };
    let rival_writes = samples_of(line).filter(|sample| sample.write && is_on_rivals_write(sample));
    let shared_fields: BTreeSet<_> = rival_writes.filter_map(&mut whole_field).collect();

    let mut suffering = Frequencies::default();
    for sample in samples_of(line) {
        let is_in_shared_field =
            whole_field(sample).is_some_and(|field| shared_fields.contains(&field));
        if is_on_rivals_write(sample) || is_in_shared_field {
            suffering.add(SharedBytes::Same, sample.weight);
        } else if writers.are_partly_by_others(sample.thread) {
            suffering.add(SharedBytes::Different, sample.weight);
        }
    }
    suffering.most_frequent().unwrap_or(SharedBytes::Different)
}

/// Tells whether most sampled writes are the only one to their address. By Good and Turing's rule,
/// most of all the writes are then to addresses at which none was sampled.
fn are_writes_scattered(line: LineSamples) -> bool {
    let writes = samples_of(line).filter(|sample| sample.write);
    let by_address: Frequencies<Address> = writes.map(|write| (write.address, 1)).collect();
    let all = by_address.total_weight();
    let lone = by_address.by_value().filter(|&(_, count)| count == 1);
    2 * lone.count() as u64 > all
}

/// Returns `None` if the lines have too small a share of the samples to matter.
fn finding(
    profile: &Profile,
    time: &RunTime,
    contention: Contention,
    group: &LineGroup,
) -> Option<Finding> {
    let on_lines = group.samples.concat();
    let spins: Vec<&Sample> = on_lines
        .iter()
        .filter(|seen| seen.is_spin)
        .map(|seen| seen.sample)
        .collect();
    let samples: Vec<&Sample> = on_lines.iter().map(|seen| seen.sample).collect();
    let accesses_weight = weight(profile.windows());
    let evidence = Proportion {
        part: weight(samples.iter().copied()),
        whole: accesses_weight.saturating_add(weight(spins.iter().copied())),
        observed: (profile.windows().len() + spins.len()) as u64,
    };
    let noticeable_share = match contention.bytes {
        SharedBytes::Different => NOTICEABLE_FALSE_SHARING,
        SharedBytes::Same => NOTICEABLE_TRUE_SHARING,
    };
    if evidence.share() < noticeable_share {
        return None;
    }

    // The windows of a long run are only a part of it.
    let scale = share(profile.total.samples, accesses_weight);
    let mut gain = time.gain_without(&samples, scale);
    let lost_share = share_lost_to_handovers(&group.samples);
    gain.estimate = gain.estimate.map(|estimate| estimate * lost_share);

    let lines = group.lines.iter();
    let busiest = lines.max_by_key(|line| (line.total().all(), line.address))?;
    let contended = ContendedLines {
        count: group.lines.len(),
        busiest: busiest.clone(),
    };
    let mut advice = Vec::new();
    let detail = match contention.bytes {
        SharedBytes::Same => FindingDetail::TrueSharing(contended),
        SharedBytes::Different => {
            advice.push(Advice::Pad(padding_for(profile, busiest)));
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
    Some(Finding::new(profile, conclusion, samples))
}
