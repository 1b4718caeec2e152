//! Format 1's `joined` file, frozen.
//!
//! Format 1 stores fields and variants by position alone, so their order and types must not change.
//! Each `stored_` macro defines the old type and its conversion to today's, by matching names.

use super::convert::{each, optional, stored_struct};
use super::notes::{BalancingV1, NoteV1, PageMoveV1};
use super::samples::{DataAccessV1, FaultDetailV1, FaultKindV1, ModuleV1};
use crate::joined::{
    CodeLocation, FaultCount, FaultSite, HeapLevel, Interval, JoinedBatch, JoinedInstance,
    JoinedRecord, JoinedSample, ObjectKey, Origin, OriginKind, PageOwner, PlacingFault, ProcessEnd,
    SampleSubject, SiteActivity, SitePeak, Usage,
};
use crate::{Address, CpuId, ModuleId, OriginId, Pid, ProcessId, StackId, ThreadId, Tid, Time};
use serde::Deserialize;

stored_struct!(JoinedBatchV1 => JoinedBatch {
    records: Vec<JoinedRecordV1> => each,
});

#[derive(Deserialize)]
pub enum JoinedRecordV1 {
    Note(Time, NoteV1),
    Module(ModuleV1),
    Stack(StackId, CodeLocationV1),
    Origin(OriginV1),
    Process(Pid, Time),
    ProcessEnd(ProcessEndV1),
    Thread(ProcessId, Tid, Time),
    ThreadName(ThreadId, String),
    Affinity(ThreadId, Vec<CpuId>),
    Sample(JoinedSampleV1),
    Interval(IntervalV1),
    Phase(Time, String),
    Balancing(Time, ThreadId, BalancingV1, Option<ObjectKeyV1>),
    PageMove(Time, PageMoveV1, ObjectKeyV1),
}

impl From<JoinedRecordV1> for JoinedRecord {
    fn from(record: JoinedRecordV1) -> JoinedRecord {
        match record {
            JoinedRecordV1::Note(time, note) => Self::Note(time, note.into()),
            JoinedRecordV1::Module(module) => Self::Module(module.into()),
            JoinedRecordV1::Stack(caller, location) => Self::Stack {
                caller,
                location: location.into(),
            },
            JoinedRecordV1::Origin(origin) => Self::Origin(origin.into()),
            JoinedRecordV1::Process(pid, start) => Self::Process { pid, start },
            JoinedRecordV1::ProcessEnd(end) => Self::ProcessEnd(end.into()),
            JoinedRecordV1::Thread(process, tid, start) => Self::Thread {
                process,
                tid,
                start,
            },
            JoinedRecordV1::ThreadName(thread, name) => Self::ThreadName(thread, name),
            JoinedRecordV1::Affinity(thread, cpus) => Self::Affinity(thread, cpus),
            JoinedRecordV1::Sample(sample) => Self::Sample(sample.into()),
            JoinedRecordV1::Interval(interval) => Self::Interval(interval.into()),
            JoinedRecordV1::Phase(time, name) => Self::Phase(time, name),
            JoinedRecordV1::Balancing(time, thread, event, skipped_object) => Self::Balancing {
                time,
                thread,
                event: event.into(),
                skipped_object: optional(skipped_object),
            },
            JoinedRecordV1::PageMove(time, moved, object) => Self::PageMove {
                time,
                moved: moved.into(),
                object: object.into(),
            },
        }
    }
}

stored_struct!(ObjectKeyV1 => ObjectKey {
    origin: OriginId,
    module_offset: u64,
});

#[derive(Deserialize)]
pub enum CodeLocationV1 {
    Module(ModuleId, u64),
    Anonymous,
    Truncated,
}

impl From<CodeLocationV1> for CodeLocation {
    fn from(location: CodeLocationV1) -> CodeLocation {
        match location {
            CodeLocationV1::Module(module, address) => Self::Module(module, address),
            CodeLocationV1::Anonymous => Self::Anonymous,
            CodeLocationV1::Truncated => Self::Truncated,
        }
    }
}

stored_struct!(OriginV1 => Origin {
    kind: OriginKindV1,
    stack: StackId,
    label: String,
});

#[derive(Deserialize)]
pub enum OriginKindV1 {
    Heap,
    Anonymous,
    File,
    Module(ModuleId),
    ThreadLocals,
    Stack,
    Pool,
    SmallBlocks,
    Allocator,
}

impl From<OriginKindV1> for OriginKind {
    fn from(kind: OriginKindV1) -> OriginKind {
        match kind {
            OriginKindV1::Heap => Self::Heap,
            OriginKindV1::Anonymous => Self::Anonymous,
            OriginKindV1::File => Self::File,
            OriginKindV1::Module(module) => Self::Module(module),
            OriginKindV1::ThreadLocals => Self::ThreadLocals,
            OriginKindV1::Stack => Self::Stack,
            OriginKindV1::Pool => Self::Pool,
            OriginKindV1::SmallBlocks => Self::SmallBlocks,
            OriginKindV1::Allocator => Self::Allocator,
        }
    }
}

stored_struct!(JoinedInstanceV1 => JoinedInstance {
    origin: OriginId,
    start: Address,
    size: u64,
    born: Time,
    allocating_thread: Option<ThreadId>,
});

#[derive(Deserialize)]
pub struct PlacingFaultV1 {
    thread: ThreadId,
    cpu: Option<CpuId>,
    code: StackId,
    owner: Option<PageOwnerV1>,
}

impl From<PlacingFaultV1> for PlacingFault {
    fn from(stored: PlacingFaultV1) -> PlacingFault {
        PlacingFault {
            thread: stored.thread,
            cpu: stored.cpu,
            code: stored.code,
            owner: optional(stored.owner),
            is_huge: false,
            may_be_hinting: false,
            raced_until: None,
        }
    }
}

stored_struct!(PageOwnerV1 => PageOwner {
    origin: OriginId,
    born: Time,
});

stored_struct!(JoinedSampleV1 => JoinedSample {
    time: Time,
    thread: ThreadId,
    cpu: Option<CpuId>,
    stack: StackId,
    period: u64,
    subject: SampleSubjectV1,
} without thinning);

#[derive(Deserialize)]
pub enum SampleSubjectV1 {
    Data(
        DataAccessV1,
        Option<JoinedInstanceV1>,
        Option<PlacingFaultV1>,
    ),
    NoAddress,
    Waiting,
    Profiler,
}

impl From<SampleSubjectV1> for SampleSubject {
    fn from(subject: SampleSubjectV1) -> SampleSubject {
        match subject {
            SampleSubjectV1::Data(data, instance, first_touch) => Self::Data {
                data: data.into(),
                instance: optional(instance),
                first_touch: optional(first_touch),
                holder: None,
                shared: None,
            },
            SampleSubjectV1::NoAddress => Self::NoAddress,
            SampleSubjectV1::Waiting => Self::Waiting,
            SampleSubjectV1::Profiler => Self::Profiler,
        }
    }
}

stored_struct!(IntervalV1 => Interval {
    start: Time,
    end: Time,
    sites: Vec<SiteActivityV1> => each,
    faults: Vec<FaultCountV1> => each,
    heaps: Vec<HeapLevelV1> => each,
    profiler_faults: u64,
});

stored_struct!(SiteActivityV1 => SiteActivity {
    origin: OriginId,
    thread: ThreadId,
    allocations: u64,
    bytes: u64,
    freed_bytes: u64,
    lifetimes: [u64; 8],
} without rise_bytes);

stored_struct!(FaultCountV1 => FaultCount {
    site: FaultSiteV1,
    count: u64,
});

#[derive(Deserialize)]
pub struct FaultSiteV1 {
    origin: Option<OriginId>,
    module_offset: u64,
    thread: ThreadId,
    stack: StackId,
    kind: FaultKindV1,
    detail: FaultDetailV1,
}

impl From<FaultSiteV1> for FaultSite {
    fn from(site: FaultSiteV1) -> FaultSite {
        FaultSite {
            object: site.origin.map(|origin| ObjectKey {
                origin,
                module_offset: site.module_offset,
            }),
            thread: site.thread,
            stack: site.stack,
            kind: site.kind.into(),
            detail: site.detail.into(),
        }
    }
}

stored_struct!(HeapLevelV1 => HeapLevel {
    process: ProcessId,
    highest_bytes: u64,
    final_bytes: u64,
});

stored_struct!(ProcessEndV1 => ProcessEnd {
    process: ProcessId,
    end: Time,
    command: Vec<String>,
    executable: Option<ModuleId>,
    tracked: bool,
    usage: Option<UsageV1> => optional,
    peak_time: Time,
    peak: Vec<SitePeakV1> => each,
} without lives_on);

stored_struct!(SitePeakV1 => SitePeak {
    origin: OriginId,
    thread: ThreadId,
    bytes: u64,
});

stored_struct!(UsageV1 => Usage {
    user_ns: u64,
    kernel_ns: u64,
});
