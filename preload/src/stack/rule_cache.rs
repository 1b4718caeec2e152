//! Caches the unwind rule of each instruction, since finding one in a module's tables is slow.
//!
//! All threads share the cache. An entry is one word, so it needs no lock: its high half is a *tag*
//! that says which instruction it is for, and its low half is the rule.

use super::modules;
use super::spare_stack::SpareStack;
use crate::log::writer::ChunkWriter;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use memprof_unwind::{UnwindRule, UnwindScratch};

/// The low bits of an address choose its entry, and the others make its tag.
const INDEX_BITS: u32 = u16::BITS;
const RULE_BITS: u32 = u32::BITS;
const VACANT: u64 = 0;

static CACHE: [AtomicU64; 1 << INDEX_BITS] = [const { AtomicU64::new(VACANT) }; 1 << INDEX_BITS];

/// Returns the rule for an instruction that is on this thread's stack.
///
/// If it is not cached, it is looked up on `spare_stack`, and a new module is logged to `writer`.
#[inline(always)]
pub fn rule_at(
    instruction: u64,
    spare_stack: &mut SpareStack,
    writer: &mut ChunkWriter,
) -> UnwindRule {
    let entry = &CACHE[index_of(instruction)];
    let tag = tag_of(instruction);
    let cached = entry.load(Relaxed);
    if cached >> RULE_BITS == tag {
        return UnwindRule(cached as u32);
    }

    let rule = look_up(instruction, spare_stack, writer);
    // An address so high that its tag does not fit is looked up every time.
    if u32::try_from(tag).is_ok() {
        entry.store(tag << RULE_BITS | u64::from(rule.0), Relaxed);
    }
    rule
}

/// Neighbouring call sites share cache lines and pages, so a small program touches little of the
/// table. For given high bits, which the tag holds, each value of the low bits gets a different
/// index. So an index and a tag together identify an address.
#[inline(always)]
fn index_of(instruction: u64) -> usize {
    const SCATTER: u16 = 0x9e37;

    let low = instruction as u16;
    let high = (instruction >> INDEX_BITS) as u16;
    // Calls are several bytes apart, so the lowest two bits tell the least.
    usize::from(low.rotate_right(2) ^ high.wrapping_mul(SCATTER))
}

/// The lowest bit is set, so that no tag matches a vacant entry.
#[inline(always)]
fn tag_of(instruction: u64) -> u64 {
    (instruction >> INDEX_BITS) << 1 | 1
}

#[cold]
fn look_up(instruction: u64, spare_stack: &mut SpareStack, writer: &mut ChunkWriter) -> UnwindRule {
    let mut rule = UnwindRule::END;
    spare_stack.run(|| {
        if let Some(tables) = modules::unwind_tables_at(instruction, writer) {
            rule = tables.rule(&mut UnwindScratch::default(), instruction);
        }
    });
    rule
}

/// Forgets every rule.
pub fn clear() {
    for entry in &CACHE {
        // Writing to a page that was never used would make it resident.
        if entry.load(Relaxed) != VACANT {
            entry.store(VACANT, Relaxed);
        }
    }
}
