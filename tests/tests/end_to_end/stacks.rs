//! The stacks in the log, nearly all of which were recognised and not unwound, against libgcc's unwinder.

use crate::real_programs::{PYTHON, command_for};
use memprof_tests::*;
use memprof_trace::Ticks;
use memprof_trace::log::event::{HeapEvent, LogEvent, RareEvent};
use memprof_trace::log::{LogPosition, LogReader};
use std::collections::HashMap;

/// Both as in `stack_oracle.c`.
const MOST_FRAMES: usize = 200;
const EVERY: u64 = 127;

fn words(bytes: &[u8]) -> impl DoubleEndedIterator<Item = u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

fn check(name: &str) {
    let scratch = Scratch::default();
    let command = if name == "churn" {
        vec![program(name), "4000000".into()]
    } else {
        command_for(name, &scratch)
    };
    let preload = format!(
        "LD_PRELOAD={}:{}",
        built("libmemprof.so"),
        program("hazards/lib/libstack_oracle.so")
    );
    let settings = [
        "env",
        "MEMPROF_OUTPUT=recording",
        "MEMPROF_FOLD=0",
        "MEMPROF_SOURCE=none",
        &preload,
    ];
    succeed(scratch.command(&settings).args(command).envs(PYTHON));
    assert!(!succeed(&mut scratch.memreport(&[])).contains("incomplete"));

    let oracle: Vec<u64> = words(&std::fs::read(scratch.path("oracle")).unwrap()).collect();
    let (mut expected, mut wrong, mut since_mark) = (oracle.as_chunks::<4>().0.iter(), 0, None);
    let (mut paths, mut slots) = (HashMap::<u32, Vec<u64>>::new(), HashMap::new());
    let mut log =
        LogReader::open(&scratch.path("recording/lifetimes"), LogPosition::default()).unwrap();
    log.refresh().unwrap();
    log.read_until(Ticks(u64::MAX), |stream, turn| {
        turn.for_each(|(_, event)| match event {
            LogEvent::Rare(RareEvent::Stack { slot, kept, frames }) => {
                let path = paths.entry(stream).or_default();
                path.truncate(kept.into());
                path.extend(words(frames).rev());
                let hash = path
                    .iter()
                    .rev()
                    .take(MOST_FRAMES)
                    .fold(0u64, |hash, &frame| {
                        hash.wrapping_mul(1_000_003).wrapping_add(frame)
                    });
                slots.insert((stream, slot), [path.len().min(MOST_FRAMES) as u64, hash]);
            }
            LogEvent::Rare(RareEvent::Phase { .. }) => since_mark = Some(0..),
            LogEvent::Common(HeapEvent::Allocate {
                address,
                size,
                stack,
            }) if since_mark
                .as_mut()
                .and_then(Iterator::next)
                .is_some_and(|count: u64| count.is_multiple_of(EVERY)) =>
            {
                let [depth, hash] = slots[&(stream, stack)];
                // What is allocated after the oracle's file has been flushed for the last time is not in it.
                wrong += usize::from(
                    expected
                        .next()
                        .is_some_and(|record| *record != [address.0, size, depth, hash]),
                );
            }
            _ => {}
        })
    });
    println!("{name}: {wrong} of {} stacks differ", oracle.len() / 4);
    assert!(
        wrong == 0 && expected.len() == 0 && oracle.len() / 4 > 10_000,
        "{wrong} wrong, {} not in the log",
        expected.len()
    );
}

#[test]
fn stacks_equal_an_independent_unwinders() {
    ["churn", "sqlite3", "python3", "cc1plus"]
        .into_iter()
        .for_each(check);
}
