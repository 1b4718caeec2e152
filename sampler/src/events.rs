//! Opens planned events on every CPU and reads their rings. Every perf source goes through this same code.

use crate::decode::{self, Bytes, PerfRecord};
use crate::event_specs::{self, EventSpec, Permissions, Rate, Role};
use crate::interpret::Meaning;
use crate::scope::Subjects;
use crate::sources::{Faults, SourceOptions};
use crate::sys::perf::{Event, Ring, Start, Target, Who};
use memprof_trace::{CpuId, PAGE_SIZE, Time};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::RawFd;

const LARGEST_RING_BYTES: usize = 4 << 20;
/// With every fault's stack, a thread can write two gigabytes a second.
const FULL_FAULTS_RING_BYTES: usize = 64 << 20;
const ALL_RINGS_BYTES: usize = 256 << 20;
/// Room for a few samples with their stacks.
const SMALLEST_RING_BYTES: usize = 8 * PAGE_SIZE as usize;

pub struct Events {
    subjects: Subjects,
    permissions: Permissions,
    /// Events are opened switched off.
    is_paused: bool,
    /// An inherited event can be mapped only if it is tied to a CPU, so each CPU has a ring that its events share.
    rings: BTreeMap<CpuId, (Ring, Event)>,
    events: Vec<(Role, Event)>,
    /// Events that hang up when a thread and all its descendants have gone.
    watched: Vec<RawFd>,
    meanings: FxHashMap<u64, Meaning>,
}

impl Events {
    /// Maps the rings, and starts the reports of mappings, threads and execs.
    pub fn open(
        subjects: Subjects,
        permissions: Permissions,
        options: &SourceOptions,
    ) -> Result<Events, String> {
        let (tasks, is_paused) = (event_specs::tasks(), options.starts_paused);
        let (rings, others, watched, meanings) = Default::default();
        let mut events = Events {
            subjects,
            permissions,
            is_paused,
            rings,
            events: others,
            watched,
            meanings,
        };
        let opened = events
            .open_everywhere(&tasks)
            .map_err(|error| events.explain(&tasks, &error))?;
        events.watched = opened.iter().map(|(_, event)| event.descriptor()).collect();
        let mut owners = BTreeMap::new();
        let others: Vec<_> = opened
            .into_iter()
            .filter_map(|(cpu, event)| Some((cpu, owners.insert(cpu, event)?)))
            .collect();
        let rings = map_rings(
            &owners,
            if options.faults == Faults::Full {
                FULL_FAULTS_RING_BYTES
            } else {
                LARGEST_RING_BYTES
            },
        )?;
        events.rings = owners
            .into_iter()
            .zip(rings)
            .map(|((cpu, owner), ring)| (cpu, (ring, owner)))
            .collect();
        events
            .adopt(&tasks, others)
            .map_err(|error| events.explain(&tasks, &error))?;
        Ok(events)
    }

    /// Starts an event, in a lesser form if it must, and returns that form.
    pub fn add(&mut self, mut spec: EventSpec) -> Result<EventSpec, String> {
        loop {
            let Err(error) = self
                .open_everywhere(&spec)
                .and_then(|opened| self.adopt(&spec, opened))
            else {
                return Ok(spec);
            };
            let errno = error.raw_os_error().unwrap_or(0);
            spec = event_specs::retry(&spec, errno, self.permissions)
                .ok_or_else(|| self.explain(&spec, &error))?;
        }
    }

    fn open_everywhere(&self, spec: &EventSpec) -> io::Result<Vec<(CpuId, Event)>> {
        let (everyone, cpus) = match spec.role {
            Role::Tasks => (&self.subjects.mappers.0[..], &self.subjects.mappers.1),
            _ if spec.system_wide && !self.subjects.are_cpus() => {
                (&[Who::Everyone][..], &self.subjects.cpus)
            }
            _ => (&self.subjects.who[..], &self.subjects.cpus),
        };
        let start = if self.is_paused && spec.role != Role::Tasks {
            Start::OnRequest
        } else {
            self.subjects.start
        };
        let mut opened = Vec::new();
        for &cpu in cpus
            .iter()
            .filter(|cpu| spec.cpus.as_ref().is_none_or(|own| own.contains(cpu)))
        {
            for who in everyone {
                let target = Target {
                    who,
                    cpu: Some(cpu),
                    start,
                };
                let open = || {
                    let leader = spec
                        .leader()
                        .map(|leader| Event::open(&leader, target, None))
                        .transpose()?;
                    Ok([Some(Event::open(spec, target, leader.as_ref())?), leader])
                };
                match open() {
                    Ok(events) => {
                        opened.extend(events.into_iter().flatten().map(|event| (cpu, event)))
                    }
                    Err(error)
                        if io::Error::raw_os_error(&error) == Some(libc::ESRCH)
                            && everyone.len() > 1 => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(opened)
    }

    fn explain(&self, spec: &EventSpec, error: &io::Error) -> String {
        if matches!(self.subjects.who[..], [Who::Cgroup(_)])
            && spec.role == Role::Tasks
            && error.kind() == io::ErrorKind::NotFound
        {
            return "that cgroup has no perf_event controller; with version 1, name one under /sys/fs/cgroup/perf_event".into();
        }
        let spec = EventSpec {
            system_wide: spec.system_wide || self.subjects.are_cpus(),
            ..spec.clone()
        };
        event_specs::explain(&spec, error.raw_os_error().unwrap_or(0), self.permissions)
    }

    /// Mappings, threads and execs go on being reported.
    pub fn set_paused(&mut self, is_paused: bool) {
        self.events
            .iter()
            .filter(|(role, _)| *role != Role::Tasks)
            .for_each(|(_, event)| event.switch(!is_paused));
    }

    fn adopt(&mut self, spec: &EventSpec, opened: Vec<(CpuId, Event)>) -> io::Result<()> {
        let period = if let Rate::Every(period) = spec.rate {
            period
        } else {
            1
        };
        for (cpu, event) in &opened {
            self.meanings.insert(
                event.id()?,
                Meaning {
                    role: spec.role,
                    layout: spec.layout,
                    period,
                    system_wide: spec.system_wide && !self.subjects.are_cpus(),
                },
            );
            self.rings
                .get(cpu)
                .map_or(Ok(()), |(_, owner)| event.write_to_ring_of(owner))?;
        }
        self.events
            .extend(opened.into_iter().map(|(_, event)| (spec.role, event)));
        Ok(())
    }

    /// Sleeps until a ring is filling, `alarm` is readable, or the time is up.
    pub fn wait(&mut self, alarm: RawFd, timeout_ms: i32) {
        let mut hung_up =
            crate::sys::poll(self.watched.iter().copied().chain([alarm]), timeout_ms).into_iter();
        self.watched.retain(|_| hung_up.next() != Some(true));
    }

    pub fn all_tasks_have_ended(&self) -> bool {
        self.watched.is_empty()
    }

    /// Appends what the kernel has written, in no particular order.
    pub fn drain(&mut self, out: &mut Vec<(Time, Meaning, PerfRecord)>) {
        let tasks = Meaning {
            role: Role::Tasks,
            layout: event_specs::tasks().layout,
            period: 0,
            system_wide: false,
        };
        for (ring, _) in self.rings.values_mut() {
            ring.drain(|record| {
                let mut header = Bytes(record);
                let is_sample = header.u32() == Some(decode::SAMPLE);
                let meaning = if is_sample {
                    header
                        .u32()
                        .and(header.u64())
                        .and_then(|id| self.meanings.get(&id))
                } else {
                    Some(&tasks)
                };
                out.extend(meaning.and_then(|meaning| {
                    decode::decode(record, &meaning.layout)
                        .map(|(time, record)| (time, *meaning, record))
                }));
            });
        }
    }
}

/// Rings count as locked memory, so take the largest size at which every CPU gets one.
fn map_rings(owners: &BTreeMap<CpuId, Event>, largest: usize) -> Result<Vec<Ring>, String> {
    let mut bytes = largest.min(ALL_RINGS_BYTES / owners.len().next_power_of_two());
    while bytes >= SMALLEST_RING_BYTES {
        if let Ok(rings) = owners
            .values()
            .map(|owner| Ring::map(owner, bytes))
            .collect()
        {
            return Ok(rings);
        }
        bytes /= 2;
    }
    Err("the sample buffers could not be locked in memory; raise `ulimit -l` or kernel.perf_event_mlock_kb".into())
}
