//! Finds arrays of large elements of which the hot loops use only a small part.
//!
//! Samples alone cannot show that. A thread waits for the first field of a line that it reads, and
//! hardly at all for the rest. So this goes by all the accesses in each sampled loop's code.

use super::advice::Advice;
use super::finding::{Conclusion, Finding, FindingDetail, SparseUse};
use super::sharing::weight;
use crate::counting::{ENOUGH_SAMPLES, Proportion, saturating_sum, share};
use crate::fields::locate;
use crate::traffic::{LINE_BYTES, NodeView};
use memprof_profile::{ObjectIndex, Profile, Sample};
use memprof_trace::types::DataType;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

/// The loops must use no more than this share of an element.
const SMALL_PART: f64 = 0.25;
/// They must have this share of the object's samples, or splitting it could slow its other users.
const MAIN_USE: f64 = 0.8;
/// The object must have this share of all samples.
const NOTICEABLE_SHARE: f64 = 0.1;
/// The fields of one run of used bytes are looked for in no more of its bytes than this.
const MOST_BYTES_TRIED: usize = 1 << 16;

/// Returns a finding for each such object, unless it `is_ruled_out`.
pub fn find_sparse_use(
    view: &NodeView,
    is_ruled_out: impl Fn(ObjectIndex) -> bool,
) -> Vec<Finding> {
    let profile = view.profile;
    let mut findings = Vec::new();
    for accesses in view.by_object() {
        let index = accesses[0].block.object;
        let object = &profile.objects[index];
        if share(object.tally().samples, profile.total.samples) >= NOTICEABLE_SHARE
            && object.elements().is_some_and(|elements| elements.repeat)
            && !is_ruled_out(index)
            && let Some(element) = profile.type_of(index)
            && element.size >= LINE_BYTES
        {
            let samples = accesses.iter().map(|access| access.sample).collect();
            findings.extend(finding(profile, index, element, samples));
        }
    }
    findings
}

fn finding(
    profile: &Profile,
    index: ObjectIndex,
    element: &DataType,
    samples: Vec<&Sample>,
) -> Option<Finding> {
    let small_part = (SMALL_PART * element.size as f64) as u64;
    let used_by = |sample: &Sample| {
        let access = profile.typed_access_of(sample)?;
        let is_whole_element = profile.types.get(access.element)?.name == element.name;
        let used = access
            .used_in_loop
            .as_deref()
            .filter(|_| is_whole_element)?;
        let bytes = saturating_sum(
            used.iter()
                .map(|range| range.end.saturating_sub(range.start)),
        );
        (bytes <= small_part).then_some(used)
    };
    let in_loops: Vec<&Sample> = samples
        .iter()
        .copied()
        .filter(|sample| used_by(sample).is_some())
        .collect();
    let typed = samples
        .iter()
        .filter(|sample| profile.typed_access_of(sample).is_some());
    let is_main_use = share(weight(in_loops.iter().copied()), weight(typed.copied())) >= MAIN_USE;
    if !is_main_use || (in_loops.len() as u64) < ENOUGH_SAMPLES {
        return None;
    }

    // A field counts whole if any of it is used.
    let used: HashSet<&Range<u64>> = in_loops
        .iter()
        .filter_map(|sample| used_by(sample))
        .flatten()
        .collect();
    let list = profile
        .types
        .fields(profile.objects[index].elements()?.type_id);
    let offsets = used
        .into_iter()
        .flat_map(|range| range.clone().take(MOST_BYTES_TRIED));
    let positions: BTreeSet<usize> = offsets
        .filter_map(|offset| list.position_at(offset))
        .collect();
    let used_bytes = saturating_sum(positions.iter().map(|&at| list.fields[at].size));

    // The samples with no type, such as those in a library, must bear the loops out.
    let is_on_used_field = |sample: &&Sample| {
        let position = locate(profile, sample).and_then(|(_, offset)| list.position_at(offset));
        position.is_some_and(|position| positions.contains(&position))
    };
    let on_used: Vec<&Sample> = samples.iter().copied().filter(is_on_used_field).collect();
    if used_bytes > small_part
        || share(
            weight(on_used.iter().copied()),
            weight(samples.iter().copied()),
        ) < MAIN_USE
    {
        return None;
    }

    let fields: Vec<String> = positions
        .iter()
        .map(|&at| list.fields[at].name.clone())
        .collect();
    let conclusion = Conclusion {
        detail: FindingDetail::SparseUse(SparseUse {
            fields: fields.clone(),
            used_bytes,
        }),
        objects: vec![index],
        advice: vec![Advice::SplitElements(fields)],
        evidence: Proportion {
            part: weight(on_used.iter().copied()),
            whole: profile.total.samples,
            observed: profile.samples.len() as u64,
        },
        gain: None,
    };
    Some(Finding::new(profile, conclusion, in_loops))
}
