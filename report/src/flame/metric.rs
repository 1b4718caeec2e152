//! The quantities that a flame graph can show, and the words for each.

use memprof_profile::Profile;

/// What the width of a frame in a flame graph counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// It counts all samples, at the stack that allocated their object.
    Accesses,
    /// It counts remote and tiered samples, at the stack that allocated their object.
    Remote,
    /// It counts remote and tiered samples, at the stack that made the access.
    RemoteByAccess,
    /// It counts page faults, at the stack that took them.
    Faults,
    /// It counts the heap bytes that each stack allocated.
    Allocated,
    /// It counts those of the bytes that were alive when their process's heap was largest.
    Peak,
    /// It counts those of the bytes that were never freed.
    Unfreed,
}

impl Metric {
    /// Every metric, in the order in which reports offer them.
    pub const ALL: [Metric; 7] = [
        Metric::Remote,
        Metric::RemoteByAccess,
        Metric::Accesses,
        Metric::Faults,
        Metric::Allocated,
        Metric::Peak,
        Metric::Unfreed,
    ];

    /// Returns the name that `--metric` and the names of files use.
    pub fn name(self) -> &'static str {
        match self {
            Metric::Accesses => "accesses",
            Metric::Remote => "remote",
            Metric::RemoteByAccess => "remote-by-access",
            Metric::Faults => "faults",
            Metric::Allocated => "allocated",
            Metric::Peak => "peak",
            Metric::Unfreed => "unfreed",
        }
    }

    /// Returns what it counts, as a title.
    pub fn title(self) -> &'static str {
        match self {
            Metric::Accesses => "All accesses by allocation stack",
            Metric::Remote => "Remote and tiered accesses by allocation stack",
            Metric::RemoteByAccess => "Remote and tiered accesses by accessing stack",
            Metric::Faults => "Page faults by faulting stack, scaled up unless --faults was full",
            Metric::Allocated => "Heap bytes allocated",
            Metric::Peak => "Heap bytes at each process's peak",
            Metric::Unfreed => "Heap bytes never freed",
        }
    }

    /// Returns the title of its graph for one profile, which says if the graph is an estimate.
    pub fn title_for(self, profile: &Profile) -> String {
        if self.is_estimated(profile) {
            format!("{} (estimated)", self.title())
        } else {
            self.title().to_owned()
        }
    }

    /// Returns the plural noun for what it counts.
    pub fn unit(self) -> &'static str {
        match self {
            Metric::Accesses | Metric::Remote | Metric::RemoteByAccess => "samples",
            Metric::Faults => "faults",
            Metric::Allocated | Metric::Peak | Metric::Unfreed => "bytes",
        }
    }

    /// Tells whether it has to be scaled up from some of the run's samples. A profile has exact
    /// totals for each object, but knows the accessing stack only of the samples that it kept.
    pub fn is_estimated(self, profile: &Profile) -> bool {
        self == Metric::RemoteByAccess && profile.is_thinned()
    }
}
