//! A kept sample together with the nodes of its thread and its page, and sums over lists of them.
//!
//! A long run keeps only some samples, and each one's *weight* is how many it stands for. A *block*
//! is one allocation, and a sample's `instance` says which block it fell on.

use crate::counting::{Frequencies, saturating_sum};
use memprof_profile::{Places, Sample, Tally};
use memprof_trace::NodeId;
use memprof_trace::topology::Locality;

/// One kept sample, on the nodes that were measured or on those that a prediction imagines.
#[derive(Clone, Copy)]
pub struct LocatedAccess<'a> {
    /// The sample itself.
    pub sample: &'a Sample,
    /// The node whose memory is local to the thread. That node is called the access's *user*.
    pub user: Option<NodeId>,
    /// The node that has the page.
    pub home: Option<NodeId>,
    /// Where the page is, seen from the thread.
    pub locality: Locality,
}

/// Returns how many of the run's samples these stand for.
pub fn weight_of<'a>(accesses: impl IntoIterator<Item = &'a LocatedAccess<'a>>) -> u64 {
    saturating_sum(accesses.into_iter().map(|access| access.sample.weight))
}

/// Returns where the samples that these stand for went. Take shares from this.
pub fn weighted_places<'a>(accesses: impl IntoIterator<Item = &'a LocatedAccess<'a>>) -> Places {
    let accesses = accesses.into_iter();
    accesses
        .map(|access| (access.locality, access.sample.weight))
        .collect()
}

/// Returns where these went, counting each once. Judge from this whether there are enough.
pub fn kept_places<'a>(accesses: impl IntoIterator<Item = &'a LocatedAccess<'a>>) -> Places {
    accesses
        .into_iter()
        .map(|access| (access.locality, 1))
        .collect()
}

/// Returns the share of the accesses that were writes, from 0 to 1.
pub fn write_share(accesses: &[LocatedAccess]) -> f64 {
    Tally::of(accesses.iter().map(|access| access.sample)).write_share()
}

/// Sums the accesses' weights by some property, leaving out those for which it is `None`.
pub fn frequencies_of<'a, T: Ord>(
    accesses: impl IntoIterator<Item = &'a LocatedAccess<'a>>,
    property: impl Fn(&LocatedAccess) -> Option<T>,
) -> Frequencies<T> {
    let mut frequencies = Frequencies::default();
    for access in accesses {
        if let Some(value) = property(access) {
            frequencies.add(value, access.sample.weight);
        }
    }
    frequencies
}

/// Splits accesses that are grouped by block into those of each block.
pub fn by_block<'list, 'a>(
    accesses: &'list [LocatedAccess<'a>],
) -> impl Iterator<Item = &'list [LocatedAccess<'a>]> {
    accesses.chunk_by(|left, right| left.sample.instance == right.sample.instance)
}
