//! A sparse table of numbered *pieces*, which a forked child shares with its parent until one of
//! the two changes them, as the kernel does with their pages.

use rustc_hash::FxHashMap;
use std::ops::{Deref, Range};
use std::sync::Arc;

/// Pieces are listed in directories, which are shared too. So a fork costs nothing for each piece.
const PIECES_IN_A_DIRECTORY: u64 = 256;

/// A value that is changed without atomic operations for as long as it is not shared.
#[derive(Clone)]
enum Shareable<T> {
    Own(Box<T>),
    Shared(Arc<T>),
}

impl<T: Default> Default for Shareable<T> {
    fn default() -> Self {
        Shareable::Own(Box::default())
    }
}

impl<T> Deref for Shareable<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        match self {
            Shareable::Own(own) => own,
            Shareable::Shared(shared) => shared,
        }
    }
}

impl<T: Clone + Default> Shareable<T> {
    #[inline(always)]
    fn make_mut(&mut self) -> &mut T {
        match self {
            Shareable::Own(own) => own,
            Shareable::Shared(_) => self.make_own(),
        }
    }

    #[cold]
    fn make_own(&mut self) -> &mut T {
        if let Shareable::Shared(shared) = std::mem::take(self) {
            *self = Shareable::Own(Box::new(Arc::unwrap_or_clone(shared)));
        }
        self.make_mut()
    }

    fn share(&mut self) {
        if let Shareable::Own(own) = self {
            *self = Shareable::Shared(Arc::new(std::mem::take(own)));
        }
    }

    fn has_other_holders(&self) -> bool {
        matches!(self, Shareable::Shared(shared) if Arc::strong_count(shared) > 1)
    }
}

#[derive(Clone)]
struct Directory<P>([Option<Shareable<P>>; PIECES_IN_A_DIRECTORY as usize]);

impl<P> Default for Directory<P> {
    fn default() -> Self {
        Directory([const { None }; _])
    }
}

/// One piece of a table.
pub struct ListedPiece<'a, P> {
    pub number: u64,
    pub piece: &'a P,
    /// Another table has this very piece.
    pub is_common: bool,
}

/// The table. A piece that has never been changed is absent.
pub struct Pieces<P> {
    directories: FxHashMap<u64, Shareable<Directory<P>>>,
}

impl<P> Default for Pieces<P> {
    fn default() -> Self {
        Pieces {
            directories: FxHashMap::default(),
        }
    }
}

#[inline(always)]
fn place_of(number: u64) -> (u64, usize) {
    let index = number % PIECES_IN_A_DIRECTORY;
    (number / PIECES_IN_A_DIRECTORY, index as usize)
}

impl<P: Clone + Default> Pieces<P> {
    #[inline(always)]
    pub fn get(&self, number: u64) -> Option<&P> {
        let (directory, index) = place_of(number);
        self.directories.get(&directory)?.0[index].as_deref()
    }

    /// Returns a piece that is this table's alone, unless it is absent.
    #[inline(always)]
    pub fn get_mut(&mut self, number: u64) -> Option<&mut P> {
        let (directory, index) = place_of(number);
        let directory = self.directories.get_mut(&directory)?.make_mut();
        Some(directory.0[index].as_mut()?.make_mut())
    }

    /// Returns a piece that is this table's alone, which is new if it was absent.
    #[inline(always)]
    pub fn get_or_insert(&mut self, number: u64) -> &mut P {
        self.slot(number).get_or_insert_default().make_mut()
    }

    #[inline(always)]
    fn slot(&mut self, number: u64) -> &mut Option<Shareable<P>> {
        let (directory, index) = place_of(number);
        &mut self.directories.entry(directory).or_default().make_mut().0[index]
    }

    /// Drops a piece without copying it.
    pub fn remove(&mut self, number: u64) {
        *self.slot(number) = None;
    }

    /// Returns the numbers of the pieces in a range, which may be vast and nearly empty.
    pub fn numbers_in(&self, range: Range<u64>) -> Vec<u64> {
        let mut numbers = Vec::new();
        if range.is_empty() {
            return numbers;
        }
        let mut add_directory = |directory: u64| {
            if let Some(listed) = self.directories.get(&directory) {
                let first = directory * PIECES_IN_A_DIRECTORY;
                let wanted = range.start.max(first)..range.end.min(first + PIECES_IN_A_DIRECTORY);
                numbers.extend(wanted.filter(|&number| listed.0[place_of(number).1].is_some()));
            }
        };

        let first = range.start / PIECES_IN_A_DIRECTORY;
        let end = range.end.div_ceil(PIECES_IN_A_DIRECTORY);
        if end - first <= self.directories.len() as u64 {
            for directory in first..end {
                add_directory(directory);
            }
        } else {
            for &directory in self.directories.keys() {
                add_directory(directory);
            }
        }
        numbers
    }

    /// Visits every piece, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = ListedPiece<'_, P>> {
        self.directories.iter().flat_map(|(&directory, listed)| {
            let numbered = (directory * PIECES_IN_A_DIRECTORY..).zip(&listed.0);
            numbered.filter_map(|(number, piece)| {
                let piece = piece.as_ref()?;
                Some(ListedPiece {
                    number,
                    piece: &**piece,
                    is_common: listed.has_other_holders() || piece.has_other_holders(),
                })
            })
        })
    }

    /// Lets `keeps` tidy each piece that is this table's alone, and drops those that it refuses.
    pub fn retain_own(&mut self, mut keeps: impl FnMut(&mut P) -> bool) {
        self.directories.retain(|_, directory| {
            let Shareable::Own(directory) = directory else {
                return true;
            };
            for slot in &mut directory.0 {
                slot.take_if(|piece| match piece {
                    Shareable::Own(own) => !keeps(own),
                    Shareable::Shared(_) => false,
                });
            }
            directory.0.iter().any(Option::is_some)
        });
    }

    /// Returns a table with the same pieces. That costs only what has changed since the last call.
    pub fn share(&mut self) -> Pieces<P> {
        for directory in self.directories.values_mut() {
            if let Shareable::Own(own) = directory {
                for piece in own.0.iter_mut().flatten() {
                    piece.share();
                }
            }
            directory.share();
        }
        Pieces {
            directories: self.directories.clone(),
        }
    }

    /// Takes on a piece that other tables have too.
    pub fn adopt(&mut self, number: u64, piece: &Arc<P>) {
        *self.slot(number) = Some(Shareable::Shared(Arc::clone(piece)));
    }
}

/// Lists the contents of each common piece once, for a snapshot. `L` is a list of contents.
#[derive(Default)]
pub struct CommonList<L> {
    pub groups: Vec<L>,
    /// The position in `groups` of the piece that lies at each address of our own memory.
    positions: FxHashMap<usize, u32>,
}

/// The contents of one table, as a snapshot stores them.
pub struct SavedPieces<L> {
    pub own: L,
    /// These are positions in a [`CommonList`].
    pub common: Vec<u32>,
}

impl<L> CommonList<L> {
    /// Returns what a table has. `contents` lists a piece, given its number.
    pub fn save<'a, P: Clone + Default, I: IntoIterator>(
        &mut self,
        table: &'a Pieces<P>,
        contents: impl Fn(u64, &'a P) -> I,
    ) -> SavedPieces<L>
    where
        L: FromIterator<I::Item>,
    {
        let mut common = Vec::new();
        for listed in table.iter().filter(|listed| listed.is_common) {
            let identity = std::ptr::from_ref(listed.piece).addr();
            let position = self.positions.entry(identity).or_insert_with(|| {
                let group = contents(listed.number, listed.piece);
                self.groups.push(group.into_iter().collect());
                self.groups.len() as u32 - 1
            });
            common.push(*position);
        }

        let own = table.iter().filter(|listed| !listed.is_common);
        SavedPieces {
            own: own
                .flat_map(|listed| contents(listed.number, listed.piece))
                .collect(),
            common,
        }
    }
}
