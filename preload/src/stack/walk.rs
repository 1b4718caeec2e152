//! Unwinds one stack, and notes which stack words decided the result.

use super::memo::{Check, Evidence};
use super::rules;
use super::spare_stack::SpareStack;
use crate::log::Writer;
use crate::{sys, thread};
use core::ops::Range;
use memprof_trace::PAGE_SIZE;
use memprof_trace::log::{MAX_STACK_DEPTH, TRUNCATED_FRAME};
use memprof_unwind::FrameRegisters;

/// A frame can depend on a return address, a saved frame pointer and a saved stack pointer.
const MAX_CHECKS: usize = 3 * MAX_STACK_DEPTH;

#[repr(C)]
pub struct Walker {
    depth: usize,
    check_count: usize,
    /// The starting frame pointer, if the walk depended on it.
    bp: u64,
    /// Whether the checks are all that the walk depended on.
    repeatable: bool,
    frames: [u64; MAX_STACK_DEPTH],
    checks: [Check; MAX_CHECKS],
    spare_stack: SpareStack,
}

/// Reads the thread's own stack freely, and any other memory (a coroutine's stack) only once the kernel agrees.
struct Memory {
    own_stack: Range<u64>,
    probed_page: Option<u64>,
}

impl Memory {
    #[inline(always)]
    fn read(&mut self, address: u64) -> Option<u64> {
        let readable =
            address.is_multiple_of(8) && (self.own_stack.contains(&address) || self.probe(address));
        // SAFETY: the word is in the live part of this thread's stack, or in a page that the kernel could read.
        readable.then(|| unsafe { (address as *const u64).read_volatile() })
    }

    #[cold]
    fn probe(&mut self, address: u64) -> bool {
        let page = Some(address / PAGE_SIZE);
        let readable = self.probed_page == page || sys::is_readable(address);
        self.probed_page = page.filter(|_| readable).or(Some(0));
        readable && page != Some(0)
    }
}

impl Walker {
    /// `instruction` is an address inside the instruction that `start` is at.
    pub fn walk(
        &mut self,
        start: FrameRegisters,
        mut instruction: u64,
        max_depth: usize,
        writer: &mut Writer,
    ) {
        let stack = thread::local().stack();
        let own_stack = if stack.contains(&start.sp) {
            start.sp..stack.end
        } else {
            0..0
        };
        let mut memory = Memory {
            own_stack,
            probed_page: None,
        };
        (self.depth, self.check_count, self.bp, self.repeatable) = (0, 0, 0, true);
        // A frame pointer matters only if a later rule uses it; most code keeps other things in that register.
        let (mut frame, mut bp_slot, mut bp_is_checked) = (start, None, false);
        loop {
            self.push(frame.ip);
            let rule = rules::at(instruction, &mut self.spare_stack, writer);
            if rule.uses_bp() && !core::mem::replace(&mut bp_is_checked, true) {
                match bp_slot {
                    Some(slot) => self.check(start, slot, frame.bp),
                    None => {
                        (self.bp, self.repeatable) = (frame.bp, self.repeatable && frame.bp != 0)
                    }
                }
            }
            let Some(step) = rule.step(frame, |address| memory.read(address)) else {
                self.repeatable &= rule.sp_slot(frame).is_none();
                break;
            };
            if let Some(slot) = rule.sp_slot(frame) {
                self.check(start, slot, step.caller.sp);
            }
            self.check(start, step.ip_slot, step.caller.ip);
            if step.bp_slot.is_some() {
                (bp_slot, bp_is_checked) = (step.bp_slot, false);
            }
            frame = step.caller;
            if frame.ip == 0 {
                break;
            }
            if self.depth + 1 >= max_depth {
                self.push(TRUNCATED_FRAME);
                break;
            }
            if rule.is_signal() {
                // Readers take one from every frame, as befits a return address.
                (frame.ip, self.repeatable) = (frame.ip.wrapping_add(1), false);
            }
            instruction = frame.ip.wrapping_sub(1);
        }
        self.repeatable &= memory.probed_page.is_none() && !memory.own_stack.is_empty();
    }

    #[inline(always)]
    fn push(&mut self, address: u64) {
        if let Some(frame) = self.frames.get_mut(self.depth) {
            *frame = address;
            self.depth += 1;
        }
    }

    #[inline(always)]
    fn check(&mut self, start: FrameRegisters, slot: u64, value: u64) {
        match (
            Check::new(slot.wrapping_sub(start.sp), value),
            self.checks.get_mut(self.check_count),
        ) {
            (Some(check), Some(place)) => {
                (*place, self.check_count) = (check, self.check_count + 1)
            }
            _ => self.repeatable = false,
        }
    }

    /// Innermost first.
    pub fn frames(&self) -> &[u64] {
        self.frames.get(..self.depth).unwrap_or_default()
    }

    pub fn evidence(&self) -> Option<Evidence<'_>> {
        Some(Evidence {
            bp: self.bp,
            checks: self
                .checks
                .get(..self.check_count)
                .filter(|_| self.repeatable)?,
        })
    }
}
