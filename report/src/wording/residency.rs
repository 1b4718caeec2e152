//! Words how much memory had pages, on which nodes, and how much of it was in use.

use crate::units;
use memprof_profile::{Profile, Resident};
use memprof_trace::joined::BytesByNode;

/// Sums up the whole program's memory, if a census counted it.
pub fn of_program(profile: &Profile) -> Option<String> {
    let residency = profile.residency.as_ref()?;
    if residency.by_node.total() == 0 {
        return None;
    }
    let mut text = format!("Resident: {}.", by_node(profile, &residency.by_node));
    if let Some(working_set) = residency.working_set {
        text += &format!(
            " Working set: up to {} was used in {}.",
            units::bytes(working_set.bytes),
            units::seconds(working_set.watched_ns)
        );
    }
    Some(text)
}

/// Sums up one object's pages.
pub fn of_object(profile: &Profile, resident: &Resident) -> String {
    let mut text = format!("resident: {}", by_node(profile, &resident.by_node));
    match (resident.working_set_bytes(), resident.used) {
        (Some(bytes), _) => text += &format!("; working set: {}", units::bytes(bytes)),
        (None, Some(used)) => {
            let least = units::bytes(used.at_least);
            text += &format!(
                "; working set: between {least} and {}",
                units::bytes(used.at_most)
            );
        }
        (None, None) => {}
    }
    text
}

fn by_node(profile: &Profile, bytes: &BytesByNode) -> String {
    let total = format!("up to {}", units::bytes(bytes.total()));
    let has_one_node = profile
        .runs
        .iter()
        .all(|run| run.setup.topology.only_memory_node().is_some());
    if has_one_node || bytes.0.is_empty() {
        return total;
    }

    let mut parts = Vec::new();
    for &(node, bytes) in &bytes.0 {
        let place = node.map_or("an unknown node".to_owned(), |node| format!("node {node}"));
        parts.push(format!("{} on {place}", units::bytes(bytes)));
    }
    format!("{total} ({})", parts.join(", "))
}
