//! Page faults: how many, when, on what, and how slow.

use crate::Report;
use crate::section::Section;
use crate::series::TIME_BINS;
use crate::units::{self, count, percent};
use memprof_profile::{Object, Profile};
use serde_json::{Value, json};

/// For ordering only: about how many minor faults take as long as one read from a disk.
const MAJOR_WEIGHT: u64 = 50;

/// Why the counts are too low, if they are.
fn shortfall(profile: &Profile) -> Option<&'static str> {
    let was_paused = profile.runs.iter().any(|run| !run.pauses.is_empty());
    (profile.unmatched.lost > 0)
        .then_some("some were lost")
        .or(was_paused.then_some("sampling was paused for part of the run"))
}

pub fn sees_kernel(profile: &Profile) -> bool {
    profile
        .runs
        .iter()
        .all(|run| run.setup.records_kernel_faults)
}

/// Minor and major faults in each time bin. An interval's are spread over its bins.
pub fn over_time(report: &Report) -> [Vec<u64>; 2] {
    let mut bins = [vec![0u64; TIME_BINS], vec![0; TIME_BINS]];
    let intervals = report.profile.kernel.fault_intervals.iter();
    for (span, is_major, faults) in intervals.flat_map(|each| {
        [
            (&each.span, &false, &each.faults.minor),
            (&each.span, &true, &each.faults.major),
        ]
    }) {
        let bin_ns = report.profile.duration.0.max(1) as f64 / TIME_BINS as f64;
        let (first, last, mut dealt) = (
            report.time_bin(span.start),
            report.time_bin(span.end.max(span.start)),
            0,
        );
        for (index, bin) in bins[usize::from(*is_major)]
            .iter_mut()
            .enumerate()
            .take(last + 1)
            .skip(first)
        {
            let passed = ((index + 1) as f64 * bin_ns - span.start.0 as f64)
                / span.end.since(span.start).max(1) as f64;
            let so_far = if index == last {
                *faults
            } else {
                ((*faults as f64 * passed) as u64).clamp(dealt, *faults)
            };
            *bin = bin.saturating_add(so_far - std::mem::replace(&mut dealt, so_far));
        }
    }
    bins
}

/// Each power of two of nanoseconds from the quickest to the slowest, with its minor and major faults.
fn latencies(profile: &Profile) -> Vec<(u64, [u64; 2])> {
    let measured = &profile.kernel.fault_latencies;
    let powers = || measured.keys().copied();
    let row = |power: u8| {
        (
            1 << power,
            measured
                .get(&power)
                .map_or([0, 0], |faults| [faults.minor, faults.major]),
        )
    };
    powers()
        .min()
        .zip(powers().max())
        .map_or(Vec::new(), |(least, most)| {
            (least..=most).map(row).collect()
        })
}

pub fn json(report: &Report) -> Option<Value> {
    let (profile, [minor, major]) = (report.profile, over_time(report));
    let (faults, latencies) = (profile.kernel.faults, latencies(profile));
    let bucket = |(from_ns, [minor, major]): &(u64, [u64; 2])| json!({"from_ns": from_ns, "minor": minor, "major": major});
    report.has_faults().then(|| {
        json!({
            "minor": faults.minor,
            "major": faults.major,
            "in_system_calls": sees_kernel(profile).then_some(faults.in_kernel),
            "profiler": profile.kernel.profiler_faults,
            "exact": shortfall(profile).is_none(),
            "over_time": {"minor": minor, "major": major},
            "latency": (!latencies.is_empty()).then(|| latencies.iter().map(bucket).collect::<Value>()),
        })
    })
}

pub fn section(report: &Report) -> Option<Section> {
    let (profile, mut section) = (report.profile, Section::new("Page faults"));
    let faults = report.has_faults().then_some(profile.kernel.faults)?;
    section.text(format!(
        "{} minor and {} major, {}. {}{}",
        count(faults.minor),
        count(faults.major),
        shortfall(profile).map_or("counted exactly".into(), |why| format!("at least: {why}")),
        match sees_kernel(profile) {
            true => format!("System calls took {} of them.", count(faults.in_kernel)),
            false => "Those inside system calls are left out; they need kernel.perf_event_paranoid 1, or root.".into(),
        },
        if profile.runs.iter().any(|run| run.setup.numa_balancing) {
            " The balancer's hinting faults count as minor."
        } else {
            ""
        },
    ));
    let mut objects: Vec<&Object> = report
        .ranking
        .iter()
        .map(|&index| &profile.objects[index])
        .filter(|object| object.faults().all() > 0)
        .collect();
    objects.sort_by_key(|object| {
        std::cmp::Reverse(
            object
                .faults()
                .major
                .saturating_mul(MAJOR_WEIGHT)
                .saturating_add(object.faults().minor),
        )
    });
    let row = |object: &&Object| {
        [
            count(object.faults().minor),
            count(object.faults().major),
            object
                .faults()
                .huge_page_share()
                .map_or("-".into(), percent),
            object.name.to_string(),
        ]
    };
    section.table(
        ["minor", "major", "in huge pages", "object"],
        objects.iter().take(5).map(row),
    );

    let latencies = latencies(profile);
    let most = latencies
        .iter()
        .map(|(_, [minor, major])| minor.saturating_add(*major))
        .max()
        .unwrap_or(0);
    let row = |(from_ns, [minor, major]): (u64, [u64; 2])| {
        let bar =
            "#".repeat((30.0 * units::share(minor.saturating_add(major), most)).ceil() as usize);
        [
            format!("{:.1} us", from_ns as f64 / 1e3),
            count(minor),
            count(major),
            bar,
        ]
    };
    section.long_table(
        64,
        ["took at least", "minor", "major", ""],
        latencies.into_iter().map(row),
    );
    Some(section)
}
