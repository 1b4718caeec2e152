//! Takes up a placement plan as the program starts, and places what already exists by then: static
//! variables and the main thread.

use super::{advised_blocks, blocks, budget, page_size, pinning, retention};
use super::{rules, sites, variables};
use core::ffi::CStr;
use memprof_plan::compiled::RuleCounter;

/// Takes up the compiled plan at `path`, if there is one. The loaded modules must be known.
pub fn activate(path: &CStr) {
    let Some(rules) = rules::load(path) else {
        return;
    };
    for rule in rules {
        rule.count(RuleCounter::Programs, 1);
    }

    // A *site* is a list of calls by which a rule recognises the stack of an allocation.
    if !sites::prepare(rules) {
        return;
    }
    budget::prepare();
    page_size::prepare();
    blocks::prepare();
    advised_blocks::prepare();

    variables::treat_all(rules);
    pinning::start();
    retention::start(rules);
    rules::begin_matching();
}
