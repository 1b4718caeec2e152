//! How the data was gathered and what it cannot show, in the words that every renderer uses.

use crate::Report;
use crate::units::{self, share};
use memprof_profile::Profile;
use memprof_trace::sample::Source;

pub fn kernel_share(profile: &Profile) -> Option<f64> {
    let usage = profile
        .processes
        .iter()
        .filter(|process| process.is_listed)
        .filter_map(|process| process.usage);
    let (kernel, all) = usage.fold((0.0, 0.0), |(kernel, all), usage| {
        (
            kernel + usage.kernel_ns as f64,
            all + usage.kernel_ns as f64 + usage.user_ns as f64,
        )
    });
    (all > 0.0).then(|| kernel / all)
}

fn meaning(source: Source) -> &'static str {
    match source {
        Source::Pebs | Source::Ibs => {
            "Each sample is one access, with the memory level that served it and its latency, from the CPU itself."
        }
        Source::Timer => {
            "A timer sample shows the access that a thread was at or about to make, so shares are shares of user CPU time. It cannot tell a cache hit from DRAM, and measures no latency."
        }
        Source::Signal => {
            "A signal sample shows the access that a thread was at or about to make, at the kernel's tick rate, so shares are shares of CPU time. It cannot see page faults (first touches are inferred), cache hits, latency, or programs that do not load the library."
        }
        Source::Import => {
            "The samples come from a perf.data file. It does not say which node a page was on, so local and remote are the hardware's word."
        }
        Source::None => "No accesses were sampled, so this shows allocations only.",
    }
}

fn hardware_caveats(events: &[String]) -> String {
    let events: Vec<String> = events
        .iter()
        .filter(|event| !event.contains("faults"))
        .cloned()
        .collect();
    format!(
        "Levels and latencies are those of the sampled accesses only, which a threshold (ldlat, l3missonly) limits to the slow ones{}{}. \
         That also overstates the share of writes. Many CPUs give a store no latency, level or snoop: it then adds no cost, and counts by its page's node.",
        if events.is_empty() { "" } else { ": " },
        units::listed(&events, 6)
    )
}

impl Report<'_> {
    /// The command, or the most telling one.
    pub(crate) fn title(&self) -> String {
        let mut listed = self
            .profile
            .processes
            .iter()
            .filter(|process| process.is_listed);
        listed
            .next()
            .map_or("no process".into(), |process| process.command.join(" "))
    }

    pub(crate) fn headline(&self) -> String {
        let profile = self.profile;
        let processes = profile
            .processes
            .iter()
            .filter(|process| process.is_listed)
            .map(|process| (process.run, process.pid));
        let threads = profile
            .threads
            .iter()
            .filter(|thread| profile.processes[thread.process.index()].is_listed)
            .map(|thread| thread.tid);
        format!(
            "{}, {}, {}, {}; {} from source {}{}",
            units::seconds(profile.duration.0),
            units::counted(crate::tally::by_frequency(processes).len(), "process"),
            units::counted(crate::tally::by_frequency(threads).len(), "thread"),
            units::counted(self.measured.nodes, "memory node"),
            units::counted(self.sample_count() as usize, "sample"),
            self.source_name(),
            if self.is_filtered { "; filtered" } else { "" },
        )
    }

    fn counter_caveats(&self, has_pmu: bool) -> impl Iterator<Item = String> {
        let counters = self.counters();
        let has = |start: &str| {
            counters
                .iter()
                .any(|counter| counter.name.starts_with(start))
        };
        let kinds = [
            ("dram", "DRAM bandwidth"),
            ("cxl", "CXL traffic"),
            ("llc", "cache misses"),
            ("dtlb", "TLB misses"),
        ];
        let absent: Vec<String> = kinds
            .iter()
            .filter(|(start, _)| has_pmu && !has(start))
            .map(|(_, name)| name.to_string())
            .collect();
        let cxl = "CXL bytes are estimates, at 64 for each packet counted, and a zero does not prove that there was no traffic.";
        [
            (!absent.is_empty()).then(|| format!("Not counted: {}.", units::listed(&absent, 4))),
            has("cxl").then(|| cxl.into()),
        ]
        .into_iter()
        .flatten()
    }

    pub(crate) fn method(&self) -> Vec<String> {
        let (profile, unmatched, all) =
            (self.profile, &self.profile.unmatched, self.sample_count());
        let mut notes: Vec<String> = profile
            .runs
            .iter()
            .map(|run| meaning(run.setup.source).to_owned())
            .collect();
        notes.dedup();
        let parts = [
            (self.total.samples, "fell on an object"),
            (unmatched.unattributed, "on no known object"),
            (unmatched.no_address, "gave no address"),
            (
                unmatched.waiting,
                "were waiting (spinning, or in a system call)",
            ),
        ];
        let parts: Vec<String> = parts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} {what}", units::percent(share(*count, all))))
            .collect();
        notes.extend((all > 0).then(|| format!("Of the samples, {}.", units::listed(&parts, 4))));
        notes.extend(
            kernel_share(profile)
                .filter(|&share| share >= 0.05)
                .map(|share| {
                    format!(
                        "{} of the CPU time was spent in the kernel.",
                        units::percent(share)
                    )
                }),
        );
        if let share @ 0.02.. = share(unmatched.profiler, all + unmatched.profiler) {
            notes.push(format!(
                "The profiler's own code took {} of the sampled time, and is left out.",
                units::percent(share)
            ));
        }
        if self
            .tallies
            .keys()
            .any(|&object| self.measured.is_assumed_cached(object))
        {
            notes.push("\"Likely cached\" is inferred, not measured: all that the thread was using fits in its cache. Such an object is given no cost.".into());
        }
        let paused = |run: &memprof_profile::Run| {
            run.pauses
                .iter()
                .map(|pause| pause.end.since(pause.start))
                .fold(0, u64::saturating_add)
        };
        if let Some(nanoseconds @ 1..) = profile.runs.iter().map(paused).max() {
            notes.push(format!(
                "Sampling was paused for {} of the run. Allocations were recorded throughout.",
                units::seconds(nanoseconds)
            ));
        }
        if profile.runs.iter().any(|run| run.setup.numa_balancing) {
            notes.push(
                "Automatic NUMA balancing was on, so the kernel may have moved pages and threads during the run."
                    .into(),
            );
        }
        if let Some(setup) = profile.runs.first().map(|run| &run.setup) {
            notes.extend(
                setup
                    .fallback_reasons
                    .iter()
                    .map(|reason| format!("Not used, {reason}.")),
            );
            notes.extend(
                setup
                    .absent_counters
                    .iter()
                    .map(|reason| format!("Counters are absent: {reason}.")),
            );
            notes.extend(
                self.has_hardware_samples()
                    .then(|| hardware_caveats(&setup.events)),
            );
            notes.extend(self.counter_caveats(matches!(setup.source, Source::Pebs | Source::Ibs)));
        }
        notes
    }
}
