//! The program that the self-test profiles.
//!
//! It reads one array at random, updates another, reads a third between calls, and leaves a fourth
//! untouched. If the machine has a second NUMA node, it also reads an array that it has placed
//! there. Each array has a size of its own, by which the checks find it in the profile.

use crate::machine::{self, AllowedCpus};
use anyhow::Result;
use memprof_sampler::sys::process::set_affinity;
use memprof_trace::CpuId;
use memprof_trace::topology::NodeKind;
use std::hint::black_box;
use std::time::{Duration, Instant};

/// This is larger than the cache that one core can use.
pub const BEYOND_THE_CACHE: usize = 256 << 20;

/// The size of the array that is only read.
pub const READ_BYTES: usize = BEYOND_THE_CACHE + 8;
/// The size of the array that is updated.
pub const WRITTEN_BYTES: usize = BEYOND_THE_CACHE + 16;
/// The size of the array that is placed on another node, and then read.
pub const FAR_BYTES: usize = BEYOND_THE_CACHE + 24;
/// The size of the array that is read between calls.
pub const AMONG_CALLS_BYTES: usize = (32 << 20) + 40;
/// The size of the array that is never touched.
pub const IDLE_BYTES: usize = (16 << 20) + 32;

/// One function calls itself this many times on the way to each array, which a stack must show.
pub const NESTED_CALLS: usize = 4;

const TIME_FOR_EACH_ARRAY: Duration = Duration::from_millis(1200);
/// So many words are visited between looks at the clock.
const VISITS_IN_A_STRIDE: usize = 100_000;
/// This is Knuth's, for a linear congruential generator. That needs no memory and no calls, so
/// nearly every access of the loop is to the array.
const RANDOM_MULTIPLIER: u64 = 6_364_136_223_846_793_005;
/// The low bits of such a generator repeat soon.
const WEAK_BITS: u32 = 33;

/// Runs the workload.
pub fn run() -> Result<()> {
    let sockets = sockets();

    // Pages go to the node of the CPU that first writes to them.
    let mut far = None;
    if let Some(other_cpus) = sockets.get(1) {
        set_affinity(other_cpus)?;
        far = Some(array(FAR_BYTES, 1));
    }
    if let Some(home_cpus) = sockets.first() {
        set_affinity(home_cpus)?;
    }

    // Zeroed memory comes fresh from the kernel, and is not written to.
    let idle = array(IDLE_BYTES, 0);
    let mut only_read = array(READ_BYTES, 1);
    let mut written = array(WRITTEN_BYTES, 1);

    visit_nested(NESTED_CALLS, &mut only_read, read);
    visit_nested(NESTED_CALLS, &mut written, |word| {
        std::mem::replace(word, *word + 1)
    });
    visit_nested(NESTED_CALLS, &mut array(AMONG_CALLS_BYTES, 1), |word| {
        pass_through_a_call(*word)
    });
    if let Some(far) = &mut far {
        visit_nested(NESTED_CALLS, far, read);
    }

    // The optimiser must not drop the arrays that nothing reads.
    black_box(idle);
    black_box(written);
    Ok(())
}

/// Returns whether this machine has another node on which the workload can place an array.
pub fn has_a_far_node() -> bool {
    sockets().len() > 1
}

/// Returns the usable CPUs of each node that has some, and DRAM of its own.
pub fn sockets() -> Vec<Vec<CpuId>> {
    let allowed = AllowedCpus::of_this_process();
    machine::topology()
        .nodes
        .iter()
        .filter(|node| node.kind == NodeKind::Dram)
        .map(|node| allowed.on(node))
        .filter(|cpus| !cpus.is_empty())
        .collect()
}

/// Returns an array whose words all have this value.
pub fn array(bytes: usize, value: u64) -> Vec<u64> {
    black_box(vec![value; bytes / size_of::<u64>()])
}

/// Visits a word by a load.
pub fn read(word: &mut u64) -> u64 {
    *word
}

/// Visits a word by a store.
pub fn overwrite(word: &mut u64) -> u64 {
    *word = 0;
    0
}

#[inline(never)]
fn visit_nested(calls: usize, array: &mut [u64], visit: impl Fn(&mut u64) -> u64 + Copy) {
    if calls > 0 {
        visit_nested(black_box(calls - 1), array, visit);
        // This keeps the call from becoming a jump.
        black_box(calls);
        return;
    }
    let mut walk = RandomWalk::default();
    let started = Instant::now();
    while started.elapsed() < TIME_FOR_EACH_ARRAY {
        walk.visit(array, VISITS_IN_A_STRIDE, visit);
    }
}

/// Goes over an array's words in a random order.
#[derive(Default)]
pub struct RandomWalk {
    random: u64,
}

impl RandomWalk {
    /// Visits so many more words.
    #[inline(never)]
    pub fn visit(&mut self, array: &mut [u64], count: usize, visit: impl Fn(&mut u64) -> u64) {
        let index_mask = (1 << array.len().ilog2()) - 1;
        let mut random = self.random;
        let mut sum = 0u64;
        for _ in 0..count {
            random = random.wrapping_mul(RANDOM_MULTIPLIER).wrapping_add(1);
            let index = (random >> WEAK_BITS) as usize & index_mask;
            sum = sum.wrapping_add(visit(&mut array[index]));
        }
        self.random = random;
        black_box(sum);
    }
}

/// A sample's interrupt then often comes in another frame than its access was made in.
#[inline(never)]
fn pass_through_a_call(value: u64) -> u64 {
    black_box(value)
}
