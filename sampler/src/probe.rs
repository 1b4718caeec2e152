//! Samples the calling thread, in order to see what a source really gives.
//!
//! A source can open and be useless: a hypervisor may leave out the addresses, or another program
//! may hold the counters for good.

use crate::decode::{self, CpuModel, HardwareAccess, PerfRecord, SampleLayout};
use crate::drain::DrainLimits;
use crate::event_specs::{EventSpec, Permissions, Role, Tuning};
use crate::events::{EventSet, EventSetOptions};
use crate::ring_sizes::RingSize;
use crate::scope::ResolvedScope;
use crate::{sources, sys, topology};
use memprof_trace::sample::{Source, Thinning};
use memprof_trace::{Address, Tid};
use std::hint::black_box;
use std::path::Path;

/// This is several times a core's own caches, so that loads from it are slow enough to be sampled.
const BUFFER_WORDS: usize = 1 << 20;
const LOADS_IN_A_STRIDE: usize = 20_000;
/// These take about a tenth of a second, in which hundreds of samples should come.
const MOST_STRIDES: usize = 1000;

const NO_SAMPLES: &str = "it opens, but takes no samples, as when another program or the \
    hypervisor holds the counters; stop that profiler, or use bare metal";
const NO_ADDRESSES: &str = "it opens, but its samples have no data addresses, as in a virtual \
    machine on Ice Lake or later; use bare metal";
const WRONG_ADDRESSES: &str = "it opens, but its data addresses are not those that were read; \
    please report this with the file from `memprof doctor --self-test --save FILE`";

/// One sample as the kernel wrote it.
#[derive(Clone)]
pub struct RawSample {
    /// What its event samples.
    pub role: Role,
    /// Where its fields lie.
    pub layout: SampleLayout,
    /// The whole record.
    pub bytes: Vec<u8>,
}

impl RawSample {
    /// Returns the access that it tells of, if any. `cpu` is the kind that took it.
    pub fn access(&self, cpu: Option<CpuModel>) -> Option<HardwareAccess> {
        match decode::decode(&self.bytes, &self.layout)?.record {
            PerfRecord::Sample(sample) => HardwareAccess::of(&sample, self.role, cpu),
            PerfRecord::Report(_) => None,
        }
    }
}

/// A source that is open on the calling thread. Its samples have no copy of the stack.
pub struct ThreadProbe {
    events: EventSet,
    tid: Tid,
    /// The form in which each event opened.
    pub specs: Vec<EventSpec>,
}

impl ThreadProbe {
    /// Opens a source with its default settings, and keeps the calling thread on one CPU from here
    /// on. The error is a message for the user.
    pub fn open(source: Source, pmu_folder: &Path) -> Result<ThreadProbe, String> {
        let root = Path::new("/");
        let wanted = sources::access_events(source, pmu_folder, Tuning::default())?;
        let (tid, mut cpu) = sys::process::this_thread();
        if !sources::samples_loads_on(&wanted, cpu) {
            let mut allowed = sys::process::affinity(tid).into_iter().flatten();
            let other = allowed.find(|&cpu| sources::samples_loads_on(&wanted, cpu));
            cpu = other.ok_or("none of the CPUs that may be used can sample loads")?;
        }
        if let Err(error) = sys::process::set_affinity(&[cpu]) {
            log::info!("the probe may stray from CPU {cpu}: {error}");
        }

        let scope =
            ResolvedScope::of_one_thread(tid, cpu, topology::read(root).cpu_nodes().count());
        let options = EventSetOptions {
            permissions: Permissions::read(root),
            ring_size: RingSize::Small,
            starts_paused: false,
        };
        let opened = sources::open_events(wanted, &scope, options)?;
        Ok(ThreadProbe {
            events: opened.events,
            tid,
            specs: opened.specs,
        })
    }

    /// Returns the samples of this thread's own code since the last call. Call it every millisecond
    /// or so.
    pub fn take(&mut self) -> Vec<RawSample> {
        let limits = DrainLimits {
            until: sys::now(),
            thinning: Thinning::default(),
        };
        let mut samples = Vec::new();
        self.events.drain(limits, |drained| {
            if let PerfRecord::Sample(sample) = &drained.record
                && sample.task.tid == self.tid
                && !sample.in_kernel
            {
                samples.push(RawSample {
                    role: drained.meaning.role,
                    layout: drained.meaning.layout,
                    bytes: drained.bytes.to_vec(),
                });
            }
        });
        samples
    }
}

/// Checks that a hardware source gives the addresses of known loads. The error is a message for the
/// user.
pub(crate) fn prove(source: Source, pmu_folder: &Path) -> Result<(), String> {
    // A probe pins its thread.
    std::thread::scope(|threads| {
        let builder = std::thread::Builder::new();
        let prover = builder.spawn_scoped(threads, || sample_known_loads(source, pmu_folder));
        let prover = prover.map_err(|error| format!("no thread could try it: {error}"))?;
        prover
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn sample_known_loads(source: Source, pmu_folder: &Path) -> Result<(), String> {
    let mut probe = ThreadProbe::open(source, pmu_folder)?;
    // Pages that were never written would all be the same one, and so be cached.
    let buffer = black_box(vec![1_u64; BUFFER_WORDS]);
    let words = buffer.as_ptr_range();
    let addresses = Address(words.start as u64)..Address(words.end as u64);

    let mut random = fastrand::Rng::with_seed(0);
    let mut failure = NO_SAMPLES;
    for _ in 0..MOST_STRIDES {
        for _ in 0..LOADS_IN_A_STRIDE {
            black_box(buffer[random.usize(..BUFFER_WORDS)]);
        }
        for sample in probe.take() {
            if sample.role == Role::Store {
                continue;
            }
            match sample.access(None).and_then(|access| access.address) {
                Some(address) if addresses.contains(&address) => return Ok(()),
                Some(_) => failure = WRONG_ADDRESSES,
                None if failure == NO_SAMPLES => failure = NO_ADDRESSES,
                None => {}
            }
        }
    }
    Err(failure.into())
}
