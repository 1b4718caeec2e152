//! Advises the kernel to give an object transparent huge pages, or not to.

use super::budget;
use super::rules::ActiveRule;
use crate::runtime::arch::{self, HUGE_PAGE_BYTES, PAGE_BYTES};
use crate::runtime::sys::{self, Errno};
use core::ffi::CStr;
use core::ops::Range;
use memprof_plan::PlanAction;
use memprof_plan::compiled::RuleCounter;
use std::sync::OnceLock;

const MADV_COLLAPSE: i32 = 25;

/// It is set only during start-up, which one thread runs, so nothing ever waits on it.
static SETTING: OnceLock<HugePageSetting> = OnceLock::new();

/// Where the system gives huge pages.
#[derive(Clone, Copy, PartialEq)]
enum HugePageSetting {
    Always,
    WhereAdvised,
    Never,
}

/// Why an object is given advice, which also decides what advice.
#[derive(Clone, Copy)]
pub enum PageAdvice {
    /// A `huge-pages` or `small-pages` rule asks for it.
    ByRule(&'static ActiveRule),
    /// It needs small pages, because it would have too few huge ones to deal evenly to its nodes.
    ForInterleaving,
}

/// Finds out where the system gives huge pages.
pub fn prepare() {
    SETTING.get_or_init(read_setting);
}

fn read_setting() -> HugePageSetting {
    // Since Linux 6.8 each size has a setting, which is usually to inherit the general one. Where
    // neither can be read, advice is still worth a try.
    setting_in(c"/sys/kernel/mm/transparent_hugepage/hugepages-2048kB/enabled")
        .or_else(|| setting_in(c"/sys/kernel/mm/transparent_hugepage/enabled"))
        .unwrap_or(HugePageSetting::WhereAdvised)
}

/// Reads a file that says, for instance, `always [madvise] never`.
fn setting_in(path: &CStr) -> Option<HugePageSetting> {
    let mut buffer = [0; 64];
    let text = sys::read_file(path, &mut buffer);
    match text.split(|byte| b"[]".contains(byte)).nth(1)? {
        b"always" => Some(HugePageSetting::Always),
        b"madvise" => Some(HugePageSetting::WhereAdvised),
        b"never" => Some(HugePageSetting::Never),
        _ => None,
    }
}

/// Returns whether memory gets huge pages without any advice.
pub fn is_huge_by_default() -> bool {
    SETTING.get() == Some(&HugePageSetting::Always)
}

impl PageAdvice {
    /// Returns the rule that asks for the advice, if one does.
    pub fn rule(self) -> Option<&'static ActiveRule> {
        match self {
            PageAdvice::ByRule(rule) => Some(rule),
            PageAdvice::ForInterleaving => None,
        }
    }

    /// Returns whether the advice is for huge pages.
    pub fn is_for_huge_pages(self) -> bool {
        self.rule()
            .is_some_and(|rule| rule.spec.action == PlanAction::HugePages)
    }

    /// Adds to a counter of the rule that asks for the advice, if one does.
    pub fn count(self, counter: RuleCounter, amount: usize) {
        if let Some(rule) = self.rule() {
            rule.count(counter, amount as u64);
        }
    }

    /// Gives the advice to a new object that needs no undoing, and to the pages that it has so far.
    pub fn give_for_good(self, pages: &Range<usize>) {
        if self.give(pages) {
            self.convert_existing(pages);
            self.count(RuleCounter::Applied, 1);
            self.count(RuleCounter::Bytes, pages.len());
        }
    }

    /// Gives the advice for pages that are yet to be touched, and returns whether it could. If not,
    /// the rule's counters say why.
    pub fn give(self, pages: &Range<usize>) -> bool {
        if let Some(obstacle) = self.obstacle(pages) {
            self.count(obstacle, 1);
            return false;
        }

        let result = advise(pages, self.is_for_huge_pages());
        if let Err(cause) = result
            && let Some(rule) = self.rule()
        {
            rule.count_attempt(Err(cause), pages.len());
        }
        result.is_ok()
    }

    /// Returns the counter for the reason, if there is one, why the advice is not to be given.
    fn obstacle(self, pages: &Range<usize>) -> Option<RuleCounter> {
        let is_too_small = if self.is_for_huge_pages() {
            !arch::holds_huge_page(pages)
        } else {
            pages.is_empty()
        };

        // A process can turn huge pages off for itself at any time.
        if SETTING.get() == Some(&HugePageSetting::Never) || sys::are_huge_pages_disabled() {
            Some(RuleCounter::Unsupported)
        } else if is_too_small {
            Some(RuleCounter::TooSmall)
        } else if !budget::allows_advice() {
            Some(RuleCounter::TooMany)
        } else {
            None
        }
    }

    /// Joins or splits the pages that exist already, which advice alone leaves as they are.
    pub fn convert_existing(self, pages: &Range<usize>) {
        if self.is_for_huge_pages() {
            // It reports an error wherever there are no pages yet. Before Linux 6.1 it always does,
            // and then `khugepaged` joins the pages in its own time.
            // SAFETY: the pages keep their contents.
            _ = unsafe { sys::advise(pages.start, pages.len(), MADV_COLLAPSE) };
            return;
        }

        let mut page = pages.start;
        while page < pages.end {
            split_huge_page_around(page);
            page = (page + 1).next_multiple_of(HUGE_PAGE_BYTES);
        }
    }
}

/// Makes pages behave as if they had had no advice. The kernel has no way to erase advice, so they
/// get whichever kind does what the system's setting would.
pub fn withdraw(pages: &Range<usize>) {
    // If this fails the advice stays, which may cost speed but changes no contents.
    _ = advise(pages, is_huge_by_default());
}

fn advise(pages: &Range<usize>, wants_huge_pages: bool) -> Result<(), Errno> {
    let advice = if wants_huge_pages {
        libc::MADV_HUGEPAGE
    } else {
        libc::MADV_NOHUGEPAGE
    };
    // SAFETY: neither kind of advice changes any contents.
    unsafe { sys::advise(pages.start, pages.len(), advice) }
}

/// Splits the huge page at either end of `pages`, if there is one that reaches past that end.
pub fn split_huge_pages_at_ends(pages: &Range<usize>) {
    if !pages.start.is_multiple_of(HUGE_PAGE_BYTES) {
        split_huge_page_around(pages.start);
    }
    if !pages.end.is_multiple_of(HUGE_PAGE_BYTES) {
        split_huge_page_around(pages.end - PAGE_BYTES);
    }
}

/// The kernel splits a huge page when it is told that only a part of it is cold.
fn split_huge_page_around(page: usize) {
    // If the kernel does not know this advice, the huge page merely stays whole.
    // SAFETY: it only makes one page a likelier candidate for reclaim.
    _ = unsafe { sys::advise(page, PAGE_BYTES, libc::MADV_COLD) };
}
