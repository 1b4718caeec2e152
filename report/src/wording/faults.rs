//! Words the section on page faults: how many there were, on which objects, and how slow.

use super::cells;
use crate::report::Report;
use crate::section::Section;
use crate::units::{self, count};
use memprof_analysis::counting::share;
use memprof_analysis::kernel::faults::{self, FaultLatencyBucket, Undercount};
use memprof_profile::{ObjectIndex, Profile};

/// The table of objects has this many rows.
const OBJECTS_LISTED: usize = 5;
/// The longest bar of the histogram has this many characters.
const BAR_WIDTH: f64 = 30.0;

/// Returns the section, unless faults were not recorded.
pub fn section(report: &Report) -> Option<Section> {
    if !report.has_faults() {
        return None;
    }
    let profile = report.profile;
    let mut section = Section::new("Page faults");
    section.text(totals(profile));

    let objects = faults::slowest_objects(profile, &report.ranking);
    let rows = objects.iter().map(|&index| object_row(profile, index));
    let headings = ["minor", "major", "in huge pages", "object"];
    section.long_table(OBJECTS_LISTED, headings, rows);

    let buckets = faults::latencies(profile);
    let largest = buckets.iter().map(faults_in).max().unwrap_or(0);
    let rows = buckets.iter().map(|bucket| latency_row(bucket, largest));
    section.long_table(buckets.len(), ["took at least", "minor", "major", ""], rows);
    Some(section)
}

fn totals(profile: &Profile) -> String {
    let totals = profile.kernel.faults;
    let exactness = match faults::undercount(profile) {
        None => "counted exactly",
        Some(Undercount::Sampled) => "estimated: perf sampled only some",
        Some(Undercount::RecordsLost) => "at least: some were lost",
        Some(Undercount::SamplingPaused) => "at least: sampling was paused for part of the run",
    };
    let mut text = format!(
        "{} minor and {} major, {exactness}.",
        count(totals.minor),
        count(totals.major)
    );

    if faults::include_system_calls(profile) {
        text += &format!(" System calls took {} of them.", count(totals.in_kernel));
    } else {
        text += " Those inside system calls are left out; they need kernel.perf_event_paranoid 1, \
                 or root.";
    }
    if profile.runs.iter().any(|run| run.setup.numa_balancing) {
        text += " The balancer's hinting faults count as minor.";
    }
    text
}

fn object_row(profile: &Profile, index: ObjectIndex) -> [String; 4] {
    let faults = profile.objects[index].faults();
    [
        count(faults.minor),
        count(faults.major),
        cells::or_dash(faults.huge_page_share().map(units::percent)),
        profile.title_of(index),
    ]
}

fn faults_in(bucket: &FaultLatencyBucket) -> u64 {
    bucket.faults.minor.saturating_add(bucket.faults.major)
}

/// `largest` is the number of faults in the fullest bucket.
fn latency_row(bucket: &FaultLatencyBucket, largest: u64) -> [String; 4] {
    let bar_length = (BAR_WIDTH * share(faults_in(bucket), largest)).ceil();
    [
        format!("{:.1} us", bucket.from_ns as f64 / 1e3),
        count(bucket.faults.minor),
        count(bucket.faults.major),
        "#".repeat(bar_length as usize),
    ]
}
