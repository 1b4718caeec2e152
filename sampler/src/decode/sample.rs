//! Decodes `PERF_RECORD_SAMPLE`. Its fields are read here in the order in which they lie, which is
//! not the order of their bits.

use super::bytes::FieldReader;
use super::field;
use super::layout::SampleLayout;
use super::record::RecordHeader;
use memprof_trace::sample::Task;
use memprof_trace::{CpuId, Pid, Tid, Time};
use perf_event_open_sys::bindings::{
    PERF_FORMAT_GROUP, PERF_FORMAT_ID, PERF_FORMAT_LOST, PERF_FORMAT_TOTAL_TIME_ENABLED,
    PERF_FORMAT_TOTAL_TIME_RUNNING, PERF_RECORD_MISC_EXACT_IP, PERF_SAMPLE_BRANCH_COUNTERS,
    PERF_SAMPLE_BRANCH_HW_INDEX, PERF_SAMPLE_REGS_ABI_64, PERF_SAMPLE_REGS_ABI_NONE,
};

/// These fields lie before the page size, and are not decoded.
const UNDECODED_FIELDS: u64 =
    field::TRANSACTION | field::REGS_INTR | field::PHYS_ADDR | field::CGROUP;
/// A branch is its source, its target and its flags.
const WORDS_IN_A_BRANCH: u64 = 3;

/// One sample. A field that its event did not ask for is 0, empty or `None`.
#[derive(Clone, Debug, PartialEq)]
pub struct PerfSample<'a> {
    /// When it was taken.
    pub time: Time,
    /// The thread that was running, and its CPU.
    pub task: Task,
    /// Whether the CPU was in any mode but user mode.
    pub in_kernel: bool,
    /// The instruction pointer.
    pub ip: u64,
    /// Whether that is the very instruction that the hardware sampled.
    pub is_exact: bool,
    /// The address of the data.
    pub address: u64,
    /// The number of events that it stands for.
    pub period: Option<u64>,
    /// The kernel's own walk of the frame pointers, with a marker before each mode's part.
    pub call_chain: Vec<u64>,
    /// The bytes of a tracepoint, or the registers of AMD's sampling unit.
    pub raw: Vec<u8>,
    /// The registers in user mode, but only for a 64-bit task.
    pub registers: Vec<u64>,
    /// The kernel's copy of the memory at the stack pointer. It is kilobytes, of which unwinding
    /// reads a few words, so it is left where the kernel put it.
    pub stack: &'a [u8],
    /// The latency of the access in cycles.
    pub latency: u32,
    /// The `perf_mem_data_src` word, which says what served the access.
    pub data_source: Option<u64>,
    /// The size of the page that holds the data.
    pub page_bytes: Option<u64>,
}

impl<'a> PerfSample<'a> {
    /// Decodes what follows a sample's header. Returns `None` if it is too short for its layout.
    pub(super) fn decode(
        body: FieldReader<'a>,
        layout: &SampleLayout,
        header: RecordHeader,
    ) -> Option<PerfSample<'a>> {
        let mut reader = SampleReader {
            body,
            layout: *layout,
        };

        reader.word(field::IDENTIFIER)?;
        let ip = reader.word(field::IP)?.unwrap_or(0);
        let pid_and_tid = reader.word(field::TID)?.unwrap_or(0);
        let time = reader.word(field::TIME)?.unwrap_or(0);
        let address = reader.word(field::ADDR)?.unwrap_or(0);
        reader.word(field::ID)?;
        reader.word(field::STREAM_ID)?;
        let cpu = reader.word(field::CPU)?;
        let period = reader.word(field::PERIOD)?;
        reader.skip_counters()?;
        let call_chain = reader.call_chain()?;
        let raw = reader.raw()?;
        reader.skip_branches()?;
        let registers = reader.user_registers()?;
        let stack = reader.user_stack()?;
        let weight = reader.word(field::WEIGHT | field::WEIGHT_STRUCT)?;
        let data_source = reader.word(field::DATA_SRC)?;
        let page_bytes = reader.word(field::DATA_PAGE_SIZE)?;

        Some(PerfSample {
            time: Time(time),
            task: Task {
                pid: Pid(pid_and_tid as u32),
                tid: Tid((pid_and_tid >> 32) as u32),
                cpu: cpu.map(|word| CpuId(word as u32)),
            },
            in_kernel: !header.is_from_user_mode(),
            ip,
            is_exact: header.has_flag(PERF_RECORD_MISC_EXACT_IP),
            address,
            period,
            call_chain,
            raw: raw.to_vec(),
            registers,
            stack,
            // Both kinds of weight have the access's latency in their low half.
            latency: weight.unwrap_or(0) as u32,
            data_source,
            page_bytes: page_bytes.filter(|_| !layout.has(UNDECODED_FIELDS)),
        })
    }
}

/// Reads those fields of a sample that its layout has. Each method returns `None` if the sample is
/// too short.
struct SampleReader<'a> {
    body: FieldReader<'a>,
    layout: SampleLayout,
}

impl<'a> SampleReader<'a> {
    /// Takes the first word of a field. The inner value is `None` if the layout lacks the field.
    fn word(&mut self, field: u64) -> Option<Option<u64>> {
        if self.layout.has(field) {
            self.body.u64().map(Some)
        } else {
            Some(None)
        }
    }

    fn skip_counters(&mut self) -> Option<()> {
        if !self.layout.has(field::READ) {
            return Some(());
        }
        let format = self.layout.read_format;

        let is_group = format & u64::from(PERF_FORMAT_GROUP) != 0;
        let counters = if is_group { self.body.u64()? } else { 1 };
        let words_for_each = 1 + count_flags(format, PERF_FORMAT_ID | PERF_FORMAT_LOST);
        let times = count_flags(
            format,
            PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        );

        let words = counters.checked_mul(words_for_each)?.checked_add(times)?;
        self.body.take_words(words)?;
        Some(())
    }

    fn call_chain(&mut self) -> Option<Vec<u64>> {
        let entries = self.word(field::CALLCHAIN)?.unwrap_or(0);
        self.body.words(entries)
    }

    fn raw(&mut self) -> Option<&'a [u8]> {
        if self.layout.has(field::RAW) {
            self.body.take_with_length()
        } else {
            Some(&[])
        }
    }

    fn skip_branches(&mut self) -> Option<()> {
        let Some(branches) = self.word(field::BRANCH_STACK)? else {
            return Some(());
        };
        let format = self.layout.branch_format;

        let words_for_each = WORDS_IN_A_BRANCH + count_flags(format, PERF_SAMPLE_BRANCH_COUNTERS);
        let index = count_flags(format, PERF_SAMPLE_BRANCH_HW_INDEX);
        let words = branches.checked_mul(words_for_each)?.checked_add(index)?;
        self.body.take_words(words)?;
        Some(())
    }

    fn user_registers(&mut self) -> Option<Vec<u64>> {
        let no_registers = u64::from(PERF_SAMPLE_REGS_ABI_NONE);
        let abi = self.word(field::REGS_USER)?.unwrap_or(no_registers);
        if abi == no_registers {
            return Some(Vec::new());
        }

        let count = self.layout.user_registers.count_ones();
        let registers = self.body.words(count.into())?;
        if abi == u64::from(PERF_SAMPLE_REGS_ABI_64) {
            Some(registers)
        } else {
            Some(Vec::new())
        }
    }

    fn user_stack(&mut self) -> Option<&'a [u8]> {
        let room_bytes = self.word(field::STACK_USER)?.unwrap_or(0);
        if room_bytes == 0 {
            return Some(&[]);
        }

        let room = self.body.take(room_bytes)?;
        let copied_bytes = self.body.u64()?;
        room.get(..copied_bytes as usize)
    }
}

/// Returns how many of `flags` a format has. Each adds one word.
fn count_flags(format: u64, flags: u32) -> u64 {
    (format & u64::from(flags)).count_ones().into()
}
