//! Who touched a page first, and from which line.

use crate::tally::{by_weight, most_frequent};
use memprof_profile::{FrameId, Instance, ObjectIndex, Profile, Sample};
use memprof_trace::ThreadId;

const PARTS: u64 = 16;
/// Faulting in less than this can take under one timer period, and so go unsampled.
const SURELY_SAMPLED_BYTES: u64 = 16 << 20;

/// For pages whose fault was not seen: the likely first toucher of each part of each instance.
pub struct Inference<'a> {
    profile: &'a Profile,
    touchers: Vec<[Option<ThreadId>; PARTS as usize]>,
}

fn part(instance: &Instance, sample: &Sample) -> usize {
    (sample.address.0.wrapping_sub(instance.start.0) / instance.size.div_ceil(PARTS).max(1))
        .min(PARTS - 1) as usize
}

impl<'a> Inference<'a> {
    pub fn new(profile: &'a Profile) -> Inference<'a> {
        let mut samples: Vec<Vec<&Sample>> = vec![Vec::new(); profile.instances.len()];
        profile
            .samples
            .iter()
            .for_each(|sample| samples[sample.instance as usize].push(sample));
        let is_main =
            |id: &ThreadId| profile.threads[id.index()].tid.0 == profile.process_of(*id).pid.0;
        let main_threads: std::collections::HashMap<_, _> = (0..profile.threads.len())
            .map(ThreadId::at)
            .filter(is_main)
            .map(|id| (profile.threads[id.index()].process, id))
            .collect();
        Inference {
            profile,
            touchers: profile
                .instances
                .iter()
                .zip(samples)
                .map(
                    |(instance, samples)| match set_up_went_unseen(profile, instance, &samples) {
                        true => {
                            [instance
                                .allocator
                                .or(main_threads.get(&instance.process).copied());
                                _]
                        }
                        false => infer(instance, &samples),
                    },
                )
                .collect(),
        }
    }

    pub fn toucher(&self, sample: &Sample) -> ThreadId {
        self.touchers[sample.instance as usize][part(self.profile.instance_of(sample), sample)]
            .unwrap_or(sample.thread)
    }
}

/// Its first samples are then of ordinary use, and say nothing of who filled it.
fn set_up_went_unseen(profile: &Profile, instance: &Instance, samples: &[&Sample]) -> bool {
    let run = &profile.runs[profile.processes[instance.process.index()].run];
    let came_between = |pause: &std::ops::Range<_>| {
        instance.born < pause.end
            && samples
                .first()
                .is_some_and(|first| first.time >= pause.start)
    };
    run.setup.attached.is_some() || run.pauses.iter().any(came_between)
}

fn infer(instance: &Instance, samples: &[&Sample]) -> [Option<ThreadId>; PARTS as usize] {
    let Some(first) = samples.first().map(|sample| sample.thread) else {
        return Default::default();
    };
    let (alone, together) = samples.split_at(
        samples
            .iter()
            .position(|sample| sample.thread != first)
            .unwrap_or(samples.len()),
    );
    let in_part = |samples: &[&Sample], index: usize| {
        samples
            .iter()
            .filter(|sample| part(instance, sample) == index)
            .map(|sample| sample.thread)
            .collect::<Vec<_>>()
    };
    let is_anothers = |index: usize| {
        most_frequent(in_part(together, index).into_iter()).is_some_and(|owner| owner != first)
    };
    // It wrote where others were to work, before any of them began: it was filling the whole.
    let filled_it = (0..PARTS as usize).any(|index| {
        alone
            .iter()
            .any(|sample| sample.write && part(instance, sample) == index)
            && is_anothers(index)
    });
    match instance.allocator {
        _ if filled_it
            && instance
                .allocator
                .is_none_or(|allocator| allocator == first) =>
        {
            [Some(first); _]
        }
        Some(allocator) if instance.size < SURELY_SAMPLED_BYTES => [Some(allocator); _],
        _ if alone.len() > 1
            && alone.iter().all(|sample| sample.write)
            && instance.allocator == Some(first)
            && together.iter().all(|sample| sample.thread != first) =>
        {
            [Some(first); _]
        }
        _ => std::array::from_fn(|index| in_part(samples, index).first().copied()),
    }
}

/// The lines that first touched an object's pages, the main one first. Empty if no fault was seen.
pub fn first_touch_lines<'a>(
    profile: &Profile,
    object: ObjectIndex,
    samples: impl Iterator<Item = &'a Sample>,
) -> Vec<FrameId> {
    let code = &profile.stacks;
    let stacks = profile
        .kernel
        .fault_stacks
        .iter()
        .filter(|fault| fault.object == Some(object))
        .map(|fault| (fault.stack, fault.faults));
    // Without a stack, only an instruction in the user's own code says anything: `memset` does not.
    let instructions = samples
        .filter_map(|sample| sample.first_touch)
        .filter(|touch| touch.inherited_from.is_none())
        .map(|touch| (touch.code, 1));
    let line = |(stack, weight)| {
        Some((
            code.user_frame(stack)
                .filter(|&frame| !code.frame(frame).is_library())?,
            weight,
        ))
    };
    let lines = Some(by_weight(stacks.filter_map(line)))
        .filter(|lines| !lines.is_empty())
        .unwrap_or_else(|| by_weight(instructions.filter_map(line)));
    let main = lines.first().map_or(0, |(_, weight)| *weight);
    lines
        .into_iter()
        .filter(|(_, weight)| *weight >= main / 10)
        .map(|(frame, _)| frame)
        .collect()
}
