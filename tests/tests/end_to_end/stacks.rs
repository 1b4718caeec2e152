//! This test checks the call stacks that the library logs against libgcc's unwinder. The library
//! recognises nearly all of them from an earlier time, and does not unwind them.
//!
//! The *oracle* is `tests/programs/hazards/lib/stack_oracle.c`. It is preloaded behind the library,
//! and writes down what libgcc says of some of the allocations.

use crate::workloads::{Workload, in_fixed_environment};
use memprof_tests::*;
use memprof_trace::Ticks;
use memprof_trace::log::event::INTERPRETED_FRAME;
use memprof_trace::log::event::{HeapEvent, LogEvent, RareEvent};
use memprof_trace::log::{LogPosition, LogReader};
use std::collections::HashMap;
use std::fs;

// These three are as in `stack_oracle.c`.
const MOST_FRAMES: usize = 200;
const CHECK_EVERY: u64 = 127;
const HASH_MULTIPLIER: u64 = 1_000_003;

/// What is compared of a stack: its innermost frames, counted and hashed.
#[derive(Clone, Copy, Debug, PartialEq)]
struct StackDigest {
    depth: u64,
    hash: u64,
}

impl StackDigest {
    fn of(outermost_first: &[u64]) -> StackDigest {
        let mut digest = StackDigest { depth: 0, hash: 0 };
        for &frame in outermost_first.iter().rev().take(MOST_FRAMES) {
            digest.depth += 1;
            digest.hash = digest
                .hash
                .wrapping_mul(HASH_MULTIPLIER)
                .wrapping_add(frame);
        }
        digest
    }
}

/// One of the allocations that the oracle looked at.
#[derive(Debug, PartialEq)]
struct CheckedAllocation {
    address: u64,
    size: u64,
    /// It is `None` if frames of Python have replaced some of the native ones.
    stack: Option<StackDigest>,
}

fn words(bytes: &[u8]) -> Vec<u64> {
    let (words, _) = bytes.as_chunks();
    words.iter().copied().map(u64::from_le_bytes).collect()
}

fn read_oracle(scratch: &Scratch) -> Vec<CheckedAllocation> {
    let words = words(&fs::read(scratch.path("oracle")).unwrap());
    let (records, _) = words.as_chunks();

    let mut allocations = Vec::new();
    for &[address, size, depth, hash] in records {
        let stack = Some(StackDigest { depth, hash });
        allocations.push(CheckedAllocation {
            address,
            size,
            stack,
        });
    }
    allocations
}

/// What one *stream* of the log, which is one thread's events, has said about stacks so far.
#[derive(Default)]
struct StreamStacks {
    /// The stack that it defined last, outermost frame first. The next is logged as a change to it.
    latest: Vec<u64>,
    /// An allocation names its stack by the slot that the stack was last put in.
    by_slot: HashMap<u16, Option<StackDigest>>,
}

/// Picks the allocations that the oracle looked at out of the log.
#[derive(Default)]
struct LogScan {
    streams: HashMap<u32, StreamStacks>,
    /// The allocations since the oracle marked its start with a phase, if it has yet.
    since_mark: Option<u64>,
    checked: Vec<CheckedAllocation>,
}

impl LogScan {
    fn add(&mut self, stream: u32, event: LogEvent) {
        let stacks = self.streams.entry(stream).or_default();
        match event {
            LogEvent::Rare(RareEvent::Stack { slot, kept, frames }) => {
                stacks.latest.truncate(kept.into());
                stacks.latest.extend(words(frames).iter().rev());
                let is_native = stacks.latest.iter().all(|it| it & INTERPRETED_FRAME == 0);
                let digest = is_native.then(|| StackDigest::of(&stacks.latest));
                stacks.by_slot.insert(slot, digest);
            }
            LogEvent::Rare(RareEvent::Phase { .. }) => self.since_mark = Some(0),
            LogEvent::Common(HeapEvent::Allocate {
                address,
                size,
                stack,
            }) => {
                let Some(since_mark) = self.since_mark else {
                    return;
                };
                if since_mark.is_multiple_of(CHECK_EVERY) {
                    self.checked.push(CheckedAllocation {
                        address: address.0,
                        size,
                        stack: stacks.by_slot[&stack],
                    });
                }
                self.since_mark = Some(since_mark + 1);
            }
            _ => {}
        }
    }
}

fn read_log(scratch: &Scratch) -> Vec<CheckedAllocation> {
    let path = scratch.path("recording/lifetimes");
    let mut log = LogReader::open(&path, LogPosition::default()).unwrap();
    log.refresh().unwrap();

    let mut scan = LogScan::default();
    log.read_until(Ticks(u64::MAX), |stream, turn| {
        for (_, event) in turn {
            scan.add(stream, event);
        }
    });
    scan.checked
}

fn check(scratch: &Scratch, arguments: &[String]) {
    let oracle = program("hazards/lib/libstack_oracle.so");
    let mut command = scratch.command(&["env", &format!("{}:{oracle}", preload_variable())]);
    command.args(["MEMPROF_OUTPUT=recording", "MEMPROF_FOLD=0"]);
    command.arg("MEMPROF_SOURCE=none").args(arguments);
    succeed(in_fixed_environment(&mut command));
    assert_lacks(&scratch.run_memreport(&[]), "incomplete");

    let expected = read_oracle(scratch);
    let logged = read_log(scratch);
    assert_above(expected.len(), 10_000);
    // What is allocated after the oracle's file has been flushed for the last time is not in it.
    assert_at_least(logged.len(), expected.len());
    let pairs = logged.iter().zip(&expected);
    let native = Vec::from_iter(pairs.filter(|(logged, _)| logged.stack.is_some()));
    assert_above(100 * native.len(), 99 * expected.len());
    for (logged, expected) in &native {
        assert_eq!(logged, expected, "{arguments:?}");
    }
    println!("{}: all {} stacks agree", arguments[0], native.len());
}

#[test]
fn stacks_equal_an_independent_unwinders() {
    check(&Scratch::default(), &[program("churn"), "4000000".into()]);
    for workload in [Workload::Sqlite, Workload::Python, Workload::Compiler] {
        let scratch = Scratch::default();
        check(&scratch, &workload.prepare(&scratch));
    }
}
