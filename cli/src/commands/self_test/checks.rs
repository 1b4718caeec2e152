//! Compares the profile of the self-test's workload with what that workload is known to do.
//!
//! Each of the workload's arrays is known by its size.

use super::workload::{
    self, AMONG_CALLS_BYTES, FAR_BYTES, IDLE_BYTES, NESTED_CALLS, READ_BYTES, WRITTEN_BYTES,
};
use memprof_profile::{Profile, Sample};
use memprof_trace::sample::{HardwareDetail, MemoryLevel};
use memprof_trace::topology::Locality;

const ENOUGH_SAMPLES: usize = 100;
/// No load from memory is quicker than this.
const MEMORY_LATENCY_CYCLES: u32 = 100;

/// One line of the self-test's output.
pub struct SelfTestCheck {
    /// How it came out.
    pub result: CheckResult,
    /// What was checked, and what was seen.
    pub text: String,
}

/// How a check came out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheckResult {
    /// The profile shows what the workload did.
    Passed,
    /// The profile shows something else.
    Failed,
    /// This machine or this source of samples cannot show it.
    Skipped,
}

impl CheckResult {
    /// Returns the word that starts the check's line.
    pub fn label(self) -> &'static str {
        match self {
            CheckResult::Passed => "pass",
            CheckResult::Failed => "FAIL",
            CheckResult::Skipped => "skip",
        }
    }
}

impl SelfTestCheck {
    /// Returns one that has passed if `holds`.
    pub fn that(holds: bool, text: &str) -> SelfTestCheck {
        SelfTestCheck {
            result: if holds {
                CheckResult::Passed
            } else {
                CheckResult::Failed
            },
            text: text.into(),
        }
    }

    /// Returns one that cannot be made here.
    pub fn skipped(text: &str) -> SelfTestCheck {
        SelfTestCheck {
            result: CheckResult::Skipped,
            text: text.into(),
        }
    }
}

/// A share of an array's samples that must pass some test.
struct ExpectedShare {
    text: &'static str,
    least_percent: usize,
    /// It returns `None` for a sample that has no bearing on the question.
    test: fn(&Profile, &Sample) -> Option<bool>,
}

const READS: ExpectedShare = ExpectedShare {
    text: "reads of the array that is only read",
    least_percent: 90,
    test: |_, sample| Some(!sample.write),
};
const WRITES: ExpectedShare = ExpectedShare {
    text: "writes to the array that is updated",
    least_percent: 10,
    test: |_, sample| Some(sample.write),
};
const CALLERS: ExpectedShare = ExpectedShare {
    text: "accesses whose stacks have the right callers",
    least_percent: 90,
    test: |profile, sample| (!sample.write).then(|| has_nested_calls(profile, sample)),
};
const LOCAL: ExpectedShare = ExpectedShare {
    text: "local accesses to the array placed here",
    least_percent: 90,
    test: |_, sample| has_locality(sample, Locality::Local),
};
const REMOTE: ExpectedShare = ExpectedShare {
    text: "remote accesses to the array placed on another node",
    least_percent: 50,
    test: |_, sample| has_locality(sample, Locality::Remote),
};

impl ExpectedShare {
    fn check(&self, profile: &Profile, samples: &[&Sample]) -> SelfTestCheck {
        let samples = steady(samples).iter();
        let answers = samples.filter_map(|sample| (self.test)(profile, sample));
        share_check(self.text, self.least_percent, answers)
    }
}

/// Returns the later half of an array's samples. The earlier ones include those of filling it.
fn steady<'a>(samples: &'a [&'a Sample]) -> &'a [&'a Sample] {
    &samples[samples.len() / 2..]
}

fn share_check(
    text: &str,
    least_percent: usize,
    answers: impl Iterator<Item = bool>,
) -> SelfTestCheck {
    let answers = Vec::from_iter(answers);
    let passed = answers.iter().filter(|&&answer| answer).count();
    let percent = passed * 100 / answers.len().max(1);

    let text = format!("{text}: {percent}% (at least {least_percent}%)");
    SelfTestCheck::that(percent >= least_percent, &text)
}

/// Returns every check, in the order in which they are printed.
pub fn check(profile: &Profile) -> Vec<SelfTestCheck> {
    let read = samples_of_array(profile, READ_BYTES);
    let written = samples_of_array(profile, WRITTEN_BYTES);
    let idle = samples_of_array(profile, IDLE_BYTES);
    let far = workload::has_a_far_node().then(|| samples_of_array(profile, FAR_BYTES));

    let mut checks = vec![
        nothing_was_lost(profile),
        arrays_are_recorded(profile),
        busy_arrays_are_sampled(read.len(), written.len()),
        SelfTestCheck::that(idle.is_empty(), "the untouched array has no samples"),
        READS.check(profile, &read),
        WRITES.check(profile, &written),
        CALLERS.check(profile, &samples_of_array(profile, AMONG_CALLS_BYTES)),
        LOCAL.check(profile, &read),
        match &far {
            Some(far) => REMOTE.check(profile, far),
            None => SelfTestCheck::skipped("remote accesses: there is only one node"),
        },
    ];

    if read.iter().any(|sample| sample.hardware().is_some()) {
        let far_loads = far.as_deref().map(measured_loads);
        checks.extend(of_misses(&measured_loads(&read), far_loads.as_deref()));
    } else {
        checks.push(SelfTestCheck::skipped(
            "memory levels and latency: this source does not measure them",
        ));
    }
    checks
}

fn measured_loads(samples: &[&Sample]) -> Vec<HardwareDetail> {
    let loads = steady(samples).iter().filter(|sample| !sample.write);
    loads.filter_map(|sample| sample.hardware()).collect()
}

/// Checks what the CPU measured of random loads from a local array, and from one on another node.
pub fn of_misses(
    local: &[HardwareDetail],
    remote: Option<&[HardwareDetail]>,
) -> Vec<SelfTestCheck> {
    let from_memory = local.iter().map(came_from_memory);
    let slow = misses(local).map(|load| load.latency_cycles >= Some(MEMORY_LATENCY_CYCLES));
    let called_local = misses(local).map(|load| load.level == MemoryLevel::LocalDram);
    let mut checks = vec![
        share_check(
            "random reads served by memory and not by a cache",
            25,
            from_memory,
        ),
        share_check("reads from memory that took 100 cycles or more", 80, slow),
        share_check(
            "reads from local memory that the CPU calls local",
            80,
            called_local,
        ),
    ];

    if let Some(remote) = remote {
        let near = median_latency(local);
        let far = median_latency(remote);
        let text = format!("reads from another node are slower: {far} cycles against {near}");
        checks.push(SelfTestCheck::that(far > near, &text));
    }
    checks
}

fn misses(loads: &[HardwareDetail]) -> impl Iterator<Item = &HardwareDetail> {
    loads.iter().filter(|load| came_from_memory(load))
}

fn median_latency(loads: &[HardwareDetail]) -> u32 {
    let mut latencies = Vec::from_iter(misses(loads).filter_map(|load| load.latency_cycles));
    latencies.sort_unstable();
    latencies.get(latencies.len() / 2).copied().unwrap_or(0)
}

/// The executable may have no names, but the frames of a function that calls itself are alike.
fn has_nested_calls(profile: &Profile, sample: &Sample) -> bool {
    let frames = Vec::from_iter(profile.stacks.frame_ids(sample.stack));
    let mut runs = frames.chunk_by(|inner, outer| inner == outer);
    runs.any(|run| run.len() >= NESTED_CALLS)
}

/// Returns, in order of time, the samples that fell in the array of this size. A sample's instance
/// is the allocated block that it fell in.
fn samples_of_array(profile: &Profile, bytes: usize) -> Vec<&Sample> {
    let samples = profile.samples.iter();
    samples
        .filter(|sample| profile.instance_of(sample).size == bytes as u64)
        .collect()
}

fn nothing_was_lost(profile: &Profile) -> SelfTestCheck {
    let text = format!("nothing was lost {}", profile.warnings.join("; "));
    SelfTestCheck::that(profile.complete, text.trim_end())
}

fn arrays_are_recorded(profile: &Profile) -> SelfTestCheck {
    let allocations = profile.objects.iter().filter_map(|object| object.allocated);
    let sizes: Vec<u64> = allocations.map(|allocated| allocated.bytes).collect();
    let has_each = [READ_BYTES, WRITTEN_BYTES, IDLE_BYTES]
        .iter()
        .all(|&bytes| sizes.contains(&(bytes as u64)));
    SelfTestCheck::that(has_each, "each array is recorded with its size")
}

fn busy_arrays_are_sampled(read: usize, written: usize) -> SelfTestCheck {
    let text = format!("the busy arrays are sampled: {read} and {written} samples");
    SelfTestCheck::that(read.min(written) >= ENOUGH_SAMPLES, &text)
}

/// An access that a cache served is neither local nor remote.
fn has_locality(sample: &Sample, wanted: Locality) -> Option<bool> {
    match sample.locality {
        Locality::Cached | Locality::Store => None,
        locality => Some(locality == wanted),
    }
}

/// Levels come in order: the CPU's own caches up to `L3`, then all that lies beyond, then `Other`.
fn came_from_memory(load: &HardwareDetail) -> bool {
    load.level > MemoryLevel::L3 && load.level != MemoryLevel::Other
}
