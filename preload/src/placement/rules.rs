//! Holds the rules of the placement plan that are for this program, and counts what comes of them.
//!
//! The plan has been checked and compiled into a file that every process maps: the number of rules,
//! a few counters for each, and then the rules themselves.

use super::ledger::Ledger;
use crate::runtime::permanent_list::PermanentList;
use crate::runtime::procfs;
use crate::runtime::sys::{Errno, RawFile};
use core::ffi::CStr;
use core::hash::{Hash, Hasher};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use memprof_plan::ActionKind;
use memprof_plan::compiled::{self, CompiledRule, CompiledSubject, OUTCOME_WORDS, RuleCounter};
use std::sync::OnceLock;

/// The value of [`min_size`] while no rule can match a block.
pub const NO_BLOCK_MATCHES: usize = usize::MAX;

/// It is set only during start-up, which one thread runs, so nothing ever waits on it.
static RULES: OnceLock<&'static [ActiveRule]> = OnceLock::new();
static MIN_SIZE: AtomicUsize = AtomicUsize::new(NO_BLOCK_MATCHES);
static MIN_MAPPING_SIZE: AtomicUsize = AtomicUsize::new(NO_BLOCK_MATCHES);

/// One rule's counters in the file, which every process adds to.
type SharedCounters = [AtomicU64; OUTCOME_WORDS];

/// A rule that applies to this program.
pub struct ActiveRule {
    /// What the plan says.
    pub spec: CompiledRule<'static>,
    /// Its place in the plan's order.
    pub number: usize,
    /// What it holds in this process, if it retains blocks.
    pub ledger: Ledger,
    counters: &'static SharedCounters,
    /// A count by which a rule can deal this process's objects to its nodes in turn.
    turns: AtomicUsize,
}

impl PartialEq for ActiveRule {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Hash for ActiveRule {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}

/// The rules that apply to one object: of each kind, the first that matches it.
#[derive(Clone, Copy, Default)]
pub struct MatchedRules {
    /// The rule for its nodes.
    pub placement: Option<&'static ActiveRule>,
    /// The rule for the size of its pages.
    pub page_size: Option<&'static ActiveRule>,
    /// The rule that keeps it when it is freed.
    pub retention: Option<&'static ActiveRule>,
}

impl MatchedRules {
    /// Adds a rule that matches, unless an earlier one of its kind does.
    pub fn add(&mut self, rule: &'static ActiveRule) {
        let first = match rule.spec.action.kind() {
            ActionKind::Placement => &mut self.placement,
            ActionKind::PageSize => &mut self.page_size,
            ActionKind::Retention => &mut self.retention,
        };
        if first.is_none_or(|first| rule.number < first.number) {
            *first = Some(rule);
        }
    }
}

impl ActiveRule {
    /// Returns whether a block of `size` bytes is large enough for the rule.
    pub fn takes(&self, size: usize) -> bool {
        size as u64 >= self.spec.min_size
    }

    /// Adds to one of the counters from which the user learns what the rule did.
    pub fn count(&self, counter: RuleCounter, amount: u64) {
        self.counters[counter as usize].fetch_add(amount, Relaxed);
    }

    /// Returns what all the processes have added to one of the counters.
    pub fn counted(&self, counter: RuleCounter) -> u64 {
        self.counters[counter as usize].load(Relaxed)
    }

    /// Counts one attempt to place a thread, or an object of `bytes` bytes.
    pub fn count_attempt(&self, result: Result<(), Errno>, bytes: usize) {
        match result {
            Ok(()) => {
                self.count(RuleCounter::Applied, 1);
                self.count(RuleCounter::Bytes, bytes as u64);
            }
            Err(Errno(errno)) => {
                self.count(RuleCounter::Refused, 1);
                self.counters[RuleCounter::LatestErrno as usize].store(errno as u64, Relaxed);
            }
        }
    }

    /// Returns 0 the first time, then 1, and so on.
    pub fn take_turn(&self) -> usize {
        self.turns.fetch_add(1, Relaxed)
    }
}

/// Returns the rules in the plan's order. There are none if there is no plan.
pub fn all() -> &'static [ActiveRule] {
    RULES.get().copied().unwrap_or_default()
}

/// Returns whether any rule applies to this program.
pub fn are_in_force() -> bool {
    !all().is_empty()
}

/// Returns the size of the smallest heap block that a rule can bear on.
#[inline(always)]
pub fn min_size() -> usize {
    MIN_SIZE.load(Relaxed)
}

/// Returns the size of the smallest mapping that a rule can match.
pub fn min_mapping_size() -> usize {
    MIN_MAPPING_SIZE.load(Relaxed)
}

/// Lets the hooks match blocks and mappings. Call it once everything else is ready for that.
pub fn begin_matching() {
    // A rule for threads or for a variable has a `min_size` of `u64::MAX`, so it lowers nothing.
    let mut smallest = u64::MAX;
    let mut smallest_mapping = u64::MAX;
    for ActiveRule { spec, .. } in all() {
        smallest_mapping = smallest_mapping.min(spec.min_size);
        if matches!(
            spec.subject,
            CompiledSubject::Blocks | CompiledSubject::NamedRange(_)
        ) {
            smallest = smallest.min(spec.min_size);
        }
    }
    MIN_SIZE.store(smallest as usize, Relaxed);
    MIN_MAPPING_SIZE.store(smallest_mapping as usize, Relaxed);
}

/// Takes the rules for this program from the compiled plan at `path`, and returns them.
///
/// It returns `None` if the file cannot be read, as is usual: most recordings have no plan.
pub fn load(path: &CStr) -> Option<&'static [ActiveRule]> {
    let plan = MappedPlan::open(path)?;
    let mut rules = PermanentList::with_capacity(plan.counters.len())?;
    let specs = compiled::rules(plan.encoded_rules);
    for (number, (spec, counters)) in specs.zip(plan.counters).enumerate() {
        if spec
            .program
            .is_none_or(|name| procfs::program_is_called(name.as_bytes()))
        {
            rules.push(ActiveRule {
                spec,
                number,
                ledger: Ledger::default(),
                counters,
                turns: AtomicUsize::new(0),
            });
        }
    }

    let rules = rules.into_slice();
    Some(RULES.get_or_init(|| rules))
}

/// The two parts of a compiled plan, in a mapping that is never unmapped.
struct MappedPlan {
    counters: &'static [SharedCounters],
    encoded_rules: &'static [u8],
}

impl MappedPlan {
    fn open(path: &CStr) -> Option<MappedPlan> {
        const COUNT_BYTES: usize = size_of::<u64>();

        let file = RawFile::open(path, libc::O_RDWR).ok()?;
        let length = file.length().ok()?;
        if length < COUNT_BYTES {
            return None;
        }
        let start = file.map_shared(length).ok()?;

        // SAFETY: the mapping holds at least this word.
        let rule_count = unsafe { *(start as *const u64) } as usize;
        let counter_bytes = rule_count.checked_mul(size_of::<SharedCounters>())?;
        let rules_offset = counter_bytes.checked_add(COUNT_BYTES)?;
        let rule_bytes = length.checked_sub(rules_offset)?;

        let first_counters = (start + COUNT_BYTES) as *const SharedCounters;
        let first_rule = (start + rules_offset) as *const u8;
        // SAFETY: they lie inside the mapping, and other processes change them only atomically.
        let counters = unsafe { core::slice::from_raw_parts(first_counters, rule_count) };
        // SAFETY: they lie inside the mapping, and nothing changes them.
        let encoded_rules = unsafe { core::slice::from_raw_parts(first_rule, rule_bytes) };
        Some(MappedPlan {
            counters,
            encoded_rules,
        })
    }
}
