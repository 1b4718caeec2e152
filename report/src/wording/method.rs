//! Words the notes on how the data was gathered, and on what it cannot show.

use crate::report::Report;
use crate::units::{self, percent};
use memprof_analysis::counting::{saturating_sum, share};
use memprof_analysis::kernel;
use memprof_profile::{Profile, Run};
use memprof_trace::sample::{Setup, Source};

/// The kernel's share of the CPU time is mentioned from this share on.
const NOTABLE_KERNEL_SHARE: f64 = 0.05;
/// The profiler's share of the samples is mentioned from this share on.
const NOTABLE_PROFILER_SHARE: f64 = 0.02;
/// The note on hardware sampling names this many events.
const EVENTS_NAMED: usize = 6;

const LIKELY_CACHED: &str = "\"Likely cached\" is inferred, not measured: the object is tiny or \
                             hot, or all that the thread was using fits in its cache. Such an \
                             object is given no cost.";
const BALANCING_WAS_ON: &str = "Automatic NUMA balancing was on, so the kernel may have moved \
                                pages and threads during the run.";
const CXL_IS_ESTIMATED: &str = "CXL bytes are estimates, from the requests or packets counted, and \
                                a zero does not prove that there was no traffic.";

/// Each kind of hardware counter: how its names start, and what it counts.
const COUNTER_KINDS: [(&str, &str); 4] = [
    ("dram", "DRAM bandwidth"),
    ("cxl", "CXL traffic"),
    ("llc", "cache misses"),
    ("dtlb", "TLB misses"),
];

/// Returns the notes, each of which is a short paragraph.
pub fn notes(report: &Report) -> Vec<String> {
    let profile = report.profile;
    let mut notes = Vec::new();
    for run in &profile.runs {
        notes.push(meaning_of_a_sample(run.setup.source).to_owned());
    }
    notes.dedup();

    notes.extend(where_samples_fell(report));
    notes.extend(super::missing_names::notes(profile));
    notes.extend(lowered_rate(profile));
    notes.extend(thinning(profile));
    notes.extend(time_in_kernel(profile));
    notes.extend(time_in_profiler(report));
    if report.analysis.measured.assumes_any_cached() {
        notes.push(LIKELY_CACHED.to_owned());
    }
    notes.extend(pauses(profile));
    if profile.runs.iter().any(|run| run.setup.numa_balancing) {
        notes.push(BALANCING_WAS_ON.to_owned());
    }
    if let Some(run) = profile.runs.first() {
        notes.extend(limits_of_the_machine(report, &run.setup));
    }
    notes
}

fn meaning_of_a_sample(source: Source) -> &'static str {
    match source {
        Source::Pebs | Source::Ibs => {
            "Each sample is one access, with the memory level that served it and its latency, \
             from the CPU itself."
        }
        Source::Timer => {
            "A timer sample shows the access that a thread was at or about to make, so shares \
             are shares of user CPU time. It cannot tell a cache hit from DRAM, and measures no \
             latency."
        }
        Source::Signal => {
            "A signal sample shows the access that a thread was at or about to make, at the \
             kernel's tick rate, so shares are shares of CPU time. It cannot see page faults \
             (first touches are inferred), cache hits, latency, or programs that do not load the \
             library."
        }
        Source::Import => {
            "The samples come from a perf.data file. It does not say which node a page was on, \
             so local and remote are the hardware's word."
        }
        Source::None => "No accesses were sampled, so this shows allocations only.",
    }
}

fn where_samples_fell(report: &Report) -> Option<String> {
    let all = report.sample_count();
    if all == 0 {
        return None;
    }

    let unmatched = &report.profile.unmatched;
    let outcomes = [
        (report.profile.total.samples, "fell on an object"),
        (unmatched.unattributed, "on no known object"),
        (unmatched.no_address, "gave no address"),
        (
            unmatched.waiting,
            "were waiting (spinning, or in a system call)",
        ),
    ];
    let mut parts = Vec::new();
    for (count, outcome) in outcomes {
        if count > 0 {
            parts.push(format!("{} {outcome}", percent(share(count, all))));
        }
    }
    Some(format!(
        "Of the samples, {}.",
        units::listed(&parts, parts.len())
    ))
}

fn lowered_rate(profile: &Profile) -> Option<String> {
    let weights = &profile.weights;
    Some(format!(
        "After {} the recorder lowered its rate, so one sample counts for up to {}, and counts of \
         samples are estimated from the {} that were taken. -F keeps the rate fixed.",
        units::seconds(weights.lowered_at?.0),
        weights.largest,
        units::count(weights.taken)
    ))
}

/// Says what is estimated, if the run had more samples than the profile could keep.
pub fn thinning(profile: &Profile) -> Option<String> {
    if !profile.is_thinned() {
        return None;
    }
    Some(format!(
        "The counts rest on every sample, but findings, predictions, charts, an object's per-thread rows and \
         accessing stacks are estimated from {} of the {} samples that fell on an object.",
        units::count(profile.samples.len() as u64),
        units::count(profile.total.samples)
    ))
}

fn time_in_kernel(profile: &Profile) -> Option<String> {
    let kernel_share = kernel::share_of_cpu_time(profile)?;
    if kernel_share < NOTABLE_KERNEL_SHARE {
        return None;
    }
    Some(format!(
        "{} of the CPU time was spent in the kernel.",
        percent(kernel_share)
    ))
}

fn time_in_profiler(report: &Report) -> Option<String> {
    let in_profiler = report.profile.unmatched.profiler;
    let profiler_share = share(in_profiler, report.sample_count() + in_profiler);
    if profiler_share < NOTABLE_PROFILER_SHARE {
        return None;
    }
    Some(format!(
        "The profiler's own code took {} of the sampled time, and is left out.",
        percent(profiler_share)
    ))
}

fn pauses(profile: &Profile) -> Option<String> {
    let longest_ns = profile.runs.iter().map(paused_ns).max()?;
    if longest_ns == 0 {
        return None;
    }
    Some(format!(
        "Sampling was paused for {} of the run. Allocations were recorded throughout.",
        units::seconds(longest_ns)
    ))
}

fn paused_ns(run: &Run) -> u64 {
    saturating_sum(run.pauses.iter().map(|pause| pause.end.since(pause.start)))
}

/// Says what the machine could not sample or count, and what its hardware's figures leave out.
fn limits_of_the_machine(report: &Report, setup: &Setup) -> Vec<String> {
    let mut notes = Vec::new();
    for reason in &setup.fallback_reasons {
        notes.push(format!("Not used, {reason}."));
    }
    for reason in &setup.absent_counters {
        notes.push(format!("Counters are absent: {reason}."));
    }
    if report.has_hardware_samples() {
        notes.push(hardware_caveats(report, &setup.events));
        notes.extend(stores_apart(report));
    }

    // Only a CPU that can sample accesses is expected to count them too.
    if matches!(setup.source, Source::Pebs | Source::Ibs) {
        notes.extend(missing_counters(report.profile));
    }
    if has_counter(report.profile, "cxl") {
        notes.push(CXL_IS_ESTIMATED.to_owned());
    }
    notes
}

fn hardware_caveats(report: &Report, events: &[String]) -> String {
    let mut access_events = events.to_vec();
    // perf's `dummy` event only follows mappings and threads.
    access_events.retain(|event| !event.contains("faults") && !event.starts_with("dummy"));
    let mut named_events = String::new();
    if !access_events.is_empty() {
        named_events = format!(
            " They are from {}.",
            units::listed(&access_events, EVENTS_NAMED)
        );
    }
    format!(
        "Shares, levels, latencies and costs are those of the sampled {} only, which a threshold \
         (ldlat, l3missonly) limits to the slow ones.{named_events}",
        report.measured_accesses()
    )
}

/// Says what became of the stores, and where those that may have gone far fell.
fn stores_apart(report: &Report) -> Option<String> {
    let total = &report.profile.total;
    if total.places.stores == 0 {
        return None;
    }
    let mut text = format!(
        "The {} sampled stores show who writes where, and are in none of those figures; \
         `--access store` reports on them instead.",
        units::count(total.places.stores)
    );
    let objects = report.ranking.iter().copied();
    if let Some(most) = objects.max_by_key(|&index| report.tally(index).far_stores)
        && total.far_stores > 0
    {
        text += &format!(
            " {} of them were to a page that is not local, and not known to hit a cache; {} has \
             the most.",
            percent(share(total.far_stores, total.places.stores)),
            report.profile.name_of(most)
        );
    }
    Some(text)
}

fn has_counter(profile: &Profile, start_of_name: &str) -> bool {
    let mut counters = profile.runs.iter().flat_map(|run| &run.counters);
    counters.any(|counter| counter.name.starts_with(start_of_name))
}

fn missing_counters(profile: &Profile) -> Option<String> {
    let mut missing = Vec::new();
    for (start_of_name, what_it_counts) in COUNTER_KINDS {
        if !has_counter(profile, start_of_name) {
            missing.push(what_it_counts.to_owned());
        }
    }
    if missing.is_empty() {
        return None;
    }
    Some(format!(
        "Not counted: {}.",
        units::listed(&missing, missing.len())
    ))
}
