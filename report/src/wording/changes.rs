//! Words the comparison of two runs.
//!
//! A long run's profile is *thinned*: it keeps only some samples, each standing for several. A
//! proportion's `whole` then counts all that they stand for, and its `observed` only those kept.

use crate::diff::{FindingChange, FindingFate};
use crate::report::Report;
use crate::units;
use memprof_analysis::counting::Proportion;
use memprof_analysis::diff::{RunChanges, Significance};
use memprof_analysis::kernel;
use memprof_profile::Profile;

/// Says how the share of samples that are not local has changed, and whether that means anything.
pub fn headline(changes: &RunChanges) -> String {
    let measure = if changes.is_predicted {
        "Predicted to be remote"
    } else {
        "Not local"
    };
    let before = share_of_samples(changes.non_local_before);
    let after = share_of_samples(changes.non_local_after);
    let judgement = match changes.significance() {
        Significance::Significant => "",
        Significance::TooFewSamples => " That is too few samples to tell.",
        Significance::NotSignificant => " That is no significant difference in placement.",
    };
    format!(
        "{measure}: {before} before, {after} after.{judgement} Cached accesses, and threads' use \
         of their own stacks, are left out."
    )
}

fn share_of_samples(proportion: Proportion) -> String {
    if proportion.whole == 0 {
        return "no samples in memory".to_owned();
    }
    let is_estimated = proportion.observed < proportion.whole;
    let noun = if is_estimated {
        "kept sample"
    } else {
        "sample"
    };
    let samples = units::counted(proportion.observed as usize, noun);
    format!("{} of {samples}", units::percent(proportion.share()))
}

/// Returns the earlier recording's warnings, and any reason to doubt the comparison.
pub fn warnings(before: &Report, after: &Report, changes: &RunChanges) -> Vec<String> {
    let mut warnings = Vec::new();
    for warning in &before.profile.warnings {
        warnings.push(format!("before: {warning}"));
    }
    for (side, report) in [("before", before), ("after", after)] {
        if report.profile.is_thinned() {
            warnings.push(format!(
                "{side}: the run is long, so its patterns and predictions are estimated from {}",
                units::counted(report.profile.samples.len(), "kept sample")
            ));
        }
    }
    if !changes.has_common_program {
        warnings.push("the two recordings have no program in common".to_owned());
    }
    if !changes.is_predicted && after.analysis.measured.nodes == 1 {
        warnings.push(
            "on one node every access is local; add --predict 2 to compare placements".to_owned(),
        );
    }
    if before.source_name() != after.source_name() {
        warnings.push(format!(
            "the sources differ ({} before, {} after), so their samples mean different things",
            before.source_name(),
            after.source_name()
        ));
    }
    warnings
}

/// Says which of the two runs have a finding.
pub fn fate(fate: FindingFate) -> &'static str {
    match fate {
        FindingFate::Gone => "gone",
        FindingFate::Unknown => "unknown",
        FindingFate::Remains => "remains",
        FindingFate::New => "new",
    }
}

/// Says how long a run took under the profiler, and how much of its CPU time was the kernel's.
pub fn times(profile: &Profile) -> String {
    let length = units::seconds(profile.duration.0);
    match kernel::share_of_cpu_time(profile).map(units::percent) {
        Some(share) => format!("{length} as recorded, with {share} of the CPU time in the kernel"),
        None => format!("{length} as recorded"),
    }
}

/// Sums up what has become of the findings.
pub fn conclusion(findings: &[FindingChange]) -> String {
    let phrases = [
        (FindingFate::Gone, "gone"),
        (FindingFate::Unknown, "that the later run cannot judge"),
        (FindingFate::Remains, "in both runs"),
        (FindingFate::New, "new"),
    ];
    let mut parts = Vec::new();
    for (fate, phrase) in phrases {
        if let count @ 1.. = findings.iter().filter(|change| change.fate == fate).count() {
            parts.push(format!("{count} {phrase}"));
        }
    }
    if parts.is_empty() {
        return "Neither run has a finding.".to_owned();
    }
    format!("Findings: {}.", units::listed(&parts, parts.len()))
}
