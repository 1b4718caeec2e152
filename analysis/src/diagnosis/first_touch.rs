//! Finds the lines of source that first touched an object's pages, and so decided their nodes.

use crate::counting::Frequencies;
use memprof_profile::{FrameId, ObjectIndex, Profile, Sample};
use memprof_trace::StackId;
use std::collections::BTreeSet;

/// A line is left out if the main line has more than this many times its weight.
const TRIFLING_RATIO: u64 = 10;

/// Returns the lines that first touched an object's pages, the main one first. `samples` are the
/// object's own. The list is empty if no page fault was seen.
pub fn first_touch_lines<'a>(
    profile: &Profile,
    object: ObjectIndex,
    samples: impl Iterator<Item = &'a Sample>,
) -> Vec<FrameId> {
    let placing = faulting_instructions(samples);
    let innermost = |stack| profile.stacks.innermost_frame(stack);
    // Each process faults on a shared page when it first comes to it, and only the first placed it.
    let is_shared = profile.objects[object].is_shared();
    let placing_frames: BTreeSet<_> = placing
        .clone()
        .by_value()
        .map(|(stack, _)| innermost(stack))
        .collect();
    let has_placed = |stack| !is_shared || placing_frames.contains(&innermost(stack));

    // Some of the faults whose stacks were taken are the balancer's, if that was on.
    let has_hinting_faults = profile.runs.iter().any(|run| run.setup.numa_balancing);
    let fault_stacks = profile.kernel.fault_stacks_of(object).iter();
    let fault_stacks = fault_stacks.filter(|fault| !has_hinting_faults && has_placed(fault.stack));
    let mut lines = user_lines(
        profile,
        fault_stacks.map(|fault| (fault.stack, fault.faults)),
    );
    // No fault's stack has a line of the user's, so go by the first touch that each sample notes.
    if lines.distinct() == 0 {
        lines = user_lines(profile, placing.by_value());
    }

    let least_weight = lines.top_weight() / TRIFLING_RATIO;
    let mut main_lines = Vec::new();
    for (line, weight) in lines.by_frequency() {
        if weight >= least_weight {
            main_lines.push(line);
        }
    }
    main_lines
}

/// Sums the samples by the instruction that first touched each one's page. A page that the
/// allocator recycled is left out, since that touch was of an earlier block.
fn faulting_instructions<'a>(samples: impl Iterator<Item = &'a Sample>) -> Frequencies<StackId> {
    let mut instructions = Frequencies::default();
    for sample in samples {
        if let Some(touch) = sample.first_touch
            && touch.inherited_from.is_none()
        {
            instructions.add(touch.code, sample.weight);
        }
    }
    instructions
}

/// Sums weighted stacks by their line in the user's own code. A stack that has none, such as a lone
/// instruction in `memset`, says nothing.
fn user_lines(
    profile: &Profile,
    stacks: impl Iterator<Item = (StackId, u64)>,
) -> Frequencies<FrameId> {
    let mut lines = Frequencies::default();
    for (stack, weight) in stacks {
        if let Some(line) = profile.stacks.user_frame(stack)
            && !profile.stacks.frame(line).is_library()
        {
            lines.add(line, weight);
        }
    }
    lines
}
