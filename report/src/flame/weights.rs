//! Lists what a flame graph is made of: call stacks, each with its amount of the graph's metric.

use super::metric::Metric;
use crate::Report;
use memprof_profile::{Allocated, ObjectIndex, ObjectKind, Profile, Tally};
use memprof_trace::StackId;

/// An amount of a metric at one call stack. A list may have the same stack many times.
#[derive(Clone, Copy)]
pub struct WeightedStack {
    /// The stack that the amount belongs to.
    pub stack: StackId,
    /// An object to draw on top of the stack, as if it were one more frame.
    pub object: Option<ObjectIndex>,
    /// The amount, in the metric's unit.
    pub weight: u64,
}

/// The list is produced on demand, because it can have an entry for each of a million objects.
pub type WeightedStacks<'a> = Box<dyn Iterator<Item = WeightedStack> + 'a>;

/// Returns the stacks that have any of a metric.
pub fn weighted_stacks<'a>(report: &'a Report, metric: Metric) -> WeightedStacks<'a> {
    let all = match metric {
        Metric::Accesses => samples_of_objects(report, |tally| tally.samples),
        Metric::Remote => samples_of_objects(report, |tally| tally.places.non_local()),
        Metric::RemoteByAccess => non_local_accesses(report.profile),
        Metric::Faults => faults(report.profile),
        Metric::Allocated => heap_bytes(report, |allocated| allocated.bytes),
        Metric::Peak => heap_bytes(report, |allocated| allocated.peak_bytes),
        Metric::Unfreed => heap_bytes(report, |allocated| allocated.unfreed_bytes),
    };
    Box::new(all.filter(|entry| entry.weight > 0))
}

fn samples_of_objects<'a>(report: &'a Report, count: fn(&Tally) -> u64) -> WeightedStacks<'a> {
    Box::new(report.ranking.iter().map(move |&index| {
        let object = &report.profile.objects[index];
        WeightedStack {
            stack: object.stack,
            object: Some(index),
            weight: count(object.tally()),
        }
    }))
}

/// A long run keeps only some samples, so each counts for the number that it stands for.
fn non_local_accesses(profile: &Profile) -> WeightedStacks<'_> {
    let samples = profile.samples.iter();
    let non_local = samples.filter(|sample| sample.locality.is_non_local());
    Box::new(non_local.map(|sample| WeightedStack {
        stack: sample.stack,
        object: Some(profile.object_of(sample)),
        weight: sample.weight,
    }))
}

fn faults(profile: &Profile) -> WeightedStacks<'_> {
    let fault_stacks = profile.kernel.fault_stacks.iter();
    Box::new(fault_stacks.map(|fault| WeightedStack {
        stack: fault.stack,
        object: fault.object,
        weight: fault.faults,
    }))
}

fn heap_bytes<'a>(report: &'a Report, bytes: fn(Allocated) -> u64) -> WeightedStacks<'a> {
    let objects = &report.profile.objects;
    let ranked = report.ranking.iter().map(|&index| &objects[index]);
    let on_heap = ranked.filter(|object| object.kind == ObjectKind::Heap);
    Box::new(on_heap.map(move |object| WeightedStack {
        stack: object.stack,
        object: None,
        weight: object.allocated.map_or(0, bytes),
    }))
}
