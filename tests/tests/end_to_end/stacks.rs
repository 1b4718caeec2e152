//! This test checks the call stacks that the library logs against libgcc's unwinder. The library
//! recognises nearly all of them from an earlier time, and does not unwind them.
//!
//! The *oracle* is `tests/programs/hazards/lib/stack_oracle.c`. It is preloaded behind the library,
//! and writes down what libgcc says of some of the allocations.

use crate::workloads::{Workload, in_fixed_environment};
use memprof_tests::*;
use memprof_trace::Ticks;
use memprof_trace::log::event::{HeapEvent, INTERPRETED_FRAME, LogEvent, RareEvent};
use memprof_trace::log::{LogPosition, LogReader, LogSlice};
use std::collections::HashMap;
use std::fs;
use std::rc::Rc;

// These two are as in `stack_oracle.c`.
const MOST_FRAMES: usize = 200;
const CHECK_EVERY: u64 = 127;

/// One of the allocations that the oracle looked at.
struct CheckedAllocation {
    address: u64,
    size: u64,
    /// Its frames, the innermost first.
    stack: Rc<[u64]>,
}

fn words(bytes: &[u8]) -> Vec<u64> {
    let (words, _) = bytes.as_chunks();
    words.iter().copied().map(u64::from_le_bytes).collect()
}

fn read_oracle(scratch: &Scratch) -> Vec<CheckedAllocation> {
    let words = words(&fs::read(scratch.path("oracle")).unwrap());
    let mut rest = &words[..];

    let mut allocations = Vec::new();
    while let Some((&[address, size, depth], after)) = rest.split_first_chunk()
        && let Some((frames, later)) = after.split_at_checked(depth as usize)
    {
        allocations.push(CheckedAllocation {
            address,
            size,
            stack: frames.into(),
        });
        rest = later;
    }
    allocations
}

/// What one *stream* of the log, which is one thread's events, has said about stacks so far.
#[derive(Default)]
struct StreamStacks {
    /// The stack that it defined last, outermost frame first. The next is logged as a change to it.
    latest: Vec<u64>,
    /// An allocation names its stack by the slot that the stack was last put in.
    by_slot: HashMap<u16, Rc<[u64]>>,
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
                let innermost_first = stacks.latest.iter().rev().copied();
                stacks.by_slot.insert(slot, innermost_first.collect());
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
                        stack: Rc::clone(&stacks.by_slot[&stack]),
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
    let mut slice = LogSlice::default();
    let mut has_more = true;
    while has_more {
        has_more = log.read_slice(Ticks(u64::MAX), &mut slice).is_some();
        for event in slice.events() {
            scan.add(event.stream, slice.decode(event));
        }
    }
    scan.checked
}

/// Frames of Python stand in place of the interpreter's, so there the two ends are compared.
fn assert_same_native_frames(logged: &[u64], expected: &[u64]) {
    let is_python = |frame: &u64| frame & INTERPRETED_FRAME != 0;
    match Vec::from_iter(logged.split(is_python))[..] {
        [inner, .., outer] => {
            assert!(!inner.is_empty() && !outer.is_empty(), "{logged:x?}");
            assert_eq!(inner, &expected[..inner.len()]);
            assert_eq!(outer, &expected[expected.len() - outer.len()..]);
        }
        _ => assert_eq!(&logged[..logged.len().min(MOST_FRAMES)], expected),
    }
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
    for (logged, expected) in logged.iter().zip(&expected) {
        assert_eq!(logged.address, expected.address, "{arguments:?}");
        assert_eq!(logged.size, expected.size, "{arguments:?}");
        assert_same_native_frames(&logged.stack, &expected.stack);
    }
    println!("{}: all {} stacks agree", arguments[0], expected.len());
}

#[test]
fn stacks_equal_an_independent_unwinders() {
    check(&Scratch::default(), &[program("churn"), "4000000".into()]);
    for workload in [Workload::Sqlite, Workload::Python, Workload::Compiler] {
        let scratch = Scratch::default();
        check(&scratch, &workload.prepare(&scratch));
    }
}
