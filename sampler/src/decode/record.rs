use super::{Bytes, Layout, PerfSample};
use crate::procfs::Mapping;
use memprof_trace::{Pid, Tid, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum PerfRecord {
    Sample(Box<PerfSample>),
    Mapping {
        pid: Pid,
        mapping: Mapping,
        build_id: Vec<u8>,
    },
    Name {
        pid: Pid,
        tid: Tid,
        name: String,
        is_exec: bool,
    },
    Spawn {
        parent: Pid,
        pid: Pid,
        tid: Tid,
    },
    Exit {
        pid: Pid,
        tid: Tid,
    },
    Lost(u64),
    Throttled,
}

const MMAP: u32 = 1;
const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const THROTTLE: u32 = 5;
const FORK: u32 = 7;
pub const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
const LOST_SAMPLES: u32 = 13;

const MISC_MODE: u16 = 7;
const MODE_USER: u16 = 2;
/// On a mapping it means data, and on a name it means exec.
const MISC_DATA_OR_EXEC: u16 = 1 << 13;
const MISC_BUILD_ID: u16 = 1 << 14;

/// One whole record. `None` for a kind that we do not use, or a malformed one.
pub fn decode(record: &[u8], layout: &Layout) -> Option<(Time, PerfRecord)> {
    let mut bytes = Bytes(record);
    let (kind, misc, _) = (bytes.u32()?, bytes.u16()?, bytes.u16()?);
    let decoded = match kind {
        SAMPLE => {
            let (time, sample) = layout.sample(bytes, misc & MISC_MODE != MODE_USER)?;
            return Some((time, PerfRecord::Sample(Box::new(sample))));
        }
        MMAP | MMAP2 if misc & MISC_MODE == MODE_USER => mapping(bytes, kind, misc)?,
        COMM => {
            let (pid, tid) = (Pid(bytes.u32()?), Tid(bytes.u32()?));
            PerfRecord::Name {
                pid,
                tid,
                name: bytes.text(),
                is_exec: misc & MISC_DATA_OR_EXEC != 0,
            }
        }
        FORK | EXIT => {
            let (pid, parent, tid) = (Pid(bytes.u32()?), Pid(bytes.u32()?), Tid(bytes.u32()?));
            if kind == FORK {
                PerfRecord::Spawn { parent, pid, tid }
            } else {
                PerfRecord::Exit { pid, tid }
            }
        }
        LOST => PerfRecord::Lost(bytes.u64().and(bytes.u64())?),
        LOST_SAMPLES => PerfRecord::Lost(bytes.u64()?),
        THROTTLE => PerfRecord::Throttled,
        _ => return None,
    };
    Some((layout.trailing_time(record).unwrap_or_default(), decoded))
}

fn mapping(mut bytes: Bytes, kind: u32, misc: u16) -> Option<PerfRecord> {
    let (pid, _, start, length, file_offset) = (
        Pid(bytes.u32()?),
        bytes.u32()?,
        bytes.u64()?,
        bytes.u64()?,
        bytes.u64()?,
    );
    let (mut inode, mut build_id, mut is_guard) = (0, Vec::new(), false);
    if kind == MMAP2 {
        let identity = bytes.take(24)?;
        if misc & MISC_BUILD_ID != 0 {
            build_id = identity.get(4..4 + usize::from(identity[0]))?.to_vec();
        } else {
            inode = Bytes(&identity[8..]).u64()?;
        }
        is_guard = bytes.u64()? as u32 == 0;
    }
    let name = Some(bytes.text())
        .filter(|name| name != "//anon")
        .unwrap_or_default();
    let range = Some(start..start.checked_add(length)?).filter(|range| !range.is_empty())?;
    Some(PerfRecord::Mapping {
        pid,
        mapping: Mapping {
            range,
            file_offset,
            inode,
            is_code: misc & MISC_DATA_OR_EXEC == 0,
            is_guard,
            name,
        },
        build_id,
    })
}
