//! A list of distinct values, in which a value's position can be found.

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use std::hash::{BuildHasher, Hash};

/// Like `indexmap`'s set, at half the memory for small values. A profile can have many millions.
pub struct Interner<T> {
    values: Vec<T>,
    /// This holds positions in `values`, hashed by the value there.
    index: HashTable<u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Interner {
            values: Vec::new(),
            index: HashTable::new(),
        }
    }
}

impl<T: Hash + Eq> Interner<T> {
    /// Returns the position of `value`, which is added at the end if it is new.
    pub fn position(&mut self, value: T) -> u32 {
        let values = &mut self.values;
        let entry = self.index.entry(
            FxBuildHasher.hash_one(&value),
            |&position| values[position as usize] == value,
            |&position| FxBuildHasher.hash_one(&values[position as usize]),
        );
        let found = entry.or_insert_with(|| {
            values.push(value);
            values.len() as u32 - 1
        });
        *found.get()
    }

    /// Adds a new value that [`Interner::position`] will never be asked for.
    pub fn push_unindexed(&mut self, value: T) -> u32 {
        self.values.push(value);
        self.values.len() as u32 - 1
    }

    /// Returns the values in the order in which they were added.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Returns them for changing, which the index must not outlive.
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// Frees the index. A value that is added after this may be there twice.
    pub fn drop_index(&mut self) {
        self.index = HashTable::new();
    }
}
