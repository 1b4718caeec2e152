//! Finds the rules of the plan that an allocation falls under.
//!
//! A rule names its objects by *sites*. A site is a list of calls, innermost first, such as
//! `make_table+0x12 < main`. It matches a stack that has all of those calls in that order, with any
//! others between them. The frames of Python count as lying outside all the native ones.

use super::functions::{self, FunctionOffset};
use super::mapped_memory::MappedMemory;
use super::rules;
use super::rules::{ActiveRule, MatchedRules};
use crate::process::threads;
use crate::runtime::permanent_list::PermanentList;
use crate::runtime::text::PATH_BYTES;
use crate::stack::{interpreter, python};
use memprof_plan::compiled::CompiledSubject;
use memprof_plan::site;
use memprof_unwind::FrameRegisters;
use std::sync::OnceLock;

/// How many of a stack's frames may be in functions that the plan names.
const MAX_NAMED_FRAMES: usize = 32;

/// It is set only during start-up, which one thread runs, so nothing ever waits on it.
static SITES: OnceLock<SiteTable> = OnceLock::new();

struct SiteTable {
    /// Every site, sorted by its innermost call.
    sites: &'static [RuleSite],
    /// The sorted hashes of the names of all their functions.
    names: &'static [u64],
    /// Some of those are names of Python files.
    has_python: bool,
}

struct RuleSite {
    rule: &'static ActiveRule,
    calls: &'static [WantedCall],
}

/// One call of a site.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WantedCall {
    /// The hash of the calling function's name.
    name: u64,
    /// The offset of the return address in it, or `None` for any call that it makes.
    offset: Option<u64>,
}

impl WantedCall {
    fn matches(&self, frame: &FunctionOffset) -> bool {
        frame.name == self.name && self.offset.is_none_or(|offset| offset == frame.offset)
    }
}

impl SiteTable {
    /// Returns the sites whose innermost call is exactly `call`.
    fn starting_with(&self, call: WantedCall) -> impl Iterator<Item = &RuleSite> {
        let first = self
            .sites
            .partition_point(|site| site.innermost() < Some(call));
        let from_first = self.sites.get(first..).unwrap_or_default().iter();
        from_first.take_while(move |site| site.innermost() == Some(call))
    }
}

impl RuleSite {
    fn innermost(&self) -> Option<WantedCall> {
        self.calls.first().copied()
    }

    fn is_on_stack(&self, named_frames: &[FunctionOffset]) -> bool {
        // Each search goes on from where the one before it stopped, which keeps the order.
        let mut outer_frames = named_frames.iter();
        self.calls
            .iter()
            .all(|call| outer_frames.any(|frame| call.matches(frame)))
    }
}

/// Returns the rules that cover a heap block of `size` bytes, allocated from `caller`.
pub fn rules_for(caller: FrameRegisters, size: usize) -> MatchedRules {
    rules_among(caller, size, &|rule| {
        rule.spec.subject == CompiledSubject::Blocks
    })
}

/// Returns the rules that cover a mapping of `size` bytes, made from `caller`.
pub fn rules_for_mapping(
    caller: FrameRegisters,
    size: usize,
    memory: MappedMemory,
) -> MatchedRules {
    let mut matched = rules_among(caller, size, &|rule| memory.suits(rule));
    for rule in rules::all() {
        if rule.spec.sites.is_empty() && rule.takes(size) && memory.suits(rule) {
            matched.add(rule);
        }
    }
    matched
}

// It is kept out of line so that its buffer is off the stack while the rules are applied.
#[inline(never)]
fn rules_among(
    caller: FrameRegisters,
    size: usize,
    is_suited: &dyn Fn(&ActiveRule) -> bool,
) -> MatchedRules {
    let mut matched = MatchedRules::default();
    let Some(table) = SITES.get().filter(|table| !table.sites.is_empty()) else {
        return matched;
    };

    let mut buffer = [FunctionOffset::default(); MAX_NAMED_FRAMES];
    let mut count = 0;
    let mut is_in_python = false;
    // A *stream* is a thread's way into the log. Only its working space for unwinding is wanted.
    threads::with_stream_for_unwinding(|stream| {
        let native = stream.frames(caller);
        count = find_named_frames(native, table.names, &mut buffer);
        is_in_python = table.has_python && interpreter::is_on(native);
    });
    if is_in_python {
        count += find_python_frames(table.names, buffer.get_mut(count..).unwrap_or_default());
    }
    let named_frames = buffer.get(..count).unwrap_or_default();

    for frame in named_frames {
        for offset in [None, Some(frame.offset)] {
            let name = frame.name;
            for site in table.starting_with(WantedCall { name, offset }) {
                if site.rule.takes(size) && is_suited(site.rule) && site.is_on_stack(named_frames) {
                    matched.add(site.rule);
                }
            }
        }
    }
    matched
}

/// Fills the start of `found` with the frames that are in the plan's functions, and counts them.
fn find_named_frames(stack: &[u64], names: &[u64], found: &mut [FunctionOffset]) -> usize {
    let mut count = 0;
    for &return_address in stack {
        for frame in functions::at(return_address, names) {
            let Some(place) = found.get_mut(count) else {
                return count;
            };
            *place = frame;
            count += 1;
        }
    }
    count
}

/// Does as [`find_named_frames`] does for this thread's frames of Python.
// It is kept out of line so that its caller's frame holds no path.
#[inline(never)]
fn find_python_frames(names: &[u64], found: &mut [FunctionOffset]) -> usize {
    let named = python::frames().filter_map(|frame| {
        let path = frame.file.to_utf8::<PATH_BYTES>();
        let name = python_file_hash(path.bytes().rsplit(|&byte| byte == b'/').next()?);
        names.binary_search(&name).ok()?;
        let offset = frame.line().into();
        Some(FunctionOffset { name, offset })
    });
    let mut count = 0;
    for (place, frame) in found.iter_mut().zip(named) {
        *place = frame;
        count += 1;
    }
    count
}

/// A file must not be taken for a function of the same name.
fn python_file_hash(file_name: &[u8]) -> u64 {
    !functions::name_hash(file_name)
}

/// Reads the sites of all the rules. Returns false if there is no memory for them.
pub fn prepare(rules: &'static [ActiveRule]) -> bool {
    let Some(table) = read_table(rules) else {
        return false;
    };
    SITES.set(table).is_ok()
}

fn read_table(rules: &'static [ActiveRule]) -> Option<SiteTable> {
    let texts = rules.iter().flat_map(|rule| rule.spec.sites.lines());
    let site_count = texts.clone().count();
    let call_count = texts.clone().flat_map(calls_of).count();

    let mut all_calls = texts.clone().flat_map(site::calls).flatten();
    let has_python = all_calls.any(|call| call.is_interpreted);

    let mut calls = PermanentList::with_capacity(call_count)?;
    let mut names = PermanentList::with_capacity(call_count)?;
    for call in texts.flat_map(calls_of) {
        calls.push(call);
        names.push(call.name);
    }
    let names = names.into_slice();
    names.sort_unstable();

    // Each site takes its own calls off the front of the list.
    let mut remaining_calls: &[WantedCall] = calls.into_slice();
    let mut sites = PermanentList::with_capacity(site_count)?;
    for rule in rules {
        for text in rule.spec.sites.lines() {
            let calls = remaining_calls.split_off(..calls_of(text).count())?;
            // A site with no calls would match every stack.
            if !calls.is_empty() {
                sites.push(RuleSite { rule, calls });
            }
        }
    }

    let sites = sites.into_slice();
    sites.sort_unstable_by_key(RuleSite::innermost);
    Some(SiteTable {
        sites,
        names,
        has_python,
    })
}

fn calls_of(site_text: &str) -> impl Iterator<Item = WantedCall> {
    // The plan was checked before it was compiled, so every call can be read.
    site::calls(site_text).flatten().map(|call| WantedCall {
        name: if call.is_interpreted {
            python_file_hash(call.symbol.as_bytes())
        } else {
            functions::name_hash(call.symbol.as_bytes())
        },
        offset: call.offset,
    })
}
