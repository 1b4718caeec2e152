//! Carries the `signal` source's samples from many signal handlers to one recorder.

use super::header::{HeaderField, LogHeader};
use crate::arch::REGISTERS;
use crate::sample::Task;
use crate::{CpuId, Pid, Tid, Time};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const SLOT_WORDS: usize = 64;
const SLOTS: usize = 1024;
pub const BYTES: usize = SLOTS * SLOT_WORDS * 8;
pub const OFFSET: usize = super::CHUNK_BYTES;
const FIXED_WORDS: usize = 6;
pub const MAX_CALLERS: usize = SLOT_WORDS - FIXED_WORDS - REGISTERS;

pub struct SignalSample {
    pub time: Time,
    pub task: Task,
    /// CPU time since the thread's previous sample.
    pub period: u64,
    /// Changes whenever the process's code may have: at exec and dlclose.
    pub code_generation: u64,
    pub registers: [u64; REGISTERS],
    /// Return addresses, up to the first 0.
    pub callers: [u64; MAX_CALLERS],
}

#[derive(Clone, Copy)]
pub struct SignalRing<'a> {
    pub header: LogHeader<'a>,
    pub words: &'a [AtomicU64; SLOTS * SLOT_WORDS],
}

impl<'a> SignalRing<'a> {
    fn slot(self, position: u64) -> &'a [AtomicU64] {
        &self.words[position as usize % SLOTS * SLOT_WORDS..][..SLOT_WORDS]
    }

    pub fn push(self, sample: &SignalSample) {
        let has_room = |written: u64| {
            written.saturating_sub(self.header.get(HeaderField::SignalsRead)) < SLOTS as u64
        };
        let claim = |written: u64| has_room(written).then(|| written.wrapping_add(1));
        let Ok(position) = self
            .header
            .word(HeaderField::SignalsWritten)
            .fetch_update(AcqRel, Acquire, claim)
        else {
            self.header.increment(HeaderField::SignalsLost);
            return;
        };
        let Task { pid, tid, cpu } = sample.task;
        let (ids, cpu) = (
            u64::from(pid.0) << 32 | u64::from(tid.0),
            cpu.map_or(u64::MAX, |cpu| cpu.0.into()),
        );
        let fixed = [
            sample.time.0,
            ids,
            cpu,
            sample.period,
            sample.code_generation,
        ];
        let slot = self.slot(position);
        for (word, value) in slot[1..]
            .iter()
            .zip(fixed.iter().chain(&sample.registers).chain(&sample.callers))
        {
            word.store(*value, Relaxed);
        }
        slot[0].store(position.wrapping_add(1), Release);
    }

    /// The oldest sample, unless its writer has not finished.
    pub fn pop(self) -> Option<SignalSample> {
        let position = self.header.get(HeaderField::SignalsRead);
        let word = |index: usize| self.slot(position)[index].load(Acquire);
        if word(0) != position.wrapping_add(1) {
            return None;
        }
        let cpu = u32::try_from(word(3)).ok().map(CpuId);
        let sample = SignalSample {
            time: Time(word(1)),
            task: Task {
                pid: Pid((word(2) >> 32) as u32),
                tid: Tid(word(2) as u32),
                cpu,
            },
            period: word(4),
            code_generation: word(5),
            registers: std::array::from_fn(|index| word(FIXED_WORDS + index)),
            callers: std::array::from_fn(|index| word(FIXED_WORDS + REGISTERS + index)),
        };
        self.header.increment(HeaderField::SignalsRead);
        Some(sample)
    }

    pub fn backlog(self) -> u64 {
        self.header
            .get(HeaderField::SignalsWritten)
            .saturating_sub(self.header.get(HeaderField::SignalsRead))
    }

    pub fn is_stuck(self) -> bool {
        let position = self.header.get(HeaderField::SignalsRead);
        self.backlog() > 0 && self.slot(position)[0].load(Acquire) != position.wrapping_add(1)
    }

    /// Gives up on the oldest sample, whose writer was killed or stopped half-way.
    pub fn skip(self) {
        self.header.increment(HeaderField::SignalsRead);
        self.header.increment(HeaderField::SignalsLost);
    }
}
