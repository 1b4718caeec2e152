//! Works out what became of a plan's rule, from the counts that the program's processes kept.

use crate::compiled::{OUTCOME_WORDS, RuleCounter};
use crate::rule::{LocatedRule, PlanRule, RuleSubject};

/// A rule has placed its memory if no more than one in this many of its pages are elsewhere.
const PAGES_FOR_EACH_STRAY: u64 = 10;

/// What became of one rule in one run.
#[derive(Debug)]
pub struct RuleOutcome<'a> {
    /// The rule.
    pub rule: &'a PlanRule,
    /// The line of the plan's file on which the rule starts.
    pub line: usize,
    /// The number of blocks that it placed, advised or reused, or of threads that it pinned.
    pub applied: u64,
    /// The number of bytes in those blocks.
    pub bytes: u64,
    /// The number of blocks that a `retain` rule had to ask the allocator for.
    pub fresh_blocks: u64,
    /// Some of its pages were looked at, to see whether they lie where it says.
    pub was_checked: bool,
    /// The ways in which it fell short. The list is empty if it did all that it says.
    pub shortfalls: Vec<Shortfall>,
}

/// A way in which a rule did less than it says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// No process that the rule is for ran with `libmemprof.so`, which applies the rules.
    NoProgram,
    /// The program ran, but had no block, variable or thread for the rule.
    NoMatch,
    /// This many of the rule's threads never started, or were taken by an earlier rule.
    UnseenThreads(u64),
    /// The rule is for a process that was running already.
    OnlyForApply,
    /// The kernel took the policy, but this percentage of the pages that were checked lie
    /// elsewhere.
    Strayed(u8),
    /// The kernel refused the policy.
    Refused {
        /// The number of blocks or threads for which it did.
        count: u64,
        /// The error number of the latest refusal.
        errno: i32,
    },
    /// This many blocks held no whole page of the size that the rule deals in.
    TooSmall(u64),
    /// This many blocks were left alone, because too many placed ones were alive at once. Placing a
    /// block can split a mapping, and the kernel limits how many mappings a process has.
    TooMany(u64),
    /// A `retain` rule had this many blocks, and none could be used a second time.
    NeverReused(u64),
    /// A `retain` rule matched this many mappings, and only heap blocks can be retained.
    Mappings(u64),
    /// This many blocks were left alone, because the process has no transparent huge pages or, for
    /// `retain`, because its allocator does not tell the size of a block.
    Unsupported(u64),
}

/// The values of one rule's [`RuleCounter`]s.
struct RuleCounts([u64; OUTCOME_WORDS]);

impl RuleCounts {
    fn get(&self, counter: RuleCounter) -> u64 {
        self.0[counter as usize]
    }

    /// Returns the shortfall that `counter` counts, unless it is 0.
    fn shortfall(&self, counter: RuleCounter, of_count: fn(u64) -> Shortfall) -> Option<Shortfall> {
        let count = self.get(counter);
        (count > 0).then(|| of_count(count))
    }
}

impl<'a> RuleOutcome<'a> {
    pub(crate) fn new(located: &'a LocatedRule, words: [u64; OUTCOME_WORDS]) -> RuleOutcome<'a> {
        let counts = RuleCounts(words);
        RuleOutcome {
            rule: &located.rule,
            line: located.line,
            applied: counts.get(RuleCounter::Applied),
            bytes: counts.get(RuleCounter::Bytes),
            fresh_blocks: counts.get(RuleCounter::Fresh),
            was_checked: counts.get(RuleCounter::CheckedPages) > 0,
            shortfalls: shortfalls(&located.rule, &counts),
        }
    }
}

fn shortfalls(rule: &PlanRule, counts: &RuleCounts) -> Vec<Shortfall> {
    if matches!(rule.subject, RuleSubject::Running(..)) {
        return vec![Shortfall::OnlyForApply];
    }

    let applied = counts.get(RuleCounter::Applied);
    let refused = counts.get(RuleCounter::Refused);
    let fresh = counts.get(RuleCounter::Fresh);

    let mut shortfalls = Vec::new();
    if let RuleSubject::Threads(threads) = &rule.subject
        && applied + refused > 0
    {
        let unseen = (threads.len() as u64).saturating_sub(applied + refused);
        if unseen > 0 {
            shortfalls.push(Shortfall::UnseenThreads(unseen));
        }
    }
    if applied == 0 && fresh > 0 {
        shortfalls.push(Shortfall::NeverReused(fresh));
    }
    if refused > 0 {
        shortfalls.push(Shortfall::Refused {
            count: refused,
            errno: counts.get(RuleCounter::LatestErrno) as i32,
        });
    }
    let checked = counts.get(RuleCounter::CheckedPages);
    let stray = counts.get(RuleCounter::StrayPages).min(checked);
    if stray > checked / PAGES_FOR_EACH_STRAY {
        shortfalls.push(Shortfall::Strayed((100 * stray / checked) as u8));
    }
    shortfalls.extend(counts.shortfall(RuleCounter::TooSmall, Shortfall::TooSmall));
    shortfalls.extend(counts.shortfall(RuleCounter::TooMany, Shortfall::TooMany));
    shortfalls.extend(counts.shortfall(RuleCounter::Mappings, Shortfall::Mappings));
    shortfalls.extend(counts.shortfall(RuleCounter::Unsupported, Shortfall::Unsupported));

    let did_nothing = applied == 0 && counts.get(RuleCounter::Bytes) == 0;
    if did_nothing && shortfalls.is_empty() {
        shortfalls.push(match counts.get(RuleCounter::Programs) {
            0 => Shortfall::NoProgram,
            _ => Shortfall::NoMatch,
        });
    }
    shortfalls
}
