//! Counts of samples by where their memory was.

use super::count::add_to;
use memprof_trace::topology::Locality;
use serde::Serialize;

/// How many samples had each [`Locality`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Places {
    /// These went to the CPU's own memory.
    pub local: u64,
    /// These went to other DRAM, or to another node's cache.
    pub remote: u64,
    /// These went to memory that is not DRAM.
    pub tiered: u64,
    /// The hardware saw these hit a cache of the CPU's own node.
    pub cached: u64,
    /// For these, the node of the page or of the CPU is not known.
    pub unknown: u64,
    /// These are stores that the hardware sampled, which are in none of the other counts.
    #[serde(skip)]
    pub stores: u64,
}

impl Places {
    /// The names of the fields, in the order of [`Self::counts`].
    pub const NAMES: [&str; 5] = ["local", "remote", "tiered", "cached", "unknown"];

    /// Returns the counts, but for that of the stores that are kept apart.
    pub fn counts(self) -> [u64; 5] {
        [
            self.local,
            self.remote,
            self.tiered,
            self.cached,
            self.unknown,
        ]
    }

    /// Counts this many more samples.
    #[inline]
    pub fn add(&mut self, locality: Locality, samples: u64) {
        let count = match locality {
            Locality::Local => &mut self.local,
            Locality::Remote => &mut self.remote,
            Locality::Tiered => &mut self.tiered,
            Locality::Cached => &mut self.cached,
            Locality::Unknown => &mut self.unknown,
            Locality::Store => &mut self.stores,
        };
        add_to(count, samples);
    }

    /// Adds all of another's counts.
    pub fn merge(&mut self, other: Places) {
        add_to(&mut self.local, other.local);
        add_to(&mut self.remote, other.remote);
        add_to(&mut self.tiered, other.tiered);
        add_to(&mut self.cached, other.cached);
        add_to(&mut self.unknown, other.unknown);
        add_to(&mut self.stores, other.stores);
    }

    /// Returns how many samples there were.
    pub fn all(self) -> u64 {
        self.placed() + self.stores
    }

    /// Returns the sum of [`Self::counts`], which their shares are of.
    pub fn placed(self) -> u64 {
        self.known() + self.cached + self.unknown
    }

    /// Returns how many went to memory that is not the CPU's own.
    pub fn non_local(self) -> u64 {
        self.remote + self.tiered
    }

    /// Returns how many went to memory on a known node.
    pub fn known(self) -> u64 {
        self.local + self.non_local()
    }

    /// Returns the share of those that was not local, from 0 to 1. It is 0 if there are none.
    pub fn non_local_share(self) -> f64 {
        self.non_local() as f64 / self.known().max(1) as f64
    }

    /// Returns the same share, but only if there are any to take a share of.
    pub fn non_local_share_if_known(self) -> Option<f64> {
        (self.known() > 0).then(|| self.non_local_share())
    }
}

/// Sums pairs of a locality and a number of samples.
impl FromIterator<(Locality, u64)> for Places {
    fn from_iter<I: IntoIterator<Item = (Locality, u64)>>(counts: I) -> Places {
        let mut places = Places::default();
        for (locality, samples) in counts {
            places.add(locality, samples);
        }
        places
    }
}
