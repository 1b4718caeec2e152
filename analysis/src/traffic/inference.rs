//! Infers which thread touched a page first, for a prediction, when the page's fault was not seen.
//!
//! Each block is divided into equal parts, and each part is given to one thread.
//!
//! A *block*, or `Instance`, is one allocation. A prediction imagines a machine with more nodes,
//! and puts each page on the node of the thread that touched it first.

use crate::counting::Frequencies;
use memprof_profile::{Instance, Profile, Sample};
use memprof_trace::{ProcessId, ThreadId};
use rustc_hash::FxHashMap;

/// A block is divided into this many parts, which are few enough that each gets some samples.
const PARTS: usize = 16;
/// Faulting in less than this can take under one timer period, and so go unsampled.
const SURELY_SAMPLED_BYTES: u64 = 16 << 20;

/// The likely first toucher of each part of a block.
type PartTouchers = [Option<ThreadId>; PARTS];

/// Returns the thread that probably first touched the page of each of the profile's kept samples,
/// in the samples' order.
pub fn infer_first_touchers(profile: &Profile) -> Vec<ThreadId> {
    let samples = &profile.samples;
    let main_threads = main_threads(profile);
    let mut positions: Vec<usize> = (0..samples.len()).collect();
    // The sort is stable, so each block's samples stay in time order.
    positions.sort_by_cached_key(|&position| samples[position].instance);

    // With nothing better to go by, it is the thread that was sampled.
    let mut touchers: Vec<ThreadId> = samples.iter().map(|sample| sample.thread).collect();
    for of_block in
        positions.chunk_by(|&left, &right| samples[left].instance == samples[right].instance)
    {
        let block_samples: Vec<&Sample> = of_block
            .iter()
            .map(|&position| &samples[position])
            .collect();
        let block = profile.instance_of(block_samples[0]);
        let by_part = if set_up_went_unseen(profile, block, block_samples[0]) {
            let main_thread = main_threads.get(&block.process).copied();
            [block.allocating_thread.or(main_thread); PARTS]
        } else {
            infer_from_samples(block, &block_samples)
        };

        for &position in of_block {
            if let Some(toucher) = by_part[part_of(block, &samples[position])] {
                touchers[position] = toucher;
            }
        }
    }
    touchers
}

fn main_threads(profile: &Profile) -> FxHashMap<ProcessId, ThreadId> {
    let mut by_process = FxHashMap::default();
    for thread in profile.thread_ids() {
        if profile.is_main_thread(thread) {
            by_process.insert(profile.thread(thread).process, thread);
        }
    }
    by_process
}

fn part_of(block: &Instance, sample: &Sample) -> usize {
    let offset = sample.address.0.wrapping_sub(block.start.0);
    let part_bytes = block.size.div_ceil(PARTS as u64).max(1);
    (offset / part_bytes).min(PARTS as u64 - 1) as usize
}

/// Tells whether the block may have been filled while nothing was sampled. Its first samples are
/// then of ordinary use, and say nothing of who filled it.
fn set_up_went_unseen(profile: &Profile, block: &Instance, first_sample: &Sample) -> bool {
    let process = &profile.processes[block.process.index()];
    let run = &profile.runs[process.run];
    let mut pauses = run.pauses.iter();
    let was_paused = pauses.any(|pause| block.born < pause.end && first_sample.time >= pause.start);
    was_paused || run.setup.attached.is_some()
}

/// `samples` are the block's, in time order, and there is at least one.
fn infer_from_samples(block: &Instance, samples: &[&Sample]) -> PartTouchers {
    let first_thread = samples[0].thread;
    let alone_count = samples
        .iter()
        .take_while(|sample| sample.thread == first_thread)
        .count();
    let (alone, later) = samples.split_at(alone_count);

    let may_have_allocated = block
        .allocating_thread
        .is_none_or(|allocator| allocator == first_thread);
    if may_have_allocated && wrote_where_others_work(block, alone, later) {
        return [Some(first_thread); PARTS];
    }
    // Filling a small block can go unsampled, so the thread that allocated it is taken to have.
    if block.allocating_thread.is_some() && block.size < SURELY_SAMPLED_BYTES {
        return [block.allocating_thread; PARTS];
    }
    // A thread that allocates a block, only writes it, and never comes back was filling it for
    // others. A single sample is too little to say that it only wrote.
    let only_wrote = alone.len() > 1 && alone.iter().all(|sample| sample.write);
    let never_came_back = later.iter().all(|sample| sample.thread != first_thread);
    if block.allocating_thread == Some(first_thread) && only_wrote && never_came_back {
        return [Some(first_thread); PARTS];
    }

    let mut first_sampled = [None; PARTS];
    for sample in samples {
        first_sampled[part_of(block, sample)].get_or_insert(sample.thread);
    }
    first_sampled
}

/// Tells whether the first thread, while it was `alone`, wrote to a part that mostly another thread
/// used later. It was then filling the whole block.
fn wrote_where_others_work(block: &Instance, alone: &[&Sample], later: &[&Sample]) -> bool {
    let mut users: [Frequencies<ThreadId>; PARTS] = Default::default();
    for sample in later {
        users[part_of(block, sample)].add(sample.thread, sample.weight);
    }
    let owners = users.map(|users| users.most_frequent());

    for sample in alone {
        let owner = owners[part_of(block, sample)];
        if sample.write && owner.is_some_and(|owner| owner != sample.thread) {
            return true;
        }
    }
    false
}
