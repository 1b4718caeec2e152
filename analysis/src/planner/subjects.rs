//! Names an object so that a rule can recognise it in a later run, or says why that cannot be done.
//!
//! What a rule names is its *subject*. A variable is named by its symbol. Blocks are named by their
//! *sites*, which are the call stacks in machine code that allocate them. Files and named ranges go
//! by their names, and the mappings of a program that was attached to by their addresses.

use super::decision::Obstacle;
use super::running::running_process;
use crate::analysis::Analysis;
use crate::counting::Frequencies;
use memprof_plan::site::SEPARATOR;
use memprof_plan::variable::name_of_part;
use memprof_plan::{MappedKind, RuleSubject, RunningPart};
use memprof_profile::{
    MachineCall, Object, ObjectIndex, ObjectKind, ObjectSource, Profile, is_system_library,
};
use memprof_trace::ProcessId;
use memprof_trace::backing::shared_memory_prefix;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

/// A block of fewer pages may hold no whole page, and would be mostly left behind if it did.
const FEWEST_PAGES: u64 = 4;
/// A rule still matches when a smaller input makes its blocks this many times smaller.
const SIZE_MARGIN: u64 = 8;

/// Returns why no rule can place an object, if that is so.
pub fn obstacle(analysis: &Analysis, index: ObjectIndex) -> Option<Obstacle> {
    let object = &analysis.profile.objects[index];
    let details = object.details();
    let obstacle_to_naming = match object.kind {
        ObjectKind::Heap | ObjectKind::Mmap
            if !has_site(analysis.profile, object) && details.source.is_none() =>
        {
            match addresses_of(object) {
                Some((process, _)) => running_process(analysis.profile, process)
                    .is_none()
                    .then_some(Obstacle::ProcessHasEnded),
                None => Some(Obstacle::AllocationNotSeen),
            }
        }
        ObjectKind::Heap | ObjectKind::Mmap => None,
        ObjectKind::Static => details.symbol.is_none().then_some(Obstacle::NoSymbol),
        ObjectKind::File if details.source != Some(ObjectSource::File(String::new())) => None,
        ObjectKind::Pool if is_placeable_range(object) => None,
        other => return Some(Obstacle::UnsupportedKind(other)),
    };

    let block_bytes = typical_block_bytes(analysis, index);
    if block_bytes < FEWEST_PAGES * analysis.profile.page_size().bytes() {
        return Some(Obstacle::BlocksTooSmall(block_bytes));
    }
    obstacle_to_naming
}

/// Only a profile for planning has the sites. In another, a call outside the system's libraries
/// stands for one.
fn has_site(profile: &Profile, object: &Object) -> bool {
    if profile.is_for_planning {
        return !object.details().machine_sites.is_empty();
    }
    let mut frames = profile.stacks.frames(object.stack);
    frames.any(|frame| !is_system_library(&frame.module))
}

/// Tells whether an object is a named range that gets a rule of its own. Its bytes must have been
/// counted, or there is no telling how much of its block is left.
pub fn is_placeable_range(object: &Object) -> bool {
    matches!(object.details().source, Some(ObjectSource::NamedRange(_)))
        && object.resident.is_some()
}

/// Returns the process and the addresses of mappings whose making was not seen, if one has them
/// all.
fn addresses_of(object: &Object) -> Option<(ProcessId, Vec<Range<u64>>)> {
    let addresses = &object.resident.as_ref()?.addresses;
    let (process, _) = *addresses.first()?;
    let ranges = addresses
        .iter()
        .map(|(owner, range)| (*owner == process).then(|| range.clone()));
    Some((process, ranges.collect::<Option<_>>()?))
}

/// Returns the median size of the blocks that samples fell on, or else the mean size of all.
fn typical_block_bytes(analysis: &Analysis, index: ObjectIndex) -> u64 {
    let profile = analysis.profile;
    let mut sizes = Frequencies::default();
    for sample in analysis.samples_of(index) {
        sizes.add(profile.instance_of(sample).size, sample.weight);
    }

    let half = sizes.total_weight() / 2;
    let mut weight_so_far = 0;
    for (size, weight) in sizes.by_value() {
        weight_so_far += weight;
        if weight_so_far > half {
            return size;
        }
    }

    mean_block_bytes(&profile.objects[index])
}

fn mean_block_bytes(object: &Object) -> u64 {
    let allocated = object.allocated.unwrap_or_default();
    let mean = allocated.bytes.checked_div(allocated.count);
    mean.or(object.resident_bytes()).unwrap_or(0)
}

/// One of the sites of one object.
struct ObjectSite<'a> {
    object: ObjectIndex,
    calls: &'a [MachineCall],
}

/// Names objects so that each is told from all the others.
pub struct SubjectNamer<'a> {
    analysis: &'a Analysis<'a>,
    /// Every site of every object, under each call that it has.
    sites_by_call: HashMap<&'a MachineCall, Vec<ObjectSite<'a>>>,
    all_programs: BTreeSet<&'a Option<String>>,
}

impl<'a> SubjectNamer<'a> {
    /// Indexes the sites of all the profile's objects.
    pub fn new(analysis: &'a Analysis<'a>) -> SubjectNamer<'a> {
        let mut sites_by_call: HashMap<&MachineCall, Vec<ObjectSite>> = HashMap::new();
        for (index, object) in analysis.profile.objects.iter().enumerate() {
            for calls in &object.details().machine_sites {
                for call in calls {
                    let site = ObjectSite {
                        object: index,
                        calls,
                    };
                    sites_by_call.entry(call).or_default().push(site);
                }
            }
        }
        let processes = analysis.profile.processes.iter();
        SubjectNamer {
            analysis,
            sites_by_call,
            all_programs: processes.map(|process| &process.program).collect(),
        }
    }

    /// Returns the program that an object's rule is for, if only one was seen to use it.
    pub fn only_program_using(&self, index: ObjectIndex) -> Option<String> {
        let profile = self.analysis.profile;
        let mut programs = BTreeSet::new();
        for sample in self.analysis.samples_of(index) {
            programs.insert(&profile.process_of(sample.thread).program);
        }
        // An object with no sample can only be that of a program that was recorded.
        if programs.is_empty() {
            programs.extend(&self.all_programs);
        }
        if programs.len() > 1 {
            return None;
        }
        programs.pop_first()?.clone()
    }

    /// Returns what an object's rule is to name.
    pub fn subject_of(&self, index: ObjectIndex) -> Result<RuleSubject, Obstacle> {
        if let Some(obstacle) = obstacle(self.analysis, index) {
            return Err(obstacle);
        }
        let profile = self.analysis.profile;
        let details = profile.objects[index].details();
        if let Some(symbol) = &details.symbol {
            return Ok(RuleSubject::Variable(match &details.part_of_symbol {
                Some(bytes) => name_of_part(symbol, bytes),
                None => symbol.clone(),
            }));
        }

        let sites: BTreeSet<String> = details
            .machine_sites
            .iter()
            .map(|calls| self.site_text(index, calls))
            .collect();
        let sites: Vec<String> = sites.into_iter().collect();
        let smallest_expected = typical_block_bytes(self.analysis, index) / SIZE_MARGIN;
        let power_of_two_below: u64 = 1 << smallest_expected.ilog2();
        let min_size = power_of_two_below.max(profile.page_size().bytes());

        let segments = |kind, sites| RuleSubject::Mappings {
            kind,
            sites: if self.has_rival(index, min_size) {
                sites
            } else {
                Vec::new()
            },
            min_size,
        };
        Ok(match &details.source {
            Some(ObjectSource::NamedRange(name)) => RuleSubject::NamedRange(name.clone()),
            Some(ObjectSource::File(path)) => self.files(path, sites, min_size),
            Some(ObjectSource::SharedAnonymous) => segments(MappedKind::SharedAnonymous, sites),
            Some(ObjectSource::SystemV) => segments(MappedKind::SystemV, sites),
            None if !sites.is_empty() => RuleSubject::Sites { sites, min_size },
            None => {
                let (process, ranges) =
                    addresses_of(&profile.objects[index]).ok_or(Obstacle::AllocationNotSeen)?;
                let process = running_process(profile, process).ok_or(Obstacle::ProcessHasEnded)?;
                RuleSubject::Running(process, RunningPart::Addresses(ranges))
            }
        })
    }

    /// A segment of shared memory may have another name in the next run, so it goes by its site.
    fn files(&self, path: &str, sites: Vec<String>, min_size: u64) -> RuleSubject {
        let profile = self.analysis.profile;
        match shared_memory_prefix(path) {
            Some(prefix) if !sites.is_empty() => RuleSubject::Mappings {
                kind: MappedKind::Files(format!("{prefix}*")),
                sites,
                min_size,
            },
            _ => RuleSubject::Mappings {
                kind: MappedKind::Files(path.to_owned()),
                sites: Vec::new(),
                min_size: profile.page_size().bytes(),
            },
        }
    }

    /// Tells whether another object is segments of the same sort, and large enough to be taken for
    /// this.
    fn has_rival(&self, index: ObjectIndex, min_size: u64) -> bool {
        let objects = &self.analysis.profile.objects;
        let source = &objects[index].details().source;
        objects.iter().enumerate().any(|(other, object)| {
            other != index
                && object.details().source == *source
                && mean_block_bytes(object) >= min_size
        })
    }

    /// Writes a site with the fewest calls that tell it from every other object's, since those
    /// survive the most rebuilds. `calls` are innermost first, and the outer ones are dropped.
    fn site_text(&self, index: ObjectIndex, calls: &[MachineCall]) -> String {
        let mut texts = Vec::new();
        for call in self.telling_calls(index, calls) {
            texts.push(if call.is_interpreted {
                format!("{}:{}", call.symbol, call.offset)
            } else {
                format!("{}+{:#x}", call.symbol, call.offset)
            });
        }
        texts.join(SEPARATOR)
    }

    fn telling_calls<'c>(&self, index: ObjectIndex, calls: &'c [MachineCall]) -> &'c [MachineCall] {
        let fewest = |calls: &'c [MachineCall], least: usize| {
            let mut prefixes = (least..=calls.len()).map(|length| &calls[..length]);
            prefixes.find(|prefix| !self.matches_another(index, prefix))
        };
        let Some(own_line) = self.python_line(index, calls) else {
            // A wrapper that has one caller today may have more in the next run.
            return fewest(calls, self.count_wrappers(index) + 1).unwrap_or(calls);
        };
        // The script's own lines outlast an upgrade of its packages, whose calls come before them.
        fewest(&calls[own_line..], 1)
            .or_else(|| fewest(calls, own_line + 1))
            .unwrap_or(calls)
    }

    /// Returns the position among `calls` of the line that an object is named for, if it is Python.
    fn python_line(&self, index: ObjectIndex, calls: &[MachineCall]) -> Option<usize> {
        let profile = self.analysis.profile;
        let site = profile.stacks.frame(profile.objects[index].site?);
        calls.iter().position(|call| {
            call.is_interpreted
                && site.file_name() == Some(&call.symbol)
                && site.source.line.map(u64::from) == Some(call.offset)
        })
    }

    /// Tells whether another object has a site with all of these calls. Only the sites that have
    /// the rarest of them are searched, since thousands may share a wrapper.
    fn matches_another(&self, index: ObjectIndex, calls: &[MachineCall]) -> bool {
        let with_each_call = calls.iter().map(|call| &self.sites_by_call[call]);
        let mut others = with_each_call
            .min_by_key(|sites| sites.len())
            .into_iter()
            .flatten();
        others.any(|other| other.object != index && has_in_order(other.calls, calls))
    }

    /// Counts the functions, inlined ones aside, between the allocator and the line that an object
    /// is named for.
    fn count_wrappers(&self, index: ObjectIndex) -> usize {
        let profile = self.analysis.profile;
        let object = &profile.objects[index];
        // `object.site` is the one frame that it is named for. An inlined frame has no code size.
        let frames = profile.stacks.frame_ids(object.stack);
        frames
            .take_while(|&frame| Some(frame) != object.site)
            .filter(|&frame| profile.stacks.frame(frame).source.code_bytes.is_some())
            .count()
    }
}

/// Tells whether a site has some calls in the same order, perhaps with gaps.
fn has_in_order(site: &[MachineCall], calls: &[MachineCall]) -> bool {
    let mut outer_calls = site.iter();
    calls
        .iter()
        .all(|call| outer_calls.any(|other| other == call))
}
