//! Names a pattern from which nodes touched which part when.

use super::Access;
use super::phases::HARDLY_WRITTEN;
use crate::tally::{Places, by_frequency, by_weight, write_share};
use crate::units::share;
use serde::Serialize;

/// Less non-local traffic than this is not worth a change.
pub const WORTH_FIXING: f64 = 0.15;
/// A node with this share of an instance's samples is its only user.
const SOLE_USER: f64 = 0.9;
/// Instances with fewer samples are judged together.
const ENOUGH_TO_JUDGE: usize = 8;
/// On a scale from 0, where neighbouring samples are from the same user only by chance, to 1, where they always are.
const EXCLUSIVE: f64 = 0.7;
/// The scheduler's own slices are shorter than this, so threads that only share a CPU do not seem to take turns.
const SHORTEST_TURN_NS: u64 = 15_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub enum Pattern {
    Local,
    RemoteAfterAllocation,
    Alternating,
    ConcurrentReadMostly,
    ConcurrentReadWrite,
    Partitioned,
    SlowTier,
    #[default]
    InsufficientData,
}

impl From<Pattern> for &'static str {
    fn from(pattern: Pattern) -> &'static str {
        match pattern {
            Pattern::Local => "local",
            Pattern::RemoteAfterAllocation => "remote-after-allocation",
            Pattern::Alternating => "alternating",
            Pattern::ConcurrentReadMostly => "concurrent-read-mostly",
            Pattern::ConcurrentReadWrite => "concurrent-read-write",
            Pattern::Partitioned => "partitioned",
            Pattern::SlowTier => "slow-tier",
            Pattern::InsufficientData => "insufficient-data",
        }
    }
}

fn places<'a>(accesses: impl IntoIterator<Item = &'a Access<'a>>) -> Places {
    accesses
        .into_iter()
        .map(|access| (access.locality, access.sample.weight))
        .collect()
}

/// Judges each instance, and lets them vote with their non-local samples. So private blocks are never "shared".
pub fn of_site(instances: &[Vec<Access>]) -> Pattern {
    let all = places(instances.iter().flatten());
    if all.known() + all.cached == 0 {
        return Pattern::InsufficientData;
    }
    if all.non_local_share() < WORTH_FIXING {
        return Pattern::Local;
    }
    if all.tiered > all.remote {
        return Pattern::SlowTier;
    }
    // Without the CPU of each sample there is no telling who shares what.
    if instances
        .iter()
        .flatten()
        .all(|access| access.node.is_none())
    {
        return Pattern::InsufficientData;
    }
    let (large, small): (Vec<&[Access]>, Vec<_>) = instances
        .iter()
        .map(Vec::as_slice)
        .partition(|accesses| accesses.len() >= ENOUGH_TO_JUDGE);
    let votes = large
        .iter()
        .map(|accesses| (of_instance(accesses), places(*accesses).non_local()));
    let pooled = (
        of_small_instances(&small),
        places(small.iter().copied().flatten()).non_local(),
    );
    by_weight(votes.chain([pooled]))
        .first()
        .map_or(Pattern::InsufficientData, |(pattern, _)| *pattern)
}

fn has_one_user(accesses: &[Access]) -> bool {
    by_frequency(accesses.iter().map(|access| access.node))
        .first()
        .is_none_or(|&(_, count)| share(count, accesses.len() as u64) >= SOLE_USER)
}

fn concurrent(accesses: &[Access]) -> Pattern {
    let is_written = write_share(accesses.iter().map(|access| access.sample)) > HARDLY_WRITTEN;
    if is_written {
        Pattern::ConcurrentReadWrite
    } else {
        Pattern::ConcurrentReadMostly
    }
}

fn of_instance(accesses: &[Access]) -> Pattern {
    // One thread that the scheduler moved about is still one user.
    let has_one_thread = accesses
        .iter()
        .all(|access| access.sample.thread == accesses[0].sample.thread);
    if has_one_user(accesses) {
        Pattern::RemoteAfterAllocation
    } else if !has_one_thread && has_own_parts(accesses) {
        Pattern::Partitioned
    } else if has_one_thread || takes_turns(accesses) {
        Pattern::Alternating
    } else {
        concurrent(accesses)
    }
}

fn of_small_instances(instances: &[&[Access]]) -> Pattern {
    let (all, pairs) = (
        instances.concat(),
        instances.iter().flat_map(|accesses| accesses.windows(2)),
    );
    let mixed = pairs
        .clone()
        .filter(|pair| pair[0].node != pair[1].node)
        .count() as u64;
    // With hardly two samples to a block, whether neighbouring blocks have one user must stand in.
    let is_private = match pairs.count() {
        ..ENOUGH_TO_JUDGE => has_own_parts(&all),
        count => share(mixed, count as u64) < 1.0 - SOLE_USER,
    };
    if has_one_user(&all) || is_private {
        Pattern::RemoteAfterAllocation
    } else if instances
        .iter()
        .filter(|accesses| accesses.len() > 3)
        .map(|accesses| has_own_parts(accesses))
        .fold(-1, |lead, own| lead + if own { 1 } else { -1 })
        > 0
    {
        Pattern::Partitioned
    } else if takes_turns(&sorted_by_time(all.clone())) {
        Pattern::Alternating
    } else {
        concurrent(&all)
    }
}

fn sorted_by_time(mut accesses: Vec<Access>) -> Vec<Access> {
    accesses.sort_by_key(|access| access.sample.time);
    accesses
}

/// How much more often than by chance two neighbours in the list are equal. Unlike bins, this needs few samples.
fn exclusivity<T: Ord + Copy>(users: &[T]) -> f64 {
    let (counts, all) = (by_frequency(users.iter().copied()), users.len() as f64);
    let changes = users.windows(2).filter(|pair| pair[0] != pair[1]).count() as f64;
    let (fewest, by_chance) = (
        counts.len() as f64 - 1.0,
        all - counts
            .iter()
            .map(|&(_, count)| (count * count) as f64)
            .sum::<f64>()
            / all,
    );
    if by_chance - fewest < 0.5 {
        0.0
    } else {
        (by_chance - changes) / (by_chance - fewest)
    }
}

fn has_own_parts(accesses: &[Access]) -> bool {
    let mut by_page: Vec<&Access> = accesses
        .iter()
        .filter(|access| access.sample.is_exact)
        .collect();
    // Within a page the order is scrambled, or taking turns on one would look like owning it.
    by_page.sort_by_key(|access| {
        (
            access.sample.address.page(),
            access.sample.time.0.wrapping_mul(0x9e37_79b9_7f4a_7c15),
        )
    });
    let by_node = exclusivity(&by_page.iter().map(|access| access.node).collect::<Vec<_>>());
    by_node.max(exclusivity(
        &by_page
            .iter()
            .map(|access| access.sample.thread)
            .collect::<Vec<_>>(),
    )) >= EXCLUSIVE
}

/// `accesses` are in time order.
fn takes_turns(accesses: &[Access]) -> bool {
    let duration = |turn: &[Access]| turn[turn.len() - 1].sample.time.since(turn[0].sample.time);
    let turns = accesses.chunk_by(|left, right| left.node == right.node);
    let in_long_turns: usize = turns
        .filter(|turn| turn.len() >= 3 && duration(turn) >= SHORTEST_TURN_NS)
        .map(<[_]>::len)
        .sum();
    let nodes: Vec<_> = accesses.iter().map(|access| access.node).collect();
    share(in_long_turns as u64, accesses.len() as u64) >= EXCLUSIVE
        && exclusivity(&nodes) >= EXCLUSIVE
}
