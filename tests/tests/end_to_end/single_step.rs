//! A timer sample has registers but no address, so the sampler *recovers* one from the code around
//! the instruction pointer. This test checks those addresses against what the CPU really does, by
//! single-stepping real programs.
//!
//! An address is recovered *forward* by emulating the instructions to come, or *in hindsight* by
//! guessing which instruction has just run. Every address that is recovered is scored.

use crate::tracee::Tracee;
use crate::workloads::{Workload, in_fixed_environment};
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Register,
};
use memprof_sampler::code::ProcessCode;
use memprof_sampler::procfs;
use memprof_sampler::recover::{Recovered, RecoveredAccess, Registers, recover};
use memprof_sampler::sys::memory::read_process;
use memprof_tests::*;
use memprof_trace::Pid;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// How many times a program is stopped in one run, unless it ends first.
const STOPS: usize = 3000;
/// How many times a program may be run to find enough addresses. Where a stop lands depends on the
/// CPU, and so does how many addresses of each kind a run gives.
const MOST_RUNS: usize = 5;
/// The fewest addresses of each kind on which a program is judged.
const FEWEST_SCORED: u64 = 200;
/// The fewest of those that must be of the harder sort, which [`Score::right_and_hard`] counts.
const FEWEST_HARD: u64 = 100;
/// The most addresses in hindsight that may be wrong in any way, as a percentage of all programs'.
const MOST_PERCENT_WRONG_IN_HINDSIGHT: f64 = 0.7;
/// The most of one program's that may be wrong although the instruction was guessed right.
const MOST_WRONG_ADDRESSES_IN_HINDSIGHT: u64 = 2;

const STACK_COPY_BYTES: usize = 1024;
const LONGEST_INSTRUCTION_BYTES: usize = 15;

/// How the addresses of one kind have fared.
#[derive(Default)]
struct Score {
    right: u64,
    /// Those of the right ones that took a step of emulation, or are exact although in hindsight.
    right_and_hard: u64,
    /// The sampler blamed an instruction other than the one that ran.
    wrong_instruction: u64,
    /// It blamed the right instruction, but that used another address.
    wrong_address: u64,
}

impl Score {
    fn total(&self) -> u64 {
        self.right + self.wrong_instruction + self.wrong_address
    }

    fn has_enough_to_judge(&self) -> bool {
        self.right >= FEWEST_SCORED && self.right_and_hard >= FEWEST_HARD
    }

    /// Scores an address, given the registers just before the instruction that it should belong to.
    fn add(&mut self, tracee: &Tracee, found: RecoveredAccess, before: &Registers) {
        // In hindsight an index may have been overwritten, and then only the array's base is claimed.
        let is_only_a_base = found.steps.is_none() && !found.is_exact;
        if found.instruction != before.ip {
            self.wrong_instruction += 1;
        } else if !is_only_a_base && !addresses_used(tracee, before).contains(&found.address) {
            self.wrong_address += 1;
        } else {
            self.right += 1;
            self.right_and_hard += u64::from(!is_only_a_base && found.steps != Some(0));
        }
    }

    fn print(&self, title: &str) {
        println!(
            "{title}: {} wrong instructions and {} wrong addresses of {}",
            self.wrong_instruction,
            self.wrong_address,
            self.total()
        );
    }
}

fn instruction_at(tracee: &Tracee, ip: u64) -> Instruction {
    let bytes = read_process(tracee.tid(), ip, LONGEST_INSTRUCTION_BYTES);
    Decoder::with_ip(64, &bytes, ip, DecoderOptions::NONE).decode()
}

/// Returns what a register adds to an address.
fn register_value(registers: &Registers, register: Register) -> Option<u64> {
    if register == Register::FS {
        return registers.thread_pointer;
    }
    if !register.is_gpr() {
        return Some(0);
    }
    let whole = registers.general[register.full_register().number()];
    let mask = u64::MAX >> (64 - 8 * register.size());
    Some(whole & mask)
}

/// Returns the addresses that the next instruction uses, as the disassembler works them out.
fn addresses_used(tracee: &Tracee, registers: &Registers) -> Vec<u64> {
    let instruction = instruction_at(tracee, registers.ip);
    let value = |register, _element, _size| register_value(registers, register);

    let mut factory = InstructionInfoFactory::new();
    let operands = factory.info(&instruction).used_memory();
    if operands.is_empty() {
        // A prefetch has an address, though the disassembler says that it uses no memory.
        return Vec::from_iter(instruction.virtual_address(0, 0, value));
    }
    operands
        .iter()
        .filter_map(|operand| operand.virtual_address(0, value))
        .collect()
}

/// Samples one thread, and scores what the sampler recovers.
struct Examiner<'a> {
    tracee: Tracee,
    code: ProcessCode,
    forward: &'a mut Score,
    in_hindsight: &'a mut Score,
}

impl Examiner<'_> {
    /// Stops the thread once. Returns `None` if it has ended.
    fn examine_one_stop(&mut self) -> Option<()> {
        let registers = self.tracee.interrupt()?;
        self.examine_forward(registers)?;
        self.examine_in_hindsight()?;
        self.tracee.resume();
        Some(())
    }

    /// Steps as far as the sampler emulated, where the thread must be about to use the address.
    fn examine_forward(&mut self, mut registers: Registers) -> Option<()> {
        if let Some(found) = self.recover(&registers)
            && let Some(steps) = found.steps
        {
            for _ in 0..steps {
                registers = self.tracee.step()?;
            }
            self.forward.add(&self.tracee, found, &registers);
        }
        Some(())
    }

    /// Steps a little way, so that what has just run is known, and asks the sampler what that was.
    fn examine_in_hindsight(&mut self) -> Option<()> {
        let two_back = self.tracee.step()?;
        let one_back = self.tracee.step()?;
        let now = self.tracee.step()?;
        if let Some(found) = self.recover(&now)
            && found.steps.is_none()
        {
            // A CPU retires a comparison together with the branch after it, so a sample that
            // follows the branch belongs to the comparison.
            let latest = instruction_at(&self.tracee, one_back.ip);
            let before = match latest.flow_control() {
                FlowControl::ConditionalBranch => two_back,
                _ => one_back,
            };
            self.in_hindsight.add(&self.tracee, found, &before);
        }
        Some(())
    }

    fn recover(&mut self, registers: &Registers) -> Option<RecoveredAccess> {
        let stack_pointer = registers.general[Register::RSP.number()];
        let stack = read_process(self.tracee.tid(), stack_pointer, STACK_COPY_BYTES);
        match recover(registers, &stack, &mut self.code) {
            Recovered::Access(found) => Some(found),
            Recovered::Waiting | Recovered::Spinning(_) | Recovered::Nothing => None,
        }
    }
}

/// Starts a program, and gives it time to load its libraries and start its threads.
fn start(workload: Workload, scratch: &Scratch) -> Child {
    let arguments = workload.prepare(scratch);
    let mut command = Command::new(&arguments[0]);
    command.args(&arguments[1..]).current_dir(scratch.path(""));
    command.stdout(Stdio::null());
    let child = in_fixed_environment(&mut command).spawn().unwrap();
    std::thread::sleep(Duration::from_millis(150));
    child
}

/// Runs a program once, and adds to its two scores.
fn examine_one_run(workload: Workload, forward: &mut Score, in_hindsight: &mut Score) {
    let scratch = Scratch::default();
    let mut child = start(workload, &scratch);
    let pid = Pid(child.id());
    // In `xz`, the main thread only waits.
    let newest_thread = procfs::threads(pid).last().unwrap().0;
    let mut examiner = Examiner {
        tracee: Tracee::seize(newest_thread),
        code: ProcessCode::of(pid),
        forward,
        in_hindsight,
    };
    for _ in 0..STOPS {
        if examiner.examine_one_stop().is_none() {
            break;
        }
        std::thread::sleep(Duration::from_micros(100));
    }

    drop(examiner.tracee);
    // If the program has ended, the tracer has reaped it, and these fail with nothing left to do.
    if let Err(error) = child.kill().and_then(|()| child.wait()) {
        println!("{workload:?} had ended already: {error}");
    }
}

/// Examines one program, and returns how its addresses in hindsight fared.
fn check(workload: Workload) -> Score {
    let mut forward = Score::default();
    let mut in_hindsight = Score::default();
    for _ in 0..MOST_RUNS {
        examine_one_run(workload, &mut forward, &mut in_hindsight);
        if forward.has_enough_to_judge() && in_hindsight.has_enough_to_judge() {
            break;
        }
    }

    forward.print(&format!("{workload:?}, forward"));
    in_hindsight.print(&format!("{workload:?}, in hindsight"));

    assert_at_least(forward.total(), FEWEST_SCORED);
    assert_eq!(forward.right, forward.total());
    assert_at_least(forward.right_and_hard, FEWEST_HARD);
    assert_at_least(in_hindsight.right, FEWEST_SCORED);
    assert_at_least(in_hindsight.right_and_hard, FEWEST_HARD);
    assert_at_most(
        in_hindsight.wrong_address,
        MOST_WRONG_ADDRESSES_IN_HINDSIGHT,
    );
    in_hindsight
}

#[test]
fn recovered_addresses_agree_with_single_stepping() {
    let mut scored = 0;
    let mut wrong = 0;
    for workload in [
        Workload::Sqlite,
        Workload::Python,
        Workload::Compiler,
        Workload::Xz,
    ] {
        let in_hindsight = check(workload);
        scored += in_hindsight.total();
        wrong += in_hindsight.total() - in_hindsight.right;
    }

    let percent_wrong = 100.0 * wrong as f64 / scored as f64;
    println!("in hindsight, {percent_wrong:.2}% of {scored} are wrong");
    assert_at_most(percent_wrong, MOST_PERCENT_WRONG_IN_HINDSIGHT);
}
