//! Unwinds one stack, and notes which stack words decided the result.
//!
//! Those words are the *evidence* by which the memo can recognise the same stack without unwinding
//! it again.

use super::memo::{ANY_BP, WalkEvidence, WordCheck};
use super::rule_cache;
use super::spare_stack::SpareStack;
use crate::log::writer::ChunkWriter;
use crate::runtime::{arch, sys, this_thread};
use core::ops::Range;
use memprof_trace::log::{MAX_STACK_DEPTH, TRUNCATED_FRAME};
use memprof_unwind::FrameRegisters;

/// A frame can depend on a return address, a saved frame pointer and a saved stack pointer.
const MAX_CHECKS: usize = 3 * MAX_STACK_DEPTH;

/// The working space for a walk, and the result of the latest one. It may start as all zeros.
#[repr(C)]
pub struct StackWalker {
    depth: usize,
    check_count: usize,
    /// The stack pointer that the walk started with, from which checks are measured.
    start_sp: u64,
    /// The starting frame pointer if the walk depended on it, or else [`ANY_BP`].
    start_bp: u64,
    bp_source: BpSource,
    /// Whether the checks and `start_bp` are all that the walk depended on.
    is_repeatable: bool,
    frames: [u64; MAX_STACK_DEPTH],
    checks: [WordCheck; MAX_CHECKS],
    spare_stack: SpareStack,
}

/// Where the current frame's `bp` came from.
///
/// It becomes evidence only when a rule uses it, because most code keeps other things in that
/// register, which differ from one call to the next.
#[derive(Clone, Copy)]
#[repr(u8)]
enum BpSource {
    /// It is still the value that the walk started with.
    Start = 0,
    /// It was read from the stack word at this address.
    Saved(u64),
    /// It is part of the evidence already.
    Noted,
}

impl StackWalker {
    /// Unwinds from `start`, for at most `max_depth` frames. A new module is logged to `writer`.
    ///
    /// `instruction` is an address inside the instruction that `start` is at.
    pub fn walk(
        &mut self,
        start: FrameRegisters,
        mut instruction: u64,
        max_depth: usize,
        writer: &mut ChunkWriter,
    ) {
        self.reset(start.sp);
        let mut reader = StackReader::above(start.sp);
        let mut frame = start;

        loop {
            self.push_frame(frame.ip);
            let rule = rule_cache::rule_at(instruction, &mut self.spare_stack, writer);
            if rule.uses_bp() {
                self.note_bp(frame.bp);
            }

            let Some(step) = rule.step(frame, |address| reader.read(address)) else {
                // A saved stack pointer may have ended the walk, and there is no check of it.
                self.is_repeatable &= rule.sp_slot(frame).is_none();
                break;
            };
            if let Some(sp_slot) = rule.sp_slot(frame) {
                self.note_word(sp_slot, step.caller.sp);
            }
            self.note_word(step.ip_slot, step.caller.ip);
            if let Some(bp_slot) = step.bp_slot {
                self.bp_source = BpSource::Saved(bp_slot);
            }

            frame = step.caller;
            if frame.ip == 0 {
                break;
            }
            if self.depth + 1 >= max_depth {
                self.push_frame(TRUNCATED_FRAME);
                break;
            }
            if rule.is_signal() {
                // This `ip` is the interrupted instruction itself. Readers subtract one from every
                // frame, taking it for a return address, so one is added to make up for that.
                frame.ip = frame.ip.wrapping_add(1);
                self.is_repeatable = false;
            }
            instruction = frame.ip.wrapping_sub(1);
        }

        // The memo reads only the thread's own stack.
        self.is_repeatable &= reader.stayed_on_own_stack();
    }

    /// Returns the frames of the latest walk, innermost first.
    pub fn frames(&self) -> &[u64] {
        self.frames.get(..self.depth).unwrap_or_default()
    }

    /// Returns what the latest walk depended on, unless some of that could not be noted.
    pub fn evidence(&self) -> Option<WalkEvidence<'_>> {
        if !self.is_repeatable {
            return None;
        }
        Some(WalkEvidence {
            bp: self.start_bp,
            checks: self.checks.get(..self.check_count)?,
        })
    }

    fn reset(&mut self, start_sp: u64) {
        self.depth = 0;
        self.check_count = 0;
        self.start_sp = start_sp;
        self.start_bp = ANY_BP;
        self.bp_source = BpSource::Start;
        self.is_repeatable = true;
    }

    #[inline(always)]
    fn push_frame(&mut self, address: u64) {
        if let Some(frame) = self.frames.get_mut(self.depth) {
            *frame = address;
            self.depth += 1;
        }
    }

    /// Notes that the walk depends on the frame pointer being `bp`.
    #[inline(always)]
    fn note_bp(&mut self, bp: u64) {
        match self.bp_source {
            BpSource::Saved(address) => self.note_word(address, bp),
            BpSource::Noted => {}
            BpSource::Start => {
                self.start_bp = bp;
                self.is_repeatable &= bp != ANY_BP;
            }
        }
        self.bp_source = BpSource::Noted;
    }

    /// Notes that the walk depends on the word at `address` being `value`.
    #[inline(always)]
    fn note_word(&mut self, address: u64, value: u64) {
        if let Some(check) = WordCheck::new(address.wrapping_sub(self.start_sp), value)
            && let Some(place) = self.checks.get_mut(self.check_count)
        {
            *place = check;
            self.check_count += 1;
        } else {
            self.is_repeatable = false;
        }
    }
}

/// Reads the thread's own stack freely, and any other memory, such as a coroutine's stack, only
/// once the kernel has said that it is readable.
struct StackReader {
    /// The live part of the thread's own stack. It is empty if the walk starts elsewhere.
    own_stack: Range<u64>,
    /// The page outside it that was last found readable, or 0.
    readable_page: usize,
    has_probed: bool,
}

impl StackReader {
    fn above(sp: u64) -> StackReader {
        let stack = this_thread::stack();
        StackReader {
            own_stack: if stack.contains(&sp) {
                sp..stack.end
            } else {
                0..0
            },
            readable_page: 0,
            has_probed: false,
        }
    }

    #[inline(always)]
    fn read(&mut self, address: u64) -> Option<u64> {
        if !address.is_multiple_of(align_of::<u64>() as u64) {
            return None;
        }
        if !self.own_stack.contains(&address) && !self.probe(address) {
            return None;
        }
        // SAFETY: the word is in the live part of our stack, or in a page that the kernel can read.
        Some(unsafe { (address as *const u64).read_volatile() })
    }

    /// Returns whether an address outside the thread's own stack can be read.
    #[cold]
    fn probe(&mut self, address: u64) -> bool {
        self.has_probed = true;

        let page = arch::round_down_to_page(address as usize);
        if page == 0 {
            return false;
        }
        if page != self.readable_page && !sys::is_readable(address) {
            return false;
        }
        self.readable_page = page;
        true
    }

    fn stayed_on_own_stack(&self) -> bool {
        !self.has_probed && !self.own_stack.is_empty()
    }
}
