//! A map from ranges of addresses, or of page numbers, to values.

use memprof_trace::snapshot::RangeEntry;
use rangemap::RangeMap;
use std::ops::Range;

/// Returns the range of this length from `start` on, cut off at the largest number.
pub fn span(start: u64, length: u64) -> Range<u64> {
    start..start.saturating_add(length)
}

/// A `RangeMap` that ignores empty ranges, on which that type panics. A program can map no bytes,
/// and a damaged file can say anything.
#[derive(Clone)]
pub struct Ranges<V>(RangeMap<u64, V>);

impl<V> Default for Ranges<V> {
    fn default() -> Self {
        Ranges(RangeMap::new())
    }
}

impl<V: Copy + Eq> Ranges<V> {
    /// Gives `range` this value, in place of whatever parts of it had before.
    pub fn insert(&mut self, range: Range<u64>, value: V) {
        if !range.is_empty() {
            self.0.insert(range, value);
        }
    }

    /// Clears `range`, and returns the parts that had a value.
    pub fn remove(&mut self, range: Range<u64>) -> Vec<RangeEntry<V>> {
        let mut removed = Vec::new();
        if range.is_empty() {
            return removed;
        }
        for (held, &value) in self.0.overlapping(&range) {
            removed.push(RangeEntry {
                range: held.start.max(range.start)..held.end.min(range.end),
                value,
            });
        }
        if !removed.is_empty() {
            self.0.remove(range);
        }
        removed
    }

    /// Clears `range`.
    pub fn clear(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.0.remove(range);
        }
    }

    /// Tells whether no position has a value.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the value that holds at `position`.
    pub fn get(&self, position: u64) -> Option<V> {
        self.0.get(&position).copied()
    }

    /// Returns the whole range that holds `position`.
    pub fn range_at(&self, position: u64) -> Option<Range<u64>> {
        let (range, _) = self.0.get_key_value(&position)?;
        Some(range.clone())
    }

    /// Returns the ranges that overlap `range`, whole and in order.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (&Range<u64>, &V)> {
        self.0.overlapping(range)
    }

    /// Visits every range with its value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&Range<u64>, &V)> {
        self.0.iter()
    }

    /// Returns every range with its value, in order.
    pub fn entries(&self) -> Vec<RangeEntry<V>> {
        let entry = |(range, &value): (&Range<u64>, &V)| RangeEntry {
            range: range.clone(),
            value,
        };
        self.0.iter().map(entry).collect()
    }

    /// Rebuilds a map from what [`Self::entries`] gave.
    pub fn from_entries(entries: Vec<RangeEntry<V>>) -> Self {
        let mut ranges = Ranges::default();
        for entry in entries {
            ranges.insert(entry.range, entry.value);
        }
        ranges
    }
}
