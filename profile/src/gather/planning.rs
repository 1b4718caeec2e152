//! Works out what only a placement plan needs to know of an object: its size over time, and the
//! calls in machine code by which the library can recognise its allocations in a later run.

use super::resolution::is_one_stretch;
use super::translation::Translation;
use crate::model::{FOOTPRINT_PERIODS, Footprint, MachineCall, MachineSite, ObjectIndex, Profile};
use memprof_plan::site::{self, BUILD_ID_BYTES, BUILD_PREFIX};
use memprof_symbols::is_system_library;
use memprof_trace::joined::{CodeLocation, SiteActivity};
use memprof_trace::machine::Machine;
use memprof_trace::sample::{Module, file_name};
use memprof_trace::symbols::{FunctionSymbol, SourceFrame};
use memprof_trace::{OriginId, StackId, ThreadId, Time};
use std::collections::BTreeMap;

/// The blocks that one thread allocates at one origin, such as one call stack.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PlannedSite {
    origin: OriginId,
    thread: ThreadId,
    object: ObjectIndex,
}

/// A site's live bytes during the short stretch that starts at `time`.
#[derive(Clone, Copy)]
struct SiteLevel {
    time: Time,
    highest_bytes: u64,
    final_bytes: u64,
}

/// What is collected for planning while a recording streams past.
#[derive(Default)]
pub struct PlanningFacts {
    /// Each site's levels are in time order.
    levels: BTreeMap<PlannedSite, Vec<SiteLevel>>,
}

impl PlanningFacts {
    /// Takes in what `thread` allocated and freed of `object` in the interval around `time`.
    pub fn add_activity(
        &mut self,
        activity: &SiteActivity,
        thread: ThreadId,
        object: ObjectIndex,
        time: Time,
    ) {
        let site = PlannedSite {
            origin: activity.origin,
            thread,
            object,
        };
        let levels = self.levels.entry(site).or_default();
        let before = levels.last().map_or(0, |level| level.final_bytes);
        let after = before.wrapping_add(activity.bytes.wrapping_sub(activity.freed_bytes));
        // Blocks that come and go within an interval take at least the room of one.
        let one_block = activity
            .bytes
            .checked_div(activity.allocations)
            .unwrap_or(0);
        let highest_bytes = before.saturating_add(one_block).max(after);

        match levels.last_mut() {
            // Moments that are close compared with the run so far share one level. That bounds the
            // list even under a live view, which keeps a recording's intervals short.
            Some(latest) if is_one_stretch(latest.time, time) => {
                latest.highest_bytes = latest.highest_bytes.max(highest_bytes);
                latest.final_bytes = after;
            }
            _ => levels.push(SiteLevel {
                time,
                highest_bytes,
                final_bytes: after,
            }),
        }
    }

    /// Gives each allocated object of `profile` its calls, and its footprint, which is its live
    /// bytes in each equal period of the run.
    pub fn finish(self, translation: &Translation, profile: &mut Profile, machine: Machine) {
        for (site, levels) in &self.levels {
            let process_end = profile.process_of(site.thread).end;
            let own = footprint(levels, process_end, profile.duration);
            let details = profile.objects[site.object].details_mut();
            details.add_footprint(&own);

            // Memory is placed by the page, so a site that never holds one needs no rule.
            let holds_a_page = |level: &SiteLevel| level.highest_bytes >= machine.page_size.bytes();
            if levels.iter().any(holds_a_page)
                && let Some(stack) = translation.recorded_stack(site.origin)
            {
                let calls = machine_site(stack, translation);
                if !calls.is_empty() {
                    details.add_machine_site(calls);
                }
            }
        }
    }
}

fn machine_site(stack: StackId, translation: &Translation) -> MachineSite {
    let mut calls = Vec::new();
    let mut is_in_python = false;
    for location in translation.recorded.locations(stack) {
        if let CodeLocation::Interpreted(_) = location {
            is_in_python = true;
            calls.extend(
                translation
                    .names
                    .frame_in_no_file(location)
                    .and_then(python_call),
            );
        } else if is_in_python {
            // What lies outside a Python program's frames is the same for all its objects.
            break;
        } else {
            calls.extend(machine_call(location, translation));
        }
    }
    calls
}

fn python_call(frame: &SourceFrame) -> Option<MachineCall> {
    let file = file_name(frame.file.as_deref()?);
    site::is_file_name(file).then_some(MachineCall {
        symbol: file.to_owned(),
        offset: frame.line?.into(),
        is_interpreted: true,
    })
}

/// Returns `None` for a call that could not be recognised again, or that a system upgrade would
/// move.
fn machine_call(location: CodeLocation, translation: &Translation) -> Option<MachineCall> {
    let CodeLocation::Module(module, address) = location else {
        return None;
    };
    let known = translation.module(module)?;
    if is_system_library(known.module.file_name()) {
        return None;
    }
    let outermost = known.code.get(&address).and_then(|frames| frames.last());
    let function = outermost
        .and_then(|frame| frame.symbol.clone())
        .filter(|function| site::is_symbol(&function.name))
        .or_else(|| whole_module_as_symbol(&known.module))?;
    // The recorded address is one before the return address.
    let return_address = address.wrapping_add(1);
    Some(MachineCall {
        symbol: function.name,
        offset: return_address.wrapping_sub(function.start),
        is_interpreted: false,
    })
}

/// Code that has no symbol is known by its build id and its distance from the module's start.
fn whole_module_as_symbol(module: &Module) -> Option<FunctionSymbol> {
    if module.build_id.is_empty() {
        return None;
    }
    let bytes = module.build_id.iter().take(BUILD_ID_BYTES);
    let id: String = bytes.map(|byte| format!("{byte:02x}")).collect();
    Some(FunctionSymbol {
        name: format!("{BUILD_PREFIX}{id}"),
        start: 0,
    })
}

/// Spreads one site's levels over the run. What is never freed lasts until `process_end`.
fn footprint(levels: &[SiteLevel], process_end: Time, duration: Time) -> Footprint {
    let period_of = |time: Time| {
        let period = u128::from(time.0) * FOOTPRINT_PERIODS as u128 / u128::from(duration.0.max(1));
        period.min(FOOTPRINT_PERIODS as u128 - 1) as usize
    };
    let mut footprint = [0; FOOTPRINT_PERIODS];
    for (position, level) in levels.iter().enumerate() {
        let until = levels
            .get(position + 1)
            .map_or(process_end, |next| next.time);
        let first = period_of(level.time);
        footprint[first] = footprint[first].max(level.highest_bytes);
        for bytes in footprint.iter_mut().take(period_of(until) + 1).skip(first) {
            *bytes = level.final_bytes.max(*bytes);
        }
    }
    footprint
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_short_intervals_makes_few_levels_and_loses_no_byte() {
        const INTERVALS: u64 = 5 * 86_400;
        const LENGTH_NS: u64 = 200_000_000;
        let activity = SiteActivity {
            allocations: 1,
            bytes: 100,
            freed_bytes: 40,
            ..SiteActivity::default()
        };
        let mut facts = PlanningFacts::default();
        for index in 0..INTERVALS {
            facts.add_activity(&activity, ThreadId(0), 0, Time(index * LENGTH_NS));
        }

        let levels = facts.levels.values().next().unwrap();
        assert!(levels.len() < 2500, "{}", levels.len());
        assert_eq!(levels.last().unwrap().final_bytes, 60 * INTERVALS);
    }
}
