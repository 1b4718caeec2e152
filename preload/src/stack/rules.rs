//! Unwind rules by address, shared by all threads. An entry is one word, so it needs no lock.

use super::modules;
use super::spare_stack::SpareStack;
use crate::log::Writer;

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use memprof_unwind::{UnwindRule, UnwindScratch};

const INDEX_BITS: u32 = 16;
/// The address's upper bits and a set bit, then its rule.
static CACHE: [AtomicU64; 1 << INDEX_BITS] = [const { AtomicU64::new(0) }; 1 << INDEX_BITS];

#[inline(always)]
pub fn at(instruction: u64, spare: &mut SpareStack, writer: &mut Writer) -> UnwindRule {
    let upper = instruction >> INDEX_BITS;
    // Neighbouring call sites share cache lines and pages, so a small program touches little of the table.
    let entry = &CACHE
        [usize::from((instruction as u16).rotate_right(2) ^ (upper as u16).wrapping_mul(0x9e37))];
    let (tag, cached) = (upper << 1 | 1, entry.load(Relaxed));
    if cached >> 32 == tag {
        return UnwindRule(cached as u32);
    }
    let rule = look_up(instruction, spare, writer);
    if tag >> 32 == 0 {
        entry.store(tag << 32 | u64::from(rule.0), Relaxed);
    }
    rule
}

#[cold]
fn look_up(instruction: u64, spare: &mut SpareStack, writer: &mut Writer) -> UnwindRule {
    let mut rule = UnwindRule::END;
    spare.run(|| {
        rule = modules::tables_at(instruction, writer).map_or(UnwindRule::END, |tables| {
            tables.rule(&mut UnwindScratch::default(), instruction)
        })
    });
    rule
}

pub fn forget_all() {
    CACHE
        .iter()
        .filter(|entry| entry.load(Relaxed) != 0)
        .for_each(|entry| entry.store(0, Relaxed));
}
