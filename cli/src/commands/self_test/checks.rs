//! Compares the profile of the self-test's workload with what that workload is known to do.
//!
//! The workload has an array that it only reads, one that it updates, one that it never touches,
//! and perhaps one on another NUMA node. Each is known by its size.

use super::workload::{self, FAR_BYTES, IDLE_BYTES, READ_BYTES, WRITTEN_BYTES};
use memprof_profile::{Profile, Sample};
use memprof_trace::sample::MemoryLevel;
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
    fn that(holds: bool, text: &str) -> SelfTestCheck {
        SelfTestCheck {
            result: if holds {
                CheckResult::Passed
            } else {
                CheckResult::Failed
            },
            text: text.into(),
        }
    }

    fn skipped(text: &str) -> SelfTestCheck {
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
    test: fn(&Sample) -> Option<bool>,
}

const READS: ExpectedShare = ExpectedShare {
    text: "reads of the array that is only read",
    least_percent: 90,
    test: |sample| Some(!sample.write),
};
const WRITES: ExpectedShare = ExpectedShare {
    text: "writes to the array that is updated",
    least_percent: 10,
    test: |sample| Some(sample.write),
};
const LOCAL: ExpectedShare = ExpectedShare {
    text: "local accesses to the array placed here",
    least_percent: 90,
    test: |sample| has_locality(sample, Locality::Local),
};
const REMOTE: ExpectedShare = ExpectedShare {
    text: "remote accesses to the array placed on another node",
    least_percent: 50,
    test: |sample| has_locality(sample, Locality::Remote),
};
const FROM_MEMORY: ExpectedShare = ExpectedShare {
    text: "random reads served by memory and not by a cache",
    least_percent: 25,
    test: came_from_memory,
};
const SLOW: ExpectedShare = ExpectedShare {
    text: "reads from memory that took 100 cycles or more",
    least_percent: 80,
    test: was_as_slow_as_memory,
};

impl ExpectedShare {
    /// Checks the later half of an array's samples. The earlier ones include those of filling it.
    fn check(&self, samples: &[&Sample]) -> SelfTestCheck {
        let later_half = &samples[samples.len() / 2..];
        let answers: Vec<bool> = later_half.iter().copied().filter_map(self.test).collect();
        let passed = answers.iter().filter(|&&answer| answer).count();
        let percent = passed * 100 / answers.len().max(1);

        let text = format!(
            "{}: {percent}% (at least {}%)",
            self.text, self.least_percent
        );
        SelfTestCheck::that(percent >= self.least_percent, &text)
    }
}

/// Returns every check, in the order in which they are printed.
pub fn check(profile: &Profile) -> Vec<SelfTestCheck> {
    let read = samples_of_array(profile, READ_BYTES);
    let written = samples_of_array(profile, WRITTEN_BYTES);
    let idle = samples_of_array(profile, IDLE_BYTES);

    let mut checks = vec![
        nothing_was_lost(profile),
        arrays_are_recorded(profile),
        busy_arrays_are_sampled(read.len(), written.len()),
        SelfTestCheck::that(idle.is_empty(), "the untouched array has no samples"),
        READS.check(&read),
        WRITES.check(&written),
        LOCAL.check(&read),
    ];

    if workload::has_a_far_node() {
        checks.push(REMOTE.check(&samples_of_array(profile, FAR_BYTES)));
    } else {
        checks.push(SelfTestCheck::skipped(
            "remote accesses: there is only one node",
        ));
    }

    if read.iter().any(|sample| sample.hardware().is_some()) {
        checks.push(FROM_MEMORY.check(&read));
        checks.push(SLOW.check(&read));
    } else {
        checks.push(SelfTestCheck::skipped(
            "memory levels and latency: this source does not measure them",
        ));
    }
    checks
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
        Locality::Cached => None,
        locality => Some(locality == wanted),
    }
}

/// Levels come in order: the CPU's own caches up to `L3`, then all that lies beyond, then `Other`.
fn came_from_memory(sample: &Sample) -> Option<bool> {
    let level = sample.hardware()?.level;
    Some(level > MemoryLevel::L3 && level != MemoryLevel::Other)
}

fn was_as_slow_as_memory(sample: &Sample) -> Option<bool> {
    if !came_from_memory(sample)? {
        return None;
    }
    Some(sample.hardware()?.latency_cycles >= Some(MEMORY_LATENCY_CYCLES))
}
