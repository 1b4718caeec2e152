//! Which events to open, decided from a sysfs tree and never from a list of CPU models. Nothing here opens one.

pub mod counters;
mod hardware;
mod pmu;
mod refusal;
mod software;
mod tracepoints;

pub use hardware::{ibs, pebs};
pub use pmu::{PMU_FOLDER, Pmu};
pub use refusal::{Permissions, explain, retry};
pub use software::{TIMER_FREQUENCY, faults, on_cpus, software_counters, tasks, timer, watch};
pub use tracepoints::tracepoint;

use crate::decode::Layout;
use memprof_trace::CpuId;

/// What an event's samples mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// No samples: it reports mappings, threads and execs.
    Tasks,
    Timer,
    Load,
    Store,
    Ibs,
    /// Any other event with data addresses. Each sample's own data source says what it was.
    Access,
    MinorFault,
    MajorFault,
    FaultStack,
    /// Fires before a fault is handled, and so gives its latency.
    FaultStart,
    Tracepoint(memprof_trace::balancing::Tracepoint),
    Watch {
        writes_only: bool,
    },
    Counter,
}

impl Role {
    pub fn is_fault(self) -> bool {
        matches!(
            self,
            Role::MinorFault | Role::MajorFault | Role::FaultStack | Role::FaultStart
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    Every(u64),
    PerSecond(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct EventSpec {
    pub name: String,
    pub role: Role,
    pub pmu_type: u32,
    pub config: [u64; 3],
    pub rate: Rate,
    pub layout: Layout,
    pub stack_bytes: u32,
    pub precise: u8,
    pub user_only: bool,
    /// `None` is every online CPU.
    pub cpus: Option<Vec<CpuId>>,
    /// Opened for every task on each CPU, and filtered by pid afterwards.
    pub system_wide: bool,
    /// The config of a counting event that must lead this one's group.
    pub leader_config: Option<u64>,
}

impl EventSpec {
    fn new(name: impl Into<String>, role: Role, pmu_type: u32, config: [u64; 3]) -> EventSpec {
        use crate::decode::field::{CPU, IDENTIFIER, TID, TIME};
        EventSpec {
            name: name.into(),
            role,
            pmu_type,
            config,
            rate: Rate::Every(0),
            layout: Layout {
                fields: IDENTIFIER | TID | TIME | CPU,
                ..Layout::default()
            },
            stack_bytes: 0,
            precise: 0,
            user_only: true,
            cpus: None,
            system_wide: false,
            leader_config: None,
        }
    }

    fn sampling(mut self, rate: Rate, fields: u64) -> EventSpec {
        self.rate = rate;
        self.layout.fields |= fields | crate::decode::field::IP;
        self
    }

    /// The registers and the top of the stack, from which the recorder unwinds.
    fn with_stack(mut self, bytes: u32) -> EventSpec {
        self.layout.fields |= crate::decode::field::REGS_USER | crate::decode::field::STACK_USER;
        (self.layout.user_registers, self.stack_bytes) =
            (crate::recover::PERF_REGISTER_MASK, bytes);
        self
    }

    pub fn leader(&self) -> Option<EventSpec> {
        let config = [self.leader_config?, 0, 0];
        Some(EventSpec {
            user_only: self.user_only,
            ..EventSpec::new("mem-loads-aux", Role::Access, self.pmu_type, config)
        })
    }
}

/// The user's choices.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    pub frequency: Option<u32>,
    /// Sample only loads that took at least this many cycles.
    pub min_latency: Option<u16>,
    pub l3_miss_only: bool,
}
