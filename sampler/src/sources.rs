//! Opens a *source*: one way of sampling accesses, such as Intel's PEBS, AMD's IBS or a timer. The
//! events that record page faults are opened along with it.
//!
//! They are opened on a *scope*: the processes, threads, cgroup or CPUs that the user asked to
//! observe.

use crate::event_specs::{self, EventSpec, Permissions, Role, Tuning};
use crate::events::{EventSet, EventSetOptions};
use crate::ring_sizes::RingSize;
use crate::scope::{ResolvedScope, Scope};
use crate::sys::perf::{EventStart, EventSubject, EventTarget, PerfEvent};
use crate::{probe, topology};
use memprof_trace::sample::Source;
use memprof_trace::{Address, CpuId, Pid};
use std::path::{Path, PathBuf};

/// The sources that use perf events, best first.
pub const PERF_SOURCES: [Source; 3] = [Source::Pebs, Source::Ibs, Source::Timer];

/// From this many CPUs on, a new thread would inherit hundreds of events.
const MANY_CPUS: usize = 64;
/// From this many threads times CPUs on, attaching would take tens of thousands of descriptors.
const MANY_COPIES: usize = 4096;

const IBS_IS_SHARED: &str = "this kernel lets only one program use IBS on each CPU, and the ranks \
    share their CPUs; bind each rank to CPUs of its own, or use Linux 6.2";

/// What events are tied to, where the scope is whole processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EventsPer {
    /// It is CPUs if there are many and that is allowed, and otherwise threads.
    #[default]
    Either,
    /// Each thread has its own on each CPU.
    Thread,
    /// Each CPU has its own, which see other programs too.
    Cpu,
}

/// How much is recorded about page faults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FaultRecording {
    /// Every fault is recorded, which shows who first touched each page. Some get a call stack.
    #[default]
    FirstTouch,
    /// Every fault is recorded with its call stack and its latency.
    Full,
    /// No fault is recorded.
    Off,
}

/// The user's choices about what to sample.
#[derive(Clone, Debug)]
pub struct SourceOptions {
    /// The source to use. `None` stands for the best that opens.
    pub source: Option<Source>,
    /// The rate and the filters of that source.
    pub tuning: Tuning,
    /// How much is recorded about page faults.
    pub faults: FaultRecording,
    /// What events are tied to.
    pub events_per: EventsPer,
    /// The folder in which sysfs describes the monitoring hardware.
    pub pmu_folder: PathBuf,
    /// Whether nothing is sampled until the recording is resumed.
    pub starts_paused: bool,
    /// Whether to measure how much of each mapping is in use.
    pub watches_working_set: bool,
    /// The places at which to take every access, in place of sampling.
    pub watches: Vec<WatchedBytes>,
}

/// A few bytes of the program's memory on which a hardware watchpoint is set.
#[derive(Clone, Copy, Debug)]
pub struct WatchedBytes {
    /// The first of them.
    pub address: Address,
    /// How many there are.
    pub bytes: u64,
}

/// A source whose events are open.
pub(crate) struct OpenSource {
    /// The events, from which samples are read.
    pub events: EventSet,
    /// The form in which each event opened, with those that sample accesses first.
    pub specs: Vec<EventSpec>,
    /// Why each event that the source can do without is missing.
    pub shortcomings: Vec<String>,
}

/// Returns the events with which one of [`PERF_SOURCES`] samples accesses, or why the hardware in
/// `pmu_folder` has none.
pub fn access_events(
    source: Source,
    pmu_folder: &Path,
    tuning: Tuning,
) -> Result<Vec<EventSpec>, String> {
    match source {
        Source::Pebs => event_specs::pebs(pmu_folder, tuning),
        Source::Ibs => event_specs::ibs(pmu_folder, tuning),
        _ => Ok(vec![event_specs::timer(tuning)]),
    }
}

/// What a recording would get from a source.
pub struct SourceTrial {
    /// The names of the events that sample accesses.
    pub events: Vec<String>,
    /// Why each event that the source can do without is missing.
    pub shortcomings: Vec<String>,
}

/// Opens a source on this process, as a recording would, and closes it again. The error says why it
/// cannot be used.
pub fn try_source(source: Source, options: &SourceOptions) -> Result<SourceTrial, String> {
    let root = Path::new("/");
    // This process will not exec, so the events never start.
    let this_process = Scope::Program {
        pid: Pid(std::process::id()),
        from_exec: true,
    };
    let mut scope = this_process.resolve(&topology::read(root))?;
    scope.is_picked_from_cpus = is_better_picked_from_cpus(&scope, options);

    let opened = open(source, options, &scope, Permissions::read(root))?;
    let specs = opened.specs.into_iter();
    let of_accesses = specs.filter(|spec| spec.role.samples_accesses());
    Ok(SourceTrial {
        events: of_accesses.map(|spec| spec.name).collect(),
        shortcomings: opened.shortcomings,
    })
}

/// Tells whether a scope's threads are to be observed through events on whole CPUs.
pub(crate) fn is_better_picked_from_cpus(scope: &ResolvedScope, options: &SourceOptions) -> bool {
    if !scope.has_whole_processes() || !options.watches.is_empty() {
        return false;
    }
    let cpus = scope.cpus.len();
    let is_large = cpus >= MANY_CPUS || cpus * scope.subjects.len() >= MANY_COPIES;
    match options.events_per {
        EventsPer::Thread => false,
        EventsPer::Cpu => true,
        // Each rank would interrupt all the others.
        EventsPer::Either => is_large && !scope.shares_cpus_with_ranks() && may_observe_all(scope),
    }
}

fn may_observe_all(scope: &ResolvedScope) -> bool {
    let target = EventTarget {
        subject: &EventSubject::Everyone,
        cpu: scope.cpus.first().copied(),
        start: EventStart::OnRequest,
    };
    PerfEvent::open(&event_specs::presence(), target, None).is_ok()
}

/// Opens a source's events on a scope. The error is a message for the user.
pub(crate) fn open(
    source: Source,
    options: &SourceOptions,
    scope: &ResolvedScope,
    permissions: Permissions,
) -> Result<OpenSource, String> {
    let wanted = wanted_events(source, options, scope)?;
    let is_hardware = matches!(source, Source::Pebs | Source::Ibs);
    if is_hardware {
        probe::prove(source, &options.pmu_folder)?;
    }

    let set_options = EventSetOptions {
        permissions,
        ring_size: match options.faults {
            FaultRecording::Full => RingSize::Large,
            FaultRecording::FirstTouch | FaultRecording::Off => RingSize::Ordinary,
        },
        starts_paused: options.starts_paused,
    };
    let mut opened = open_events(wanted, scope, set_options)?;

    let takes_whole_cpus = |spec: &EventSpec| spec.role == Role::Ibs && spec.system_wide;
    if opened.specs.iter().any(takes_whole_cpus) && scope.shares_cpus_with_ranks() {
        return Err(IBS_IS_SHARED.into());
    }
    let cpus = scope.cpus.iter();
    let unsampled = cpus.filter(|&&cpu| !samples_loads_on(&opened.specs, cpu));
    if let count @ 1.. = unsampled.count()
        && is_hardware
    {
        opened.shortcomings.push(format!(
            "{count} of the CPUs cannot sample loads, so what runs on them is missing; keep the \
             program off them with taskset, or use --source timer"
        ));
    }
    Ok(opened)
}

/// Tells whether any of these events sees the loads of a CPU.
pub(crate) fn samples_loads_on(specs: &[EventSpec], cpu: CpuId) -> bool {
    let is_on_it = |spec: &EventSpec| spec.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu));
    specs
        .iter()
        .any(|spec| is_essential(spec.role) && is_on_it(spec))
}

/// Opens as many of the wanted events as it can, and fails if it cannot open an essential one.
pub(crate) fn open_events(
    wanted: Vec<EventSpec>,
    scope: &ResolvedScope,
    options: EventSetOptions,
) -> Result<OpenSource, String> {
    let mut opened = OpenSource {
        events: EventSet::open(scope, options)?,
        specs: Vec::new(),
        shortcomings: Vec::new(),
    };

    for mut spec in wanted {
        if scope.is_per_cpu() || scope.is_picked_from_cpus {
            // With no thread to follow, a timer must use the CPU's clock.
            spec = event_specs::for_whole_cpu(spec);
        }
        let role = spec.role;
        match opened.events.add(spec) {
            Ok(spec) => opened.specs.push(spec),
            Err(reason) if is_essential(role) => return Err(reason),
            Err(reason) => {
                log::warn!("going on without an event: {reason}");
                opened.shortcomings.push(reason);
            }
        }
    }
    Ok(opened)
}

fn wanted_events(
    source: Source,
    options: &SourceOptions,
    scope: &ResolvedScope,
) -> Result<Vec<EventSpec>, String> {
    let mut specs = Vec::new();
    if options.watches.is_empty() {
        let tuning = Tuning {
            cpus: Some(scope.cpus.len()),
            ..options.tuning
        };
        specs = access_events(source, &options.pmu_folder, tuning)?;
    }
    for watched in &options.watches {
        specs.extend(event_specs::watch(watched.address, watched.bytes));
    }

    match options.faults {
        FaultRecording::FirstTouch => specs.extend(event_specs::first_touch_faults()),
        FaultRecording::Full => specs.extend(event_specs::full_faults()),
        FaultRecording::Off => {}
    }
    Ok(specs)
}

/// Returns whether a source is useless without an event of this role.
fn is_essential(role: Role) -> bool {
    matches!(
        role,
        Role::Load | Role::Ibs | Role::Timer | Role::Watch { .. }
    )
}
