//! Judges objects together for as long as that explains each of them no worse.
//!
//! Arrays with five samples each are plain once thirty are laid over one another. But a shared
//! table that was allocated beside them must stay apart. So the objects that a pool does not suit
//! leave it, and are pooled again among themselves.

use super::candidates::{Ownership, ScoredFix};
use super::reading::{Reading, Yardstick};
use super::replay::WhatIf;
use crate::traffic::Access;
use memprof_profile::ObjectIndex;
use std::collections::BTreeMap;

/// After this many divisions, what is left is judged object by object. It bounds the time taken.
const MAX_DIVISIONS: usize = 4;
/// No pool is expected to miss on less than this share of an object's accesses.
const LEAST_MISS_RATE: f64 = 0.05;
/// An object leaves a pool if its accesses are this many times likelier with no owners at all.
const ODDS_TO_LEAVE: f64 = 10.0;
/// An object leaves a pool that scores worse than its own fix by this share of the typical excess.
const TOLERATED_LOSS: f64 = 0.1;

/// One object, as the pooling sees it.
pub struct PoolMember<'a> {
    /// The object in question.
    pub object: ObjectIndex,
    /// The accesses that it is to be judged by.
    pub judged: Vec<&'a Access<'a>>,
    /// It is written after it has been filled.
    pub is_written: bool,
    /// How it seems to be used when it is judged alone.
    pub alone: Reading,
}

/// Objects that are used alike.
pub struct Pool<'a> {
    /// The objects, of which there is at least one.
    pub members: Vec<PoolMember<'a>>,
    /// How they are used.
    pub reading: Reading,
}

/// A reading without its details.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Owned(Ownership),
    Shared { is_written: bool },
    Undecided,
}

impl PoolMember<'_> {
    fn likeness(&self) -> Likeness {
        match &self.alone {
            Reading::Owned(scored) => Likeness::Owned(scored.ownership),
            Reading::Shared => Likeness::Shared {
                is_written: self.is_written,
            },
            Reading::Undecided(_) => Likeness::Undecided,
        }
    }
}

/// Divides objects into pools that are each used alike.
pub fn pool<'a>(what_if: &WhatIf<'a>, members: Vec<PoolMember<'a>>) -> Vec<Pool<'a>> {
    let mut pools = Vec::new();
    let mut waiting = vec![(members, 0)];
    while let Some((members, divisions)) = waiting.pop() {
        if members.len() <= 1 || divisions > MAX_DIVISIONS {
            pools.extend(members.into_iter().map(Pool::of_one));
            continue;
        }

        let accesses = members
            .iter()
            .flat_map(|member| member.judged.iter().copied());
        let reading = what_if.read(accesses.collect());
        let mut parts = match &reading {
            Reading::Owned(scored) => divide_by_fit(what_if, members, scored),
            Reading::Shared | Reading::Undecided(_) => divide_by_likeness(members),
        };
        if parts.len() > 1 {
            waiting.extend(parts.into_iter().map(|part| (part, divisions + 1)));
            continue;
        }

        let members = parts.swap_remove(0);
        let loses_owners =
            matches!(members[0].alone, Reading::Owned(_)) && !matches!(reading, Reading::Owned(_));
        if loses_owners {
            pools.extend(members.into_iter().map(Pool::of_one));
        } else {
            pools.push(Pool { members, reading });
        }
    }
    pools
}

impl<'a> Pool<'a> {
    /// Returns a pool that is one object, as it is when judged alone.
    pub fn of_one(member: PoolMember<'a>) -> Pool<'a> {
        Pool {
            reading: member.alone.clone(),
            members: vec![member],
        }
    }

    /// Returns the accesses that its objects are judged by.
    pub fn accesses(&self) -> impl Iterator<Item = &'a Access<'a>> {
        self.members
            .iter()
            .flat_map(|member| member.judged.iter().copied())
    }
}

/// Returns the objects that a pool's fix suits, and then the others, leaving out an empty list. If
/// it suits none, each is by itself.
fn divide_by_fit<'a>(
    what_if: &WhatIf,
    members: Vec<PoolMember<'a>>,
    pooled: &ScoredFix,
) -> Vec<Vec<PoolMember<'a>>> {
    let accesses = members
        .iter()
        .flat_map(|member| member.judged.iter().copied());
    let yardstick = Yardstick::new(what_if, accesses);
    let (suited, others): (Vec<_>, Vec<_>) = members
        .into_iter()
        .partition(|member| suits(what_if, member, pooled, yardstick));
    if others.is_empty() {
        vec![suited]
    } else if suited.is_empty() {
        others.into_iter().map(|member| vec![member]).collect()
    } else {
        vec![suited, others]
    }
}

fn divide_by_likeness(members: Vec<PoolMember>) -> Vec<Vec<PoolMember>> {
    let mut parts: BTreeMap<Likeness, Vec<PoolMember>> = BTreeMap::new();
    for member in members {
        parts.entry(member.likeness()).or_default().push(member);
    }
    parts.into_values().collect()
}

fn suits(what_if: &WhatIf, member: &PoolMember, pooled: &ScoredFix, yardstick: Yardstick) -> bool {
    let count = member.judged.len() as f64;
    let excesses = member
        .judged
        .iter()
        .map(|access| what_if.excess(&pooled.fix, access));
    let excess = excesses.sum::<f64>() / count.max(1.0);

    match &member.alone {
        Reading::Shared => false,
        Reading::Owned(own) => {
            // Turns would explain an object that stays with one node too, and misname it.
            let has_other_turns =
                (own.ownership == Ownership::Turns) != (pooled.ownership == Ownership::Turns);
            let allowance = TOLERATED_LOSS * yardstick.far + yardstick.standard_error(own.scored);
            !has_other_turns && excess <= own.excess + allowance
        }
        Reading::Undecided(_) => {
            let rate = |excess: f64| {
                (excess / yardstick.far).clamp(LEAST_MISS_RATE, 1.0 - LEAST_MISS_RATE)
            };
            let misses = count * (excess / yardstick.far).min(1.0);
            let log_likelihood = |miss_rate: f64| {
                misses * miss_rate.ln() + (count - misses) * (1.0 - miss_rate).ln()
            };
            let for_leaving =
                log_likelihood(rate(yardstick.blind)) - log_likelihood(rate(pooled.excess));
            for_leaving < ODDS_TO_LEAVE.ln()
        }
    }
}
