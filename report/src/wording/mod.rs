//! Turns the typed results of the analysis into words. The terminal, the JSON and the page all take
//! their sentences from here, and so say the same.

pub mod advice;
pub mod balancing;
pub mod brief;
pub mod brief_advice;
pub mod cells;
pub mod changes;
pub mod commands;
pub mod diagnosis;
pub mod faults;
pub mod fields;
pub mod filter;
pub mod findings;
pub mod label;
pub mod method;
mod missing_names;
pub mod moves;
pub mod names;
pub mod next_step;
mod operators;
pub mod outlook;
pub mod overview;
mod padding;
pub mod plan;
pub mod ranks;
pub mod residency;
pub mod sharing;
pub mod terms;
pub mod tiering;
pub mod verdict;

use crate::report::Report;
use crate::section::Section;

/// Returns the sections on the kernel's side of the run, leaving out those with nothing to say.
pub fn kernel_sections(report: &Report) -> Vec<Section> {
    let mut sections = Vec::new();
    sections.extend(faults::section(report));
    sections.push(balancing::section(report.profile, &report.balancing));
    sections.extend(moves::section(report.profile));
    sections
}
