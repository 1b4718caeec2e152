//! These tests check the callers of a hardware sample whose interrupt came after the access. The
//! samples are synthetic, and have the real registers and stacks that `skid.c` prints.

use crate::perf_data::{self, FAR_START, MISC_USER, RECORD_SAMPLE, TASK, words};
use memprof_sampler::decode::field::{ADDR, CALLCHAIN, IP, REGS_INTR, REGS_USER, STACK_USER, TID};
use memprof_tests::*;
use std::collections::HashMap;

const MISC_EXACT_IP: u16 = 1 << 14;
const CONTEXT_USER: u64 = -512_i64 as u64;
const ABI_64: u64 = 2;
const REGISTER_COUNT: usize = 18;
const SP_INDEX: usize = 7;
const IP_INDEX: usize = 8;

/// The numbers of each line that the program prints, by the line's name.
fn run_program() -> HashMap<String, Vec<u64>> {
    let mut lines = HashMap::new();
    for line in Scratch::default().run(&[&program("skid")]).lines() {
        let (name, numbers) = line.split_once(' ').unwrap();
        let numbers = numbers
            .split(' ')
            .map(|number| u64::from_str_radix(number, 16).unwrap());
        lines.insert(name.to_owned(), numbers.collect());
    }
    lines
}

/// Returns the first three functions on the stack of a sample of `instruction`. `moment` is the
/// instruction pointer, the stack pointer and the stack. `field` is what says which moment it is.
fn functions(code: &[u64], instruction: u64, moment: &[u64], field: u64) -> Vec<String> {
    let [interrupted, stack_pointer, stack @ ..] = moment else {
        panic!("{moment:?}");
    };
    let mut body = vec![instruction, TASK, FAR_START];
    if field == CALLCHAIN {
        body.extend([2, CONTEXT_USER, *interrupted]);
    }
    // The kernel puts the sampled instruction among the registers.
    let mut registers = [0; REGISTER_COUNT];
    registers[SP_INDEX] = *stack_pointer;
    registers[IP_INDEX] = instruction;
    body.push(ABI_64);
    body.extend(registers);
    let stack_bytes = size_of_val(stack) as u64;
    body.extend([&[stack_bytes], stack, &[stack_bytes]].concat());

    let mut file = perf_data::start_of_file(IP | TID | ADDR | REGS_USER | STACK_USER | field);
    file.extend(perf_data::code_mapping(
        code[0],
        code[1],
        code[2],
        &program("skid"),
    ));
    file.extend(perf_data::record(
        RECORD_SAMPLE,
        MISC_USER | MISC_EXACT_IP,
        &words(&body),
    ));

    let scratch = Scratch::default();
    scratch.write("perf.data", file);
    scratch.run_memprof(&["import", "-o", "recording"]);
    let profile = scratch.load("recording");
    let frames = profile.stacks.frame_ids(profile.samples[0].stack);
    frames
        .take(3)
        .map(|id| profile.stacks.frame(id).function())
        .collect()
}

#[test]
fn with_ibs_calls_since_the_access_are_dropped_and_no_caller_is_guessed() {
    let printed = run_program();
    let of = |name: &str| {
        functions(
            &printed["code"],
            printed[name][0],
            &printed["interrupt"],
            CALLCHAIN,
        )
    };
    assert_eq!(of("sampled"), ["sampled", "caller", "main"]);
    assert_eq!(of("returned"), ["returned", "[deeper frames not recorded]"]);
}

#[test]
fn with_pebs_the_registers_are_those_that_the_access_left() {
    let printed = run_program();
    let push = &printed["push"];
    assert_eq!(
        functions(&printed["code"], push[0], push, REGS_INTR),
        ["pushing", "caller", "main"]
    );
}
