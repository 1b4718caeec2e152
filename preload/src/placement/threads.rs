//! Keeps the threads that a plan names on their nodes.

use super::{Rule, rules};
use crate::sys::{self, Errno};
use crate::thread;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use memprof_plan::PlanAction;
use std::sync::OnceLock;

type Cpus = [u64; 64];

static CREATED: AtomicU32 = AtomicU32::new(0);
/// What the process could use before any pinning. Set only during start-up.
static ORIGINAL: OnceLock<Cpus> = OnceLock::new();

fn rule_for(number: u32) -> Option<&'static Rule> {
    rules()
        .iter()
        .find(|rule| rule.spec.threads.iter().any(|named| named == number))
}

fn allowed() -> Cpus {
    let mut cpus = [0; _];
    // SAFETY: the kernel writes at most the mask's size.
    _ = unsafe {
        sys::call(
            libc::SYS_sched_getaffinity,
            [0, size_of::<Cpus>(), cpus.as_mut_ptr() as usize],
        )
    };
    cpus
}

fn allow(cpus: &Cpus) -> Result<(), Errno> {
    // SAFETY: the kernel only reads the mask.
    unsafe {
        sys::call(
            libc::SYS_sched_setaffinity,
            [0, size_of::<Cpus>(), cpus.as_ptr() as usize],
        )
    }
    .map(drop)
}

pub fn start() {
    if rules()
        .iter()
        .any(|rule| rule.spec.action == PlanAction::Pin)
    {
        _ = ORIGINAL.set(allowed());
        // A program sizes its pool by the CPUs that its main thread may use, so with a pool to come that waits.
        if rules()
            .iter()
            .flat_map(|rule| rule.spec.threads.iter())
            .all(|number| number == 0)
        {
            pin(rule_for(0));
        }
    }
}

/// Runs `create` with the new thread's number. That thread must not inherit CPUs that the plan chose for this one.
pub fn creating<T>(create: impl FnOnce(u32) -> T) -> T {
    let (number, pinned_by) = (
        CREATED.fetch_add(1, Relaxed).wrapping_add(1),
        &thread::local().pinned_by,
    );
    if number == 1 && pinned_by.get().is_none() {
        pin(rule_for(0));
    }
    let Some(original) = ORIGINAL.get().filter(|_| pinned_by.get().is_some()) else {
        return create(number);
    };
    let own = allowed();
    _ = allow(original);
    let result = create(number);
    _ = allow(&own);
    result
}

pub fn begin(number: u32) {
    pin(rule_for(number));
}

fn pin(rule: Option<&'static Rule>) {
    if let Some(rule) = rule {
        thread::local().pinned_by.set(Some(rule));
        rule.note(confine(rule), 0);
    }
}

/// The program has just set some thread's CPUs, perhaps this one's.
pub fn affinity_changed() {
    _ = thread::local().pinned_by.get().map(confine);
}

/// The program's own choice of CPUs stands, as far as it lies within the rule's nodes.
#[inline(never)]
fn confine(rule: &Rule) -> Result<(), Errno> {
    let mut planned: Cpus = [0; _];
    rule.spec
        .places
        .iter()
        .for_each(|cpu| planned[cpu as usize / 64 % planned.len()] |= 1 << (cpu % 64));
    let mut both = allowed();
    both.iter_mut()
        .zip(planned)
        .for_each(|(own, planned)| *own &= planned);
    allow(if both.iter().any(|&word| word != 0) {
        &both
    } else {
        &planned
    })
}
