//! Perf events and their rings.

use super::check;
use super::mapping::Mapping;
use crate::event_specs::{EventSpec, Rate, Role};
use memprof_trace::{CpuId, PAGE_SIZE, Tid};
use perf_event_open_sys::bindings::{self, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Wakes the reader early, while even the smallest useful ring still has room.
const WAKE_AT_BYTES: u32 = 128 << 10;

#[derive(Clone)]
pub enum Who {
    /// If it inherits, with its future threads and children.
    Thread {
        tid: Tid,
        inherits: bool,
    },
    Cgroup(Arc<File>),
    Everyone,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Now,
    AtExec,
    OnRequest,
}

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub who: &'a Who,
    pub cpu: Option<CpuId>,
    pub start: Start,
}

pub struct Event(File);

fn attributes(spec: &EventSpec, target: Target) -> perf_event_attr {
    let mut attr = perf_event_attr {
        type_: spec.pmu_type,
        config: spec.config[0],
        ..Default::default()
    };
    attr.size = size_of::<perf_event_attr>() as u32;
    (attr.__bindgen_anon_3.config1, attr.__bindgen_anon_4.config2) =
        (spec.config[1], spec.config[2]);
    let waits_for_exec = target.start == Start::AtExec && matches!(target.who, Who::Thread { .. });
    attr.set_inherit(matches!(target.who, Who::Thread { inherits: true, .. }).into());
    attr.set_disabled((waits_for_exec || target.start == Start::OnRequest).into());
    attr.set_enable_on_exec(waits_for_exec.into());
    attr.bp_type = match spec.role {
        Role::Watch { writes_only: true } => bindings::HW_BREAKPOINT_W,
        Role::Watch { writes_only: false } => bindings::HW_BREAKPOINT_RW,
        _ => 0,
    };
    attr.set_exclude_kernel(spec.user_only.into());
    attr.set_exclude_hv(spec.user_only.into());
    attr.set_precise_ip(spec.precise.into());
    if spec.role == Role::Counter {
        attr.read_format = (bindings::PERF_FORMAT_TOTAL_TIME_ENABLED
            | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING)
            .into();
        return attr;
    }
    match spec.rate {
        Rate::Every(period) => attr.__bindgen_anon_1.sample_period = period,
        Rate::PerSecond(frequency) => {
            attr.set_freq(1);
            attr.__bindgen_anon_1.sample_freq = frequency;
        }
    }
    (attr.sample_type, attr.sample_regs_user) = (spec.layout.fields, spec.layout.user_registers);
    (attr.sample_stack_user, attr.clockid) = (spec.stack_bytes, libc::CLOCK_MONOTONIC);
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    if spec.role == Role::Tasks {
        for set in [
            perf_event_attr::set_mmap,
            perf_event_attr::set_mmap2,
            perf_event_attr::set_mmap_data,
        ] {
            set(&mut attr, 1);
        }
        for set in [
            perf_event_attr::set_comm,
            perf_event_attr::set_comm_exec,
            perf_event_attr::set_task,
        ] {
            set(&mut attr, 1);
        }
        attr.set_watermark(1);
        attr.__bindgen_anon_2.wakeup_watermark = WAKE_AT_BYTES;
    }
    attr
}

impl Event {
    pub fn open(spec: &EventSpec, target: Target, leader: Option<&Event>) -> io::Result<Event> {
        let (task, flags) = match target.who {
            Who::Thread { tid, .. } => (tid.0 as i32, 0),
            Who::Cgroup(folder) => (folder.as_raw_fd(), bindings::PERF_FLAG_PID_CGROUP),
            Who::Everyone => (-1, 0),
        };
        let (cpu, leader) = (
            target.cpu.map_or(-1, |cpu| cpu.0 as i32),
            leader.map_or(-1, Event::descriptor),
        );
        let flags = (flags | bindings::PERF_FLAG_FD_CLOEXEC).into();
        // SAFETY: the attributes are initialised, and the new descriptor is ours alone.
        unsafe {
            check(perf_event_open(
                &mut attributes(spec, target),
                task,
                cpu,
                leader,
                flags,
            ))
            .map(|fd| Event(File::from_raw_fd(fd)))
        }
    }

    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// What its samples, and those of its inherited copies, start with.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the kernel writes one word.
        check(unsafe { ioctls::ID(self.descriptor(), &mut id) }).map(|_| id)
    }

    /// Its inherited copies follow.
    pub fn switch(&self, is_on: bool) {
        // SAFETY: the descriptor is a perf event.
        unsafe {
            if is_on {
                ioctls::ENABLE(self.descriptor(), 0)
            } else {
                ioctls::DISABLE(self.descriptor(), 0)
            }
        };
    }

    pub fn write_to_ring_of(&self, owner: &Event) -> io::Result<()> {
        // SAFETY: both descriptors are perf events.
        check(unsafe { ioctls::SET_OUTPUT(self.descriptor(), owner.descriptor()) }).map(drop)
    }

    /// A counter's value, and the nanoseconds for which it has been enabled and running.
    pub fn count(&self) -> io::Result<[u64; 3]> {
        let mut words = [[0; 8]; 3];
        (&self.0).read_exact(words.as_flattened_mut())?;
        Ok(words.map(u64::from_ne_bytes))
    }
}

pub struct Ring(Mapping);

impl Ring {
    const HEAD: usize = 128;
    const TAIL: usize = 129;
    const DATA: usize = PAGE_SIZE as usize / 8;

    /// `bytes` must be a power of two, and at least a page.
    pub fn map(owner: &Event, bytes: usize) -> io::Result<Ring> {
        Mapping::new(&owner.0, PAGE_SIZE as usize + bytes).map(Ring)
    }

    /// Passes on each record that the kernel has written, header included.
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8])) {
        let words = self.0.words();
        let data = &words[Self::DATA..];
        let (head, mut tail) = (
            words[Self::HEAD].load(Acquire),
            words[Self::TAIL].load(Relaxed),
        );
        let mut record = Vec::new();
        while tail < head {
            let word =
                |index: usize| data[(tail as usize / 8 + index) & (data.len() - 1)].load(Relaxed);
            let length = ((word(0) >> 48) as usize).max(8);
            record.clear();
            record.extend((0..length / 8).map(|index| word(index).to_ne_bytes()));
            visit(record.as_flattened());
            tail += length as u64;
            words[Self::TAIL].store(tail, Release);
        }
    }
}
