//! Opens events for every thread and CPU of a scope, and reads the records that they write. Every
//! source of samples that uses perf goes through this same code.
//!
//! The *scope* is what the user asked to observe. Its *subjects* are what the kernel ties an event
//! to: threads, a cgroup, or everyone. An event is opened once for each subject on each CPU, and all
//! the copies on one CPU write to that CPU's ring.
//!
//! The *task event* takes no samples, but reports mappings, threads and execs. It covers all that
//! the other events do, and may cover more, because a sampled thread also uses the mappings that
//! were made by other threads or on other CPUs.

use crate::drain::{self, DrainLimits, RecordMeanings, RingRecord};
use crate::event_specs::{self, EventMeaning, EventSpec, Permissions, Role, SampleRate, errno_of};
use crate::logging::limited_warn;
use crate::rings::{CpuRings, RingSize};
use crate::scope::ResolvedScope;
use crate::sys;
use crate::sys::perf::{EventStart, EventSubject, EventTarget, PerfEvent, PerfRing};
use crate::timers::TimerForm;
use memprof_trace::CpuId;
use memprof_trace::sample::Thinning;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::fd::RawFd;

/// How a set of events is to be opened.
#[derive(Clone, Copy)]
pub struct EventSetOptions {
    /// The settings of the kernel that decide what may be opened.
    pub permissions: Permissions,
    /// How much room each CPU's records should have.
    pub ring_size: RingSize,
    /// Whether the events that take samples are opened switched off.
    pub starts_paused: bool,
}

/// One copy of an event, which is tied to a CPU.
struct CpuEvent {
    cpu: CpuId,
    role: Role,
    /// Which form of the timer it is, if it is a timer.
    timer: Option<TimerForm>,
    event: PerfEvent,
}

/// All the open events of one scope, and their rings.
pub struct EventSet {
    scope: ResolvedScope,
    options: EventSetOptions,
    rings: CpuRings,
    /// Every event but those that own the rings.
    events: Vec<CpuEvent>,
    /// The copies of the task event that have not hung up. One hangs up when its thread and all
    /// that thread's descendants have gone.
    live_task_events: Vec<RawFd>,
    meanings: RecordMeanings,
    /// The one form of the timer that runs, unless sampling is paused.
    timer: TimerForm,
    is_paused: bool,
}

impl EventSet {
    /// Maps the rings, and starts the reports of mappings, threads and execs. The error is a
    /// message for the user.
    pub fn open(scope: ResolvedScope, options: EventSetOptions) -> Result<EventSet, String> {
        let tasks = event_specs::tasks();
        let mut set = EventSet {
            meanings: RecordMeanings {
                of_samples: FxHashMap::default(),
                of_reports: meaning_of(&tasks, &scope),
            },
            timer: TimerForm::default(),
            is_paused: options.starts_paused,
            scope,
            options,
            rings: CpuRings::default(),
            events: Vec::new(),
            live_task_events: Vec::new(),
        };
        let copies = set
            .open_copies(&tasks, set.scope.start)
            .map_err(|error| set.explain(&tasks, &error))?;

        // Any one copy on each CPU can own its ring.
        let mut owners = BTreeMap::new();
        let mut others = Vec::new();
        for CpuEvent {
            cpu,
            role,
            timer,
            event,
        } in copies
        {
            set.live_task_events.push(event.descriptor());
            if let Some(event) = owners.insert(cpu, event) {
                others.push(CpuEvent {
                    cpu,
                    role,
                    timer,
                    event,
                });
            }
        }

        set.rings = CpuRings::map(owners, options.ring_size)?;
        set.connect(set.meanings.of_reports, others)
            .map_err(|error| set.explain(&tasks, &error))?;
        Ok(set)
    }

    /// Starts an event, in a lesser form if it must, and returns that form. The error is a message
    /// for the user.
    pub fn add(&mut self, mut spec: EventSpec) -> Result<EventSpec, String> {
        loop {
            let error = match self.try_add(&spec) {
                Ok(()) => return Ok(spec),
                Err(error) => error,
            };
            log::info!("the kernel refused {}: {error}", outline(&spec));

            match event_specs::retry(&spec, errno_of(&error), self.options.permissions) {
                Some(lesser) => spec = lesser,
                None => return Err(self.explain(&spec, &error)),
            }
        }
    }

    fn try_add(&mut self, spec: &EventSpec) -> io::Result<()> {
        let start = if self.is_paused {
            EventStart::OnRequest
        } else {
            self.scope.start
        };
        let copies = self.open_copies(spec, start)?;
        let descriptors = copies.len();
        self.connect(meaning_of(spec, &self.scope), copies)?;
        log::info!("opened {} with {descriptors} descriptors", outline(spec));
        Ok(())
    }

    /// Opens another form of `timer`, which stays switched off until it is chosen.
    pub fn add_timer_form(&mut self, timer: &EventSpec, form: TimerForm) -> io::Result<()> {
        let spec = form.applied_to(timer);
        let mut copies = self.open_copies(&spec, EventStart::OnRequest)?;
        for copy in &mut copies {
            copy.timer = Some(form);
        }
        let meaning = EventMeaning {
            samples_other_processes: is_wider_than_scope(&spec, &self.scope),
            thinning: form.thinning(),
            ..meaning_of(timer, &self.scope)
        };
        self.connect(meaning, copies)
    }

    /// Lets this form of the timer run, in place of any other.
    pub fn choose_timer_form(&mut self, form: TimerForm) {
        let former = std::mem::replace(&mut self.timer, form);
        if self.is_paused || form == former {
            return;
        }
        // With many threads each switch takes a while. Going CPU by CPU leaves none for long with
        // two timers, or with none.
        let mut copies = Vec::from_iter(
            self.events
                .iter()
                .filter(|copy| copy.timer == Some(former) || copy.timer == Some(form)),
        );
        copies.sort_by_key(|copy| copy.cpu);
        for copy in copies {
            copy.switch(copy.timer == Some(form));
        }
    }

    /// Opens an event for each subject on each CPU. If one fails, all are closed again.
    fn open_copies(&self, spec: &EventSpec, start: EventStart) -> io::Result<Vec<CpuEvent>> {
        let subjects = self.subjects_for(spec);

        let mut copies = Vec::new();
        for cpu in self.cpus_for(spec) {
            for subject in subjects {
                let target = EventTarget {
                    subject,
                    cpu: Some(cpu),
                    start,
                };
                match open_group(spec, target) {
                    Ok(group) => copies.extend(group.into_iter().map(|event| CpuEvent {
                        cpu,
                        role: spec.role,
                        timer: (spec.role == Role::Timer).then(TimerForm::default),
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

    fn subjects_for(&self, spec: &EventSpec) -> &[EventSubject] {
        if spec.role == Role::Tasks {
            &self.scope.mapping_subjects
        } else if is_wider_than_scope(spec, &self.scope) {
            &[EventSubject::Everyone]
        } else {
            &self.scope.subjects
        }
    }

    fn cpus_for(&self, spec: &EventSpec) -> Vec<CpuId> {
        let mut cpus = if spec.role == Role::Tasks {
            self.scope.mapping_cpus.clone()
        } else {
            self.scope.cpus.clone()
        };
        if let Some(cpus_with_event) = &spec.cpus {
            cpus.retain(|cpu| cpus_with_event.contains(cpu));
        }
        cpus
    }

    /// Sends the records of an event's copies to the rings, and keeps the copies open.
    fn connect(&mut self, meaning: EventMeaning, copies: Vec<CpuEvent>) -> io::Result<()> {
        for copy in &copies {
            self.meanings.of_samples.insert(copy.event.id()?, meaning);
            self.rings.connect(copy.cpu, &copy.event)?;
        }
        self.events.extend(copies);
        Ok(())
    }

    fn explain(&self, spec: &EventSpec, error: &io::Error) -> String {
        let is_cgroup = matches!(self.scope.subjects[..], [EventSubject::Cgroup(_)]);
        if is_cgroup && spec.role == Role::Tasks && error.kind() == ErrorKind::NotFound {
            let reason = "that cgroup has no perf_event controller; \
                          with version 1, name one under /sys/fs/cgroup/perf_event";
            return reason.into();
        }

        // An event for a cgroup or for everyone needs the same permission as a system-wide one.
        let as_opened = EventSpec {
            system_wide: spec.system_wide || self.scope.is_per_cpu(),
            ..spec.clone()
        };
        event_specs::explain(&as_opened, errno_of(error), self.options.permissions)
    }

    /// Stops or resumes the taking of samples. Mappings, threads and execs go on being reported.
    pub fn set_paused(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        for copy in &self.events {
            if copy.role != Role::Tasks && copy.timer.is_none_or(|form| form == self.timer) {
                copy.switch(!is_paused);
            }
        }
    }

    /// Sleeps until a ring is filling, `alarm` is readable, or the time is up. It forgets the task
    /// events that hang up meanwhile.
    pub fn wait(&mut self, alarm: Option<RawFd>, timeout_ms: i32) {
        sys::wait_for_input(&mut self.live_task_events, alarm, timeout_ms);
    }

    /// Returns whether [`Self::wait`] has seen every thread of the scope end, with its descendants.
    pub fn all_tasks_have_ended(&self) -> bool {
        self.live_task_events.is_empty()
    }

    /// Tells whether a ring has been full, and the kernel has written nothing to it since.
    pub fn may_have_untold_losses(&mut self) -> bool {
        self.rings
            .each_mut()
            .iter()
            .any(PerfRing::may_have_untold_losses)
    }

    /// Passes on the records that the kernel has written, in the order of their times.
    pub fn drain(&mut self, limits: DrainLimits, visit: impl FnMut(RingRecord)) {
        drain::drain(self.rings.each_mut(), &self.meanings, limits, visit);
    }
}

impl CpuEvent {
    fn switch(&self, is_on: bool) {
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

/// Opens an event, and the leader of its group if it needs one, as loads do on newer Intel CPUs.
fn open_group(spec: &EventSpec, target: EventTarget) -> io::Result<Vec<PerfEvent>> {
    let Some(leader_spec) = spec.leader() else {
        return Ok(vec![PerfEvent::open(spec, target, None)?]);
    };
    let leader = PerfEvent::open(&leader_spec, target, None)?;
    let member = PerfEvent::open(spec, target, Some(&leader))?;
    Ok(vec![member, leader])
}

/// Returns whether an event must observe whole CPUs, although the scope is only some threads.
fn is_wider_than_scope(spec: &EventSpec, scope: &ResolvedScope) -> bool {
    spec.system_wide && !scope.is_per_cpu()
}

fn meaning_of(spec: &EventSpec, scope: &ResolvedScope) -> EventMeaning {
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
fn outline(spec: &EventSpec) -> String {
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
