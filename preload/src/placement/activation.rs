//! Takes up a placement plan as the program starts, and places what already exists by then: static
//! variables and the main thread.

use super::rules::{self, ActiveRule};
use super::{pinning, policy, sites, symbol_files};
use crate::stack::modules;
use core::ffi::CStr;
use memprof_plan::compiled::RuleCounter;
use object::elf::STT_OBJECT;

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
    // Each memory policy splits a mapping, so the budget limits how many mappings we may add.
    policy::set_budget();
    place_variables(rules);
    pinning::start();
    rules::begin_matching();
}

/// Places each static variable that a rule names, in the modules that the program starts with.
fn place_variables(rules: &'static [ActiveRule]) {
    if rules.iter().all(|rule| rule.spec.variable.is_none()) {
        return;
    }

    for module in modules::known() {
        symbol_files::for_each_symbol(module, STT_OBJECT, |name, extent| {
            if let Some(rule) = rule_for_variable(rules, name) {
                // A variable is never freed, so there is no need to remember that it was placed.
                policy::apply(rule, extent.start as usize..extent.end as usize, None);
            }
        });
    }
}

fn rule_for_variable(rules: &'static [ActiveRule], symbol: &[u8]) -> Option<&'static ActiveRule> {
    let name = symbol_files::without_version(symbol);
    rules
        .iter()
        .find(|rule| rule.spec.variable.map(str::as_bytes) == Some(name))
}
