//! Measures whether the users in a list come in runs, or are mixed at random.
//!
//! With the list in order of address, runs mean that each user has a part of its own. With the list
//! in time order, they mean that the users take turns.
//!
//! Each entry of the list is the *user* of one sample: the node or the thread that made it.

use crate::counting::Frequencies;

/// A list whose [`exclusivity`] reaches this has its users in runs.
pub const EXCLUSIVE: f64 = 0.7;
/// A random order must be expected to change user at least this much more often than a sorted one.
/// Otherwise the list cannot tell the two apart.
const LEAST_TELLING_CHANGES: f64 = 0.5;

/// Returns how much more often than by chance two neighbours in the list are equal: 0 if they are
/// equal only by chance, and 1 if each user has a single run.
///
/// Unlike sorting samples into bins, this needs few samples. It tests the order of the kept samples
/// themselves, so it takes no weights.
pub fn exclusivity<T: Ord + Copy>(users: &[T]) -> f64 {
    let length = users.len() as f64;
    let counts: Frequencies<T> = users.iter().map(|&user| (user, 1)).collect();
    let fewest_changes = counts.distinct() as f64 - 1.0;
    let squares = counts.by_value().map(|(_, count)| (count * count) as f64);
    // This is the mean number of unequal neighbours, over every order of the list.
    let changes_by_chance = length - squares.sum::<f64>() / length;
    if changes_by_chance - fewest_changes < LEAST_TELLING_CHANGES {
        return 0.0;
    }

    let changes = users.windows(2).filter(|pair| pair[0] != pair[1]).count();
    (changes_by_chance - changes as f64) / (changes_by_chance - fewest_changes)
}
