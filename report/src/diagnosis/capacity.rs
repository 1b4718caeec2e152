//! Findings about how memory is held: given back and faulted in again at every step, or kept and hardly used.

use super::finding::{Evidence, Finding, Topic, subject};
use crate::units::{self, share};
use memprof_profile::{Allocated, Object, ObjectIndex, ObjectKind, Profile};
use memprof_trace::PAGE_SIZE;
use memprof_trace::topology::{Locality, NodeKind};
use std::collections::HashMap;

/// From this size glibc may give a freed block back to the kernel.
const RETURNED_BYTES: u64 = 128 << 10;
const MANY_FAULTS: u64 = 10_000;
const LARGE_BYTES: u64 = 32 << 20;
const COLD_SHARE: f64 = 0.005;
const ENOUGH_TO_CALL_COLD: usize = 400;

fn allocated(object: &Object) -> Option<Allocated> {
    object.allocated.filter(|allocated| {
        allocated.count > 0
            && matches!(
                object.kind,
                ObjectKind::Heap | ObjectKind::Mmap | ObjectKind::Static
            )
    })
}

fn of_objects(
    profile: &Profile,
    topic: Topic,
    objects: Vec<ObjectIndex>,
    evidence: Evidence,
) -> Finding {
    let members: std::collections::HashSet<ObjectIndex> = objects.iter().copied().collect();
    let samples: Vec<_> = profile
        .samples
        .iter()
        .filter(|sample| members.contains(&profile.instance_of(sample).object))
        .collect();
    Finding::new(profile, topic, objects, evidence, samples.into_iter())
}

pub fn reallocated(profile: &Profile) -> Option<Finding> {
    let faults_again = |&index: &ObjectIndex| {
        let object = &profile.objects[index];
        allocated(object).is_some_and(
            |Allocated {
                 count,
                 bytes,
                 unfreed_bytes,
                 peak_bytes,
                 ..
             }| {
                let held = peak_bytes.max(unfreed_bytes).max(bytes / count);
                count >= 10
                    && bytes / count >= RETURNED_BYTES
                    && object.faults().minor / 5 >= held / PAGE_SIZE
            },
        )
    };
    let mut objects: Vec<ObjectIndex> = (0..profile.objects.len()).filter(faults_again).collect();
    objects.sort_by_key(|&index| std::cmp::Reverse(profile.objects[index].faults().minor));
    let faults = |objects: &mut dyn Iterator<Item = &Object>| {
        objects
            .map(|object| object.faults().minor)
            .fold(0, u64::saturating_add)
    };
    let (part, all) = (
        faults(&mut objects.iter().map(|&index| &profile.objects[index])),
        faults(&mut profile.objects.iter()),
    );
    let kernel_share = crate::method::kernel_share(profile)?;
    if part < MANY_FAULTS || kernel_share < 0.05 || share(part, all) < 0.25 {
        return None;
    }
    let evidence = Evidence {
        meaning: "page faults were on these blocks",
        part,
        samples: profile.kernel.faults.minor,
    };
    let mut finding = of_objects(profile, Topic::Reallocated, objects, evidence);
    let (subject, is_plural) = subject(profile, &finding.objects);
    finding.text = format!(
        "{subject} {} allocated and freed again and again, and the pages are faulted in anew each time. The program spent {} of its CPU time in the kernel.",
        if is_plural { "are" } else { "is" },
        units::percent(kernel_share)
    );
    finding.advise("retain", "Allocate once, outside the loop. Or have glibc keep freed memory: set MALLOC_TRIM_THRESHOLD_ and MALLOC_TOP_PAD_ above the blocks' total size, and MALLOC_MMAP_MAX_=0.");
    Some(finding)
}

/// Only on a machine that has somewhere slower to put them.
pub fn cold(profile: &Profile) -> Option<Finding> {
    let mut nodes = profile
        .runs
        .iter()
        .flat_map(|run| &run.setup.topology.nodes);
    let slow = nodes.find(|node| {
        matches!(
            node.kind,
            NodeKind::Cxl | NodeKind::Pmem | NodeKind::MemoryOnly
        )
    })?;
    let (earlier, later) = profile.samples.split_at(profile.samples.len() / 2);
    let count = |samples: &[memprof_profile::Sample]| {
        let mut counts: HashMap<ObjectIndex, (u64, bool)> = HashMap::new();
        for sample in samples {
            let (count, is_demoted) = counts
                .entry(profile.instance_of(sample).object)
                .or_default();
            (*count, *is_demoted) = (
                *count + 1,
                *is_demoted || sample.locality == Locality::Tiered,
            );
        }
        move |index: ObjectIndex| counts.get(&index).copied().unwrap_or_default()
    };
    let (early_use, late_use) = (count(earlier), count(later));
    let is_cold = |&index: &ObjectIndex| {
        let (object, (early, late)) =
            (&profile.objects[index], (early_use(index), late_use(index)));
        // Address space that was never touched takes no memory.
        let is_resident = object.faults().minor >= LARGE_BYTES / (2 << 20) || early.0 > 0;
        let is_large_and_kept = allocated(object).is_some_and(|allocated| {
            let long_lived: u64 = (1..8)
                .filter(|&bucket| 100 * 10u64.pow(bucket) >= profile.duration.0 / 10)
                .map(|bucket| allocated.lifetimes[bucket as usize])
                .fold(0, u64::wrapping_add);
            allocated.bytes / allocated.count >= LARGE_BYTES
                && (object.kind == ObjectKind::Static
                    || allocated.unfreed_bytes > 0
                    || long_lived > 0)
        });
        is_resident
            && is_large_and_kept
            && !early.1
            && !late.1
            && share(late.0, later.len() as u64) < COLD_SHARE
            && share(early.0, earlier.len() as u64) < 0.3
    };
    let objects: Vec<ObjectIndex> = (0..profile.objects.len()).filter(is_cold).collect();
    if objects.is_empty() || later.len() < ENOUGH_TO_CALL_COLD {
        return None;
    }
    let bytes = objects
        .iter()
        .filter_map(|&index| profile.objects[index].allocated)
        .map(|allocated| allocated.bytes)
        .fold(0, u64::saturating_add);
    let part = objects.iter().map(|&index| late_use(index).0).sum();
    let mut finding = of_objects(
        profile,
        Topic::Cold,
        objects,
        Evidence {
            meaning: "samples in the later half of the run were on this memory",
            part,
            samples: later.len() as u64,
        },
    );
    let (subject, is_plural) = subject(profile, &finding.objects);
    finding.text = format!(
        "{subject} {} up to {} but {} hardly used after set-up.",
        if is_plural { "take" } else { "takes" },
        units::bytes(bytes),
        if is_plural { "are" } else { "is" }
    );
    finding.advise(
        "demote",
        format!(
            "If DRAM is short, bind this memory to node {} ({}).",
            slow.id,
            slow.kind.name()
        ),
    );
    Some(finding)
}
