//! Describes a contended cache line: what lies in it, who uses each part, and from which code.

use crate::counting::{Frequencies, saturating_sum};
use crate::fields::{ElementPlace, FieldFinder};
use crate::traffic::LINE_BYTES;
use memprof_profile::{FrameId, ObjectIndex, Profile, Sample};
use memprof_trace::{Address, ProcessId, ThreadId};
use std::collections::BTreeMap;

/// Whether the threads that fight over a line want the same bytes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SharedBytes {
    /// They do not, which is false sharing.
    Different,
    /// They do, which is true sharing.
    Same,
}

/// A sample on a cache line.
#[derive(Clone, Copy)]
pub(super) struct LineSample<'a> {
    pub sample: &'a Sample,
    /// Its thread was waiting for the line to change.
    pub is_spin: bool,
}

/// A cache line that threads use at once, and write. Counts are estimates in a long run.
#[derive(Clone)]
pub struct ContendedLine {
    /// The process that has it.
    pub process: ProcessId,
    /// Its first address.
    pub address: Address,
    /// What its threads fight over.
    pub bytes: SharedBytes,
    /// How often two of its samples in a row were by threads on different CPUs.
    pub handovers: usize,
    /// The parts of it that were sampled, in order of their offsets.
    pub parts: Vec<LinePart>,
}

/// One sampled address in a line.
#[derive(Clone)]
pub struct LinePart {
    /// Its distance from the line's start.
    pub offset: u64,
    /// The object that it is in.
    pub object: ObjectIndex,
    /// The position in the profile's instances of the block that it is in.
    pub block: u32,
    /// Its element and field, if the object's type is known.
    pub place: Option<ElementPlace>,
    /// What each thread does there, by the line of code that does so.
    pub uses: BTreeMap<(ThreadId, Option<FrameId>), UseCounts>,
}

/// Samples by what they did.
#[derive(Clone, Copy, Default)]
pub struct UseCounts {
    /// These only read.
    pub reads: u64,
    /// These wrote.
    pub writes: u64,
    /// These were in a spin-wait.
    pub spins: u64,
    /// Of all those, these found the line modified in another core's cache, as the hardware saw.
    pub hitm: u64,
}

impl UseCounts {
    /// Returns the number of samples.
    pub fn all(self) -> u64 {
        saturating_sum([self.reads, self.writes, self.spins])
    }

    fn of(seen: LineSample) -> UseCounts {
        let sample = seen.sample;
        let count = |is_so: bool| if is_so { sample.weight } else { 0 };
        UseCounts {
            reads: count(!sample.write && !seen.is_spin),
            writes: count(sample.write),
            spins: count(seen.is_spin),
            hitm: count(sample.hardware().is_some_and(|detail| detail.hitm)),
        }
    }

    fn plus(self, other: UseCounts) -> UseCounts {
        UseCounts {
            reads: self.reads.saturating_add(other.reads),
            writes: self.writes.saturating_add(other.writes),
            spins: self.spins.saturating_add(other.spins),
            hitm: self.hitm.saturating_add(other.hitm),
        }
    }
}

impl std::iter::Sum for UseCounts {
    fn sum<I: Iterator<Item = UseCounts>>(counts: I) -> UseCounts {
        counts.fold(UseCounts::default(), UseCounts::plus)
    }
}

impl LinePart {
    /// Returns the sum of its uses.
    pub fn total(&self) -> UseCounts {
        self.uses.values().copied().sum()
    }

    /// Returns the sum of one thread's uses.
    pub fn by(&self, thread: ThreadId) -> UseCounts {
        let own = self
            .uses
            .range((thread, None)..=(thread, Some(FrameId::MAX)));
        own.map(|(_, &counts)| counts).sum()
    }

    /// Sums one sort of use by thread.
    pub fn threads(&self, count: impl Fn(UseCounts) -> u64) -> Frequencies<ThreadId> {
        let uses = self
            .uses
            .iter()
            .map(|(&(thread, _), &counts)| (thread, count(counts)));
        uses.filter(|&(_, count)| count > 0).collect()
    }

    /// Sums its uses by the line of code.
    pub fn source_lines(&self) -> Frequencies<FrameId> {
        let uses = self.uses.iter();
        uses.filter_map(|(&(_, frame), counts)| Some((frame?, counts.all())))
            .collect()
    }
}

impl ContendedLine {
    /// `samples` are all those of one line, and there is at least one.
    pub(super) fn new(
        profile: &Profile,
        samples: &[LineSample],
        bytes: SharedBytes,
        handovers: usize,
        fields: &mut FieldFinder,
    ) -> ContendedLine {
        // One address may be in several objects in turn.
        let mut parts: BTreeMap<(u64, ObjectIndex), LinePart> = BTreeMap::new();
        for &seen in samples {
            let sample = seen.sample;
            let offset = sample.address.0 % LINE_BYTES;
            let object = profile.object_of(sample);
            let part = parts.entry((offset, object)).or_insert_with(|| LinePart {
                offset,
                object,
                block: sample.instance,
                place: fields.place_of(sample),
                uses: BTreeMap::new(),
            });
            let user = (sample.thread, profile.stacks.user_frame(sample.stack));
            let counts = part.uses.entry(user).or_default();
            *counts = counts.plus(UseCounts::of(seen));
        }

        let first = samples[0].sample;
        ContendedLine {
            process: profile.instance_of(first).process,
            address: Address(first.address.0 / LINE_BYTES * LINE_BYTES),
            bytes,
            handovers,
            parts: parts.into_values().collect(),
        }
    }

    /// Returns the sum of all its uses.
    pub fn total(&self) -> UseCounts {
        self.parts.iter().map(LinePart::total).sum()
    }

    /// Returns the threads that use it, the busiest first.
    pub fn threads(&self) -> Vec<ThreadId> {
        let uses = self.parts.iter().flat_map(|part| &part.uses);
        let threads: Frequencies<ThreadId> = uses
            .map(|(&(thread, _), counts)| (thread, counts.all()))
            .collect();
        threads
            .by_frequency()
            .into_iter()
            .map(|(thread, _)| thread)
            .collect()
    }
}
