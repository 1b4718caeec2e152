//! Decides how some memory is used, from the scores of the candidate placements.
//!
//! A score is the mean *excess* of accesses that the candidate was not fitted to: how much longer
//! they would take than local ones. It is compared with the score of a *blind* placement, which
//! spreads the pages over their users at random.

use super::candidates::{Candidate, Evidence, ScoredFix};
use super::replay::WhatIf;
use crate::counting::{ENOUGH_SAMPLES, Frequencies, share};
use crate::traffic::Access;
use memprof_trace::ThreadId;
use std::collections::BTreeSet;

/// Memory has owners if some candidate's score is no more than this share of the blind one.
const OWNED: f64 = 0.5;
/// Owners that steal a little of each other's work leave a score of about this share.
const TYPICALLY_OWNED: f64 = 0.1;
/// A difference is clear if it is this many standard errors. Ten candidates are tried on each of
/// many objects, so this is far more than a single test would need.
const CLEARLY: f64 = 3.5;
/// A simpler candidate is as good as the best if it is within this share of the typical excess.
const AS_GOOD: f64 = 0.05;
/// With fewer samples than this for each node, no candidate could find each node's part.
const SAMPLES_FOR_EACH_NODE: usize = 10;
/// Parts follow the order of the threads if the two have this correlation.
const CORRELATED: f64 = 0.7;
/// A block of fewer pages than this is not placed by itself, so who owns it need not be known.
const PAGES_OF_A_LARGE_BLOCK: u64 = 4;

/// How some memory is used.
#[derive(Clone)]
pub enum Reading {
    /// This placement would make most of its accesses local.
    Owned(ScoredFix),
    /// No placement would.
    Shared,
    /// The samples are too few to tell. About this many would do.
    Undecided(usize),
}

/// What the scores of some accesses are measured against.
#[derive(Clone, Copy)]
pub struct Yardstick {
    /// The score of a blind placement.
    pub blind: f64,
    /// The mean excess of an access to another node.
    pub far: f64,
}

impl Yardstick {
    /// Works out the blind score of some accesses.
    pub fn new<'a>(what_if: &WhatIf, accesses: impl Iterator<Item = &'a Access<'a>>) -> Yardstick {
        let distances = &what_if.view.distances;
        let users: Frequencies<_> = accesses
            .filter_map(|access| Some((what_if.user(access)?, access.sample.weight)))
            .collect();
        let all_weight = users.total_weight();
        let shares: Vec<_> = users
            .by_value()
            .map(|(node, weight)| (node, share(weight, all_weight)))
            .collect();

        let mut blind = 0.0;
        for &(user, user_share) in &shares {
            for &(home, home_share) in &shares {
                blind += user_share * home_share * distances.excess(user, home);
            }
        }
        // If one node makes nearly all the accesses, the blind choice is between it and another.
        let far = distances.typical_excess();
        Yardstick {
            blind: blind.max(far / 2.0),
            far,
        }
    }

    /// Returns the greatest standard error that a score from this many samples can have.
    pub fn standard_error(self, samples: usize) -> f64 {
        self.far / 2.0 / (samples.max(1) as f64).sqrt()
    }

    fn shows_owners(self, scored: &ScoredFix) -> bool {
        scored.scored as u64 >= ENOUGH_SAMPLES
            && scored.excess <= OWNED * self.blind
            && self.blind - scored.excess >= CLEARLY * self.standard_error(scored.scored)
    }

    fn rules_out_owners(self, scored: &ScoredFix) -> bool {
        let beyond_owned = scored.excess - TYPICALLY_OWNED * self.blind;
        beyond_owned >= CLEARLY * self.standard_error(scored.scored)
    }
}

impl<'a> WhatIf<'a> {
    /// Tries each candidate on some accesses, and takes the simplest that is as good as the best.
    pub fn read(&self, accesses: Vec<&Access<'a>>) -> Reading {
        let evidence = Evidence::new(self, accesses);
        let count = evidence.accesses.len();
        let enough = (ENOUGH_SAMPLES as usize).max(SAMPLES_FOR_EACH_NODE * evidence.nodes.len());
        let undecided = Reading::Undecided(enough.max(2 * count));
        if (count as u64) < ENOUGH_SAMPLES {
            return undecided;
        }

        let yardstick = Yardstick::new(self, evidence.accesses.iter().copied());
        let most_excess = self.most_excess_of_owners(&evidence, yardstick);
        let mut showing_owners = Vec::new();
        let mut may_have_owners = count < enough || follow_order_of_threads(&evidence.accesses);
        for candidate in Candidate::ALL {
            if !evidence.is_worth_trying(candidate) {
                continue;
            }
            let scored = evidence.score(candidate);
            let is_telling = candidate != Candidate::TURNS || beats_staying_put(&evidence, &scored);
            if yardstick.shows_owners(&scored) && scored.excess <= most_excess && is_telling {
                let is_unbeatable = scored.excess <= AS_GOOD * yardstick.far;
                showing_owners.push(scored);
                if is_unbeatable {
                    break;
                }
            } else if scored.scored as u64 >= ENOUGH_SAMPLES {
                may_have_owners |= !yardstick.rules_out_owners(&scored);
            } else if candidate == Candidate::EACH_BLOCK {
                // Too few blocks were sampled twice to say whether each has one user.
                may_have_owners |= self.are_mostly_on_large_blocks(&evidence.accesses);
            }
        }

        match simplest_of_the_best(showing_owners, yardstick) {
            Some(winner) => Reading::Owned(winner),
            None if may_have_owners => undecided,
            None => Reading::Shared,
        }
    }

    /// Tries only whether the nodes take turns, and returns the turns if they do.
    pub fn read_turns(&self, accesses: Vec<&Access<'a>>) -> Option<ScoredFix> {
        self.turns_in(&Evidence::new(self, accesses))
    }

    /// Does the same for accesses from the windows of a long run.
    pub fn read_turns_in_windows(&self, accesses: &[Access<'a>]) -> Option<ScoredFix> {
        self.turns_in(&Evidence::in_windows(self, accesses))
    }

    fn turns_in(&self, evidence: &Evidence) -> Option<ScoredFix> {
        let yardstick = Yardstick::new(self, evidence.accesses.iter().copied());
        let turns = evidence.score(Candidate::TURNS);
        let staying_put = evidence.score(Candidate::ONE_NODE);
        let is_needed =
            turns.excess <= OWNED * staying_put.excess && !yardstick.shows_owners(&staying_put);
        (is_needed && yardstick.shows_owners(&turns)).then_some(turns)
    }

    /// Free threads can be seated unevenly by chance. A node then makes most of the accesses to
    /// memory that all of them use alike, and is still not its owner. So an owner's score must also
    /// be well below that of such memory on the busiest node.
    fn most_excess_of_owners(&self, evidence: &Evidence, yardstick: Yardstick) -> f64 {
        let threads: BTreeSet<ThreadId> = evidence
            .accesses
            .iter()
            .map(|access| access.sample.thread)
            .collect();
        let mut work = Frequencies::default();
        for thread in threads {
            if let Some(seat) = self.seats.of(thread) {
                work.add(seat, self.view.profile.thread(thread).samples);
            }
        }
        let Some(busiest) = work.most_frequent() else {
            return f64::INFINITY;
        };

        let all_work = work.total_weight();
        let mut if_used_alike = 0.0;
        for (seat, samples) in work.by_value() {
            if_used_alike += share(samples, all_work) * self.view.distances.excess(seat, busiest);
        }
        let is_on_one_node = if_used_alike <= AS_GOOD * yardstick.far;
        if is_on_one_node {
            f64::INFINITY
        } else {
            OWNED * if_used_alike
        }
    }

    fn are_mostly_on_large_blocks(&self, accesses: &[&Access]) -> bool {
        let least_bytes = PAGES_OF_A_LARGE_BLOCK * self.view.profile.page_size().bytes();
        let on_large = accesses
            .iter()
            .filter(|access| access.block.size >= least_bytes);
        2 * on_large.count() > accesses.len()
    }
}

/// Turns that do little better than one node for the whole run are only a change in the mix of
/// users.
fn beats_staying_put(evidence: &Evidence, turns: &ScoredFix) -> bool {
    turns.excess <= OWNED * evidence.score(Candidate::ONE_NODE).excess
}

/// Tells whether later threads use later parts of their blocks. With a part for each of hundreds of
/// threads, this shows long before the edges of the parts can be found.
fn follow_order_of_threads(accesses: &[&Access]) -> bool {
    let deviations = |value: fn(&Access) -> f64| -> Vec<f64> {
        let values = accesses.iter().map(|access| value(access));
        let mean = values.clone().sum::<f64>() / accesses.len() as f64;
        values.map(|value| value - mean).collect()
    };
    let threads = deviations(|access| access.sample.thread.0.into());
    let offsets = deviations(|access| {
        let offset = access.sample.address.0.saturating_sub(access.block.start.0);
        offset as f64 / access.block.size.max(1) as f64
    });
    let product = |left: &[f64], right: &[f64]| -> f64 {
        left.iter()
            .zip(right)
            .map(|(left, right)| left * right)
            .sum()
    };
    let scale = (product(&threads, &threads) * product(&offsets, &offsets)).sqrt();
    product(&threads, &offsets) > CORRELATED * scale
}

/// `candidates` are in order of simplicity.
fn simplest_of_the_best(candidates: Vec<ScoredFix>, yardstick: Yardstick) -> Option<ScoredFix> {
    let best = candidates
        .iter()
        .map(|scored| scored.excess)
        .reduce(f64::min)?;
    candidates.into_iter().find(|scored| {
        // The two differ on about as many accesses as the gap between their scores says.
        let gap = scored.excess - best;
        let standard_error = (gap * yardstick.far / scored.scored as f64).sqrt();
        gap <= AS_GOOD * yardstick.far || gap <= 2.0 * standard_error
    })
}
