//! Words the comparison of the ranks of an MPI job.

use super::cells;
use crate::section::Section;
use crate::units::{self, count, percent};
use memprof_analysis::ranks::{Deviation, RankOutlier, RankTotals, Ranks};
use memprof_profile::Profile;

/// The table of totals has this many ranks.
const RANKS_LISTED: usize = 16;

/// Returns the section that lists the ranks, and those that differ from the rest.
pub fn section(profile: &Profile, ranks: &Ranks) -> Section {
    let mut section = Section::new("Ranks");
    if !ranks.missing.is_empty() {
        section.text(format!(
            "Missing from these totals: rank {}. Name their recordings too.",
            units::ranges(ranks.missing.iter().copied())
        ));
    }

    let headings = [
        "rank",
        super::names::measured_accesses(profile),
        "not local",
        "peak heap",
        "host",
    ];
    section.long_table(RANKS_LISTED, headings, ranks.totals.iter().map(totals_row));

    let outliers = ranks.outliers.iter();
    let rows = outliers.map(|outlier| [outlier.rank.to_string(), outlier_text(profile, outlier)]);
    section.table(["rank", "differs from the median rank"], rows);
    if ranks.outliers.is_empty() && ranks.totals.len() > 1 {
        section.text("No rank differs much from the others.");
    }
    section
}

fn totals_row(totals: &RankTotals) -> [String; 5] {
    [
        totals.rank.to_string(),
        count(totals.places.placed()),
        cells::not_local(totals.places),
        units::bytes(totals.peak_heap_bytes),
        totals.host.clone(),
    ]
}

/// Says how one rank's use of an object differs from the median rank's.
pub fn outlier_text(profile: &Profile, outlier: &RankOutlier) -> String {
    let ways: Vec<String> = outlier.deviations.iter().map(deviation_text).collect();
    let name = profile.title_of(outlier.object);
    format!("{name} {}", units::listed(&ways, ways.len()))
}

fn deviation_text(deviation: &Deviation) -> String {
    match deviation {
        Deviation::Bytes(bytes) => {
            format!(
                "allocates {} against {}",
                units::bytes(bytes.own),
                units::bytes(bytes.median)
            )
        }
        Deviation::NonLocalShare(share) => {
            format!(
                "is {} not local against {}",
                percent(share.own),
                percent(share.median)
            )
        }
        Deviation::Samples(samples) => {
            format!(
                "has {} samples against {}",
                count(samples.own),
                count(samples.median)
            )
        }
    }
}
