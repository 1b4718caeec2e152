//! Finds the rule whose site is on an allocation's stack.

use super::symbols::{self, name_hash};
use super::{Rule, rules};
use crate::{stack, sys};
use memprof_plan::site;
use memprof_unwind::FrameRegisters;
use std::sync::OnceLock;

/// How many of a stack's frames may be in functions that the plan names.
const MAX_NAMED_FRAMES: usize = 32;

#[derive(Clone, Copy)]
struct Call {
    name: u64,
    offset: Option<u64>,
    rule: usize,
    ends_site: bool,
}

/// The calls of every site, one site after another, and the sorted hashes of their symbols. Set only during start-up.
static CALLS: OnceLock<(&'static [Call], &'static [u64])> = OnceLock::new();

pub fn prepare(rules: &'static [Rule]) -> Option<()> {
    let of_site = |rule: usize, text: &'static str| {
        let last = site::calls(text).count() - 1;
        let call = move |(depth, call): (usize, site::Call)| Call {
            name: name_hash(call.symbol.as_bytes()),
            offset: call.offset,
            rule,
            ends_site: depth == last,
        };
        site::calls(text).flatten().enumerate().map(call)
    };
    let all = || {
        (0..).zip(rules).flat_map(|(index, rule)| {
            rule.spec
                .sites
                .lines()
                .flat_map(move |text| of_site(index, text))
        })
    };
    let calls = sys::collect_for_ever(all().count(), all())?;
    let names = sys::collect_for_ever(calls.len(), calls.iter().map(|call| call.name))?;
    names.sort_unstable();
    CALLS.set((calls, names)).ok()
}

/// The first rule that has a site all of whose calls are on the stack, in order.
pub fn rule_for(caller: FrameRegisters, size: usize) -> Option<&'static Rule> {
    let &(calls, names) = CALLS.get()?;
    let (mut named, mut count) = ([(0, 0); MAX_NAMED_FRAMES], 0);
    stack::with_frames(caller, |frames| {
        for &address in frames {
            for (found, place) in
                symbols::functions_at(address, names).zip(named.iter_mut().skip(count))
            {
                (*place, count) = (found, count + 1);
            }
        }
    });
    let named = named.get(..count).filter(|named| !named.is_empty())?;
    calls
        .split_inclusive(|call| call.ends_site)
        .find_map(|site| {
            let mut frames = named.iter();
            let is_on_stack = |call: &Call| {
                frames.any(|&(name, offset)| {
                    name == call.name && call.offset.is_none_or(|wanted| wanted == offset)
                })
            };
            rules()
                .get(site.first()?.rule)
                .filter(|rule| size as u64 >= rule.spec.min_size && site.iter().all(is_on_stack))
        })
}
