//! Gives kept blocks back to the allocator: when a rule keeps too much, and when memory runs out.

use super::block::RetainedBlock;
use super::shelf;
use crate::placement::rules::ActiveRule;
use crate::runtime::{sys, this_thread};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// A thread that needs memory waits this long, so many times, for others to give theirs back. The
/// wait has a limit because a fork or a signal may have stopped one of them for good.
const PAUSE_NS: i64 = 1_000_000;
const MOST_PAUSES: usize = 50;

/// How many threads may have taken a block off the shelf, and not yet freed it.
static THREADS_EVICTING: AtomicUsize = AtomicUsize::new(0);

/// Gives a rule's oldest blocks back until it keeps no more than it may, once the program needs
/// `coming` bytes more.
pub fn make_room(rule: &ActiveRule, coming: usize) {
    if !rule.ledger.keeps_too_much(coming) {
        return;
    }
    give_back_each(core::iter::from_fn(|| {
        if !rule.ledger.keeps_too_much(coming) {
            return None;
        }
        shelf::take_oldest(rule)
    }));
}

/// Gives every kept block back, and returns whether there were any.
pub fn give_all_back() -> bool {
    // The allocator may hold a lock, if it is the caller or a signal has interrupted it.
    !this_thread::is_in_allocator() && give_back_each(shelf::take_all())
}

/// Makes another attempt at something that failed for want of memory, with nothing kept.
pub fn retry<T>(attempt: impl Fn() -> Option<T>) -> Option<T> {
    if this_thread::is_in_allocator() {
        return None;
    }

    // Even if we find nothing, another thread may have given blocks back since the failure.
    give_all_back();
    for _ in 0..MOST_PAUSES {
        let were_others_evicting = THREADS_EVICTING.load(SeqCst) > 0;
        if let Some(result) = attempt() {
            return Some(result);
        }

        // Other threads may have freed more blocks meanwhile.
        let has_found_more = give_all_back();
        if were_others_evicting || THREADS_EVICTING.load(SeqCst) > 0 {
            sys::sleep(PAUSE_NS);
        } else if !has_found_more {
            break;
        }
    }
    None
}

fn give_back_each(blocks: impl Iterator<Item = RetainedBlock>) -> bool {
    let mut has_found_any = false;
    THREADS_EVICTING.fetch_add(1, SeqCst);
    for block in blocks {
        block.give_back();
        has_found_any = true;
    }
    THREADS_EVICTING.fetch_sub(1, SeqCst);
    has_found_any
}
