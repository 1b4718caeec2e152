//! The kernel's own events, which need no PMU.

use super::{EventSpec, Rate, Role, Tuning};
use crate::decode::field::ADDR;

const SOFTWARE: u32 = 1;
const TASK_CLOCK: u64 = 1;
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
    vec![event("task-clock", Role::Timer, TASK_CLOCK).sampling(Rate::Every(period), 0).with_stack(ACCESS_STACK_BYTES)]
}

/// These fire after the page has been placed. None asks for `PERIOD`, which would make it sample every fault.
pub fn faults(every_stack: bool) -> Vec<EventSpec> {
    let (period, bytes) = if every_stack { (1, ACCESS_STACK_BYTES) } else { (FAULTS_PER_STACK, FAULT_STACK_BYTES) };
    vec![
        event("minor-faults", Role::MinorFault, MINOR_FAULTS).sampling(Rate::Every(1), ADDR),
        event("major-faults", Role::MajorFault, MAJOR_FAULTS).sampling(Rate::Every(1), ADDR),
        event("minor-faults (stacks)", Role::FaultStack, MINOR_FAULTS)
            .sampling(Rate::Every(period), ADDR)
            .with_stack(bytes),
    ]
}
