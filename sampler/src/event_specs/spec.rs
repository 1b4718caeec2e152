//! The description of one perf event: what it measures, how often, and what its samples hold.

use crate::decode::SampleLayout;
use crate::decode::field::{CPU, IDENTIFIER, IP, REGS_USER, STACK_USER, TID, TIME};
use crate::x86_64::PERF_REGISTER_MASK;
use memprof_trace::CpuId;
use memprof_trace::balancing::Tracepoint;

/// The words `config`, `config1` and `config2`, which together select one of a PMU's events. A PMU
/// is a performance monitoring unit, or a part of the kernel that acts as one.
pub type EventConfig = [u64; 3];

/// What an event's samples mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It takes no samples, but reports mappings, threads and execs.
    Tasks,
    /// It reports nothing, and hangs up once its thread and that thread's descendants have gone.
    Presence,
    /// It fires with the passing of CPU time, so a sample's address must be worked out.
    Timer,
    /// It samples loads.
    Load,
    /// It samples stores.
    Store,
    /// It is AMD's instruction-based sampling, which tags operations of every kind.
    Ibs,
    /// It is any other event with data addresses. Each sample's data source says what it was.
    Access,
    /// It fires after each page fault that needed no input from a device.
    MinorFault,
    /// It fires after each page fault that waited for a device.
    MajorFault,
    /// It takes the call stack of some of the page faults.
    FaultStack,
    /// It fires before a page fault is handled, and so gives the fault's latency.
    FaultStart,
    /// It fires when the kernel moves a thread or pages between nodes, or declines to.
    Tracepoint(Tracepoint),
    /// It fires at each access to one address.
    Watch {
        /// Whether it fires only for stores, and not for loads too.
        writes_only: bool,
    },
    /// It takes no samples, but has a total that is read from time to time.
    Counter,
}

impl Role {
    /// Returns whether the event samples accesses, so that any part of its samples stands for all.
    pub(crate) fn samples_accesses(self) -> bool {
        matches!(
            self,
            Role::Timer | Role::Load | Role::Store | Role::Ibs | Role::Access
        )
    }

    /// Returns whether the event is one of those that fire on page faults.
    pub(crate) fn is_fault(self) -> bool {
        matches!(
            self,
            Role::MinorFault | Role::MajorFault | Role::FaultStack | Role::FaultStart
        )
    }
}

/// How often an event takes a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleRate {
    /// It takes one for each so many events, which for a clock are nanoseconds.
    Every(u64),
    /// The kernel adjusts the period so that it takes this many in a second.
    PerSecond(u64),
}

/// An event that can be opened.
#[derive(Clone, Debug, PartialEq)]
pub struct EventSpec {
    /// The name by which users see it.
    pub name: String,
    /// What its samples mean.
    pub role: Role,
    /// The kernel's number for the PMU that provides it.
    pub pmu_type: u32,
    /// Which of that PMU's events it is.
    pub config: EventConfig,
    /// How often it takes a sample.
    pub rate: SampleRate,
    /// Which fields its samples have.
    pub layout: SampleLayout,
    /// How much of the thread's stack each sample copies.
    pub stack_bytes: u32,
    /// The kernel's `precise_ip`: 1 gives a data address, and 2 also the exact instruction.
    pub precise: u8,
    /// Whether it leaves out what the kernel and the hypervisor do.
    pub user_only: bool,
    /// The CPUs that have it. `None` stands for every online CPU.
    pub cpus: Option<Vec<CpuId>>,
    /// Whether it must be opened for every task on each CPU. Its samples are then filtered by pid.
    pub system_wide: bool,
    /// The config of a counting event that must lead this one's group.
    pub leader_config: Option<u64>,
    /// How much unread data wakes the reader of a ring that this event owns.
    pub wake_at_bytes: u32,
}

impl EventSpec {
    /// Describes an event that takes no samples, and sees only user mode.
    pub(super) fn new(
        name: impl Into<String>,
        role: Role,
        pmu_type: u32,
        config: EventConfig,
    ) -> EventSpec {
        EventSpec {
            name: name.into(),
            role,
            pmu_type,
            config,
            rate: SampleRate::Every(0),
            layout: SampleLayout {
                fields: IDENTIFIER | TID | TIME | CPU,
                ..SampleLayout::default()
            },
            stack_bytes: 0,
            precise: 0,
            user_only: true,
            cpus: None,
            system_wide: false,
            leader_config: None,
            wake_at_bytes: 0,
        }
    }

    /// Makes it take samples, which have the instruction pointer.
    pub(super) fn sampling(mut self, rate: SampleRate) -> EventSpec {
        self.rate = rate;
        self.with_fields(IP)
    }

    /// Adds fields to its samples.
    pub(super) fn with_fields(mut self, fields: u64) -> EventSpec {
        self.layout.fields |= fields;
        self
    }

    /// Adds the registers and the top of the stack to its samples, from which the recorder unwinds.
    pub(super) fn with_stack(mut self, bytes: u32) -> EventSpec {
        self.layout.user_registers = PERF_REGISTER_MASK;
        self.stack_bytes = bytes;
        self.with_fields(REGS_USER | STACK_USER)
    }

    /// Makes it see what the kernel does too.
    pub(super) fn including_kernel(mut self) -> EventSpec {
        self.user_only = false;
        self
    }

    /// Returns the event that must lead this one's group, if it needs one.
    pub(crate) fn leader(&self) -> Option<EventSpec> {
        let config = [self.leader_config?, 0, 0];
        let mut leader = EventSpec::new("mem-loads-aux", Role::Access, self.pmu_type, config);
        leader.user_only = self.user_only;
        Some(leader)
    }
}
