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

use crate::decode::{self, FieldReader, PerfRecord, RecordHeader};
use crate::event_specs::{self, EventMeaning, EventSpec, Permissions, Role, SampleRate, errno_of};
use crate::logging::limited_warn;
use crate::rings::{CpuRings, RingSize};
use crate::scope::ResolvedScope;
use crate::sys;
use crate::sys::perf::{EventStart, EventSubject, EventTarget, PerfEvent};
use memprof_trace::{CpuId, Time};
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

/// A record that has been read from a ring.
pub struct RingRecord {
    /// When the kernel wrote it.
    pub time: Time,
    /// What kind of event it is from, and how it was laid out.
    pub meaning: EventMeaning,
    /// What it says.
    pub record: PerfRecord,
}

/// One copy of an event, which is tied to a CPU.
struct CpuEvent {
    cpu: CpuId,
    role: Role,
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
    /// What a sample means, by the id of its event.
    sample_meanings: FxHashMap<u64, EventMeaning>,
    /// What every record but a sample is decoded with.
    task_meaning: EventMeaning,
}

impl EventSet {
    /// Maps the rings, and starts the reports of mappings, threads and execs. The error is a
    /// message for the user.
    pub fn open(scope: ResolvedScope, options: EventSetOptions) -> Result<EventSet, String> {
        let tasks = event_specs::tasks();
        let mut set = EventSet {
            task_meaning: meaning_of(&tasks, &scope),
            scope,
            options,
            rings: CpuRings::default(),
            events: Vec::new(),
            live_task_events: Vec::new(),
            sample_meanings: FxHashMap::default(),
        };
        let copies = set
            .open_copies(&tasks)
            .map_err(|error| set.explain(&tasks, &error))?;

        // Any one copy on each CPU can own its ring.
        let mut owners = BTreeMap::new();
        let mut others = Vec::new();
        for CpuEvent { cpu, role, event } in copies {
            set.live_task_events.push(event.descriptor());
            if let Some(event) = owners.insert(cpu, event) {
                others.push(CpuEvent { cpu, role, event });
            }
        }

        set.rings = CpuRings::map(owners, options.ring_size)?;
        set.connect(&tasks, others)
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
        let copies = self.open_copies(spec)?;
        let descriptors = copies.len();
        self.connect(spec, copies)?;
        log::info!("opened {} with {descriptors} descriptors", outline(spec));
        Ok(())
    }

    /// Opens an event for each subject on each CPU. If one fails, all are closed again.
    fn open_copies(&self, spec: &EventSpec) -> io::Result<Vec<CpuEvent>> {
        let subjects = self.subjects_for(spec);
        let start = if self.options.starts_paused && spec.role != Role::Tasks {
            EventStart::OnRequest
        } else {
            self.scope.start
        };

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
    fn connect(&mut self, spec: &EventSpec, copies: Vec<CpuEvent>) -> io::Result<()> {
        let meaning = meaning_of(spec, &self.scope);
        for copy in &copies {
            self.sample_meanings.insert(copy.event.id()?, meaning);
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
        for CpuEvent { cpu, role, event } in &self.events {
            if *role == Role::Tasks {
                continue;
            }
            let switched = if is_paused {
                event.disable()
            } else {
                event.enable()
            };
            if let Err(error) = switched {
                limited_warn!("cannot pause or resume a {role:?} event on CPU {cpu}: {error}");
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

    /// Appends the records that the kernel has written, in no particular order.
    pub fn drain(&mut self, out: &mut Vec<RingRecord>) {
        self.rings.drain(|bytes| {
            let meaning = match event_id_of_sample(bytes) {
                Some(id) => self.sample_meanings.get(&id),
                None => Some(&self.task_meaning),
            };
            if let Some(&meaning) = meaning
                && let Some(decoded) = decode::decode(bytes, &meaning.layout)
            {
                out.push(RingRecord {
                    time: decoded.time,
                    meaning,
                    record: decoded.record,
                });
            }
        });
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
    }
}

/// Returns the id with which a sample starts, or `None` for a record of any other kind. The id is
/// first because each of our events asks for `PERF_SAMPLE_IDENTIFIER`.
fn event_id_of_sample(record: &[u8]) -> Option<u64> {
    let mut fields = FieldReader::new(record);
    if !RecordHeader::read(&mut fields)?.is_sample() {
        return None;
    }
    fields.u64()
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
