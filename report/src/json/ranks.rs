//! Writes the ranks of an MPI job as JSON.

use super::values::with_places;
use crate::wording;
use memprof_analysis::ranks::{Ranks, parts_by_rank};
use memprof_profile::{ObjectIndex, Profile};
use serde_json::{Value, json};

/// Gives each rank's totals, the ranks that are missing, and those that differ from the rest.
pub fn job(profile: &Profile, ranks: &Ranks) -> Value {
    let mut totals = Vec::new();
    for rank in &ranks.totals {
        let fields = json!({
            "rank": rank.rank,
            "host": rank.host,
            "peak_heap_bytes": rank.peak_heap_bytes,
        });
        totals.push(with_places(fields, rank.places));
    }

    let mut differences = Vec::new();
    for outlier in &ranks.outliers {
        differences.push(json!({
            "rank": outlier.rank,
            "object": profile.objects[outlier.object].id_text(),
            "text": wording::ranks::outlier_text(profile, outlier),
        }));
    }
    json!({"ranks": totals, "missing": ranks.missing, "differences": differences})
}

/// Lists each rank's part of one object, if the profile is of several ranks.
pub fn parts(profile: &Profile, object: ObjectIndex) -> Option<Vec<Value>> {
    let mut parts = Vec::new();
    for part in parts_by_rank(profile, object)? {
        let fields = json!({
            "rank": part.rank,
            "allocations": part.allocations,
            "bytes": part.bytes,
            "samples": part.places.all(),
        });
        parts.push(with_places(fields, part.places));
    }
    Some(parts)
}
