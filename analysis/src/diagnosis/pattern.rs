//! Names an object's pattern of use, from which nodes touched which part of it when.
//!
//! An object is all the blocks that one call stack allocates. An access's *user* is the node of the
//! thread that made it.
//!
//! A block is one allocation, which a sample calls its `instance`. Its *set-up* is its first
//! filling, and its *steady* accesses are the later ones. A long run keeps only some samples, each
//! weighted by how many it stands for. To show short turns it also keeps a few *windows* of time
//! whole, and a *visit* is one sample in those.

use super::access::{
    LocatedAccess, by_block, frequencies_of, weight_of, weighted_places, write_share,
};
use super::exclusivity::{EXCLUSIVE, exclusivity};
use super::set_up::HARDLY_WRITTEN;
use super::turns::{Visit, takes_turns};
use crate::counting::{Frequencies, share};
use memprof_profile::Profile;

/// A lesser share of non-local traffic than this is not worth a change.
pub const WORTH_FIXING: f64 = 0.15;
/// A node with this share of a block's samples is its only user.
const SOLE_USER: f64 = 0.9;
/// Blocks with fewer kept samples than this are judged together.
const ENOUGH_TO_JUDGE: usize = 8;
/// A block with fewer kept samples than this cannot show whether it is divided into parts.
const ENOUGH_TO_SHOW_PARTS: usize = 4;
/// Multiplying by this odd number, the golden ratio as a fraction of 2⁶⁴, scrambles an order.
const SCRAMBLER: u64 = 0x9e37_79b9_7f4a_7c15;

/// How an object is used after its set-up, as far as that bears on where it should lie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    /// Nearly all its accesses are local.
    Local,
    /// Each block has one user, and lies on another node.
    RemoteAfterAllocation,
    /// Nodes use it in turn.
    Alternating,
    /// Nodes read it at once, and hardly write it.
    ConcurrentReadMostly,
    /// Nodes read and write it at once, and none has a part of its own.
    ConcurrentReadWrite,
    /// Each thread or node works on a part of its own.
    Partitioned,
    /// It is used from a slow tier of memory.
    SlowTier,
    /// The samples are too few, or say too little.
    #[default]
    InsufficientData,
}

/// Names the pattern of one object, however few its samples.
///
/// `steady` has its accesses after set-up, and `in_windows` its visits in the profile's windows.
/// Both are sorted by block and then by time.
pub fn name_pattern(profile: &Profile, steady: &[LocatedAccess], in_windows: &[Visit]) -> Pattern {
    let places = weighted_places(steady);
    if places.known() + places.cached == 0 {
        return Pattern::InsufficientData;
    }
    if places.non_local_share() < WORTH_FIXING {
        return Pattern::Local;
    }
    if places.tiered > places.remote {
        return Pattern::SlowTier;
    }
    // Without the CPU of each sample there is no telling who shares what.
    if steady.iter().all(|access| access.user.is_none()) {
        return Pattern::InsufficientData;
    }

    // Each block is judged by itself, so that private blocks never seem shared. The blocks then
    // vote with their non-local samples.
    let mut votes = Frequencies::default();
    let mut judged_blocks = Vec::new();
    let mut pooled = Vec::new();
    for block in by_block(steady) {
        if block.len() >= ENOUGH_TO_JUDGE {
            let pattern = of_block(profile, block, steady_visits(block, in_windows));
            votes.add(pattern, weighted_places(block).non_local());
            judged_blocks.push(block[0].sample.instance);
        } else {
            pooled.extend_from_slice(block);
        }
    }

    let mut pooled_visits = in_windows.to_vec();
    pooled_visits.retain(|visit| judged_blocks.binary_search(&visit.instance).is_err());
    let pooled_pattern = of_pooled_blocks(profile, &pooled, &pooled_visits);
    votes.add(pooled_pattern, weighted_places(&pooled).non_local());
    votes.most_frequent().unwrap_or(Pattern::InsufficientData)
}

/// Picks from an object's visits those to one block, from its first steady access on.
fn steady_visits<'a>(block: &[LocatedAccess], visits: &'a [Visit]) -> &'a [Visit] {
    let first = block[0].sample;
    let start =
        visits.partition_point(|visit| (visit.instance, visit.time) < (first.instance, first.time));
    let end = visits.partition_point(|visit| visit.instance <= first.instance);
    &visits[start..end]
}

fn of_block(profile: &Profile, block: &[LocatedAccess], in_windows: &[Visit]) -> Pattern {
    if has_one_user(block) {
        return Pattern::RemoteAfterAllocation;
    }
    // One thread that the scheduler moved about shares with nobody.
    let first_thread = block[0].sample.thread;
    if block
        .iter()
        .all(|access| access.sample.thread == first_thread)
    {
        return Pattern::Alternating;
    }

    if has_own_parts(profile, block) {
        Pattern::Partitioned
    } else if takes_turns(profile, block, in_windows) {
        Pattern::Alternating
    } else {
        concurrent_pattern(block)
    }
}

/// Judges together the blocks that have too few samples to be judged alone.
fn of_pooled_blocks(profile: &Profile, pooled: &[LocatedAccess], in_windows: &[Visit]) -> Pattern {
    if has_one_user(pooled) || each_block_is_private(profile, pooled) {
        Pattern::RemoteAfterAllocation
    } else if most_blocks_have_own_parts(profile, pooled) {
        Pattern::Partitioned
    } else if takes_turns(profile, pooled, in_windows) {
        Pattern::Alternating
    } else {
        concurrent_pattern(pooled)
    }
}

fn has_one_user(accesses: &[LocatedAccess]) -> bool {
    // Accesses whose user is not known count as one more user.
    let users = frequencies_of(accesses, |access| Some(access.user));
    accesses.is_empty() || share(users.top_weight(), weight_of(accesses)) >= SOLE_USER
}

fn concurrent_pattern(accesses: &[LocatedAccess]) -> Pattern {
    if write_share(accesses) > HARDLY_WRITTEN {
        Pattern::ConcurrentReadWrite
    } else {
        Pattern::ConcurrentReadMostly
    }
}

/// Tells whether two consecutive samples of a block nearly always have the same user.
fn each_block_is_private(profile: &Profile, pooled: &[LocatedAccess]) -> bool {
    let mut kept_pairs = 0;
    let mut all_weight: u64 = 0;
    let mut changing_weight: u64 = 0;
    for block in by_block(pooled) {
        for pair in block.windows(2) {
            kept_pairs += 1;
            all_weight += pair[1].sample.weight;
            if pair[0].user != pair[1].user {
                changing_weight += pair[1].sample.weight;
            }
        }
    }

    // Too few blocks were sampled twice, so ask instead whether neighbouring pages have one user.
    if kept_pairs < ENOUGH_TO_JUDGE {
        return has_own_parts(profile, pooled);
    }
    share(changing_weight, all_weight) < 1.0 - SOLE_USER
}

/// Tells whether the blocks that are divided among their users lead the others by two or more.
fn most_blocks_have_own_parts(profile: &Profile, pooled: &[LocatedAccess]) -> bool {
    let mut divided = 0;
    let mut undivided = 0;
    for block in by_block(pooled) {
        if block.len() < ENOUGH_TO_SHOW_PARTS {
            continue;
        }
        if has_own_parts(profile, block) {
            divided += 1;
        } else {
            undivided += 1;
        }
    }
    divided > undivided + 1
}

/// Tells whether neighbouring pages have the same user, be that a node or a thread. Exclusivity is
/// 0 for users that are mixed at random, and 1 if each has a single run of the list.
fn has_own_parts(profile: &Profile, accesses: &[LocatedAccess]) -> bool {
    let page_size = profile.page_size();
    // A gather or scatter is not exact: its address is only the array's base.
    let mut by_page: Vec<&LocatedAccess> = accesses
        .iter()
        .filter(|access| access.sample.is_exact)
        .collect();
    by_page.sort_by_cached_key(|access| {
        // Within a page the order is scrambled, or taking turns on one would look like owning it.
        let scrambled_time = access.sample.time.0.wrapping_mul(SCRAMBLER);
        (page_size.page_of(access.sample.address), scrambled_time)
    });

    let nodes: Vec<_> = by_page.iter().map(|access| access.user).collect();
    let threads: Vec<_> = by_page.iter().map(|access| access.sample.thread).collect();
    exclusivity(&nodes) >= EXCLUSIVE || exclusivity(&threads) >= EXCLUSIVE
}
