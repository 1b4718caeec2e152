//! Words the comparison of the ranks of an MPI job.

use super::cells;
use crate::section::Section;
use crate::units::{self, count, percent};
use memprof_analysis::ranks::{Deviation, RankOutlier, RankTotals, Ranks};
use memprof_profile::Profile;

/// The table of totals has this many ranks.
const RANKS_LISTED: usize = 16;
const ALL_ALIKE: &str = "No rank differs much from the others.";

/// Says which ranks have no recording in the report, if any.
pub fn missing(ranks: &Ranks) -> Option<String> {
    (!ranks.missing.is_empty()).then(|| {
        format!(
            "Missing from these totals: rank {}. Name their recordings too.",
            units::ranges(ranks.missing.iter().copied())
        )
    })
}

/// Sums up the ranks in a line or two.
pub fn in_brief(profile: &Profile, ranks: &Ranks) -> String {
    let mut sentences = Vec::from_iter(missing(ranks));
    match &ranks.outliers[..] {
        [] if ranks.totals.len() > 1 => sentences.push(ALL_ALIKE.to_owned()),
        [] => {}
        [first, rest @ ..] => {
            let difference = outlier_text(profile, first);
            sentences.push(format!(
                "In rank {}, {difference} in the median rank.",
                first.rank
            ));
            if !rest.is_empty() {
                let more = units::counted(rest.len(), "more difference");
                sentences.push(format!("--verbose lists {more}."));
            }
        }
    }
    sentences.join(" ")
}

/// Returns the section that lists the ranks, and those that differ from the rest.
pub fn section(profile: &Profile, ranks: &Ranks) -> Section {
    let mut section = Section::new("Ranks");
    if let Some(missing) = missing(ranks) {
        section.text(missing);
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
        section.text(ALL_ALIKE);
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
    format!(
        "{} {}",
        profile.title_of(outlier.object),
        deviations(outlier)
    )
}

/// Says the same, with the object left out.
pub fn deviations(outlier: &RankOutlier) -> String {
    let ways: Vec<String> = outlier.deviations.iter().map(deviation_text).collect();
    units::listed(&ways, ways.len())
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
