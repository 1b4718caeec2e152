//! Describes the kernel's own events, which need no monitoring hardware: timers, page faults,
//! watchpoints, and the reports of what tasks do.

use super::spec::{EventConfig, EventSpec, Role, SampleRate};
use super::tuning::Tuning;
use crate::decode::field::{ADDR, DATA_PAGE_SIZE, REGS_USER};
use crate::x86_64::PERF_IP_MASK;
use memprof_trace::Address;
use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_CPU_MIGRATIONS, PERF_COUNT_SW_DUMMY,
    PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_PAGE_FAULTS_MAJ, PERF_COUNT_SW_PAGE_FAULTS_MIN,
    PERF_COUNT_SW_TASK_CLOCK, PERF_TYPE_BREAKPOINT, PERF_TYPE_SOFTWARE,
};

/// The name of the counter of page faults that needed no input from a device.
pub const MINOR_FAULTS_COUNTER: &str = "minor_faults";
/// The name of the counter of page faults that waited for a device.
pub const MAJOR_FAULTS_COUNTER: &str = "major_faults";
/// The names of both counters of page faults.
pub const FAULT_COUNTERS: [&str; 2] = [MINOR_FAULTS_COUNTER, MAJOR_FAULTS_COUNTER];

/// This is prime, so that it does not fall into step with a program's own timers.
const DEFAULT_TIMER_FREQUENCY: u32 = 997;
const TIMER_STACK_BYTES: u32 = 8192;
const FAULT_STACK_BYTES: u32 = 2048;
const FULL_FAULT_STACK_BYTES: u32 = 4096;
const WATCH_STACK_BYTES: u32 = 2048;
/// Unless every fault gets its stack, one in this many does.
const FAULTS_PER_STACK: u64 = 31;

fn software_config(number: u32) -> EventConfig {
    [number.into(), 0, 0]
}

fn software_event(name: &str, role: Role, number: u32) -> EventSpec {
    EventSpec::new(name, role, PERF_TYPE_SOFTWARE, software_config(number))
}

/// Returns the event that reports mappings, threads and execs.
pub fn tasks(wake_at_bytes: u32) -> EventSpec {
    EventSpec {
        wake_at_bytes,
        ..software_event("dummy", Role::Tasks, PERF_COUNT_SW_DUMMY)
    }
}

/// Returns the event that shows whether a thread or any of its descendants lives.
pub fn presence() -> EventSpec {
    software_event("dummy", Role::Presence, PERF_COUNT_SW_DUMMY)
}

/// Returns how many samples a timer is to take in each second of a thread's CPU time.
pub fn timer_frequency(tuning: Tuning) -> u32 {
    tuning.frequency.unwrap_or(DEFAULT_TIMER_FREQUENCY).max(1)
}

/// Returns the event that samples a thread as its CPU time passes.
pub fn timer(tuning: Tuning) -> EventSpec {
    let period_ns = 1_000_000_000 / u64::from(timer_frequency(tuning));
    software_event("task-clock", Role::Timer, PERF_COUNT_SW_TASK_CLOCK)
        .sampling(SampleRate::Every(period_ns))
        .with_stack(TIMER_STACK_BYTES)
}

/// Returns the form of an event for a whole CPU, which has no task's clock.
pub fn for_whole_cpu(mut spec: EventSpec) -> EventSpec {
    if spec.role == Role::Timer {
        spec.name = "cpu-clock".into();
        spec.config = software_config(PERF_COUNT_SW_CPU_CLOCK);
    }
    spec
}

/// Returns the events that record every page fault, and the call stack of some.
pub fn first_touch_faults() -> Vec<EventSpec> {
    // The stacks come from `page-faults` and not from a second `minor-faults` event, because Linux
    // 6.12 gives two samples of one software event the same event id.
    let mut stacks = fault_event(
        "page-faults (stacks)",
        Role::FaultStack,
        PERF_COUNT_SW_PAGE_FAULTS,
    );
    stacks.rate = SampleRate::Every(FAULTS_PER_STACK);

    vec![
        minor_faults(),
        major_faults(),
        stacks.with_stack(FAULT_STACK_BYTES),
    ]
}

/// Returns the events that record every page fault with its call stack and its latency.
pub fn full_faults() -> Vec<EventSpec> {
    vec![
        minor_faults().with_stack(FULL_FAULT_STACK_BYTES),
        major_faults().with_stack(FULL_FAULT_STACK_BYTES),
        // This fires before a fault is handled and the other two after, which gives the latency.
        fault_event("page-faults", Role::FaultStart, PERF_COUNT_SW_PAGE_FAULTS),
    ]
}

fn minor_faults() -> EventSpec {
    let number = PERF_COUNT_SW_PAGE_FAULTS_MIN;
    handled_fault_event("minor-faults", Role::MinorFault, number)
}

fn major_faults() -> EventSpec {
    let number = PERF_COUNT_SW_PAGE_FAULTS_MAJ;
    handled_fault_event("major-faults", Role::MajorFault, number)
}

/// Minor and major faults fire after the page has been placed, so its size is known.
fn handled_fault_event(name: &str, role: Role, number: u32) -> EventSpec {
    let mut event = fault_event(name, role, number).with_fields(DATA_PAGE_SIZE | REGS_USER);
    // With this register, a fault inside a system call still names the program's instruction.
    event.layout.user_registers = PERF_IP_MASK;
    event
}

/// No fault event asks for the field `PERIOD`, which would make it sample every fault whatever its
/// rate.
fn fault_event(name: &str, role: Role, number: u32) -> EventSpec {
    software_event(name, role, number)
        .including_kernel()
        .sampling(SampleRate::Every(1))
        .with_fields(ADDR)
}

/// Returns the events that take a sample at each access to a few bytes.
///
/// A breakpoint cannot tell a load from a store, so a second one takes only the stores.
pub fn watch(address: Address, bytes: u64) -> [EventSpec; 2] {
    let roles = [
        Role::Watch { writes_only: false },
        Role::Watch { writes_only: true },
    ];
    // A breakpoint's address and length take the place of `config1` and `config2`.
    let config = [0, address.0, bytes];
    roles.map(|role| {
        EventSpec::new("a watchpoint", role, PERF_TYPE_BREAKPOINT, config)
            .sampling(SampleRate::Every(1))
            .with_fields(ADDR)
            .with_stack(WATCH_STACK_BYTES)
    })
}

/// Returns the counters of page faults, and of moves from one CPU to another.
pub fn software_counters() -> Vec<EventSpec> {
    let counter = |name, number| software_event(name, Role::Counter, number).including_kernel();
    vec![
        counter(MINOR_FAULTS_COUNTER, PERF_COUNT_SW_PAGE_FAULTS_MIN),
        counter(MAJOR_FAULTS_COUNTER, PERF_COUNT_SW_PAGE_FAULTS_MAJ),
        counter("cpu_migrations", PERF_COUNT_SW_CPU_MIGRATIONS),
    ]
}
