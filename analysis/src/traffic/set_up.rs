//! Tells a block's *set-up*, in which it is filled, from its *steady* use afterwards. Placement
//! should suit the steady use.
//!
//! A block is one allocation, mapping or variable. A sample's `weight` is how many of the run's
//! samples it stands for.

use super::access::{Access, weight_of};
use crate::counting::share;

/// What follows one thread's set-up must be this share of the samples, or it is only an epilogue.
const STEADY_AFTER_ONE_THREAD: f64 = 0.25;
/// Threads that write a block together for most of its life are using it, and not filling it.
const STEADY_AFTER_SEVERAL_THREADS: f64 = 0.5;
/// A stretch with a lesser share of writes than this is not filling the block.
const FILLING_WRITE_SHARE: f64 = 0.1;
/// Writing has really stopped only if this many more writes would otherwise have been sampled.
const MISSING_WRITES: f64 = 5.0;

/// A thread that is sampled this many times in a block before any other is taken to have been
/// alone.
const LONGER_THAN_CHANCE: usize = 4;

/// Marks the set-up among the accesses to one block, which are in time order.
pub fn mark_set_up(block: &mut [Access]) {
    let lengths = [writing_before_reading(block), writing_alone(block)];
    let length = lengths.into_iter().flatten().max().unwrap_or(0);
    for access in &mut block[..length] {
        access.is_set_up = true;
    }
}

/// Returns the length of a first stretch of writing, if the block is only read after it.
fn writing_before_reading(block: &[Access]) -> Option<usize> {
    let length = block.iter().rposition(|access| access.sample.write)? + 1;
    let (filling, reading) = block.split_at(length);

    let writes = filling.iter().filter(|access| access.sample.write);
    let write_share = share(weight_of(writes.clone()), weight_of(filling));
    let has_stopped = write_share * reading.len() as f64 >= MISSING_WRITES;

    let last_writer = filling[length - 1].sample.thread;
    let least_steady = if writes
        .clone()
        .all(|write| write.sample.thread == last_writer)
    {
        STEADY_AFTER_ONE_THREAD
    } else {
        STEADY_AFTER_SEVERAL_THREADS
    };
    let leaves_enough = steady_share(filling, reading) >= least_steady;
    (write_share >= FILLING_WRITE_SHARE && has_stopped && leaves_enough).then_some(length)
}

/// Returns how many accesses the first thread made before a second one came, if it wrote. One
/// thread's reading is use, and not set-up.
fn writing_alone(block: &[Access]) -> Option<usize> {
    let first_thread = block.first()?.sample.thread;
    let length = block
        .iter()
        .position(|access| access.sample.thread != first_thread)?;
    let (alone, rest) = block.split_at(length);

    let wrote = alone.iter().any(|access| access.sample.write);
    // Where threads work at once, one of them is always sampled first.
    let was_alone = length >= LONGER_THAN_CHANCE || alone.iter().all(|access| !access.is_parallel);
    let leaves_enough = steady_share(alone, rest) >= STEADY_AFTER_ONE_THREAD;
    (wrote && was_alone && leaves_enough).then_some(length)
}

/// Returns the share of a block's accesses that would be its real use, if `filling` were set-up.
/// Work that is done while other threads run is no set-up for what one thread does afterwards.
fn steady_share(filling: &[Access], rest: &[Access]) -> f64 {
    let parallel_weight =
        |accesses: &[Access]| weight_of(accesses.iter().filter(|access| access.is_parallel));
    let was_parallel = 2 * parallel_weight(filling) > weight_of(filling);
    let steady = if was_parallel {
        parallel_weight(rest)
    } else {
        weight_of(rest)
    };
    share(steady, steady + weight_of(filling))
}
