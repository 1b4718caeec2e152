//! The kernel's own events, which need no PMU.

use super::{EventSpec, Rate, Role, Tuning};
use crate::decode::field::{ADDR, DATA_PAGE_SIZE, REGS_USER};
use memprof_trace::Address;

const SOFTWARE: u32 = 1;
const BREAKPOINT: u32 = 5;
const CPU_CLOCK: u64 = 0;
const TASK_CLOCK: u64 = 1;
const PAGE_FAULTS: u64 = 2;
const CPU_MIGRATIONS: u64 = 4;
const MINOR_FAULTS: u64 = 5;
const MAJOR_FAULTS: u64 = 6;
const DUMMY: u64 = 9;

/// Prime, so that it does not fall into step with a program's own timers.
pub const TIMER_FREQUENCY: u32 = 997;
const ACCESS_STACK_BYTES: u32 = 8192;
const FAULT_STACK_BYTES: u32 = 2048;
const FAULTS_PER_STACK: u64 = 31;

fn event(name: &str, role: Role, config: u64) -> EventSpec {
    EventSpec::new(name, role, SOFTWARE, [config, 0, 0])
}

pub fn tasks() -> EventSpec {
    event("dummy", Role::Tasks, DUMMY)
}

pub fn timer(tuning: Tuning) -> Vec<EventSpec> {
    let period = 1_000_000_000 / u64::from(tuning.frequency.unwrap_or(TIMER_FREQUENCY).max(1));
    vec![
        event("task-clock", Role::Timer, TASK_CLOCK)
            .sampling(Rate::Every(period), 0)
            .with_stack(ACCESS_STACK_BYTES),
    ]
}

/// The form of an event for a whole CPU, which has no task's clock.
pub fn on_cpus(spec: EventSpec) -> EventSpec {
    if spec.role == Role::Timer {
        EventSpec {
            name: "cpu-clock".into(),
            config: [CPU_CLOCK, 0, 0],
            ..spec
        }
    } else {
        spec
    }
}

/// Minor and major faults fire after the page has been placed. None asks for `PERIOD`, which would make it sample
/// every fault.
pub fn faults(in_full: bool) -> Vec<EventSpec> {
    let fault = |name, role, config, period, fields| {
        EventSpec {
            user_only: false,
            ..event(name, role, config)
        }
        .sampling(Rate::Every(period), ADDR | fields)
    };
    let handled = [
        ("minor-faults", Role::MinorFault, MINOR_FAULTS),
        ("major-faults", Role::MajorFault, MAJOR_FAULTS),
    ]
    .map(|(name, role, config)| {
        let mut spec = fault(name, role, config, 1, DATA_PAGE_SIZE | REGS_USER);
        // A fault inside a system call then still names the program's instruction.
        spec.layout.user_registers = crate::recover::PERF_IP_MASK;
        if in_full {
            spec.with_stack(2 * FAULT_STACK_BYTES)
        } else {
            spec
        }
    });
    let third = match in_full {
        true => fault("page-faults", Role::FaultStart, PAGE_FAULTS, 1, 0),
        // Not on minor faults: Linux 6.12 gives two samples of one software event the same event id.
        false => fault(
            "page-faults (stacks)",
            Role::FaultStack,
            PAGE_FAULTS,
            FAULTS_PER_STACK,
            0,
        )
        .with_stack(FAULT_STACK_BYTES),
    };
    handled.into_iter().chain([third]).collect()
}

/// A breakpoint cannot tell a load from a store, so a second one takes only the stores.
pub fn watch(address: Address, bytes: u64) -> [EventSpec; 2] {
    [false, true].map(|writes_only| {
        let spec = EventSpec::new(
            "a watchpoint",
            Role::Watch { writes_only },
            BREAKPOINT,
            [0, address.0, bytes],
        );
        spec.sampling(Rate::Every(1), ADDR)
            .with_stack(FAULT_STACK_BYTES)
    })
}

pub fn software_counters() -> [EventSpec; 3] {
    [
        ("minor_faults", MINOR_FAULTS),
        ("major_faults", MAJOR_FAULTS),
        ("cpu_migrations", CPU_MIGRATIONS),
    ]
    .map(|(name, config)| EventSpec {
        user_only: false,
        ..event(name, Role::Counter, config)
    })
}
