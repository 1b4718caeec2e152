//! `PERF_RECORD_SAMPLE`, whose fields are not in the order of their bits.

use super::Bytes;
use memprof_trace::sample::Task;
use memprof_trace::{CpuId, Pid, Tid, Time};

/// The bits of `sample_type`.
pub mod field {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
    /// Transactions, interrupt registers, physical addresses and cgroups, which we never ask for.
    pub const UNREAD: u64 = 0b10111 << 17;
    pub const DATA_PAGE_SIZE: u64 = 1 << 22;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}
use field::*;

/// The attributes that decide where a sample's fields lie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub fields: u64,
    pub read_format: u64,
    pub branch_format: u64,
    pub user_registers: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PerfSample {
    pub task: Task,
    pub in_kernel: bool,
    pub ip: u64,
    pub address: u64,
    pub period: Option<u64>,
    pub call_chain: Vec<u64>,
    pub raw: Vec<u8>,
    /// Only for a 64-bit task.
    pub registers: Vec<u64>,
    pub stack: Vec<u8>,
    /// In cycles; 0 where the event has none.
    pub latency: u32,
    pub data_source: Option<u64>,
    pub page_bytes: Option<u64>,
}

impl Layout {
    fn has(&self, field: u64) -> bool {
        self.fields & field != 0
    }

    fn word(&self, field: u64, bytes: &mut Bytes) -> Option<Option<u64>> {
        if self.has(field) {
            bytes.u64().map(Some)
        } else {
            Some(None)
        }
    }

    /// Which word of a sample's body holds its event's id.
    pub fn id_position(&self) -> Option<u32> {
        match (self.has(IDENTIFIER), self.has(ID)) {
            (true, _) => Some(0),
            (false, has_id) => {
                has_id.then(|| (self.fields & (IP | TID | TIME | ADDR)).count_ones())
            }
        }
    }

    /// The time in the fields that follow a record of any other kind.
    pub(super) fn trailing_time(&self, record: &[u8]) -> Option<Time> {
        let words_from_end =
            (self.fields & (TIME | ID | STREAM_ID | CPU | IDENTIFIER)).count_ones() as usize;
        Bytes(record.get(record.len().checked_sub(8 * words_from_end)?..)?)
            .u64()
            .filter(|_| self.has(TIME))
            .map(Time)
    }

    pub(super) fn sample(&self, mut bytes: Bytes, in_kernel: bool) -> Option<(Time, PerfSample)> {
        const ABI_64: u64 = 2;
        let [_, ip, ids, time, address, _, _, cpu, period] =
            [IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD]
                .map(|field| self.word(field, &mut bytes));
        let (ids, cpu) = (ids?.unwrap_or(0), cpu?.map(|word| CpuId(word as u32)));
        if self.has(READ) {
            self.skip_counts(&mut bytes)?;
        }
        let call_chain = self
            .word(CALLCHAIN, &mut bytes)?
            .map_or(Some(Vec::new()), |count| bytes.words(count))?;
        let raw = if self.has(RAW) {
            bytes.u32().and_then(|length| bytes.take(length.into()))?
        } else {
            &[]
        };
        if let Some(count) = self.word(BRANCH_STACK, &mut bytes)? {
            let (has_index, has_counters) =
                (self.branch_format >> 17 & 1, self.branch_format >> 19 & 1);
            bytes.skip_words(
                count
                    .checked_mul(3 + has_counters)?
                    .checked_add(has_index)?,
            )?;
        }
        let registers = match self.word(REGS_USER, &mut bytes)? {
            None | Some(0) => Vec::new(),
            Some(abi) => bytes
                .words(self.user_registers.count_ones().into())
                .map(|words| if abi == ABI_64 { words } else { Vec::new() })?,
        };
        let stack = match self.word(STACK_USER, &mut bytes)? {
            None | Some(0) => &[],
            Some(room) => bytes.take(room)?.get(..bytes.u64()? as usize)?,
        };
        let weight = self.word(WEIGHT | WEIGHT_STRUCT, &mut bytes)?.unwrap_or(0);
        let sample = PerfSample {
            task: Task {
                pid: Pid(ids as u32),
                tid: Tid((ids >> 32) as u32),
                cpu,
            },
            in_kernel,
            ip: ip?.unwrap_or(0),
            address: address?.unwrap_or(0),
            period: period?,
            call_chain,
            raw: raw.to_vec(),
            registers,
            stack: stack.to_vec(),
            latency: weight as u32,
            data_source: self.word(DATA_SRC, &mut bytes)?,
            page_bytes: self
                .word(DATA_PAGE_SIZE, &mut bytes)?
                .filter(|_| !self.has(UNREAD)),
        };
        Some((Time(time?.unwrap_or(0)), sample))
    }

    fn skip_counts(&self, bytes: &mut Bytes) -> Option<()> {
        const TIMES: u64 = 0b11;
        const ID_AND_LOST: u64 = 0b10100;
        const GROUP: u64 = 0b1000;
        let counters = if self.read_format & GROUP != 0 {
            bytes.u64()?
        } else {
            1
        };
        let each = 1 + u64::from((self.read_format & ID_AND_LOST).count_ones());
        bytes.skip_words(
            counters
                .checked_mul(each)?
                .checked_add((self.read_format & TIMES).count_ones().into())?,
        )
    }
}
