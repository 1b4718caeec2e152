//! Carries the `signal` source's samples from many signal handlers to one recorder.
//!
//! A handler claims the next position by raising a count in the log's header, fills the slot for
//! that position, and then stamps the slot with the position plus one. The recorder takes a slot
//! only once it has the right stamp.

use super::header::{HeaderField, LogHeader};
use super::layout::{CHUNK_BYTES, SIGNAL_RING_CHUNKS};
use crate::arch::REGISTERS;
use crate::sample::Task;
use crate::{CpuId, Pid, Tid, Time};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Where the ring starts in the log's file.
pub const OFFSET: usize = CHUNK_BYTES;
/// The ring's size.
pub const BYTES: usize = SIGNAL_RING_CHUNKS * CHUNK_BYTES;
/// How many return addresses a sample has room for.
pub const MAX_CALLERS: usize = SLOT_WORDS - FIRST_CALLER;

const SLOT_WORDS: usize = 64;
const SLOTS: usize = BYTES / (SLOT_WORDS * 8);

// These are the positions of a slot's words.
const STAMP: usize = 0;
const TIME: usize = 1;
const PID_AND_TID: usize = 2;
const CPU: usize = 3;
const PERIOD: usize = 4;
const CODE_GENERATION: usize = 5;
const FIRST_REGISTER: usize = 6;
const FIRST_CALLER: usize = FIRST_REGISTER + REGISTERS;

/// The state of a thread that a timer signal interrupted.
pub struct SignalSample {
    /// When the signal came.
    pub time: Time,
    /// The thread and its CPU.
    pub task: Task,
    /// The CPU time since the thread's previous sample.
    pub period: u64,
    /// This changes whenever the process's code may have: at exec and at dlclose.
    pub code_generation: u64,
    /// The registers, in the order that [`REGISTERS`] gives.
    pub registers: [u64; REGISTERS],
    /// The return addresses outward, up to the first 0.
    pub callers: [u64; MAX_CALLERS],
}

/// A view of the ring in a mapped log. Nothing here allocates or blocks.
#[derive(Clone, Copy)]
pub struct SignalRing<'a> {
    /// The log's header, which has the ring's counts.
    pub header: LogHeader<'a>,
    /// The ring's slots.
    pub words: &'a [AtomicU64; SLOTS * SLOT_WORDS],
}

fn stamp_for(position: u64) -> u64 {
    position.wrapping_add(1)
}

impl<'a> SignalRing<'a> {
    /// Adds a sample, or counts it as lost if the ring is full.
    pub fn push(self, sample: &SignalSample) {
        let Some(position) = self.claim_position() else {
            self.header.increment(HeaderField::SignalsLost);
            return;
        };
        let slot = self.slot(position);
        let Task { pid, tid, cpu } = sample.task;
        slot[TIME].store(sample.time.0, Relaxed);
        slot[PID_AND_TID].store(u64::from(pid.0) << 32 | u64::from(tid.0), Relaxed);
        slot[CPU].store(cpu.map_or(u64::MAX, |cpu| cpu.0.into()), Relaxed);
        slot[PERIOD].store(sample.period, Relaxed);
        slot[CODE_GENERATION].store(sample.code_generation, Relaxed);
        let values = sample.registers.iter().chain(&sample.callers);
        for (word, &value) in slot[FIRST_REGISTER..].iter().zip(values) {
            word.store(value, Relaxed);
        }
        slot[STAMP].store(stamp_for(position), Release);
    }

    /// Takes the oldest sample, unless its writer has not finished.
    pub fn pop(self) -> Option<SignalSample> {
        let slot = self.oldest_if_stamped()?;
        let word = |index: usize| slot[index].load(Acquire);
        let sample = SignalSample {
            time: Time(word(TIME)),
            task: Task {
                pid: Pid((word(PID_AND_TID) >> 32) as u32),
                tid: Tid(word(PID_AND_TID) as u32),
                cpu: u32::try_from(word(CPU)).ok().map(CpuId),
            },
            period: word(PERIOD),
            code_generation: word(CODE_GENERATION),
            registers: std::array::from_fn(|index| word(FIRST_REGISTER + index)),
            callers: std::array::from_fn(|index| word(FIRST_CALLER + index)),
        };
        self.header.increment(HeaderField::SignalsRead);
        Some(sample)
    }

    /// Returns how many slots have been claimed and not yet taken.
    pub fn backlog(self) -> u64 {
        let written = self.header.get(HeaderField::SignalsWritten);
        written.saturating_sub(self.header.get(HeaderField::SignalsRead))
    }

    /// Tells whether the oldest slot has been claimed and not yet filled.
    pub fn is_stuck(self) -> bool {
        self.backlog() > 0 && self.oldest_if_stamped().is_none()
    }

    /// Gives up on the oldest sample, whose writer was killed or stopped half-way.
    pub fn skip(self) {
        self.header.increment(HeaderField::SignalsRead);
        self.header.increment(HeaderField::SignalsLost);
    }

    fn claim_position(self) -> Option<u64> {
        let claim = |written: u64| {
            let backlog = written.saturating_sub(self.header.get(HeaderField::SignalsRead));
            (backlog < SLOTS as u64).then_some(written.wrapping_add(1))
        };
        let written = self.header.word(HeaderField::SignalsWritten);
        written.fetch_update(AcqRel, Acquire, claim).ok()
    }

    fn oldest_if_stamped(self) -> Option<&'a [AtomicU64]> {
        let position = self.header.get(HeaderField::SignalsRead);
        let slot = self.slot(position);
        (slot[STAMP].load(Acquire) == stamp_for(position)).then_some(slot)
    }

    fn slot(self, position: u64) -> &'a [AtomicU64] {
        let start = position as usize % SLOTS * SLOT_WORDS;
        &self.words[start..start + SLOT_WORDS]
    }
}
