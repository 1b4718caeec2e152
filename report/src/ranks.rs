//! The ranks of a job side by side, and those that differ from the rest.

use crate::Report;
use crate::section::Section;
use crate::tally::{Places, confidence_interval};
use crate::units::{self, count, percent};
use memprof_profile::{ObjectIndex, Profile};
use serde::Serialize;

const LARGE_BYTES: u64 = 1 << 20;
const ENOUGH_SAMPLES: u64 = 30;
const DIFFERENT_SHARE: f64 = 0.2;

/// One rank's part of one object.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Part {
    rank: Option<u32>,
    allocations: Option<u64>,
    bytes: Option<u64>,
    samples: u64,
    #[serde(flatten)]
    places: Places,
}

#[derive(Serialize)]
struct Rank {
    rank: Option<u32>,
    host: String,
    #[serde(flatten)]
    places: Places,
    peak_heap_bytes: u64,
}

#[derive(Serialize)]
struct Difference {
    rank: Option<u32>,
    object: String,
    text: String,
}

#[derive(Serialize)]
pub struct Ranks {
    ranks: Vec<Rank>,
    missing: Vec<u32>,
    differences: Vec<Difference>,
}

/// `None` unless the recordings are ranks, and there are several.
pub fn parts(report: &Report, index: ObjectIndex) -> Option<Vec<Part>> {
    let (profile, object) = (report.profile, &report.profile.objects[index]);
    (profile.runs.len() > 1 && is_job(profile)).then_some(())?;
    let allocated = |run: usize, field: usize| {
        (object.allocated.is_some() && !object.is_in_module).then(|| {
            object
                .details()
                .by_run
                .iter()
                .find(|share| share.run == run)
                .map_or(0, |share| [share.allocations, share.bytes][field])
        })
    };
    let part = |run: usize| Part {
        rank: profile.runs[run].setup.rank,
        allocations: allocated(run, 0),
        bytes: allocated(run, 1),
        ..Part::default()
    };
    let mut parts: Vec<Part> = (0..profile.runs.len()).map(part).collect();
    for sample in report.samples_of(index) {
        let part = &mut parts[profile.process_of(sample.thread).run];
        part.samples += sample.weight;
        part.places.add(sample.locality, sample.weight);
    }
    Some(parts)
}

fn is_job(profile: &Profile) -> bool {
    profile.runs.iter().all(|run| run.setup.rank.is_some())
        && (profile.runs.len() > 1 || !missing(profile).is_empty())
}

pub fn missing(profile: &Profile) -> Vec<u32> {
    let size = profile
        .runs
        .iter()
        .filter_map(|run| run.setup.job_size)
        .max()
        .unwrap_or(0)
        .min(1 << 20);
    let present: std::collections::HashSet<_> = profile
        .runs
        .iter()
        .filter_map(|run| run.setup.rank)
        .collect();
    (0..size).filter(|rank| !present.contains(rank)).collect()
}

fn median<T: Copy + PartialOrd>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut values: Vec<T> = values.collect();
    values.sort_by(|left, right| left.partial_cmp(right).unwrap_or(std::cmp::Ordering::Equal));
    values.get(values.len().saturating_sub(1) / 2).copied()
}

/// Each rank that is far from the median rank, and how.
fn outliers(parts: &[Part]) -> Vec<(Option<u32>, String)> {
    let is_judged = |part: &&Part| part.places.known() >= ENOUGH_SAMPLES;
    let usual_bytes = median(parts.iter().filter_map(|part| part.bytes)).unwrap_or(0);
    let usual_samples = median(parts.iter().map(|part| part.samples)).unwrap_or(0);
    let usual_share = median(
        parts
            .iter()
            .filter(is_judged)
            .map(|part| part.places.non_local_share()),
    )
    .unwrap_or(0.0);
    let is_far =
        |own: u64, usual: u64, least: u64| own.abs_diff(usual) >= least.max(own.min(usual) / 2);
    let ways = |part: &Part| {
        let (share, [low, high]) = (
            part.places.non_local_share(),
            confidence_interval(part.places.non_local(), part.places.known()),
        );
        let is_misplaced = is_judged(&part)
            && (share - usual_share).abs() > DIFFERENT_SHARE
            && !(low..=high).contains(&usual_share);
        let ways = [
            part.bytes
                .filter(|&bytes| is_far(bytes, usual_bytes, LARGE_BYTES))
                .map(|bytes| {
                    format!(
                        "allocates {} against {}",
                        units::bytes(bytes),
                        units::bytes(usual_bytes)
                    )
                }),
            is_misplaced.then(|| {
                format!(
                    "is {} not local against {}",
                    percent(share),
                    percent(usual_share)
                )
            }),
            is_far(part.samples, usual_samples, 3 * ENOUGH_SAMPLES).then(|| {
                format!(
                    "has {} samples against {}",
                    count(part.samples),
                    count(usual_samples)
                )
            }),
        ];
        Some(units::listed(
            &ways.into_iter().flatten().collect::<Vec<_>>(),
            3,
        ))
        .filter(|text| !text.is_empty())
        .map(|text| (part.rank, text))
    };
    parts.iter().filter_map(ways).collect()
}

impl Ranks {
    pub fn new(report: &Report) -> Option<Ranks> {
        let profile = Some(report.profile).filter(|profile| is_job(profile))?;
        let rank = |run: &memprof_profile::Run| Rank {
            rank: run.setup.rank,
            host: run.setup.host.clone(),
            places: Places::default(),
            peak_heap_bytes: 0,
        };
        let mut ranks: Vec<Rank> = profile.runs.iter().map(rank).collect();
        profile.samples.iter().for_each(|sample| {
            ranks[profile.process_of(sample.thread).run]
                .places
                .add(sample.locality, sample.weight)
        });
        for process in &profile.processes {
            ranks[process.run].peak_heap_bytes =
                process.peak_bytes.max(ranks[process.run].peak_heap_bytes);
        }
        ranks.sort_by_key(|rank| rank.rank);
        let of_object = |&index: &ObjectIndex| {
            let object = &profile.objects[index];
            let difference = move |(rank, ways)| Difference {
                rank,
                object: object.id_text(),
                text: format!("{} {ways}", object.name),
            };
            outliers(&parts(report, index).unwrap_or_default())
                .into_iter()
                .map(difference)
        };
        Some(Ranks {
            ranks,
            missing: missing(profile),
            differences: report.ranking.iter().flat_map(of_object).collect(),
        })
    }

    pub fn section(&self) -> Section {
        let (mut section, number) = (Section::new("Ranks"), |rank: Option<u32>| {
            rank.unwrap_or(0).to_string()
        });
        if !self.missing.is_empty() {
            section.text(format!(
                "Missing from these totals: rank {}. Name their recordings too.",
                units::ranges(self.missing.iter().copied())
            ));
        }
        let row = |rank: &Rank| {
            let share = if rank.places.known() > 0 {
                percent(rank.places.non_local_share())
            } else {
                "-".into()
            };
            [
                number(rank.rank),
                count(rank.places.counts().iter().sum()),
                share,
                units::bytes(rank.peak_heap_bytes),
                rank.host.clone(),
            ]
        };
        section.long_table(
            16,
            ["rank", "samples", "not local", "peak heap", "host"],
            self.ranks.iter().map(row),
        );
        section.table(
            ["rank", "differs from the median rank"],
            self.differences
                .iter()
                .map(|difference| [number(difference.rank), difference.text.clone()]),
        );
        if self.differences.is_empty() && self.ranks.len() > 1 {
            section.text("No rank differs much from the others.");
        }
        section
    }
}
