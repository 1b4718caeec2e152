//! Opens a *source*: one way of sampling accesses, such as Intel's PEBS, AMD's IBS or a timer. The
//! events that record page faults are opened along with it.
//!
//! They are opened on a *scope*: the processes, threads, cgroup or CPUs that the user asked to
//! observe.

use crate::event_specs::{self, EventSpec, Permissions, Role, Tuning};
use crate::events::{EventSet, EventSetOptions};
use crate::rings::RingSize;
use crate::scope::{ResolvedScope, Scope};
use crate::topology;
use memprof_trace::sample::Source;
use memprof_trace::{Address, Pid};
use std::path::{Path, PathBuf};

/// The sources that use perf events, best first.
pub const PERF_SOURCES: [Source; 3] = [Source::Pebs, Source::Ibs, Source::Timer];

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

/// Opens a source on this process and closes it again. Returns the names of the events that it
/// would use, or why it cannot be used.
pub fn try_source(source: Source, options: &SourceOptions) -> Result<Vec<String>, String> {
    let root = Path::new("/");
    // This process will not exec, so the events never start.
    let this_process = Scope::Program {
        pid: Pid(std::process::id()),
        from_exec: true,
    };
    let scope = this_process.resolve(&topology::read(root))?;
    let without_faults = SourceOptions {
        faults: FaultRecording::Off,
        ..options.clone()
    };

    let opened = open(source, &without_faults, &scope, Permissions::read(root))?;
    Ok(opened.specs.into_iter().map(|spec| spec.name).collect())
}

/// Opens a source's events on a scope. The error is a message for the user.
pub(crate) fn open(
    source: Source,
    options: &SourceOptions,
    scope: &ResolvedScope,
    permissions: Permissions,
) -> Result<OpenSource, String> {
    let wanted = wanted_events(source, options)?;
    let set_options = EventSetOptions {
        permissions,
        ring_size: match options.faults {
            FaultRecording::Full => RingSize::Large,
            FaultRecording::FirstTouch | FaultRecording::Off => RingSize::Ordinary,
        },
        starts_paused: options.starts_paused,
    };
    let mut opened = OpenSource {
        events: EventSet::open(scope.clone(), set_options)?,
        specs: Vec::new(),
        shortcomings: Vec::new(),
    };

    for mut spec in wanted {
        if scope.is_per_cpu() {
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

fn wanted_events(source: Source, options: &SourceOptions) -> Result<Vec<EventSpec>, String> {
    let mut specs = Vec::new();
    if options.watches.is_empty() {
        specs = access_events(source, &options.pmu_folder, options.tuning)?;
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
