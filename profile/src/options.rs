//! What a caller can choose about how a profile is made.

use crate::filter::Filter;

/// How to make a profile.
#[derive(Default)]
pub struct LoadOptions {
    /// The part of the run to report on.
    pub filter: Filter,
    /// More functions to look past when choosing the line that an object is named for.
    pub allocation_functions: Vec<String>,
    /// Also work out what only a placement plan needs.
    pub for_planning: bool,
    /// Use only the names that the recording saved, and open no other file. The tests of damaged
    /// recordings set this, because a damaged path could name any file.
    pub saved_names_only: bool,
    /// Debug information that has turned up since the recording is looked for, on servers too.
    pub seeks_better_names: bool,
    /// How many samples to keep for detail.
    pub sample_limit: SampleLimit,
}

/// The most samples that [`crate::Profile::samples`] holds. A run that has more also keeps all the
/// samples of some short stretches of time, in [`crate::Profile::windows`]. Those are up to half
/// this number for one recording, and up to this number for several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleLimit(pub usize);

impl SampleLimit {
    /// Keeps every sample, for a view that must count single accesses exactly.
    pub const UNLIMITED: SampleLimit = SampleLimit(usize::MAX);

    /// Returns the part of this limit that each of several recordings gets.
    pub(crate) fn shared_by(self, recording_count: usize) -> SampleLimit {
        match self {
            SampleLimit::UNLIMITED => SampleLimit::UNLIMITED,
            SampleLimit(limit) => SampleLimit(limit / recording_count),
        }
    }
}

impl Default for SampleLimit {
    /// This many samples give any share to within 0.2 percentage points, and take about a second to
    /// analyse.
    fn default() -> SampleLimit {
        SampleLimit(400_000)
    }
}
