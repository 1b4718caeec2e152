//! Finds the median of some timings, and tests whether two sets of timings differ.
//!
//! Nothing here assumes that timings are normally distributed.

use serde::Serialize;

/// The accepted chance of reporting a difference that is only noise.
const SIGNIFICANCE_LEVEL: f64 = 0.05;
/// A p-value is estimated from this many shuffles.
const SHUFFLES: usize = 20_000;
/// The seed is fixed, so that the same timings always get the same verdict.
const SEED: u64 = 1;

/// Two timings between which the true median lies, with at least 95% confidence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "[f64; 2]")]
pub struct MedianInterval {
    /// The shorter timing.
    pub low: f64,
    /// The longer timing.
    pub high: f64,
}

impl From<MedianInterval> for [f64; 2] {
    fn from(interval: MedianInterval) -> [f64; 2] {
        [interval.low, interval.high]
    }
}

/// Returns the middle value, or the mean of the two middle ones, unless there are no values.
pub fn median(values: &[f64]) -> Option<f64> {
    let sorted = sorted(values);
    let last = sorted.len().checked_sub(1)?;
    Some(sorted[last / 2].midpoint(sorted[last.div_ceil(2)]))
}

/// Returns the narrowest interval for the median that leaves out equally many values at each end.
/// Fewer than six values have none.
pub fn median_interval(values: &[f64]) -> Option<MedianInterval> {
    let sorted = sorted(values);
    let count = sorted.len();

    // Each value is below the true median with a chance of a half, so the number below it is
    // binomial. The chance of exactly `below` is kept as a logarithm, since it starts at
    // 2^-count, which underflows for a thousand runs.
    let mut log_chance = -(count as f64) * 2f64.ln();
    let mut chance_of_no_more = 0.0;
    let mut interval = None;
    for below in 0..count / 2 {
        chance_of_no_more += log_chance.exp();
        if chance_of_no_more > SIGNIFICANCE_LEVEL / 2.0 {
            break;
        }
        interval = Some(MedianInterval {
            low: sorted[below],
            high: sorted[count - 1 - below],
        });
        log_chance += ((count - below) as f64 / (below + 1) as f64).ln();
    }
    interval
}

/// Returns the two-sided p-value of the Mann-Whitney test: the chance that two sets from one
/// distribution rank so far apart. It is found by shuffling, which also copes with ties.
pub fn p_value(first: &[f64], second: &[f64]) -> f64 {
    let mut ranks = doubled_ranks(&[first, second].concat());
    let observed = distance_from_expected(&ranks, first.len());

    let mut random = fastrand::Rng::with_seed(SEED);
    let mut as_extreme = 0;
    for _ in 0..SHUFFLES {
        random.shuffle(&mut ranks);
        if distance_from_expected(&ranks, first.len()) >= observed {
            as_extreme += 1;
        }
    }

    // The order that was observed counts as one more shuffle.
    (as_extreme + 1) as f64 / (SHUFFLES + 1) as f64
}

/// Returns twice the rank of each value. Tied values share the middle of their ranks, which the
/// doubling keeps whole. The mean of the results is the number of values.
fn doubled_ranks(values: &[f64]) -> Vec<usize> {
    let sorted = sorted(values);
    let mut ranks = Vec::new();
    for value in values {
        let smaller = sorted.partition_point(|other| other < value);
        let not_larger = sorted.partition_point(|other| other <= value);
        ranks.push(smaller + not_larger);
    }
    ranks
}

/// Returns how far the sum of the first `count` doubled ranks is from its mean over all orders.
fn distance_from_expected(ranks: &[usize], count: usize) -> usize {
    let sum: usize = ranks[..count].iter().sum();
    sum.abs_diff(count * ranks.len())
}

/// Tells of each p-value whether it is significant after Holm's correction. Without that, one of
/// many placements would soon differ by chance.
pub fn significant(p_values: &[f64]) -> Vec<bool> {
    let mut largest_passed = f64::NEG_INFINITY;
    for (passed, p_value) in sorted(p_values).into_iter().enumerate() {
        let remaining = p_values.len() - passed;
        if p_value > SIGNIFICANCE_LEVEL / remaining as f64 {
            break;
        }
        largest_passed = p_value;
    }
    p_values.iter().map(|&p| p <= largest_passed).collect()
}

/// Tells whether so few runs of each placement could not be significant among so many comparisons,
/// however far apart they lay.
pub fn too_few(runs: usize, comparisons: usize) -> bool {
    // This is the number of ways to choose `runs` ranks from twice as many.
    let mut orderings = 1.0;
    for step in 1..=runs {
        orderings *= (runs + step) as f64 / step as f64;
    }

    // In two of them, every run of one placement is faster than every run of the other.
    let smallest_p_value = 2.0 / orderings;
    smallest_p_value > SIGNIFICANCE_LEVEL / comparisons as f64
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    fn one_to(last: u32) -> Vec<f64> {
        (1..=last).map(f64::from).collect()
    }

    /// Returns ten made-up timings with a long tail.
    fn timings(random: &mut Rng, median: f64) -> Vec<f64> {
        let mut timings = Vec::new();
        for _ in 0..10 {
            // This is exponentially distributed, and shifted to have a median of 0.
            let noise = -random.f64().ln() - 2f64.ln();
            timings.push(median * (1.0 + 0.02 * noise));
        }
        timings
    }

    /// Returns in how many of 200 experiments a program that takes `ratio` times as long differs.
    fn differences_found(random: &mut Rng, ratio: f64) -> usize {
        let mut found = 0;
        for _ in 0..200 {
            let before = timings(random, 1.0);
            let after = timings(random, ratio);
            if p_value(&before, &after) <= SIGNIFICANCE_LEVEL {
                found += 1;
            }
        }
        found
    }

    #[test]
    fn medians_and_their_intervals_match_worked_values() {
        assert_eq!(median(&one_to(20)), Some(10.5));
        assert_eq!(median(&one_to(3)), Some(2.0));
        assert_eq!(median(&[]), None);

        assert_eq!(median_interval(&one_to(5)), None);
        for (count, low, high) in [(6, 1.0, 6.0), (10, 2.0, 9.0), (20, 6.0, 15.0)] {
            let expected = MedianInterval { low, high };
            assert_eq!(median_interval(&one_to(count)), Some(expected));
        }
    }

    #[test]
    fn significance_matches_worked_values() {
        let numbers = one_to(8);
        assert!((p_value(&numbers[..4], &numbers[4..]) - 2.0 / 70.0).abs() < 0.004);
        assert_eq!(p_value(&[1.0; 8], &[1.0; 8]), 1.0);

        assert_eq!(significant(&[0.04, 0.001, 0.03]), [false, true, false]);
        assert_eq!(significant(&[0.04, 0.001, 0.02]), [true; 3]);

        assert!(too_few(3, 1));
        assert!(!too_few(4, 1));
        assert!(too_few(5, 7));
        assert!(!too_few(6, 7));
    }

    #[test]
    fn noise_is_seldom_a_difference_and_a_real_one_is_found() {
        let mut random = Rng::with_seed(7);
        let false_alarms = differences_found(&mut random, 1.0);
        assert!(false_alarms <= 17, "{false_alarms}");
        let hits = differences_found(&mut random, 1.08);
        assert!(hits >= 195, "{hits}");

        let mut holding_the_truth = 0;
        for _ in 0..1000 {
            let interval = median_interval(&timings(&mut random, 1.0)).unwrap();
            if (interval.low..interval.high).contains(&1.0) {
                holding_the_truth += 1;
            }
        }
        assert!(holding_the_truth >= 950, "{holding_the_truth}");
    }
}
