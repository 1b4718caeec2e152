//! Keeps the threads that a plan names on the CPUs of their nodes.
//!
//! A plan names a thread by its *number*: its place in the order of creation within its process.

use super::rules::{self, ActiveRule};
use crate::process::thread_state;
use crate::runtime::permanent_list::PermanentList;
use crate::runtime::sys::{self, CpuMask, Errno};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::OnceLock;

const MAIN_THREAD: u32 = 0;
const FIRST_CREATED_THREAD: u32 = 1;

static THREADS_CREATED: AtomicU32 = AtomicU32::new(0);
/// The CPUs that the process could use before any pinning. It is set only during start-up, which
/// one thread runs, so nothing ever waits on it.
static ORIGINAL_CPUS: OnceLock<CpuMask> = OnceLock::new();
/// The rule for each thread, by its number. It too is set only during start-up.
static RULES_BY_THREAD: OnceLock<&'static [Option<&'static ActiveRule>]> = OnceLock::new();

/// Prepares for pinning as the program starts, and pins the main thread unless that has to wait.
pub fn start() {
    let Some(by_thread) = index_by_thread(rules::all()) else {
        return;
    };
    RULES_BY_THREAD.get_or_init(|| by_thread);
    ORIGINAL_CPUS.get_or_init(sys::allowed_cpus);

    // A program sizes its pool of threads by the CPUs that its main thread may use. So if a pool is
    // to come, the main thread is pinned only when it creates the first of them.
    let names_only_main = by_thread.len() == 1;
    if names_only_main {
        pin_as(MAIN_THREAD);
    }
}

/// Returns the first rule for each thread up to the last that is named, or `None` if none is.
fn index_by_thread(rules: &'static [ActiveRule]) -> Option<&'static [Option<&'static ActiveRule>]> {
    let numbers = rules.iter().flat_map(|rule| rule.spec.threads.iter());
    let thread_count = numbers.max()? as usize + 1;

    let by_thread = PermanentList::collect(core::iter::repeat_n(None, thread_count))?;
    for rule in rules {
        for number in rule.spec.threads.iter() {
            by_thread.get_mut(number as usize)?.get_or_insert(rule);
        }
    }
    Some(by_thread)
}

/// Calls `create` with the number of the thread that it is to create, and returns its result.
pub fn create_thread<T>(create: impl FnOnce(u32) -> T) -> T {
    let number = THREADS_CREATED.fetch_add(1, Relaxed).wrapping_add(1);
    let is_pinned = &thread_state::current().is_pinned;
    if number == FIRST_CREATED_THREAD && !is_pinned.get() {
        pin_as(MAIN_THREAD);
    }

    let original_cpus = match ORIGINAL_CPUS.get() {
        Some(cpus) if is_pinned.get() => cpus,
        _ => return create(number),
    };

    // The new thread must not inherit the CPUs that the plan chose for this one. The kernel has
    // accepted both sets before, and if it no longer does, the thread is still to be created.
    let own_cpus = sys::allowed_cpus();
    _ = sys::set_allowed_cpus(original_cpus);
    let result = create(number);
    _ = sys::set_allowed_cpus(&own_cpus);
    result
}

/// Pins the calling thread, if a rule names the thread with this number.
pub fn pin_as(number: u32) {
    let Some(rule) = rule_for(number) else {
        return;
    };
    let thread = thread_state::current();
    thread.pinned_as.set(number);
    thread.is_pinned.set(true);
    rule.count_attempt(confine(rule), 0);
}

/// Pins the calling thread again after the program has set some thread's CPUs, perhaps this one's.
pub fn after_affinity_change() {
    let thread = thread_state::current();
    if thread.is_pinned.get()
        && let Some(rule) = rule_for(thread.pinned_as.get())
    {
        // The rule's outcome was counted when the thread was first pinned.
        _ = confine(rule);
    }
}

// It is kept out of line so that a hook in a process with no plan needs no frame for it.
#[inline(never)]
fn rule_for(number: u32) -> Option<&'static ActiveRule> {
    *RULES_BY_THREAD.get()?.get(number as usize)?
}

/// Keeps the calling thread to the rule's CPUs. The program's own choice of CPUs stands, as far as
/// it lies within those.
// It is kept out of line so that its callers' frames hold no masks.
#[inline(never)]
fn confine(rule: &ActiveRule) -> Result<(), Errno> {
    // In a rule that pins threads, `places` lists the CPUs of its nodes.
    let mut planned = CpuMask::EMPTY;
    planned.extend(rule.spec.places.iter());

    let mut common = sys::allowed_cpus();
    common.intersect(&planned);
    if common.is_empty() {
        sys::set_allowed_cpus(&planned)
    } else {
        sys::set_allowed_cpus(&common)
    }
}
