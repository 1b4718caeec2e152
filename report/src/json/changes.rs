//! Writes as JSON what would change with less DRAM, and what has changed since another recording.

use super::values::with_places;
use crate::diff::Diff;
use crate::tiering::Tiering;
use crate::wording::{self, names};
use memprof_analysis::diff::{ObjectChange, ObjectState};
use memprof_analysis::planner::CapacityPoint;
use serde_json::{Value, json};

/// Gives the predictions of `--fast-capacity`.
pub fn tiering(tiering: &Tiering) -> Value {
    json!({
        "resident_bytes": tiering.resident_bytes,
        "fixed_bytes": tiering.fixed_bytes,
        "ranked_by": if tiering.ranks_by_waiting { "waiting" } else { "accesses" },
        "points": capacity_points(&tiering.points),
    })
}

/// Lists what is predicted for each limit on DRAM.
fn capacity_points(points: &[CapacityPoint]) -> Vec<Value> {
    let mut list = Vec::new();
    for point in points {
        list.push(json!({
            "fast_capacity": point.fast_capacity,
            "fast_bytes": point.fast_bytes,
            "slow_bytes": point.slow_bytes,
            "predicted_fast_share": point.predicted_fast_share,
            "fits": point.fits,
            "by_page": {
                "slow_bytes": point.by_page.slow_bytes,
                "predicted_fast_share": point.by_page.predicted_fast_share,
            },
        }));
    }
    list
}

/// Gives the result of `--diff`.
pub fn diff(diff: &Diff) -> Value {
    let changes = &diff.changes;
    let objects: Vec<Value> = changes.objects.iter().map(object_change).collect();
    let mut findings = Vec::new();
    for change in &diff.findings {
        findings.push(json!({
            "pattern": change.pattern,
            "title": change.title,
            "predicted": change.is_predicted,
            "fate": wording::changes::fate(change.fate),
        }));
    }
    json!({
        "runs": {"before": diff.before.name, "after": diff.after.name},
        "findings": findings,
        "before": changes.places_before,
        "after": changes.places_after,
        "predicted": changes.is_predicted,
        "warnings": diff.warnings,
        "objects": objects,
    })
}

/// Describes one object before and after.
fn object_change(change: &ObjectChange) -> Value {
    json!({
        "name": change.name,
        "before": change.before.as_ref().map(object_state),
        "after": change.after.as_ref().map(object_state),
        "significant": change.is_significant,
        "bytes_changed": change.has_other_bytes(),
    })
}

fn object_state(state: &ObjectState) -> Value {
    let fields = json!({
        "id": state.id,
        "samples": state.samples,
        "cost": state.cost,
        "bytes": state.bytes,
        "minor_faults": state.minor_faults,
        "pattern": names::pattern(state.pattern),
    });
    with_places(fields, state.places)
}
