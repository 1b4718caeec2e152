//! Applies a placement plan: `sites` recognises an allocation, `policy` gives its pages a memory policy, and `blocks`
//! and `mappings` take that away again before anyone else can have the address.

pub mod blocks;
pub mod mappings;
mod policy;
mod sites;
pub mod symbols;
mod table;
pub mod threads;

use crate::sys::{self, Errno, File};
use crate::text::{Path, file_name};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use memprof_plan::compiled::{self, CompiledRule, OUTCOME_WORDS, RuleCounter};
use std::sync::OnceLock;

pub struct Rule {
    spec: CompiledRule<'static>,
    outcome: &'static [AtomicU64; OUTCOME_WORDS],
    /// How many blocks it has matched in this process.
    turn: AtomicUsize,
}

/// Set only during start-up, which one thread runs, so nothing ever waits on it.
static RULES: OnceLock<&'static [Rule]> = OnceLock::new();
static MIN_SIZE: AtomicUsize = AtomicUsize::new(usize::MAX);

fn rules() -> &'static [Rule] {
    RULES.get().copied().unwrap_or_default()
}

/// No rule matches a smaller block.
#[inline(always)]
pub fn min_size() -> usize {
    MIN_SIZE.load(Relaxed)
}

impl Rule {
    fn count(&self, what: RuleCounter, amount: u64) {
        self.outcome[what as usize].fetch_add(amount, Relaxed);
    }

    fn note(&self, result: Result<(), Errno>, bytes: usize) {
        match result {
            Ok(()) => {
                self.count(RuleCounter::Applied, 1);
                self.count(RuleCounter::Bytes, bytes as u64);
            }
            Err(Errno(errno)) => {
                self.count(RuleCounter::Refused, 1);
                self.outcome[RuleCounter::LatestErrno as usize].store(errno as u64, Relaxed);
            }
        }
    }
}

/// Takes up the compiled plan at `path`, if there is one. The modules must be known.
pub fn start(path: &Path) -> Option<()> {
    let rules = load(path)?;
    RULES.set(rules).ok()?;
    rules
        .iter()
        .for_each(|rule| rule.count(RuleCounter::Programs, 1));
    sites::prepare(rules)?;
    policy::find_limit();
    symbols::for_each_variable(|rule, range| _ = policy::apply(rule, range, None));
    threads::start();
    MIN_SIZE.store(
        rules.iter().map(|rule| rule.spec.min_size as usize).min()?,
        Relaxed,
    );
    Some(())
}

pub fn is_active() -> bool {
    !rules().is_empty()
}

/// The rules that are for this program.
fn load(path: &Path) -> Option<&'static [Rule]> {
    let file = File::open(path.c_str(), libc::O_RDWR).ok()?;
    let length = file.length().filter(|&length| length >= 8)?;
    let start = file.map_shared(length).ok()?;
    // SAFETY: the mapping holds at least this word, and is never unmapped.
    let count = unsafe { *(start as *const usize) };
    let rules_at = count
        .checked_mul(8 * OUTCOME_WORDS)?
        .checked_add(8)
        .filter(|&end| end <= length)?;
    // SAFETY: both parts lie inside the mapping, and other processes write only to the first, atomically.
    let (outcomes, encoded) = unsafe {
        (
            core::slice::from_raw_parts((start + 8) as *const _, count),
            core::slice::from_raw_parts((start + rules_at) as *const u8, length - rules_at),
        )
    };
    let mut link = [0; 1024];
    let program = file_name(sys::read_link(c"/proc/self/exe", &mut link));
    let ours = compiled::rules(encoded)
        .zip(outcomes)
        .filter(|(spec, _)| spec.program.is_none_or(|name| name.as_bytes() == program))
        .map(|(spec, outcome)| Rule {
            spec,
            outcome,
            turn: AtomicUsize::new(0),
        });
    sys::collect_for_ever(count, ours).map(|rules| &*rules)
}
