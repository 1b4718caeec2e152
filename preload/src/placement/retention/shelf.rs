//! The *shelf* holds the blocks that the program has freed and that we keep.
//!
//! Each slot has a label that any thread may read, so that searching hides nothing from the others.
//! A thread then claims the slot that it wants. Nobody waits for a claimed slot, so a fork or a
//! signal cannot strand a lock.

use super::block::{BlockClass, RetainedBlock};
use crate::placement::rules::ActiveRule;
use crate::runtime::arch;
use crate::runtime::permanent_list::PermanentList;
use core::cell::UnsafeCell;
use core::hash::{Hash, Hasher};
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::hash::DefaultHasher;
use std::sync::OnceLock;

const SLOT_COUNT: usize = 4096;
/// A search starts again if another thread takes the block that it chose, but not for ever.
const MOST_SEARCHES: usize = 16;

// The two values of a slot's `ticket` that stand for no block.
const VACANT: u64 = 0;
const CLAIMED: u64 = 1;

/// It is set only during start-up, which one thread runs, so nothing ever waits on it.
static SLOTS: OnceLock<&'static [Slot]> = OnceLock::new();
/// No slot from this one on has ever been used.
static SLOTS_USED: AtomicUsize = AtomicUsize::new(0);
static NEXT_TICKET: AtomicU64 = AtomicU64::new(CLAIMED + 1);

/// A place for one block. All zeros is a vacant one.
#[repr(C)]
struct Slot {
    /// A number that no earlier block has had, or else [`VACANT`] or [`CLAIMED`]. So if a claim
    /// succeeds, the label that was read was this block's.
    ticket: AtomicU64,
    class_hash: AtomicU64,
    rule_number: AtomicUsize,
    start: AtomicUsize,
    allocated: AtomicUsize,
    capacity: AtomicUsize,
    /// The thread pointer of the thread that freed the block.
    freed_by: AtomicU64,
    can_be_remapped: AtomicBool,
    block: UnsafeCell<MaybeUninit<RetainedBlock>>,
}

// SAFETY: only the thread that has set `ticket` to `CLAIMED` touches `block`.
unsafe impl Sync for Slot {}

/// The sizes of the blocks that could serve a request.
pub struct WantedSize {
    /// The size that the program asks for.
    pub size: usize,
    /// How much larger a block may be.
    pub most_surplus: usize,
    /// The smallest block that is worth growing to that size.
    pub least_to_grow: usize,
}

/// How well a block suits a request. The least is the best, and earlier fields count for more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Misfit {
    must_grow: bool,
    is_another_threads: bool,
    difference_in_size: usize,
}

/// Makes the shelf. If there is no memory, it is always full.
pub fn create() {
    // SAFETY: a slot that is all zeros is vacant.
    if let Some(slots) = unsafe { PermanentList::zeroed(SLOT_COUNT) } {
        SLOTS.get_or_init(|| slots);
    }
}

/// Puts a block that this thread has freed on the shelf. Returns false if that is full.
pub fn put(block: RetainedBlock) -> bool {
    let Some(index) = all_slots().iter().position(|slot| slot.claim(VACANT)) else {
        return false;
    };
    SLOTS_USED.fetch_max(index + 1, Relaxed);
    block.class.rule.ledger.add_kept(block.allocated);
    if let Some(slot) = all_slots().get(index) {
        slot.fill(block);
    }
    true
}

/// Takes the block of this class that best suits `wanted`. It may be one that has to grow.
pub fn take_best(class: &BlockClass, wanted: &WantedSize) -> Option<RetainedBlock> {
    let class_hash = hash_of(class);
    take_least(|slot, _| {
        let is_aligned = slot
            .start
            .load(Relaxed)
            .is_multiple_of(class.form.alignment);
        if slot.class_hash.load(Relaxed) != class_hash || !is_aligned {
            return None;
        }
        slot.misfit(wanted)
    })
}

/// Takes the block that a rule has kept for longest.
pub fn take_oldest(rule: &ActiveRule) -> Option<RetainedBlock> {
    take_least(|slot, ticket| (slot.rule_number.load(Relaxed) == rule.number).then_some(ticket))
}

/// Takes every block, one at a time.
pub fn take_all() -> impl Iterator<Item = RetainedBlock> {
    filled_slots().filter_map(|(slot, ticket)| slot.take(ticket))
}

/// Takes the block whose `rank` is least, of those that have one.
fn take_least<R: Ord>(rank: impl Fn(&Slot, u64) -> Option<R>) -> Option<RetainedBlock> {
    for _ in 0..MOST_SEARCHES {
        let (_, slot, ticket) = filled_slots()
            .filter_map(|(slot, ticket)| Some((rank(slot, ticket)?, slot, ticket)))
            .min_by(|(left, ..), (right, ..)| left.cmp(right))?;
        if let Some(block) = slot.take(ticket) {
            return Some(block);
        }
    }
    None
}

fn all_slots() -> &'static [Slot] {
    SLOTS.get().copied().unwrap_or_default()
}

/// Returns each slot that holds a block, with that block's ticket.
fn filled_slots() -> impl Iterator<Item = (&'static Slot, u64)> {
    let used = all_slots().iter().take(SLOTS_USED.load(Relaxed));
    used.map(|slot| (slot, slot.ticket.load(Acquire)))
        .filter(|&(_, ticket)| ticket > CLAIMED)
}

fn hash_of(class: &BlockClass) -> u64 {
    let mut hasher = DefaultHasher::new();
    class.key().hash(&mut hasher);
    hasher.finish()
}

impl Slot {
    /// Claims the slot, unless its ticket is no longer `expected`.
    fn claim(&self, expected: u64) -> bool {
        // Looking first avoids a write to the cache line of a slot that is in use.
        self.ticket.load(Relaxed) == expected
            && self
                .ticket
                .compare_exchange(expected, CLAIMED, AcqRel, Relaxed)
                .is_ok()
    }

    /// Fills a slot that this thread has claimed, and lets other threads see it.
    fn fill(&self, block: RetainedBlock) {
        self.class_hash.store(hash_of(&block.class), Relaxed);
        self.rule_number.store(block.class.rule.number, Relaxed);
        self.start.store(block.start, Relaxed);
        self.allocated.store(block.allocated, Relaxed);
        self.capacity.store(block.capacity(), Relaxed);
        self.freed_by.store(arch::thread_pointer(), Relaxed);
        self.can_be_remapped.store(block.can_be_remapped(), Relaxed);
        // SAFETY: the claim makes the slot ours alone.
        unsafe { (*self.block.get()).write(block) };
        self.ticket
            .store(NEXT_TICKET.fetch_add(1, Relaxed), Release);
    }

    /// Takes out the block that has this ticket, unless another thread has.
    fn take(&self, ticket: u64) -> Option<RetainedBlock> {
        if !self.claim(ticket) {
            return None;
        }
        // SAFETY: the slot is ours, and it was filled before it got the ticket.
        let block = unsafe { (*self.block.get()).assume_init_read() };
        self.ticket.store(VACANT, Release);
        block.class.rule.ledger.remove_kept(block.allocated);
        Some(block)
    }

    /// Returns `None` if the block will not do at all.
    fn misfit(&self, wanted: &WantedSize) -> Option<Misfit> {
        let allocated = self.allocated.load(Relaxed);
        let must_grow = self.capacity.load(Relaxed) < wanted.size;
        let will_do = if must_grow {
            self.can_be_remapped.load(Relaxed) && allocated >= wanted.least_to_grow
        } else {
            allocated.saturating_sub(wanted.size) <= wanted.most_surplus
        };
        will_do.then(|| Misfit {
            must_grow,
            is_another_threads: self.freed_by.load(Relaxed) != arch::thread_pointer(),
            difference_in_size: allocated.abs_diff(wanted.size),
        })
    }
}
