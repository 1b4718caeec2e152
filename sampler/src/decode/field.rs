//! The bits of an event's `sample_type`. Each asks for one field in every sample, and has the name
//! that `perf_event_open(2)` gives it after `PERF_SAMPLE_`.

/// The sample has the instruction pointer.
pub const IP: u64 = 1 << 0;
/// The sample has the ids of the process and the thread.
pub const TID: u64 = 1 << 1;
/// The sample has the time.
pub const TIME: u64 = 1 << 2;
/// The sample has the address of the data.
pub const ADDR: u64 = 1 << 3;
/// The sample has the values of counters.
pub const READ: u64 = 1 << 4;
/// The sample has the callers that the kernel found by following frame pointers.
pub const CALLCHAIN: u64 = 1 << 5;
/// The sample has the id of its event, at a place that depends on the other fields.
pub const ID: u64 = 1 << 6;
/// The sample has the number of the CPU.
pub const CPU: u64 = 1 << 7;
/// The sample has the number of events that it stands for.
pub const PERIOD: u64 = 1 << 8;
/// The sample has the id of the inherited copy of the event that took it.
pub const STREAM_ID: u64 = 1 << 9;
/// The sample has bytes whose meaning depends on the event.
pub const RAW: u64 = 1 << 10;
/// The sample has the latest branches.
pub const BRANCH_STACK: u64 = 1 << 11;
/// The sample has the thread's registers in user mode.
pub const REGS_USER: u64 = 1 << 12;
/// The sample has a copy of the top of the thread's stack.
pub const STACK_USER: u64 = 1 << 13;
/// The sample has the latency of the access.
pub const WEIGHT: u64 = 1 << 14;
/// The sample says which cache or memory served the access.
pub const DATA_SRC: u64 = 1 << 15;
/// The sample has the id of its event as its first word.
pub const IDENTIFIER: u64 = 1 << 16;
/// The sample says why a memory transaction was aborted.
pub const TRANSACTION: u64 = 1 << 17;
/// The sample has the registers at the interrupt, even in the kernel.
pub const REGS_INTR: u64 = 1 << 18;
/// The sample has the physical address of the data.
pub const PHYS_ADDR: u64 = 1 << 19;
/// The sample has the id of the thread's cgroup.
pub const CGROUP: u64 = 1 << 21;
/// The sample has the size of the page that holds the data.
pub const DATA_PAGE_SIZE: u64 = 1 << 22;
/// The sample has several latencies in the place of [`WEIGHT`]. The first is that of the access.
pub const WEIGHT_STRUCT: u64 = 1 << 24;
