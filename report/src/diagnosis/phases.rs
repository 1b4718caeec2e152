//! Tells an instance's set-up from its steady use, which is what placement should suit.

use super::Access;
use crate::tally::write_share;
use std::collections::BTreeMap;

/// What follows set-up must be at least this share of the samples, or it is only an epilogue.
const STEADY_SHARE: f64 = 0.25;
/// A stretch with more writes than this is filling the object.
const FILLING_WRITE_SHARE: f64 = 0.15;
pub const HARDLY_WRITTEN: f64 = 0.02;

/// Each instance's accesses after its set-up, in time order.
pub fn steady_instances<'a>(accesses: &[Access<'a>]) -> Vec<Vec<Access<'a>>> {
    let mut instances: BTreeMap<u32, Vec<Access>> = BTreeMap::new();
    accesses.iter().for_each(|access| {
        instances
            .entry(access.sample.instance)
            .or_default()
            .push(*access)
    });
    instances
        .into_values()
        .map(|mut accesses| accesses.split_off(set_up_length(&accesses)))
        .collect()
}

fn set_up_length(accesses: &[Access]) -> usize {
    let leaves_enough =
        |&length: &usize| (accesses.len() - length) as f64 >= STEADY_SHARE * accesses.len() as f64;
    let by_one_thread = accesses
        .iter()
        .position(|access| access.sample.thread != accesses[0].sample.thread);
    // Where the surplus of writes is greatest, the filling ends.
    let surplus = accesses.iter().scan(0.0, |surplus, access| {
        *surplus += f64::from(u8::from(access.sample.write)) - FILLING_WRITE_SHARE;
        Some(*surplus)
    });
    let filling = surplus
        .zip(1..)
        .filter(|(surplus, _)| *surplus > 0.0)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, length)| length);
    let then_only_read = |&length: &usize| {
        write_share(accesses[length..].iter().map(|access| access.sample)) <= HARDLY_WRITTEN
    };
    // One thread's reading is use, and not set-up.
    let wrote_alone = |&length: &usize| accesses[..length].iter().any(|access| access.sample.write);
    filling
        .filter(then_only_read)
        .filter(leaves_enough)
        .max(by_one_thread.filter(wrote_alone).filter(leaves_enough))
        .unwrap_or(0)
}
