//! Picks where accesses come from: the best source that opens.

use crate::event_specs::{self, EventSpec, Permissions, Role, Tuning};
use crate::events::Events;
use crate::scope::{Scope, Subjects};
use crate::topology;
use memprof_trace::sample::Source;
use memprof_trace::{Address, Pid};
use std::path::{Path, PathBuf};

/// Best first.
pub const PERF_SOURCES: [Source; 3] = [Source::Pebs, Source::Ibs, Source::Timer];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Faults {
    #[default]
    FirstTouch,
    Full,
    Off,
}

#[derive(Clone, Debug)]
pub struct SourceOptions {
    /// `None` is the best that opens.
    pub source: Option<Source>,
    pub tuning: Tuning,
    pub faults: Faults,
    pub pmu_folder: PathBuf,
    pub starts_paused: bool,
    /// Addresses and lengths to take every access to, in place of sampling.
    pub watches: Vec<(Address, u64)>,
}

pub fn plan_source(
    source: Source,
    pmu_folder: &Path,
    tuning: Tuning,
) -> Result<Vec<EventSpec>, String> {
    match source {
        Source::Pebs => event_specs::pebs(pmu_folder, tuning),
        Source::Ibs => event_specs::ibs(pmu_folder, tuning),
        _ => Ok(event_specs::timer(tuning)),
    }
}

pub(crate) struct Opened {
    pub events: Events,
    pub specs: Vec<EventSpec>,
    /// Why an event that the source can do without is missing.
    pub shortcomings: Vec<String>,
}

pub(crate) fn open(
    source: Source,
    options: &SourceOptions,
    subjects: &Subjects,
    permissions: Permissions,
) -> Result<Opened, String> {
    let planned = match &options.watches[..] {
        [] => plan_source(source, &options.pmu_folder, options.tuning)?,
        watches => watches
            .iter()
            .flat_map(|&(address, bytes)| event_specs::watch(address, bytes))
            .collect(),
    };
    let mut opened = Opened {
        events: Events::open(subjects.clone(), permissions, options)?,
        specs: Vec::new(),
        shortcomings: Vec::new(),
    };
    let faults = if options.faults == Faults::Off {
        Vec::new()
    } else {
        event_specs::faults(options.faults == Faults::Full)
    };
    for spec in planned.into_iter().chain(faults) {
        let is_essential = matches!(
            spec.role,
            Role::Load | Role::Ibs | Role::Timer | Role::Watch { .. }
        );
        match opened.events.add(if subjects.are_cpus() {
            event_specs::on_cpus(spec)
        } else {
            spec
        }) {
            Ok(spec) => opened.specs.push(spec),
            Err(reason) if is_essential => return Err(reason),
            Err(reason) => opened.shortcomings.push(reason),
        }
    }
    Ok(opened)
}

/// Opens a source on this process and closes it again. Returns the events that it would use, or why it cannot.
pub fn try_source(source: Source, options: &SourceOptions) -> Result<Vec<String>, String> {
    let subjects = Scope::Program {
        pid: Pid(std::process::id()),
        from_exec: true,
    }
    .subjects(&topology::read(Path::new("/")))?;
    let options = SourceOptions {
        faults: Faults::Off,
        ..options.clone()
    };
    open(
        source,
        &options,
        &subjects,
        Permissions::read(Path::new("/")),
    )
    .map(|opened| opened.specs.into_iter().map(|spec| spec.name).collect())
}
