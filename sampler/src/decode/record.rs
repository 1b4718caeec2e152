//! Decodes the kinds of perf record that a recording needs: samples, and the kernel's reports of
//! mappings, names, threads and losses. `perf_event_open(2)` describes their bytes.

use super::bytes::FieldReader;
use super::layout::SampleLayout;
use super::sample::PerfSample;
use crate::mapping::ProcessMapping;
use memprof_trace::{Pid, Tid, Time};
use perf_event_open_sys::bindings::{
    PERF_RECORD_COMM, PERF_RECORD_EXIT, PERF_RECORD_FORK, PERF_RECORD_LOST,
    PERF_RECORD_LOST_SAMPLES, PERF_RECORD_MISC_COMM_EXEC, PERF_RECORD_MISC_CPUMODE_MASK,
    PERF_RECORD_MISC_MMAP_BUILD_ID, PERF_RECORD_MISC_MMAP_DATA, PERF_RECORD_MISC_USER,
    PERF_RECORD_MMAP, PERF_RECORD_MMAP2, PERF_RECORD_SAMPLE, PERF_RECORD_THROTTLE,
};

/// The size of the part of a mapping's record that has either a build id, or a device and an inode.
const FILE_IDENTITY_BYTES: u64 = 24;
/// The kernel's name for a mapping with no file.
const ANONYMOUS: &str = "//anon";

/// What one record says.
#[derive(Clone, Debug, PartialEq)]
pub enum PerfRecord<'a> {
    /// An event took a sample.
    Sample(Box<PerfSample<'a>>),
    /// The kernel reports something else.
    Report(PerfReport),
}

impl PerfRecord<'_> {
    /// Returns the process that did what it tells of, if it is about one.
    pub fn pid(&self) -> Option<Pid> {
        let report = match self {
            PerfRecord::Sample(sample) => return Some(sample.task.pid),
            PerfRecord::Report(report) => report,
        };
        match *report {
            PerfReport::Mapping { pid, .. }
            | PerfReport::Exec { pid, .. }
            | PerfReport::ThreadName { pid, .. }
            | PerfReport::Exit { pid, .. }
            | PerfReport::Spawn { parent: pid, .. } => Some(pid),
            PerfReport::Lost(_) | PerfReport::Throttled => None,
        }
    }
}

/// What a record says that is no sample.
#[derive(Clone, Debug, PartialEq)]
pub enum PerfReport {
    /// A process mapped memory, or changed its protection.
    Mapping {
        /// The process.
        pid: Pid,
        /// What it mapped.
        mapping: ProcessMapping,
        /// The build id of the file, which is empty if the record does not give one.
        build_id: Vec<u8>,
    },
    /// A process began to run another program.
    Exec {
        /// The process.
        pid: Pid,
        /// The program's name.
        name: String,
    },
    /// A thread changed its name.
    ThreadName {
        /// The thread's process.
        pid: Pid,
        /// The thread.
        tid: Tid,
        /// Its new name.
        name: String,
    },
    /// A thread was created. If the two pids differ, it is the first of a new process.
    Spawn {
        /// The process that created it.
        parent: Pid,
        /// The new thread's process.
        pid: Pid,
        /// The new thread.
        tid: Tid,
    },
    /// A thread ended.
    Exit {
        /// The thread's process.
        pid: Pid,
        /// The thread.
        tid: Tid,
    },
    /// This many records were dropped.
    Lost(u64),
    /// The kernel stopped an event for a moment, because it was sampling too fast.
    Throttled,
}

/// A record with its time.
pub struct DecodedRecord<'a> {
    /// When it was written, or 0 if its event does not record times.
    pub time: Time,
    /// What it says.
    pub record: PerfRecord<'a>,
}

/// The eight bytes with which every record starts.
#[derive(Clone, Copy)]
pub struct RecordHeader {
    /// The kind of record, which is one of `PERF_RECORD_*`.
    pub kind: u32,
    /// The CPU's mode, and flags whose meaning depends on the kind.
    misc: u16,
    /// The length of the record, with this header.
    pub bytes: u16,
}

impl RecordHeader {
    /// The size of a header.
    pub const BYTES: usize = 8;

    /// Takes a header off the front of a record.
    pub fn read(record: &mut FieldReader) -> Option<RecordHeader> {
        Some(RecordHeader {
            kind: record.u32()?,
            misc: record.u16()?,
            bytes: record.u16()?,
        })
    }

    /// Returns whether the record is a sample.
    pub fn is_sample(self) -> bool {
        self.kind == PERF_RECORD_SAMPLE
    }

    pub(super) fn has_flag(self, flag: u32) -> bool {
        u32::from(self.misc) & flag != 0
    }

    pub(super) fn is_from_user_mode(self) -> bool {
        u32::from(self.misc) & PERF_RECORD_MISC_CPUMODE_MASK == PERF_RECORD_MISC_USER
    }
}

/// Decodes one whole record. Returns `None` for a kind that is not needed, or a malformed one.
pub fn decode<'a>(bytes: &'a [u8], layout: &SampleLayout) -> Option<DecodedRecord<'a>> {
    let mut body = FieldReader::new(bytes);
    let header = RecordHeader::read(&mut body)?;

    if header.is_sample() {
        let sample = PerfSample::decode(body, layout, header)?;
        return Some(DecodedRecord {
            time: sample.time,
            record: PerfRecord::Sample(Box::new(sample)),
        });
    }

    let report = match header.kind {
        PERF_RECORD_MMAP | PERF_RECORD_MMAP2 if header.is_from_user_mode() => {
            decode_mapping(header, body)?
        }
        PERF_RECORD_COMM => decode_name(header, body)?,
        PERF_RECORD_FORK | PERF_RECORD_EXIT => decode_spawn_or_exit(header, body)?,
        PERF_RECORD_LOST => {
            let _event_id = body.u64()?;
            PerfReport::Lost(body.u64()?)
        }
        PERF_RECORD_LOST_SAMPLES => PerfReport::Lost(body.u64()?),
        PERF_RECORD_THROTTLE => PerfReport::Throttled,
        _ => return None,
    };
    Some(DecodedRecord {
        time: layout.trailing_time(bytes).unwrap_or_default(),
        record: PerfRecord::Report(report),
    })
}

fn decode_name(header: RecordHeader, mut body: FieldReader) -> Option<PerfReport> {
    let pid = Pid(body.u32()?);
    let tid = Tid(body.u32()?);
    let name = body.text();

    if header.has_flag(PERF_RECORD_MISC_COMM_EXEC) {
        Some(PerfReport::Exec { pid, name })
    } else {
        Some(PerfReport::ThreadName { pid, tid, name })
    }
}

fn decode_spawn_or_exit(header: RecordHeader, mut body: FieldReader) -> Option<PerfReport> {
    let pid = Pid(body.u32()?);
    let parent = Pid(body.u32()?);
    let tid = Tid(body.u32()?);

    if header.kind == PERF_RECORD_FORK {
        Some(PerfReport::Spawn { parent, pid, tid })
    } else {
        Some(PerfReport::Exit { pid, tid })
    }
}

fn decode_mapping(header: RecordHeader, mut body: FieldReader) -> Option<PerfReport> {
    let pid = Pid(body.u32()?);
    let _tid = body.u32()?;
    let start = body.u64()?;
    let length = body.u64()?;
    let file_offset = body.u64()?;
    if length == 0 {
        return None;
    }

    let mut inode = 0;
    let mut device = 0;
    let mut is_writable = false;
    let mut is_shared = false;
    let mut build_id = Vec::new();
    let mut is_guard = false;
    if header.kind == PERF_RECORD_MMAP2 {
        let mut identity = FieldReader::new(body.take(FILE_IDENTITY_BYTES)?);
        if header.has_flag(PERF_RECORD_MISC_MMAP_BUILD_ID) {
            // The length is one byte, and three reserved ones follow it.
            let id_bytes = identity.u32()? as u8;
            build_id = identity.take(id_bytes.into())?.to_vec();
        } else {
            let major = identity.u32()?;
            device = libc::makedev(major, identity.u32()?);
            inode = identity.u64()?;
        }

        let protection = body.u32()?;
        is_shared = body.u32()? & libc::MAP_SHARED as u32 != 0;
        is_writable = protection & libc::PROT_WRITE as u32 != 0;
        is_guard = protection == libc::PROT_NONE as u32;
    }

    let mut name = body.text();
    if name == ANONYMOUS {
        name.clear();
    }
    let mapping = ProcessMapping {
        range: start..start.checked_add(length)?,
        file_offset,
        device,
        inode,
        is_writable,
        is_shared,
        is_code: !header.has_flag(PERF_RECORD_MISC_MMAP_DATA),
        is_guard,
        name,
    };
    Some(PerfReport::Mapping {
        pid,
        mapping,
        build_id,
    })
}
