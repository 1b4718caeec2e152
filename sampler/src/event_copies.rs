//! Opens the *copies* of one event: one for each subject of a scope, on each of its CPUs.

use crate::event_specs::{EventMeaning, EventSpec, Role, SampleRate, errno_of};
use crate::logging::limited_warn;
use crate::scope::ResolvedScope;
use crate::sys::perf::{EventStart, EventSubject, EventTarget, PerfEvent};
use crate::timers::TimerForm;
use memprof_trace::CpuId;
use memprof_trace::sample::Thinning;
use std::io;

/// One copy of an event, which is tied to a CPU.
pub struct CpuEvent {
    /// That CPU.
    pub cpu: CpuId,
    /// What its samples mean.
    pub role: Role,
    /// Which form of the timer it is, if it is a timer.
    pub timer: Option<TimerForm>,
    /// The open event.
    pub event: PerfEvent,
}

impl CpuEvent {
    /// Switches it on or off.
    pub fn switch(&self, is_on: bool) {
        let switched = if is_on {
            self.event.enable()
        } else {
            self.event.disable()
        };
        if let Err(error) = switched {
            limited_warn!(
                "cannot switch a {:?} event on CPU {}: {error}",
                self.role,
                self.cpu
            );
        }
    }
}

/// Opens an event for each subject on each CPU. If one fails, all are closed again.
pub fn open_copies(
    spec: &EventSpec,
    scope: &ResolvedScope,
    start: EventStart,
) -> io::Result<Vec<CpuEvent>> {
    let subjects = subjects_for(spec, scope);

    let mut copies = Vec::new();
    for cpu in cpus_for(spec, scope) {
        for subject in subjects {
            let target = EventTarget {
                subject,
                cpu: Some(cpu),
                start,
            };
            match open_group(spec, target) {
                Ok(group) => copies.extend(group.into_iter().map(|(role, event)| CpuEvent {
                    cpu,
                    role,
                    timer: None,
                    event,
                })),
                Err(error) if errno_of(&error) == libc::ESRCH && subjects.len() > 1 => {
                    log::debug!("a thread ended before {} was opened on it", spec.name);
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(copies)
}

fn subjects_for<'a>(spec: &EventSpec, scope: &'a ResolvedScope) -> &'a [EventSubject] {
    if is_wider_than_scope(spec, scope) {
        &[EventSubject::Everyone]
    } else if spec.role == Role::Tasks {
        &scope.mapping_subjects
    } else {
        &scope.subjects
    }
}

fn cpus_for(spec: &EventSpec, scope: &ResolvedScope) -> Vec<CpuId> {
    let mut cpus = match spec.role {
        Role::Tasks => scope.mapping_cpus.clone(),
        Role::Presence => Vec::from_iter(scope.mapping_cpus.first().copied()),
        _ => scope.cpus.clone(),
    };
    if let Some(cpus_with_event) = &spec.cpus {
        cpus.retain(|cpu| cpus_with_event.contains(cpu));
    }
    cpus
}

/// Opens an event, and the leader of its group if it needs one, as loads do on newer Intel CPUs.
fn open_group(spec: &EventSpec, target: EventTarget) -> io::Result<Vec<(Role, PerfEvent)>> {
    let Some(leader_spec) = spec.leader() else {
        return Ok(vec![(spec.role, PerfEvent::open(spec, target, None)?)]);
    };
    let leader = PerfEvent::open(&leader_spec, target, None)?;
    let member = PerfEvent::open(spec, target, Some(&leader))?;
    Ok(vec![(spec.role, member), (leader_spec.role, leader)])
}

/// Returns whether an event must observe whole CPUs, although the scope is only some threads.
pub fn is_wider_than_scope(spec: &EventSpec, scope: &ResolvedScope) -> bool {
    let is_picked = scope.is_picked_from_cpus && spec.role != Role::Presence;
    (spec.system_wide || is_picked) && !scope.is_per_cpu()
}

/// Returns what the records of an event on this scope mean.
pub fn meaning_of(spec: &EventSpec, scope: &ResolvedScope) -> EventMeaning {
    EventMeaning {
        role: spec.role,
        layout: spec.layout,
        period: match spec.rate {
            SampleRate::Every(period) => period,
            // The kernel then varies the period, and each sample states its own.
            SampleRate::PerSecond(_) => 1,
        },
        samples_other_processes: is_wider_than_scope(spec, scope),
        thinning: Thinning::default(),
    }
}

/// Describes an event for the log, with each setting that a lesser form of it may change.
pub fn outline(spec: &EventSpec) -> String {
    format!(
        "{} (type {}, config {:x?}, {:?}, fields {:#x}, precise {}, user only {}, \
         system-wide {}, leader {:x?})",
        spec.name,
        spec.pmu_type,
        spec.config,
        spec.rate,
        spec.layout.fields,
        spec.precise,
        spec.user_only,
        spec.system_wide,
        spec.leader_config,
    )
}
