//! Writes the cells of tables whose value may not be known.

use crate::units;
use memprof_profile::Places;

/// A cell whose value is not known has this.
pub const UNKNOWN: &str = "-";

/// Returns the cell's text, or a dash if there is none.
pub fn or_dash(text: Option<impl ToString>) -> String {
    match text {
        Some(text) => text.to_string(),
        None => UNKNOWN.to_owned(),
    }
}

/// Returns the percentage of the samples with a known node that was not local.
pub fn not_local(places: Places) -> String {
    or_dash(places.non_local_share_if_known().map(units::percent))
}
