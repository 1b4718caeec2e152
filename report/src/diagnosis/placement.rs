//! Findings about where objects lie: one for each cause, however many objects it misplaces.

use super::finding::{Evidence, Finding, Topic, common_function, subject};
use super::pattern::WORTH_FIXING;
use super::{Access, Case, ENOUGH_SAMPLES, Pattern, View, cache, first_touch_lines};
use crate::tally::{Places, by_frequency, by_weight, is_non_local, most_frequent};
use crate::units::{self, share};
use memprof_profile::{ObjectIndex, ObjectKind, Profile};
use memprof_trace::{NodeId, PAGE_SIZE};
use std::collections::BTreeMap;

/// A finding must account for this share of the samples that went to memory.
const NOTICEABLE: f64 = 0.01;
/// A tiny object matters only if nodes fight over it in this share of all samples.
const HOT: f64 = 0.1;
/// One node that serves this share of the accesses carries the load.
const CARRIES_THE_LOAD: f64 = 0.75;
/// A hot object no larger than this stays in a core's own cache whatever else streams past.
const TINY_BYTES: u64 = 64 << 10;

fn is_tiny(profile: &Profile, object: ObjectIndex, accesses: &[Access]) -> bool {
    let object = &profile.objects[object];
    if object.kind == ObjectKind::Stack {
        return by_frequency(accesses.iter().map(|access| access.sample.address.page())).len()
            as u64
            * PAGE_SIZE
            <= TINY_BYTES;
    }
    let instances = by_frequency(accesses.iter().map(|access| access.sample.instance));
    let bytes = instances
        .iter()
        .map(|&(instance, _)| profile.instances[instance as usize].size)
        .fold(0, u64::saturating_add);
    bytes.max(object.allocated.map_or(0, |allocated| allocated.peak_bytes)) <= TINY_BYTES
}

fn is_worth_placing(profile: &Profile, case: &Case) -> bool {
    let is_fought_over = cache::is_written_across_nodes(&case.steady)
        && share(case.steady.len() as u64, profile.samples.len() as u64) >= HOT;
    let is_timed = case
        .steady
        .iter()
        .all(|access| access.sample.hardware().is_none());
    let is_harmless = is_timed && !is_fought_over && is_tiny(profile, case.object, &case.steady);
    !(case.cache_resident
        || is_harmless
        || matches!(
            profile.objects[case.object].kind,
            ObjectKind::Allocator | ObjectKind::Binary
        ))
}

/// The function that placed an object: the one that first touched it, or else the one that allocated it.
fn cause(profile: &Profile, case: &Case) -> String {
    let object = &profile.objects[case.object];
    let frame = first_touch_lines(
        profile,
        case.object,
        case.all.iter().map(|access| access.sample),
    )
    .first()
    .copied()
    .or(object.site);
    frame.map_or_else(
        || object.name.to_string(),
        |frame| profile.stacks.frame(frame).function(),
    )
}

pub fn find(profile: &Profile, view: &View, cases: &[Case]) -> Vec<Finding> {
    let mut by_cause: BTreeMap<String, Vec<&Case>> = BTreeMap::new();
    for case in cases.iter().filter(|case| {
        !matches!(case.pattern, Pattern::Local | Pattern::InsufficientData)
            && is_worth_placing(profile, case)
    }) {
        by_cause.entry(cause(profile, case)).or_default().push(case);
    }
    let mut findings = Vec::new();
    for cases in by_cause.into_values() {
        // An object with few samples is easily misread, so it goes with the others of its cause.
        let usual = by_weight(
            cases
                .iter()
                .map(|case| (case.pattern, case.steady.len() as u64)),
        )[0]
        .0;
        let mut by_pattern: BTreeMap<Pattern, Vec<&Case>> = BTreeMap::new();
        for case in cases {
            let is_sure = case.steady.len() as u64 >= ENOUGH_SAMPLES
                || (case.pattern == Pattern::SlowTier) != (usual == Pattern::SlowTier);
            by_pattern
                .entry(if is_sure { case.pattern } else { usual })
                .or_default()
                .push(case);
        }
        findings.extend(
            by_pattern
                .into_iter()
                .filter_map(|(pattern, cases)| of_group(profile, view, pattern, cases)),
        );
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.evidence.part));
    findings
}

fn of_group(
    profile: &Profile,
    view: &View,
    pattern: Pattern,
    mut cases: Vec<&Case>,
) -> Option<Finding> {
    cases.sort_by_cached_key(|case| std::cmp::Reverse(case.steady_places().non_local()));
    let accesses: Vec<Access> = cases
        .iter()
        .flat_map(|case| &case.steady)
        .copied()
        .collect();
    let places: Places = accesses
        .iter()
        .map(|access| (access.locality, access.sample.weight))
        .collect();
    let meaning = match (view.assumption.is_some(), pattern) {
        (true, _) => "samples after set-up are predicted to be remote",
        (false, Pattern::SlowTier) => "samples after set-up were in a slow tier or remote",
        (false, _) => "samples after set-up were not local",
    };
    let evidence = Evidence {
        meaning,
        part: places.non_local(),
        samples: places.known(),
    };
    if places.known() < ENOUGH_SAMPLES
        || evidence.interval()[0] < WORTH_FIXING / 2.0
        || share(evidence.part, view.in_memory) < NOTICEABLE
    {
        return None;
    }
    let objects = cases.iter().map(|case| case.object).collect();
    let mut finding = Finding::new(
        profile,
        Topic::Placement(pattern),
        objects,
        evidence,
        accesses.iter().map(|access| access.sample),
    );
    let group = Group {
        profile,
        view,
        accesses,
    };
    finding.text = group.describe(pattern, &finding) + &group.origin_of_placement(&finding);
    group.advise(pattern, &mut finding);
    Some(finding)
}

/// The steady accesses to objects that share a cause and a pattern.
struct Group<'a> {
    profile: &'a Profile,
    view: &'a View<'a>,
    accesses: Vec<Access<'a>>,
}

/// `node 1` or `nodes 0 and 1`, leaving out those with a trifling share.
fn name_nodes(nodes: impl Iterator<Item = NodeId>) -> String {
    let counts = by_frequency(nodes);
    let mut main: Vec<NodeId> = counts
        .iter()
        .filter(|(_, count)| count * 10 >= counts[0].1)
        .map(|(node, _)| *node)
        .collect();
    main.sort();
    let names: Vec<String> = main.iter().map(NodeId::to_string).collect();
    if names.is_empty() {
        "another node".into()
    } else {
        format!(
            "{} {}",
            if names.len() == 1 { "node" } else { "nodes" },
            units::listed(&names, 8)
        )
    }
}

impl Group<'_> {
    fn misplaced(&self) -> impl Iterator<Item = &Access<'_>> {
        self.accesses
            .iter()
            .filter(|access| is_non_local(access.locality))
    }

    fn one_node_carries_the_load(&self) -> bool {
        let homes = by_frequency(self.accesses.iter().filter_map(|access| access.home));
        homes.first().is_none_or(|(_, count)| {
            share(*count, homes.iter().map(|(_, count)| count).sum()) >= CARRIES_THE_LOAD
        })
    }

    fn describe(&self, pattern: Pattern, finding: &Finding) -> String {
        let (subject, is_plural) = subject(self.profile, &finding.objects);
        let (is, lies, it) = match (self.view.assumption.is_some(), is_plural) {
            (true, false) => ("would be", "would lie", "it"),
            (true, true) => ("would be", "would lie", "they"),
            (false, false) => ("is", "lies", "it"),
            (false, true) => ("are", "lie", "they"),
        };
        let (users, homes) = (
            name_nodes(self.accesses.iter().filter_map(|access| access.node)),
            name_nodes(self.accesses.iter().filter_map(|access| access.home)),
        );
        let (far_users, far_homes) = (
            name_nodes(self.misplaced().filter_map(|access| access.node)),
            name_nodes(self.misplaced().filter_map(|access| access.home)),
        );
        match pattern {
            Pattern::RemoteAfterAllocation => {
                format!("{subject} {lies} on {far_homes} but {is} used from {far_users}.")
            }
            Pattern::Alternating => {
                format!("{subject} {is} used by {users} in turn, and {lies} on {homes}.")
            }
            Pattern::ConcurrentReadMostly => format!(
                "{subject} {is} read by {users} at once and hardly written after set-up, and {lies} on {homes}."
            ),
            Pattern::ConcurrentReadWrite => format!(
                "{subject} {is} read and written by {users} at once, with no part that one of them owns, and {lies} on {homes}."
            ),
            Pattern::Partitioned => format!(
                "{subject} {is} split among threads on {users}, each working on its own part, but {it} {lies} on {homes}."
            ),
            _ => {
                let kind = self.misplaced().find_map(|access| {
                    self.profile
                        .setup_of(access.sample.thread)
                        .topology
                        .node(access.home?)
                });
                format!(
                    "{subject} {is} hot, but {lies} in slow memory on {far_homes} ({}).",
                    kind.map_or("by the hardware's report", |node| node.kind.name())
                )
            }
        }
    }

    fn origin_of_placement(&self, finding: &Finding) -> String {
        let touches: Vec<_> = self
            .misplaced()
            .filter_map(|access| access.sample.first_touch)
            .collect();
        if touches.len() * 2 < self.misplaced().count() {
            let allocator = most_frequent(
                self.misplaced()
                    .filter_map(|access| self.profile.instance_of(access.sample).allocator),
            );
            let guess = |id: memprof_trace::ThreadId| {
                format!(
                    " No page fault was seen for these pages, so the first touch is inferred: thread {} allocated them.",
                    self.profile.threads[id.index()].tid
                )
            };
            return allocator.map(guess).unwrap_or_default();
        }
        if let Some(Some(former)) = most_frequent(touches.iter().map(|touch| touch.inherited_from))
        {
            return format!(
                " The pages were recycled by the allocator, with placement inherited from {}.",
                self.profile.objects[former as usize].name
            );
        }
        let touchers = by_frequency(touches.iter().map(|touch| touch.thread));
        let by = match &touchers[..] {
            [(thread, count), ..] if count * 10 >= touches.len() as u64 * 9 => {
                format!("Thread {}", self.profile.threads[thread.index()].tid)
            }
            _ => units::counted(touchers.len(), "thread"),
        };
        let lines: Vec<String> = match common_function(
            self.profile,
            finding.first_touched_at.iter().copied().map(Some),
        ) {
            Some(function) => vec![format!(
                "{} lines of {function}",
                finding.first_touched_at.len()
            )],
            None => finding
                .first_touched_at
                .iter()
                .map(|&frame| self.profile.stacks.frame(frame).label())
                .collect(),
        };
        // A balancing fault cannot be told from a first touch.
        let is_sure = !self.profile.runs.iter().any(|run| run.setup.numa_balancing);
        let (touched, at) = (
            if is_sure {
                "touched"
            } else {
                "probably touched"
            },
            if lines.is_empty() { "" } else { ", at " },
        );
        format!(
            " {by} {touched} the pages first{at}{}.",
            units::listed(&lines, 3)
        )
    }

    fn advise(&self, pattern: Pattern, finding: &mut Finding) {
        let (users, code) = (
            name_nodes(self.misplaced().filter_map(|access| access.node)),
            &self.profile.stacks,
        );
        let unpinned = self
            .accesses
            .iter()
            .filter(|access| self.view.unpinned.contains(&access.sample.thread))
            .count();
        if unpinned * 2 > self.accesses.len()
            && matches!(
                pattern,
                Pattern::RemoteAfterAllocation
                    | Pattern::Partitioned
                    | Pattern::ConcurrentReadMostly
            )
        {
            finding.advise("pin-threads", "Pin the threads first (OMP_PROC_BIND=true, pthread_setaffinity_np or numactl --cpunodebind): they may run on any node, and what follows holds only while they stay put.");
        }
        match pattern {
            Pattern::RemoteAfterAllocation => {
                finding.advise("bind", format!("Allocate the memory where it is used ({users}): have the thread that uses it allocate and fill it, or use numa_alloc_onnode or mbind."));
                finding.advise("migrate", "Or move the pages once, with mbind and MPOL_MF_MOVE, when that thread takes over.");
            }
            Pattern::Alternating => {
                finding.advise("pin-threads", "Pin the threads that take turns to the same node.");
                finding.advise("migrate", "Or, if each turn is long, move the pages to the next node as its turn begins.");
            }
            Pattern::ConcurrentReadMostly => finding.advise("replicate", "After set-up, give each node its own copy, and have each thread read the copy on its node."),
            Pattern::ConcurrentReadWrite if is_tiny(self.profile, finding.objects[0], &self.accesses) => {
                finding.advise("pin-threads", "It is too small to spread out, so run the threads that share it on one node.");
            }
            Pattern::ConcurrentReadWrite if self.one_node_carries_the_load() => {
                finding.advise("interleave", "Interleave the pages over the nodes (numa_alloc_interleaved, or mbind with MPOL_INTERLEAVE). The remote share will stay, but one node will no longer serve everything.");
            }
            Pattern::ConcurrentReadWrite => finding.advise("pin-threads", "The pages are already spread out, so only running these threads on one node, if they fit, would make them local."),
            Pattern::Partitioned => {
                let is_container = |&frame| ["resize", "vector", "vec!", "assign"].iter().any(|word| code.frame(frame).source.text.as_ref().is_some_and(|text| text.contains(word)));
                let fills_itself = finding.first_touched_at.iter().any(|frame| is_container(frame) || finding.allocated_at.contains(frame));
                let how = if fills_itself { " The line that allocates also fills, so adding a parallel loop after it would not help: allocate without initialising." } else { "" };
                finding.advise("parallel-first-touch", format!("Have each thread be the first to write its own part, with the same split as the work.{how}"));
            }
            _ => finding.advise("promote", format!("Keep it in the DRAM of {users}: bind it there with mbind, or make room by moving colder objects to the slow tier.")),
        }
    }
}

/// Several nodes are at work, and one node's memory serves nearly all of it.
pub fn overloaded_node(
    profile: &Profile,
    view: &View,
    cases: &[Case],
    is_explained: bool,
) -> Option<Finding> {
    let cases: Vec<&Case> = cases
        .iter()
        .filter(|case| is_worth_placing(profile, case))
        .collect();
    let in_memory = || {
        cases
            .iter()
            .flat_map(|case| &case.steady)
            .filter(|access| access.locality != memprof_trace::topology::Locality::Cached)
    };
    let (homes, users) = (
        by_frequency(in_memory().filter_map(|access| access.home)),
        by_frequency(in_memory().filter_map(|access| access.node)),
    );
    let ((node, part), samples) = (*homes.first()?, homes.iter().map(|(_, count)| count).sum());
    let meaning = if view.assumption.is_some() {
        "samples are predicted to go to that node"
    } else {
        "samples went to that node"
    };
    let (evidence, own) = (
        Evidence {
            meaning,
            part,
            samples,
        },
        users.iter().find(|(user, _)| *user == node)?.1,
    );
    let is_shared = share(own, samples) <= CARRIES_THE_LOAD
        && share(own, samples) >= 1.0 - CARRIES_THE_LOAD
        || users.len() > 2;
    if samples < 3 * ENOUGH_SAMPLES
        || evidence.interval()[0] < CARRIES_THE_LOAD
        || evidence.share() - share(own, samples) < 0.2
        || !is_shared
    {
        return None;
    }
    let mut finding = Finding::new(
        profile,
        Topic::OverloadedNode,
        Vec::new(),
        evidence,
        in_memory().map(|access| access.sample),
    );
    let serves = if view.assumption.is_some() {
        "would serve"
    } else {
        "serves"
    };
    finding.text = format!(
        "Node {node}'s memory {serves} nearly every access, while its threads make {} of them.",
        units::percent(share(own, samples))
    );
    if is_explained {
        finding.text += " This follows from the findings above.";
    } else {
        finding.advise(
            "interleave",
            "No one object is to blame, so spread them all: run under `numactl --interleave=all`.",
        );
    }
    Some(finding)
}
