//! Medians, and whether two sets of timings differ. Nothing here assumes that timings are normally distributed.

const RESAMPLES: usize = 20_000;
const ALPHA: f64 = 0.05;

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// `values` must not be empty.
pub fn median(values: &[f64]) -> f64 {
    let sorted = sorted(values);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The order statistics that hold the true median with at least 95% confidence. Fewer than six values have none.
pub fn median_interval(values: &[f64]) -> Option<[f64; 2]> {
    let (sorted, count) = (sorted(values), values.len() as f64);
    // In logarithms, since 2^-count underflows for a thousand runs.
    let (mut log_chance, mut tail) = (-count * 2f64.ln(), 0.0);
    let is_in_tail = |&below: &usize| {
        tail += log_chance.exp();
        log_chance += ((count - below as f64) / (below as f64 + 1.0)).ln();
        tail <= ALPHA / 2.0
    };
    (0..sorted.len() / 2)
        .take_while(is_in_tail)
        .last()
        .map(|rank| [sorted[rank], sorted[sorted.len() - 1 - rank]])
}

/// The two-sided p-value of the Mann-Whitney test, by seeded permutation, which also copes with ties.
pub fn p_value(first: &[f64], second: &[f64]) -> f64 {
    let all = sorted(&[first, second].concat());
    let twice_rank = |value: &f64| {
        (all.partition_point(|other| other < value) + all.partition_point(|other| other <= value))
            as i64
    };
    let mut ranks: Vec<i64> = first.iter().chain(second).map(twice_rank).collect();
    let distance = |ranks: &[i64]| {
        (ranks[..first.len()].iter().sum::<i64>() - (first.len() * all.len()) as i64).abs()
    };
    let (observed, mut random) = (distance(&ranks), fastrand::Rng::with_seed(1));
    let as_extreme = |_: &usize| {
        random.shuffle(&mut ranks);
        distance(&ranks) >= observed
    };
    (1 + (0..RESAMPLES).filter(as_extreme).count()) as f64 / (1 + RESAMPLES) as f64
}

/// Holm's correction: with many placements, one would otherwise soon differ by chance.
pub fn significant(p_values: &[f64]) -> Vec<bool> {
    let sorted = sorted(p_values);
    let passes = sorted
        .iter()
        .enumerate()
        .take_while(|(rank, p)| **p <= ALPHA / (sorted.len() - rank) as f64);
    let limit = passes.last().map(|(_, p)| *p);
    p_values
        .iter()
        .map(|&p| limit.is_some_and(|limit| p <= limit))
        .collect()
}

/// Whether so few runs could not be significant among so many comparisons, however far apart they lay.
pub fn too_few(runs: usize, comparisons: usize) -> bool {
    let orderings: f64 = (1..=runs)
        .map(|step| (runs + step) as f64 / step as f64)
        .product();
    2.0 / orderings > ALPHA / comparisons as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Made-up timings with a long tail.
    fn timings(random: &mut fastrand::Rng, median: f64) -> Vec<f64> {
        (0..10)
            .map(|_| median * (1.0 + 0.02 * (-random.f64().ln() - 2f64.ln())))
            .collect()
    }

    #[test]
    fn worked_values_match() {
        let numbers: Vec<f64> = (1..=20).map(f64::from).collect();
        assert_eq!((median(&numbers), median(&numbers[..3])), (10.5, 2.0));
        let intervals = [5, 6, 10, 20].map(|count| median_interval(&numbers[..count]));
        assert_eq!(
            intervals,
            [None, Some([1.0, 6.0]), Some([2.0, 9.0]), Some([6.0, 15.0])]
        );
        assert!((p_value(&numbers[..4], &numbers[4..8]) - 2.0 / 70.0).abs() < 0.004);
        assert_eq!(p_value(&[1.0; 8], &[1.0; 8]), 1.0);
        assert_eq!(significant(&[0.04, 0.001, 0.03]), [false, true, false]);
        assert_eq!(significant(&[0.04, 0.001, 0.02]), [true; 3]);
        assert_eq!(
            [too_few(3, 1), too_few(4, 1), too_few(5, 7), too_few(6, 7)],
            [true, false, true, false]
        );
    }

    #[test]
    fn noise_is_seldom_a_difference_and_a_real_one_is_found() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut found = |ratio: f64| {
            (0..200)
                .filter(|_| {
                    p_value(&timings(&mut random, 1.0), &timings(&mut random, ratio)) <= ALPHA
                })
                .count()
        };
        let (false_alarms, hits) = (found(1.0), found(1.08));
        assert!(false_alarms <= 17 && hits >= 195, "{false_alarms} {hits}");
        let holds_the_truth = |_: &usize| {
            median_interval(&timings(&mut random, 1.0))
                .is_some_and(|[low, high]| (low..high).contains(&1.0))
        };
        assert!((0..1000).filter(holds_the_truth).count() >= 950);
    }
}
