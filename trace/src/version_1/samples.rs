//! Format 1's `samples` file, frozen.
//!
//! Format 1 stores fields and variants by position alone, so their order and types must not change.
//! Each `stored_` macro defines the old type and its conversion to today's, by matching names.

use super::convert::{optional, stored_enum, stored_struct};
use super::notes::{BalancingV1, NoteV1, PageMoveV1};
use crate::sample::{
    Access, AccessOutcome, AddressEvidence, Batch, DataAccess, Fault, FaultDetail, FaultKind,
    HardwareDetail, KernelRecord, LoadedModule, MemoryLevel, Module, PageNode, Task,
};
use crate::{Address, ClockPoint, CpuId, NodeId, Pid, Ticks, Tid, Time};
use serde::Deserialize;

stored_struct!(BatchV1 => Batch {
    until: ClockPointV1,
    records: Vec<(Time, KernelRecordV1)> => timed_records,
});

fn timed_records(records: Vec<(Time, KernelRecordV1)>) -> Vec<(Time, KernelRecord)> {
    let records = records.into_iter();
    records
        .map(|(time, record)| (time, record.into()))
        .collect()
}

stored_struct!(ClockPointV1 => ClockPoint {
    ticks: Ticks,
    time: Time,
});

#[derive(Deserialize)]
pub enum KernelRecordV1 {
    Note(NoteV1),
    Access(TaskV1, AccessV1),
    Fault(TaskV1, FaultV1),
    Spawn(Pid, Pid, Tid),
    Exec(Pid, String),
    Command(Pid, Vec<String>),
    ThreadName(Pid, Tid, String),
    Affinity(TaskV1, Vec<CpuId>),
    Gone(Pid),
    Mapping(Pid, Address, u64, String),
    Module(Pid, LoadedModuleV1),
    Balancing(TaskV1, BalancingV1),
    PageMove(Pid, PageMoveV1),
}

impl From<KernelRecordV1> for KernelRecord {
    fn from(record: KernelRecordV1) -> KernelRecord {
        match record {
            KernelRecordV1::Note(note) => Self::Note(note.into()),
            KernelRecordV1::Access(task, access) => Self::Access(task.into(), access.into()),
            KernelRecordV1::Fault(task, fault) => Self::Fault(task.into(), fault.into()),
            KernelRecordV1::Spawn(parent, pid, tid) => Self::Spawn { parent, pid, tid },
            KernelRecordV1::Exec(pid, name) => Self::Exec { pid, name },
            KernelRecordV1::Command(pid, arguments) => Self::Command { pid, arguments },
            KernelRecordV1::ThreadName(pid, tid, name) => Self::ThreadName { pid, tid, name },
            KernelRecordV1::Affinity(task, cpus) => Self::Affinity(task.into(), cpus),
            KernelRecordV1::Gone(pid) => Self::Gone(pid),
            KernelRecordV1::Mapping(pid, start, length, name) => Self::Mapping {
                pid,
                start,
                length,
                name,
                backing: None,
            },
            KernelRecordV1::Module(pid, module) => Self::Module(pid, module.into()),
            KernelRecordV1::Balancing(task, event) => Self::Balancing(task.into(), event.into()),
            KernelRecordV1::PageMove(pid, moved) => Self::PageMove(pid, moved.into()),
        }
    }
}

stored_struct!(TaskV1 => Task {
    pid: Pid,
    tid: Tid,
    cpu: Option<CpuId>,
});

stored_struct!(AccessV1 => Access {
    stack: Vec<u64>,
    period: u64,
    outcome: AccessOutcomeV1,
} without large_frame, thinning);

#[derive(Deserialize)]
pub enum AccessOutcomeV1 {
    Data(DataAccessV1),
    NoAddress,
    Waiting,
}

impl From<AccessOutcomeV1> for AccessOutcome {
    fn from(outcome: AccessOutcomeV1) -> AccessOutcome {
        match outcome {
            AccessOutcomeV1::Data(data) => Self::Data(data.into()),
            AccessOutcomeV1::NoAddress => Self::NoAddress,
            AccessOutcomeV1::Waiting => Self::Waiting,
        }
    }
}

stored_struct!(DataAccessV1 => DataAccess {
    address: Address,
    is_exact: bool,
    write: bool,
    evidence: AddressEvidenceV1,
    page_node: Option<PageNodeV1> => optional,
});

stored_struct!(PageNodeV1 => PageNode {
    node: NodeId,
    answered_at: Time,
});

#[derive(Deserialize)]
pub enum AddressEvidenceV1 {
    Stalled,
    Upcoming,
    Hardware(HardwareDetailV1),
}

impl From<AddressEvidenceV1> for AddressEvidence {
    fn from(evidence: AddressEvidenceV1) -> AddressEvidence {
        match evidence {
            AddressEvidenceV1::Stalled => Self::Stalled,
            AddressEvidenceV1::Upcoming => Self::Upcoming,
            AddressEvidenceV1::Hardware(detail) => Self::Hardware(detail.into()),
        }
    }
}

stored_struct!(HardwareDetailV1 => HardwareDetail {
    level: MemoryLevelV1,
    latency_cycles: Option<u32>,
    hitm: bool,
    tlb_miss: bool,
});

stored_enum!(MemoryLevelV1 => MemoryLevel {
    L1,
    Lfb,
    L2,
    L3,
    LocalDram,
    RemoteDram,
    RemoteCache,
    Cxl,
    Pmem,
    Other,
});

stored_struct!(FaultV1 => Fault {
    address: Address,
    kind: FaultKindV1,
    stack: Vec<u64>,
    detail: FaultDetailV1,
});

stored_struct!(FaultDetailV1 => FaultDetail {
    in_kernel: bool,
    page_power: Option<u8>,
    latency_power: Option<u8>,
} without stands_for);

#[derive(Deserialize)]
pub enum FaultKindV1 {
    Minor,
    Major,
    Stack(u32),
}

impl From<FaultKindV1> for FaultKind {
    fn from(kind: FaultKindV1) -> FaultKind {
        match kind {
            FaultKindV1::Minor => Self::Minor,
            FaultKindV1::Major => Self::Major,
            FaultKindV1::Stack(period) => Self::Stack { period },
        }
    }
}

stored_struct!(ModuleV1 => Module {
    path: String,
    build_id: Vec<u8>,
});

stored_struct!(LoadedModuleV1 => LoadedModule {
    module: ModuleV1,
    start: Address,
    end: Address,
    bias: u64,
});
