//! Finds out what a machine offers a memory profiler.
//!
//! On this machine each source of samples is really tried. Another machine can be examined from a
//! snapshot, which is a copy of its `sys/` and `proc/`; that shows only what would be tried.

use crate::machine;
use crate::sampling::SamplingFlags;
use memprof_sampler::event_specs::counters::CounterHints;
use memprof_sampler::event_specs::{self, PMU_FOLDER};
use memprof_sampler::sources::{self, PERF_SOURCES, SourceTrial};
use memprof_sampler::{locate, procfs, sys, topology};
use memprof_trace::sample::Source;
use memprof_trace::topology::Topology;
use memprof_trace::{CpuId, NodeId};
use std::collections::BTreeSet;
use std::path::Path;

/// What `memprof doctor` has found.
pub struct Examination {
    /// The machine's name.
    pub host: String,
    /// The release of its kernel.
    pub kernel: String,
    /// Whether events were really opened, and not only planned from a snapshot.
    pub is_live: bool,
    /// Its NUMA nodes.
    pub topology: Topology,
    /// Every source of samples, the best first.
    pub sources: Vec<SourceStatus>,
    /// The names of the hardware counters that it has.
    pub counters: BTreeSet<String>,
    /// Why the kernel will not say which node a page is on, if it will not.
    pub page_node_problem: Option<&'static str>,
    /// The nodes on which this process may have memory. A snapshot cannot show that.
    pub allowed_nodes: Option<Vec<NodeId>>,
    /// The CPUs on which it may run.
    pub allowed_cpus: Option<Vec<CpuId>>,
}

/// Whether one source of samples works.
pub struct SourceStatus {
    /// The source.
    pub source: Source,
    /// What it would give, or why it does not work.
    pub trial: Result<SourceTrial, String>,
}

impl Examination {
    /// Examines the machine on which this is running.
    pub fn of_this_machine() -> Examination {
        let options = SamplingFlags::from_environment_or_defaults().source_options();
        // A recorder does the same.
        sys::process::raise_descriptor_limit();

        // Asking about no pages of this process shows whether the call is allowed at all.
        let page_node_problem = match sys::memory::page_nodes(0, &[]) {
            Ok(_) => None,
            Err(_) => Some(locate::MOVE_PAGES_REFUSED),
        };
        let topology = machine::topology();
        let cpuset = machine::Cpuset::of_this_process();
        let memory_nodes = topology.memory_nodes().map(|node| node.id);

        Examination {
            host: procfs::host_name(),
            kernel: kernel_setting(Path::new("/"), "osrelease"),
            is_live: true,
            allowed_nodes: Some(memory_nodes.filter(|&node| cpuset.allows(node)).collect()),
            allowed_cpus: Some(machine::AllowedCpus::of_this_process().all().to_vec()),
            sources: source_statuses(|source| sources::try_source(source, &options)),
            counters: counter_names(&options.pmu_folder, Path::new("/"), &topology),
            topology,
            page_node_problem,
        }
    }

    /// Examines the machine whose `sys/` and `proc/` have been copied into `root`.
    pub fn of_snapshot(root: &Path) -> Examination {
        let tuning = SamplingFlags::from_environment_or_defaults()
            .source_options()
            .tuning;
        let pmu_folder = root.join(PMU_FOLDER.trim_start_matches('/'));
        let sources = source_statuses(|source| {
            let events = sources::access_events(source, &pmu_folder, tuning)?;
            Ok(SourceTrial {
                events: events.into_iter().map(|event| event.name).collect(),
                shortcomings: Vec::new(),
            })
        });
        let topology = topology::read(root);

        Examination {
            host: kernel_setting(root, "hostname"),
            kernel: kernel_setting(root, "osrelease"),
            is_live: false,
            sources,
            counters: counter_names(&pmu_folder, root, &topology),
            topology,
            page_node_problem: None,
            allowed_nodes: None,
            allowed_cpus: None,
        }
    }

    /// Returns the source that `--source auto` will use. A snapshot cannot show that.
    pub fn best_source(&self) -> Option<Source> {
        if !self.is_live {
            return None;
        }
        let first_working = self.sources.iter().find(|status| status.trial.is_ok());
        Some(first_working.map_or(Source::None, |status| status.source))
    }
}

/// Asks `trial_of` about each source that needs perf events, and adds the one that always works.
fn source_statuses(trial_of: impl Fn(Source) -> Result<SourceTrial, String>) -> Vec<SourceStatus> {
    let mut statuses = Vec::new();
    for source in PERF_SOURCES {
        statuses.push(SourceStatus {
            source,
            trial: trial_of(source),
        });
    }
    statuses.push(SourceStatus {
        source: Source::Signal,
        trial: Ok(SourceTrial {
            events: vec!["a CPU-time timer for each thread".into()],
            shortcomings: Vec::new(),
        }),
    });
    statuses
}

fn counter_names(pmu_folder: &Path, root: &Path, topology: &Topology) -> BTreeSet<String> {
    let counters = event_specs::counters::available(pmu_folder, CounterHints::read(root, topology));
    counters
        .into_iter()
        .map(|counter| counter.spec.name)
        .collect()
}

/// Returns a file of `proc/sys/kernel`, or nothing if it is missing, as it may be from a snapshot.
fn kernel_setting(root: &Path, name: &str) -> String {
    let path = root.join("proc/sys/kernel").join(name);
    match std::fs::read_to_string(&path) {
        Ok(text) => text.trim().to_owned(),
        Err(error) => {
            log::debug!("cannot read {}: {error}", path.display());
            String::new()
        }
    }
}
