//! Takes raw samples of known accesses, for `--save`. With the description of the PMUs, they let
//! someone who lacks this hardware check what memprof makes of it.
//!
//! They hold nothing personal: no name, no path and no copy of memory. The addresses and the
//! registers are those of the loops here.

use super::workload::{self, BEYOND_THE_CACHE};
use crate::sampling::pmu_folder;
use anyhow::{Context, Result};
use memprof_sampler::decode::{CpuModel, SampleLayout};
use memprof_sampler::event_specs::{self, EventConfig, Role};
use memprof_sampler::probe::{RawSample, ThreadProbe};
use memprof_sampler::procfs;
use memprof_sampler::sources::PERF_SOURCES;
use memprof_sampler::sys::process::set_affinity;
use memprof_trace::sample::Source;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};

/// The version of the file's layout.
pub const EVIDENCE_VERSION: u32 = 1;
const SAMPLES_OF_A_TRIAL: usize = 400;
const LONGEST_TRIAL: Duration = Duration::from_millis(300);
/// These take well under a millisecond, in which a probe's buffer cannot fill.
const VISITS_BETWEEN_DRAINS: usize = 2000;

/// All that the file holds.
#[derive(Serialize, Deserialize)]
pub struct Evidence {
    /// The version of its layout.
    pub evidence: u32,
    /// The first two numbers of the kernel's version.
    pub kernel: Option<(u32, u32)>,
    /// The CPU's family and model.
    pub cpu: Option<(u32, u32)>,
    /// The text of each file that describes a PMU, by its path in the folder of those.
    pub pmus: BTreeMap<String, String>,
    /// What each source gave, or why it did not open, by its name.
    pub sources: BTreeMap<String, Result<SourceEvidence, String>>,
}

/// What one source gave.
#[derive(Serialize, Deserialize)]
pub struct SourceEvidence {
    /// The number of the PMU and the config of each event that opened.
    pub events: Vec<(u32, EventConfig)>,
    /// The samples of each kind of access.
    pub trials: Vec<Trial>,
}

/// The accesses of one trial.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KnownAccesses {
    /// They are loads that miss the caches, from the thread's own node.
    LocalLoads,
    /// They are loads that miss the caches, from another node.
    RemoteLoads,
    /// They are stores.
    Stores,
}

/// The samples that were taken while one array was visited at random.
#[derive(Serialize, Deserialize)]
pub struct Trial {
    /// What was done to the array.
    pub accesses: KnownAccesses,
    /// Where it lay.
    pub addresses: Range<u64>,
    /// The samples.
    pub samples: Vec<SavedSample>,
}

/// One record as the kernel wrote it, with the attributes that decide its layout.
#[derive(Serialize, Deserialize)]
pub struct SavedSample {
    is_of_stores: bool,
    sample_type: u64,
    sample_regs_user: u64,
    #[serde(with = "hex")]
    record: Vec<u8>,
}

impl SavedSample {
    fn of(sample: RawSample) -> SavedSample {
        SavedSample {
            is_of_stores: sample.role == Role::Store,
            sample_type: sample.layout.fields,
            sample_regs_user: sample.layout.user_registers,
            record: sample.bytes,
        }
    }

    /// Returns the sample as `source` gave it.
    pub fn restore(&self, source: Source) -> RawSample {
        RawSample {
            role: match source {
                Source::Ibs => Role::Ibs,
                _ if self.is_of_stores => Role::Store,
                _ => Role::Load,
            },
            layout: SampleLayout {
                fields: self.sample_type,
                user_registers: self.sample_regs_user,
                ..SampleLayout::default()
            },
            bytes: self.record.clone(),
        }
    }
}

/// Samples through every source that opens, useful or not, and writes the result to `path`.
pub fn save(path: &Path) -> Result<()> {
    let sockets = workload::sockets();
    let mut arrays = Vec::new();
    if let Some(other_cpus) = sockets.get(1) {
        set_affinity(other_cpus)?;
        arrays.push((
            KnownAccesses::RemoteLoads,
            workload::array(BEYOND_THE_CACHE, 1),
        ));
    }
    if let Some(home_cpus) = sockets.first() {
        set_affinity(home_cpus)?;
    }
    for accesses in [KnownAccesses::LocalLoads, KnownAccesses::Stores] {
        arrays.push((accesses, workload::array(BEYOND_THE_CACHE, 1)));
    }

    let mut sources = BTreeMap::new();
    for source in PERF_SOURCES {
        sources.insert(source.name().to_owned(), try_source(source, &mut arrays));
    }
    let evidence = Evidence {
        evidence: EVIDENCE_VERSION,
        kernel: procfs::kernel_version(),
        cpu: CpuModel::read(Path::new("/")).map(|cpu| (cpu.family, cpu.model)),
        pmus: event_specs::describing_files(&pmu_folder()),
        sources,
    };
    std::fs::write(path, serde_json::to_vec(&evidence)?).with_context(|| {
        format!(
            "cannot write {}; name another file with --save",
            path.display()
        )
    })
}

fn try_source(
    source: Source,
    arrays: &mut [(KnownAccesses, Vec<u64>)],
) -> Result<SourceEvidence, String> {
    let mut probe = ThreadProbe::open(source, &pmu_folder())?;
    let mut trials = Vec::new();
    for (accesses, array) in arrays {
        trials.push(run_trial(&mut probe, *accesses, array));
    }
    Ok(SourceEvidence {
        events: probe
            .specs
            .iter()
            .map(|spec| (spec.pmu_type, spec.config))
            .collect(),
        trials,
    })
}

fn run_trial(probe: &mut ThreadProbe, accesses: KnownAccesses, array: &mut [u64]) -> Trial {
    // These are from before the trial.
    probe.take();

    let mut samples = Vec::new();
    let mut walk = workload::RandomWalk::default();
    let started = Instant::now();
    while samples.len() < SAMPLES_OF_A_TRIAL && started.elapsed() < LONGEST_TRIAL {
        match accesses {
            KnownAccesses::Stores => walk.visit(array, VISITS_BETWEEN_DRAINS, workload::overwrite),
            _ => walk.visit(array, VISITS_BETWEEN_DRAINS, workload::read),
        }
        samples.extend(probe.take().into_iter().map(SavedSample::of));
    }

    let words = array.as_ptr_range();
    Trial {
        accesses,
        addresses: words.start as u64..words.end as u64,
        samples,
    }
}
