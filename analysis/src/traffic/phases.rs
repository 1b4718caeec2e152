//! Divides a run into *phases*, which have one set of working threads and one kind of work, and
//! names them.
//!
//! An access is *serial* if its thread was the only one at work, and otherwise *parallel*. Its kind
//! of work is its OpenMP region, or else the function that `main` or its thread began with. A phase
//! that the program named counts too. A phase can come round many times, as in a time step.

use super::access::{Access, frequencies_of, weight_of};
use crate::counting::Frequencies;
use memprof_profile::{Frame, FrameId, Profile, is_openmp_runtime};
use memprof_trace::StackId;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// The scheduler's slices are shorter than this.
const LONGER_THAN_A_TIME_SLICE_NS: u64 = 15_000_000;
const SECOND_NS: u64 = 1_000_000_000;
/// Of two threads that work at once, one is hardly ever sampled this many times in a row.
const LONGER_THAN_CHANCE: usize = 12;
/// A phase is named for the innermost function that this share of its accesses were made in.
const NEARLY_ALL: f64 = 0.8;
/// A program's work begins below these.
const ENTRY_POINTS: [&str; 3] = ["_start", "main", "MAIN__"];

/// How the threads work in a phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PhaseKind {
    /// The memory is being filled for the first time.
    SetUp,
    /// One thread works alone.
    Serial,
    /// Several threads work, or the last of them is finishing its part.
    Parallel,
    /// They work in an OpenMP region.
    OpenMpRegion,
}

/// What a phase is known by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PhaseName {
    /// How the threads work in it.
    pub kind: PhaseKind,
    /// The name that the program gave it, if any.
    pub given: Option<String>,
    /// The busiest line of the function that does its work, unless there are no call stacks.
    pub line: Option<FrameId>,
}

/// Some accesses that were made in one phase.
pub struct PhaseAccesses<'a> {
    /// What the phase is known by.
    pub name: PhaseName,
    /// The accesses, of which there is at least one.
    pub accesses: Vec<&'a Access<'a>>,
}

/// Returns for how long a thread must go unsampled to show that it is not at work. In less, it may
/// only be waiting for a CPU that it shares, or for its timer.
pub fn shortest_stretch_ns(profile: &Profile) -> u64 {
    let frequencies = profile.runs.iter().filter_map(|run| run.setup.frequency);
    let period_ns = frequencies
        .min()
        .map_or(0, |frequency| SECOND_NS / u64::from(frequency.max(1)));
    LONGER_THAN_A_TIME_SLICE_NS.max(2 * period_ns)
}

/// Marks the serial ones among accesses that are in time order.
pub fn mark_serial(profile: &Profile, accesses: &mut [Access]) {
    let mut positions_by_run = vec![Vec::new(); profile.runs.len()];
    for (position, access) in accesses.iter().enumerate() {
        positions_by_run[profile.process_of(access.sample.thread).run].push(position);
    }

    let shortest_ns = shortest_stretch_ns(profile);
    let samples: Vec<_> = accesses.iter().map(|access| access.sample).collect();
    for positions in positions_by_run {
        for streak in
            positions.chunk_by(|&left, &right| samples[left].thread == samples[right].thread)
        {
            let first = samples[streak[0]];
            let last = samples[streak[streak.len() - 1]];
            let is_long = last.time.since(first.time) >= shortest_ns;
            // A run begins and ends with one thread, however briefly.
            let is_at_an_end =
                streak.first() == positions.first() || streak.last() == positions.last();
            if is_at_an_end || (is_long && streak.len() >= LONGER_THAN_CHANCE) {
                for &position in streak {
                    accesses[position].is_parallel = false;
                }
            }
        }
    }
}

/// The kind of work that a call stack is doing.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Work {
    function: String,
    /// A compiler makes a function of each parallel region, and names it for the one that it was
    /// in. Their sizes tell them apart.
    code_bytes: Option<u64>,
    is_openmp: bool,
}

impl Work {
    fn of(frame: &Frame, is_openmp: bool) -> Work {
        Work {
            function: frame.function(),
            code_bytes: frame.source.code_bytes,
            is_openmp,
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PhaseKey<'w> {
    /// How many named phases had begun.
    named_so_far: usize,
    kind: PhaseKind,
    work: &'w Work,
}

/// Divides accesses by their phase, the busiest first, and leaves out the phases that have less
/// than `least_share` of them.
pub fn by_phase<'a>(
    profile: &Profile,
    accesses: &[&'a Access<'a>],
    least_share: f64,
) -> Vec<PhaseAccesses<'a>> {
    let mut work_by_stack: FxHashMap<StackId, Work> = FxHashMap::default();
    for access in accesses {
        let entry = work_by_stack.entry(access.sample.stack);
        entry.or_insert_with(|| work_of(profile, access.sample.stack));
    }
    let first_with_name = first_with_each_name(profile);

    let mut phases: BTreeMap<PhaseKey, Vec<&Access>> = BTreeMap::new();
    for &access in accesses {
        let work = &work_by_stack[&access.sample.stack];
        let named = &profile.phases;
        let begun = named.partition_point(|phase| phase.start <= access.sample.time);
        let key = PhaseKey {
            named_so_far: first_with_name[begun],
            kind: kind_of(access, work),
            work,
        };
        phases.entry(key).or_default().push(access);
    }

    let least_weight = least_share * weight_of(accesses.iter().copied()) as f64;
    let mut divided = Vec::new();
    for (key, accesses) in phases {
        if (weight_of(accesses.iter().copied()) as f64) < least_weight {
            continue;
        }
        let named = key.named_so_far.checked_sub(1);
        let name = PhaseName {
            kind: key.kind,
            given: named.map(|position| profile.phases[position].name.clone()),
            line: line_of_work(profile, &accesses, key.work),
        };
        divided.push(PhaseAccesses { name, accesses });
    }
    // A main thread that joins in the work reaches it by other calls than the others do.
    let function_of = |phase: &PhaseAccesses| {
        let line = phase
            .name
            .line
            .map(|line| Work::of(profile.stacks.frame(line), false));
        (phase.name.kind, phase.name.given.clone(), line)
    };
    divided.sort_by_cached_key(function_of);
    divided.dedup_by(|later, earlier| {
        let is_same = function_of(later) == function_of(earlier);
        if is_same {
            earlier.accesses.append(&mut later.accesses);
        }
        is_same
    });
    divided.sort_by_cached_key(|phase| Reverse(weight_of(phase.accesses.iter().copied())));
    divided
}

/// A name that is given again means the same phase. This maps each count of named phases to the
/// least count at which the latest name was the same.
fn first_with_each_name(profile: &Profile) -> Vec<usize> {
    let mut counts_by_name: FxHashMap<&str, usize> = FxHashMap::default();
    let mut counts = vec![0];
    for (count, phase) in (1..).zip(&profile.phases) {
        counts.push(*counts_by_name.entry(&phase.name).or_insert(count));
    }
    counts
}

fn kind_of(access: &Access, work: &Work) -> PhaseKind {
    if access.is_set_up {
        PhaseKind::SetUp
    } else if work.is_openmp {
        PhaseKind::OpenMpRegion
    } else if access.is_of_parallel_work() {
        PhaseKind::Parallel
    } else {
        PhaseKind::Serial
    }
}

fn work_of(profile: &Profile, stack: StackId) -> Work {
    let is_runtime = |frame: &Frame| is_openmp_runtime(&frame.module);
    let frames: Vec<&Frame> = profile.stacks.frames(stack).collect();

    // The frames come innermost first.
    let region = frames
        .windows(2)
        .rfind(|pair| is_runtime(pair[1]) && !is_runtime(pair[0]));
    if let Some(pair) = region {
        return Work::of(pair[0], true);
    }
    let is_own_work =
        |frame: &&Frame| !frame.is_library() && !ENTRY_POINTS.contains(&frame.function().as_str());
    let outermost = frames.into_iter().rfind(is_own_work);
    outermost
        .map(|frame| Work::of(frame, false))
        .unwrap_or_default()
}

/// Returns the line that a phase is named for: in its OpenMP region, or else in the innermost of
/// the program's own functions that nearly all of its accesses were made in.
fn line_of_work(profile: &Profile, accesses: &[&Access], work: &Work) -> Option<FrameId> {
    let stacks = frequencies_of(accesses.iter().copied(), |access| Some(access.sample.stack));
    let busiest_stack = stacks.most_frequent()?;
    let least_weight = NEARLY_ALL * stacks.total_weight() as f64;

    let mut functions = Frequencies::default();
    for (stack, weight) in stacks.by_value() {
        let on_stack: BTreeSet<String> =
            profile.stacks.frames(stack).map(Frame::function).collect();
        for function in on_stack {
            functions.add(function, weight);
        }
    }

    profile.stacks.frame_ids(busiest_stack).find(|&id| {
        let frame = profile.stacks.frame(id);
        if work.is_openmp {
            return Work::of(frame, true) == *work;
        }
        let weight = functions.weight_of(&frame.function()).unwrap_or(0);
        frame.is_the_users() && weight as f64 >= least_weight
    })
}
