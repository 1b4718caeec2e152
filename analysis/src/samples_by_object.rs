//! Finds the kept samples of any one object quickly.

use memprof_profile::{ObjectIndex, Profile, Sample};

/// Some of a profile's samples, sorted by the object that they fell on.
pub struct SamplesByObject<'a> {
    profile: &'a Profile,
    sorted: Vec<&'a Sample>,
}

impl<'a> SamplesByObject<'a> {
    /// Sorts the samples. Those of one object keep their order.
    pub fn new(profile: &'a Profile, mut samples: Vec<&'a Sample>) -> SamplesByObject<'a> {
        samples.sort_by_cached_key(|sample| profile.object_of(sample));
        SamplesByObject {
            profile,
            sorted: samples,
        }
    }

    /// Returns the samples that fell on one object.
    pub fn of(&self, object: ObjectIndex) -> &[&'a Sample] {
        let profile = self.profile;
        let start = self
            .sorted
            .partition_point(|sample| profile.object_of(sample) < object);
        let end = self
            .sorted
            .partition_point(|sample| profile.object_of(sample) <= object);
        &self.sorted[start..end]
    }
}
