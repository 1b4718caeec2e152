//! Shares, frequencies and confidence intervals.

use memprof_profile::Profile;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Below this many samples, a share is known no better than to about twenty points.
pub const ENOUGH_SAMPLES: u64 = 30;

/// A normal distribution has 95% of its mass within this many standard deviations of its mean.
const Z_95: f64 = 1.96;

/// Returns `part` divided by `whole`, or 0 if `whole` is 0.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 {
        0.0
    } else {
        part as f64 / whole as f64
    }
}

/// Adds up amounts that a damaged recording could otherwise make overflow.
pub fn saturating_sum(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}

/// A part of a whole, with the number of observations that it was worked out from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Proportion {
    /// The size of the part.
    pub part: u64,
    /// The size of the whole.
    pub whole: u64,
    /// How many of the whole were looked at. It is less than `whole` if a long run kept only some
    /// samples, each of which stands for several.
    pub observed: u64,
}

/// The range in which a true share lies, with 95% confidence.
#[derive(Clone, Copy, Debug)]
pub struct ConfidenceInterval {
    /// The lowest share in the range.
    pub low: f64,
    /// The highest share in the range.
    pub high: f64,
}

impl Proportion {
    /// Returns a proportion whose whole was all counted.
    pub fn exact(part: u64, whole: u64) -> Proportion {
        Proportion {
            part,
            whole,
            observed: whole,
        }
    }

    /// Returns the proportion of two of a profile's own counts of samples.
    pub fn of_samples(profile: &Profile, part: u64, whole: u64) -> Proportion {
        Proportion {
            part,
            whole,
            observed: profile.weights.evidence_of(whole),
        }
    }

    /// Returns the part's share of the whole, from 0 to 1.
    pub fn share(self) -> f64 {
        share(self.part, self.whole)
    }

    /// Returns the Wilson interval for the share.
    pub fn interval(self) -> ConfidenceInterval {
        let share = self.share();
        let count = self.observed.max(1) as f64;
        let z_squared = Z_95 * Z_95;

        let centre = share + z_squared / (2.0 * count);
        let variance = share * (1.0 - share) / count + z_squared / (4.0 * count * count);
        let spread = Z_95 * variance.sqrt();
        let scale = 1.0 + z_squared / count;
        ConfidenceInterval {
            low: ((centre - spread) / scale).clamp(0.0, 1.0),
            high: ((centre + spread) / scale).clamp(0.0, 1.0),
        }
    }
}

impl ConfidenceInterval {
    /// Tells whether a share is in the range.
    pub fn contains(self, share: f64) -> bool {
        (self.low..=self.high).contains(&share)
    }

    /// Tells whether some share is in both ranges.
    pub fn overlaps(self, other: ConfidenceInterval) -> bool {
        self.low <= other.high && other.low <= self.high
    }
}

/// How much weight each of some values has. Of two values with equal weight, the lesser counts as
/// the more frequent, so that the same input always gives the same answer.
#[derive(Clone)]
pub struct Frequencies<T> {
    weights: BTreeMap<T, u64>,
}

impl<T> Default for Frequencies<T> {
    fn default() -> Frequencies<T> {
        Frequencies {
            weights: BTreeMap::new(),
        }
    }
}

impl<T: Ord> Frequencies<T> {
    /// Counts `weight` more of a value.
    pub fn add(&mut self, value: T, weight: u64) {
        let total = self.weights.entry(value).or_default();
        *total = total.saturating_add(weight);
    }

    /// Returns how many different values there are.
    pub fn distinct(&self) -> usize {
        self.weights.len()
    }

    /// Returns the weight of one value, unless it never occurred.
    pub fn weight_of(&self, value: &T) -> Option<u64> {
        self.weights.get(value).copied()
    }

    /// Returns the weight of all the values together.
    pub fn total_weight(&self) -> u64 {
        saturating_sum(self.weights.values().copied())
    }

    /// Returns the weight of the most frequent value, or 0 if there is none.
    pub fn top_weight(&self) -> u64 {
        self.weights.values().copied().max().unwrap_or(0)
    }

    /// Returns the value that has the most weight.
    pub fn most_frequent(&self) -> Option<T>
    where
        T: Clone,
    {
        let entries = self.weights.iter();
        let (value, _) = entries.min_by_key(|&(_, &weight)| Reverse(weight))?;
        Some(value.clone())
    }

    /// Returns each value with its weight, the least value first.
    pub fn by_value(self) -> impl Iterator<Item = (T, u64)> {
        self.weights.into_iter()
    }

    /// Returns each value with its weight, the most frequent first.
    pub fn by_frequency(self) -> Vec<(T, u64)> {
        let mut entries: Vec<(T, u64)> = self.by_value().collect();
        entries.sort_by_key(|&(_, weight)| Reverse(weight));
        entries
    }
}

/// Sums pairs of a value and a weight.
impl<T: Ord> FromIterator<(T, u64)> for Frequencies<T> {
    fn from_iter<I: IntoIterator<Item = (T, u64)>>(entries: I) -> Frequencies<T> {
        let mut frequencies = Frequencies::default();
        for (value, weight) in entries {
            frequencies.add(value, weight);
        }
        frequencies
    }
}

/// Returns how many different values there are.
pub fn count_distinct<T: Ord>(values: impl IntoIterator<Item = T>) -> usize {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort_unstable();
    values.dedup();
    values.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_matches_a_worked_value() {
        let ConfidenceInterval { low, high } = Proportion::exact(50, 100).interval();
        assert!((low - 0.4038).abs() < 1e-3, "{low}");
        assert!((high - 0.5962).abs() < 1e-3, "{high}");
    }

    #[test]
    fn weights_do_not_narrow_the_interval() {
        let thinned = Proportion {
            part: 50_000,
            whole: 100_000,
            observed: 100,
        };
        let exact = Proportion::exact(50, 100);
        assert_eq!(thinned.interval().low, exact.interval().low);
        assert_eq!(thinned.interval().high, exact.interval().high);
    }

    #[test]
    fn the_lesser_of_two_equally_frequent_values_comes_first() {
        let frequencies = Frequencies::from_iter([('c', 2), ('b', 1), ('a', 1), ('b', 1)]);
        assert_eq!(frequencies.most_frequent(), Some('b'));
        assert_eq!(frequencies.by_frequency(), [('b', 2), ('c', 2), ('a', 1)]);
    }
}
