//! How a rule names its object, or why it cannot.

use crate::Report;
use crate::tally::by_frequency;
use crate::units;
use memprof_plan::RuleSubject;
use memprof_plan::site::SEPARATOR;
use memprof_profile::{MachineCall, MachineSite, ObjectIndex, ObjectKind};
use memprof_trace::PAGE_SIZE;
use std::collections::HashMap;

/// A smaller block may hold no whole page, and would be mostly left behind if it did.
const SMALLEST_BYTES: u64 = 4 * PAGE_SIZE;
/// A rule still matches when a smaller input makes its blocks this many times smaller.
const SIZE_MARGIN: u64 = 8;

/// The size of a typical block.
fn block_bytes(report: &Report, index: ObjectIndex) -> u64 {
    let mut sizes: Vec<u64> = report
        .samples_of(index)
        .iter()
        .map(|sample| report.profile.instance_of(sample).size)
        .collect();
    sizes.sort_unstable();
    let mean = || {
        report.profile.objects[index]
            .allocated
            .and_then(|allocated| allocated.bytes.checked_div(allocated.count))
    };
    sizes
        .get(sizes.len() / 2)
        .copied()
        .or_else(mean)
        .unwrap_or(0)
}

/// Why no rule can place an object.
pub fn obstacle(report: &Report, index: ObjectIndex) -> Option<String> {
    let (object, bytes) = (&report.profile.objects[index], block_bytes(report, index));
    match object.kind {
        ObjectKind::Heap | ObjectKind::Mmap | ObjectKind::Static if bytes < SMALLEST_BYTES => {
            Some(format!(
                "a policy applies to whole pages, and blocks of {} are too small to place",
                units::bytes(bytes)
            ))
        }
        ObjectKind::Heap | ObjectKind::Mmap if object.details().machine_sites.is_empty() => {
            Some("the call that allocates it was not seen".into())
        }
        ObjectKind::Static if object.details().symbol.is_none() => {
            Some("its binary has no symbol for it".into())
        }
        ObjectKind::Heap | ObjectKind::Mmap | ObjectKind::Static => None,
        other => Some(format!(
            "a plan places heap blocks, anonymous mappings and statics, and this is of kind {}",
            other.name()
        )),
    }
}

pub struct Subjects<'a> {
    report: &'a Report<'a>,
    /// Every site of every object, by each symbol that it has.
    by_symbol: HashMap<&'a str, Vec<(ObjectIndex, &'a MachineSite)>>,
}

impl<'a> Subjects<'a> {
    pub fn new(report: &'a Report) -> Subjects<'a> {
        let mut by_symbol: HashMap<&str, Vec<_>> = HashMap::new();
        for (index, object) in report.profile.objects.iter().enumerate() {
            for site in &object.details().machine_sites {
                site.iter().for_each(|call| {
                    by_symbol
                        .entry(&call.symbol)
                        .or_default()
                        .push((index, site))
                });
            }
        }
        Subjects { report, by_symbol }
    }

    /// The program that a rule is for, and its subject.
    pub fn of(&self, index: ObjectIndex) -> Result<(Option<String>, RuleSubject), String> {
        let (profile, object) = (self.report.profile, &self.report.profile.objects[index]);
        obstacle(self.report, index).map_or(Ok(()), Err)?;
        let program_of =
            |sample: &&memprof_profile::Sample| profile.process_of(sample.thread).program.clone();
        let program = match &by_frequency(self.report.samples_of(index).iter().map(program_of))[..]
        {
            [(only, _)] => only.clone(),
            _ => None,
        };
        if let Some(symbol) = &object.details().symbol {
            return Ok((program, RuleSubject::Variable(symbol.clone())));
        }
        let mut sites: Vec<String> = object
            .details()
            .machine_sites
            .iter()
            .map(|site| self.text(index, site))
            .collect();
        sites.sort();
        sites.dedup();
        let min_size =
            (1 << (block_bytes(self.report, index) / SIZE_MARGIN).ilog2()).max(PAGE_SIZE);
        Ok((program, RuleSubject::Sites { sites, min_size }))
    }

    /// The fewest calls that tell a site from every other object's, since those survive the most rebuilds.
    fn text(&self, index: ObjectIndex, site: &[MachineCall]) -> String {
        let others = self.by_symbol[site[0].symbol.as_str()]
            .iter()
            .filter(|(other, _)| *other != index);
        let calls_in_common = |(_, other): &(_, &MachineSite)| {
            let mut frames = other.iter();
            site.iter()
                .take_while(|call| frames.any(|frame| frame == *call))
                .count()
        };
        // A wrapper that has one caller today may have more in the next run.
        let object = &self.report.profile.objects[index];
        let inner = self
            .report
            .profile
            .stacks
            .frame_ids(object.stack)
            .take_while(|&frame| Some(frame) != object.site);
        let wrappers = inner
            .map(|frame| self.report.profile.stacks.frame(frame))
            .filter(|frame| frame.source.code_bytes.is_some())
            .count();
        let calls = site
            .iter()
            .take(1 + others.map(calls_in_common).max().unwrap_or(0).max(wrappers));
        calls
            .map(|call| format!("{}+{:#x}", call.symbol, call.offset))
            .collect::<Vec<_>>()
            .join(SEPARATOR)
    }
}
