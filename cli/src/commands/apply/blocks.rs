//! Finds the memory of running processes that each rule of a plan is for.
//!
//! Mappings and variables are found from outside. Heap blocks and named ranges are known only to
//! the recording that a process is making, if it was started with the library.

use super::own_recordings::OwnRecordings;
use super::processes::TargetProcess;
use memprof_plan::variable::NamedVariable;
use memprof_plan::{
    ActionKind, CheckedPlan, LocatedRule, MappedKind, PlanAction, RuleSubject, RunningPart,
    file_pattern, site,
};
use memprof_profile::{LiveBlock, MachineCall, ObjectSource, Profile};
use memprof_sampler::{ProcessMapping, code, procfs, smaps, sys};
use memprof_trace::backing::NamedAs;
use memprof_trace::folder::LIFETIMES;
use memprof_trace::sample::file_name;
use memprof_trace::{NodeId, Pid};
use rangemap::RangeSet;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

/// All that one rule for memory has to do.
pub struct RuleWork<'a> {
    pub located: &'a LocatedRule,
    pub blocks: Vec<Block>,
    /// Why it can do nothing in some process, if that is so.
    pub hindrance: Option<Hindrance>,
}

/// One block, mapping or variable of one process.
pub struct Block {
    pub pid: Pid,
    /// The whole pages in it.
    pub pages: Range<u64>,
    /// The parts of those that are mapped and that no earlier rule has taken, each with its
    /// mapping.
    pub pieces: Vec<(Range<u64>, ProcessMapping)>,
    /// The size of its pages if they are reserved huge ones, or else 0.
    pub reserved_page_bytes: u64,
}

/// Why a rule cannot be carried out in a running process.
#[derive(Clone, Copy)]
pub enum Hindrance {
    /// Its action is one that only the library can take, as memory is allocated.
    NeedsRestart,
    /// It names blocks, and the process is making no recording that lists them.
    BlocksUnknown,
    /// The process's cpuset lacks this node.
    OutsideCpuset(NodeId),
}

/// Returns the work of each rule for memory that is for any of the processes, in the plan's order.
pub fn find_work<'a>(plan: &'a CheckedPlan, targets: &[TargetProcess]) -> Vec<RuleWork<'a>> {
    let recordings = OwnRecordings::of(targets);
    let mut finders: Vec<BlockFinder> = targets
        .iter()
        .map(|target| BlockFinder::new(target, &recordings))
        .collect();

    let mut work = Vec::new();
    for located in plan
        .rules
        .iter()
        .filter(|located| located.rule.action != PlanAction::Pin)
    {
        let mut of_rule = RuleWork {
            located,
            blocks: Vec::new(),
            hindrance: None,
        };
        let mut is_for_any = false;
        for finder in finders
            .iter_mut()
            .filter(|finder| finder.target.takes(&located.rule))
        {
            is_for_any = true;
            match finder.take_blocks(located) {
                Ok(blocks) => of_rule.blocks.extend(blocks),
                Err(hindrance) => of_rule.hindrance = Some(hindrance),
            }
        }
        work.extend(is_for_any.then_some(of_rule));
    }
    work
}

struct BlockFinder<'a> {
    target: &'a TargetProcess,
    /// These are in order of address.
    mappings: Vec<ProcessMapping>,
    recordings: &'a OwnRecordings,
    taken: RangeSet<u64>,
    /// The page size of each mapping of reserved huge pages, by its start. It is slow to read.
    reserved_page_sizes: OnceCell<BTreeMap<u64, u64>>,
}

impl<'a> BlockFinder<'a> {
    fn new(target: &'a TargetProcess, recordings: &'a OwnRecordings) -> BlockFinder<'a> {
        let mut mappings = procfs::mappings(target.pid);
        mappings.retain(|mapping| !mapping.is_guard && file_name(&mapping.name) != LIFETIMES);
        BlockFinder {
            target,
            mappings,
            recordings,
            taken: RangeSet::new(),
            reserved_page_sizes: OnceCell::new(),
        }
    }

    fn take_blocks(&mut self, located: &LocatedRule) -> Result<Vec<Block>, Hindrance> {
        let rule = &located.rule;
        if rule.action.kind() != ActionKind::Placement {
            return Err(Hindrance::NeedsRestart);
        }

        // A rule that cannot be carried out still keeps its memory from the later ones.
        let blocks = self.extents_of(&rule.subject).map(|extents| {
            // A named range overrides the rule of the block that it lies in, as in the library.
            let overrides = matches!(rule.subject, RuleSubject::NamedRange(_));
            let extents = extents.into_iter();
            extents.map(|extent| self.take(extent, overrides)).collect()
        });
        if rule.action == PlanAction::Local {
            return Err(Hindrance::NeedsRestart);
        }
        if let Some(&node) = rule
            .nodes
            .iter()
            .find(|&&node| !self.target.surroundings.allows(node))
        {
            return Err(Hindrance::OutsideCpuset(node));
        }
        blocks
    }

    fn take(&mut self, extent: Range<u64>, overrides: bool) -> Block {
        let page_bytes = sys::page_size().bytes();
        let start = extent.start.div_ceil(page_bytes).saturating_mul(page_bytes);
        let pages = start..(extent.end / page_bytes * page_bytes).max(start);

        let mut pieces = Vec::new();
        let first = self
            .mappings
            .partition_point(|mapping| mapping.range.end <= pages.start);
        for mapping in self.mappings[first..]
            .iter()
            .take_while(|mapping| mapping.range.start < pages.end)
        {
            let overlap = pages.start.max(mapping.range.start)..pages.end.min(mapping.range.end);
            if overrides {
                pieces.push((overlap, mapping.clone()));
            } else {
                pieces.extend(self.taken.gaps(&overlap).map(|gap| (gap, mapping.clone())));
            }
        }
        if !pages.is_empty() {
            self.taken.insert(pages.clone());
        }
        Block {
            pid: self.target.pid,
            pages,
            reserved_page_bytes: pieces
                .first()
                .and_then(|(_, mapping)| self.reserved_page_bytes(mapping))
                .unwrap_or(0),
            pieces,
        }
    }

    fn reserved_page_bytes(&self, mapping: &ProcessMapping) -> Option<u64> {
        let huge_bytes = sys::page_size().huge_page_bytes();
        let may_be_reserved = mapping.inode != 0
            && mapping.range.start.is_multiple_of(huge_bytes)
            && mapping.range.end.is_multiple_of(huge_bytes);
        if !may_be_reserved {
            return None;
        }
        let sizes = self
            .reserved_page_sizes
            .get_or_init(|| smaps::reserved_page_sizes(self.target.pid));
        sizes.get(&mapping.range.start).copied()
    }

    fn extents_of(&self, subject: &RuleSubject) -> Result<Vec<Range<u64>>, Hindrance> {
        match subject {
            RuleSubject::Running(_, RunningPart::Addresses(ranges)) => Ok(ranges.clone()),
            RuleSubject::Running(_, RunningPart::AllMemory) => Ok(self
                .mappings
                .iter()
                .map(|mapping| mapping.range.clone())
                .collect()),
            RuleSubject::Variable(symbol) => Ok(self.variables(symbol)),
            RuleSubject::Mappings {
                kind,
                sites,
                min_size,
            } => {
                let mut extents = self.mappings_of(kind);
                extents.retain(|extent| extent.end - extent.start >= *min_size);
                if !sites.is_empty() {
                    let from_sites = self.blocks_from(sites, *min_size)?;
                    extents.retain(|extent| {
                        from_sites.iter().any(|block| block.contains(&extent.start))
                    });
                }
                Ok(extents)
            }
            RuleSubject::Sites { sites, min_size } => {
                let mut extents = self.blocks_from(sites, *min_size)?;
                let files = self.mappings_of(&MappedKind::Files("*".into()));
                extents.retain(|extent| !files.iter().any(|file| file.contains(&extent.start)));
                Ok(extents)
            }
            RuleSubject::NamedRange(name) => {
                let wanted = Some(ObjectSource::NamedRange(name.clone()));
                self.live_blocks(|profile, block| {
                    profile.objects[block.object].details().source == wanted
                })
            }
            RuleSubject::Threads(_) | RuleSubject::Running(_, RunningPart::Threads(_)) => {
                Ok(Vec::new())
            }
        }
    }

    fn variables(&self, name: &str) -> Vec<Range<u64>> {
        let Some(named) = NamedVariable::parse(name) else {
            return Vec::new();
        };
        let symbol = named.symbol;
        let mut extents = Vec::new();
        for loaded in code::modules(self.target.pid) {
            for variable in memprof_symbols::find_variables(&loaded.module, self.target.pid, symbol)
            {
                let start = loaded.bias.wrapping_add(variable.start);
                extents.push(named.within(start..start.saturating_add(variable.size)));
            }
        }
        extents
    }

    /// A policy or a change of protection cuts a mapping into several, which are joined again here.
    fn mappings_of(&self, kind: &MappedKind) -> Vec<Range<u64>> {
        let is_wanted = |mapping: &&ProcessMapping| match (kind, NamedAs::of(&mapping.name)) {
            (MappedKind::Files(pattern), NamedAs::File) => {
                file_pattern::matches(pattern, mapping.name.as_bytes())
            }
            (MappedKind::SharedAnonymous, NamedAs::Anonymous) => mapping.backing().is_some(),
            (MappedKind::SystemV, NamedAs::SystemV) => true,
            _ => false,
        };
        let wanted: Vec<&ProcessMapping> = self.mappings.iter().filter(is_wanted).collect();
        let wholes = wanted.chunk_by(|left, right| {
            left.range.end == right.range.start && left.inode == right.inode
        });
        wholes
            .map(|parts| parts[0].range.start..parts[parts.len() - 1].range.end)
            .collect()
    }

    fn blocks_from(&self, sites: &[String], min_size: u64) -> Result<Vec<Range<u64>>, Hindrance> {
        self.live_blocks(|profile, block| {
            let details = profile.objects[block.object].details();
            let is_from_a_site =
                |calls: &Vec<MachineCall>| sites.iter().any(|site| is_on_stack(site, calls));
            block.range.end - block.range.start >= min_size
                && !matches!(details.source, Some(ObjectSource::NamedRange(_)))
                && details.machine_sites.iter().any(is_from_a_site)
        })
    }

    /// Returns the process's blocks that are wanted, the oldest first.
    fn live_blocks(
        &self,
        is_wanted: impl Fn(&Profile, &LiveBlock) -> bool,
    ) -> Result<Vec<Range<u64>>, Hindrance> {
        let pid = self.target.pid;
        let profile = self.recordings.profile_of(pid);
        let profile = profile.ok_or(Hindrance::BlocksUnknown)?;
        if !profile
            .processes
            .iter()
            .any(|process| process.pid == pid && process.lives_on)
        {
            return Err(Hindrance::BlocksUnknown);
        }

        let blocks = profile.live_blocks.iter();
        let own = blocks.filter(|block| profile.processes[block.process.index()].pid == pid);
        Ok(own
            .filter(|block| is_wanted(profile, block))
            .map(|block| block.range.clone())
            .collect())
    }
}

/// Tells whether a stack has all of a site's calls in their order, perhaps with others between.
fn is_on_stack(site_text: &str, stack: &[MachineCall]) -> bool {
    let mut outer_calls = stack.iter();
    site::calls(site_text).flatten().all(|wanted| {
        outer_calls.any(|call| {
            call.symbol == wanted.symbol
                && call.is_interpreted == wanted.is_interpreted
                && wanted.offset.is_none_or(|offset| offset == call.offset)
        })
    })
}
