//! Opens and controls one perf event.

use super::attributes::attributes;
use super::target::{EventSubject, EventTarget};
use crate::event_specs::EventSpec;
use crate::sys::errno::check;
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP};
use perf_event_open_sys::{ioctls, perf_event_open};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};

const ANY_TASK: i32 = -1;
const ANY_CPU: i32 = -1;
const NO_LEADER: RawFd = -1;

/// An open event, which is closed when this is dropped.
pub struct PerfEvent(File);

/// What a counter has counted, and for how long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CounterValue {
    /// The number of events.
    pub count: u64,
    /// The time for which it was meant to count.
    pub enabled_ns: u64,
    /// The part of that time for which it had the hardware, which it may share with other events.
    pub running_ns: u64,
}

impl PerfEvent {
    /// Opens an event, as a member of the group of `leader` if there is one.
    pub fn open(
        spec: &EventSpec,
        target: EventTarget,
        leader: Option<&PerfEvent>,
    ) -> io::Result<PerfEvent> {
        let mut flags = PERF_FLAG_FD_CLOEXEC;
        let task = match target.subject {
            EventSubject::Thread { tid, .. } => tid.0 as i32,
            EventSubject::Cgroup(folder) => {
                flags |= PERF_FLAG_PID_CGROUP;
                folder.as_raw_fd()
            }
            EventSubject::Everyone => ANY_TASK,
        };
        let cpu = target.cpu.map_or(ANY_CPU, |cpu| cpu.0 as i32);
        let leader = leader.map_or(NO_LEADER, PerfEvent::descriptor);
        let mut attr = attributes(spec, target);

        // SAFETY: the attributes are initialised.
        let fd = check(unsafe { perf_event_open(&mut attr, task, cpu, leader, flags.into()) })?;
        // SAFETY: the descriptor is new, and ours alone.
        Ok(PerfEvent(unsafe { File::from_raw_fd(fd) }))
    }

    /// Returns the descriptor, which can be polled for as long as the event is open.
    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Returns the file through which the event's ring is mapped.
    pub(super) fn file(&self) -> &File {
        &self.0
    }

    /// Returns the number with which its samples start, as do those of its inherited copies.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the kernel writes one word.
        check(unsafe { ioctls::ID(self.descriptor(), &mut id) })?;
        Ok(id)
    }

    /// Switches the event on, together with its inherited copies.
    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: the descriptor is a perf event.
        check(unsafe { ioctls::ENABLE(self.descriptor(), 0) })?;
        Ok(())
    }

    /// Switches the event off, together with its inherited copies.
    pub fn disable(&self) -> io::Result<()> {
        // SAFETY: the descriptor is a perf event.
        check(unsafe { ioctls::DISABLE(self.descriptor(), 0) })?;
        Ok(())
    }

    /// Sends this event's records to the ring of another event on the same CPU.
    pub fn write_to_ring_of(&self, owner: &PerfEvent) -> io::Result<()> {
        // SAFETY: both descriptors are perf events.
        check(unsafe { ioctls::SET_OUTPUT(self.descriptor(), owner.descriptor()) })?;
        Ok(())
    }

    /// Returns the totals so far of the event and its inherited copies.
    pub fn read_counter(&self) -> io::Result<CounterValue> {
        let mut words = [[0; size_of::<u64>()]; 3];
        self.file().read_exact(words.as_flattened_mut())?;

        let [count, enabled_ns, running_ns] = words.map(u64::from_ne_bytes);
        Ok(CounterValue {
            count,
            enabled_ns,
            running_ns,
        })
    }
}
