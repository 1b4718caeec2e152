//! Finds objects that lie on the wrong node or tier.
//!
//! There is one finding for each *cause*, which is the function that placed the pages, however many
//! objects it misplaces. Only *steady* accesses count: those after a block has been filled.
//!
//! An access's `user` is the node of its thread, and its `home` is the node of its page. A long run
//! keeps only some samples, each weighted by how many it stands for. Shares go by weight, but
//! whether there are enough samples goes by how many were kept.

use super::access::{LocatedAccess, frequencies_of, kept_places, weight_of, weighted_places};
use super::advice::Advice;
use super::finding::{
    Conclusion, Finding, FindingDetail, FirstTouchers, Misplacement, PlacementOrigin,
};
use super::first_touch::first_touch_lines;
use super::overload::CARRIES_THE_LOAD;
use super::pattern::{Pattern, WORTH_FIXING};
use super::usage::{ObjectUsage, is_tiny};
use super::view::NodeView;
use crate::counting::{ENOUGH_SAMPLES, Frequencies, Proportion, share};
use memprof_profile::{ObjectIndex, Profile};
use memprof_trace::NodeId;
use memprof_trace::topology::NodeKind;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A finding must account for this share of the samples that went to memory.
const NOTICEABLE_SHARE: f64 = 0.01;
/// A node goes unnamed if the busiest one has more than this many times its samples.
const TRIFLING_RATIO: u64 = 10;
/// A thread that first touched this share of the pages is named as the one that placed them.
const MAIN_TOUCHER_SHARE: f64 = 0.9;
/// A line of source with one of these words probably both allocates and fills a container.
const CONTAINER_WORDS: [&str; 4] = ["resize", "vector", "vec!", "assign"];

/// Returns the findings, the one with the most non-local samples first.
pub fn find_misplaced(view: &NodeView, usages: &[ObjectUsage]) -> Vec<Finding> {
    let mut by_cause: BTreeMap<String, Vec<&ObjectUsage>> = BTreeMap::new();
    for usage in usages {
        let is_misplaced = !matches!(usage.pattern, Pattern::Local | Pattern::InsufficientData);
        if is_misplaced && usage.is_worth_placing {
            by_cause
                .entry(cause(view.profile, usage))
                .or_default()
                .push(usage);
        }
    }

    let mut findings = Vec::new();
    for of_one_cause in by_cause.into_values() {
        for (pattern, members) in group_by_pattern(of_one_cause) {
            findings.extend(MisplacedGroup::new(view, pattern, members).finding());
        }
    }
    findings.sort_by_key(|finding| Reverse(finding.evidence.part));
    findings
}

/// Returns the function that first touched an object, or else the one that allocated it.
fn cause(profile: &Profile, usage: &ObjectUsage) -> String {
    let object = &profile.objects[usage.object];
    let samples = usage.all.iter().map(|access| access.sample);
    let touches = first_touch_lines(profile, usage.object, samples);
    match touches.first().copied().or(object.site) {
        Some(frame) => profile.stacks.frame(frame).function(),
        None => object.name.to_string(),
    }
}

/// An object with few samples is easily misread, so it takes the usual pattern of its cause. Only
/// whether it is in a slow tier cannot be misread.
fn group_by_pattern<'a>(
    usages: Vec<&'a ObjectUsage<'a>>,
) -> BTreeMap<Pattern, Vec<&'a ObjectUsage<'a>>> {
    let mut patterns = Frequencies::default();
    for usage in &usages {
        patterns.add(usage.pattern, weight_of(&usage.steady));
    }
    let usual = patterns.most_frequent().unwrap_or_default();

    let mut groups: BTreeMap<Pattern, Vec<&ObjectUsage>> = BTreeMap::new();
    for usage in usages {
        let has_enough_samples = usage.steady.len() as u64 >= ENOUGH_SAMPLES;
        let differs_in_tier = (usage.pattern == Pattern::SlowTier) != (usual == Pattern::SlowTier);
        let pattern = if has_enough_samples || differs_in_tier {
            usage.pattern
        } else {
            usual
        };
        groups.entry(pattern).or_default().push(usage);
    }
    groups
}

/// Returns the nodes in order, without those that have a trifling share.
fn main_nodes(nodes: Frequencies<NodeId>) -> Vec<NodeId> {
    let top_weight = nodes.top_weight();
    let mut main = Vec::new();
    for (node, weight) in nodes.by_value() {
        if weight * TRIFLING_RATIO >= top_weight {
            main.push(node);
        }
    }
    main
}

/// Objects that share a cause and a pattern.
struct MisplacedGroup<'a> {
    view: &'a NodeView<'a>,
    pattern: Pattern,
    /// The one with the most non-local samples comes first.
    objects: Vec<ObjectIndex>,
    /// These are the steady accesses of all the objects.
    accesses: Vec<LocatedAccess<'a>>,
}

impl<'a> MisplacedGroup<'a> {
    fn new(
        view: &'a NodeView<'a>,
        pattern: Pattern,
        mut members: Vec<&ObjectUsage<'a>>,
    ) -> MisplacedGroup<'a> {
        members.sort_by_cached_key(|usage| Reverse(weighted_places(&usage.steady).non_local()));
        let mut objects = Vec::new();
        let mut accesses = Vec::new();
        for usage in members {
            objects.push(usage.object);
            accesses.extend_from_slice(&usage.steady);
        }
        MisplacedGroup {
            view,
            pattern,
            objects,
            accesses,
        }
    }

    /// Returns `None` if the evidence is too thin, or the harm too small.
    fn finding(&self) -> Option<Finding> {
        let profile = self.view.profile;
        let places = weighted_places(&self.accesses);
        let evidence = Proportion {
            part: places.non_local(),
            whole: places.known(),
            observed: kept_places(&self.accesses).known(),
        };
        let samples_in_memory = profile.total.samples - profile.total.places.cached;
        if evidence.observed < ENOUGH_SAMPLES
            || evidence.interval().low < WORTH_FIXING / 2.0
            || share(evidence.part, samples_in_memory) < NOTICEABLE_SHARE
        {
            return None;
        }

        let conclusion = Conclusion {
            detail: FindingDetail::Placement(self.misplacement()),
            objects: self.objects.clone(),
            // The advice depends on the lines of source, which the finding looks up.
            advice: Vec::new(),
            evidence,
        };
        let samples = self.accesses.iter().map(|access| access.sample);
        let mut finding = Finding::new(profile, conclusion, samples.collect());
        finding.advice = self.advice(&finding);
        Some(finding)
    }

    /// Returns the accesses that are not local.
    fn far_accesses(&self) -> impl Iterator<Item = &LocatedAccess<'_>> {
        self.accesses
            .iter()
            .filter(|access| access.locality.is_non_local())
    }

    fn far_users(&self) -> Vec<NodeId> {
        main_nodes(frequencies_of(self.far_accesses(), |access| access.user))
    }

    fn misplacement(&self) -> Misplacement {
        Misplacement {
            pattern: self.pattern,
            users: main_nodes(frequencies_of(&self.accesses, |access| access.user)),
            homes: main_nodes(frequencies_of(&self.accesses, |access| access.home)),
            far_users: self.far_users(),
            far_homes: main_nodes(frequencies_of(self.far_accesses(), |access| access.home)),
            far_memory: self
                .far_accesses()
                .find_map(|access| self.kind_of_home(access)),
            origin: self.origin(),
        }
    }

    fn kind_of_home(&self, access: &LocatedAccess) -> Option<NodeKind> {
        let topology = &self.view.profile.setup_of(access.sample.thread).topology;
        Some(topology.node(access.home?)?.kind)
    }

    fn origin(&self) -> PlacementOrigin {
        let profile = self.view.profile;
        let touchers = frequencies_of(self.far_accesses(), |access| {
            Some(access.sample.first_touch?.thread)
        });

        let most_faults_went_unseen = touchers.total_weight() * 2 < weight_of(self.far_accesses());
        if most_faults_went_unseen {
            let allocators = frequencies_of(self.far_accesses(), |access| {
                profile.instance_of(access.sample).allocating_thread
            });
            return match allocators.most_frequent() {
                Some(allocator) => PlacementOrigin::InferredFromAllocator(allocator),
                None => PlacementOrigin::Unknown,
            };
        }

        // Pages that had no former owner count too, under `None`.
        let former_owners = frequencies_of(self.far_accesses(), |access| {
            Some(access.sample.first_touch?.inherited_from)
        });
        if let Some(Some(former_owner)) = former_owners.most_frequent() {
            return PlacementOrigin::InheritedFrom(former_owner as ObjectIndex);
        }

        let top_share = share(touchers.top_weight(), touchers.total_weight());
        let by = match touchers.most_frequent() {
            Some(thread) if top_share >= MAIN_TOUCHER_SHARE => FirstTouchers::Mainly(thread),
            _ => FirstTouchers::Several(touchers.distinct()),
        };
        PlacementOrigin::FirstTouch {
            by,
            // The faults of the kernel's balancer look like first touches.
            is_certain: profile.runs.iter().all(|run| !run.setup.numa_balancing),
        }
    }

    fn advice(&self, finding: &Finding) -> Vec<Advice> {
        let mut advice = Vec::new();
        let needs_threads_to_stay = matches!(
            self.pattern,
            Pattern::RemoteAfterAllocation | Pattern::Partitioned | Pattern::ConcurrentReadMostly
        );
        if needs_threads_to_stay && self.is_mostly_used_by_unpinned_threads() {
            advice.push(Advice::PinThreadsFirst);
        }

        match self.pattern {
            Pattern::RemoteAfterAllocation => {
                advice.push(Advice::Bind {
                    users: self.far_users(),
                });
                advice.push(Advice::MigrateOnce);
            }
            Pattern::Alternating => {
                advice.push(Advice::PinTurnTakersTogether);
                advice.push(Advice::MigrateEachTurn);
            }
            Pattern::ConcurrentReadMostly => advice.push(Advice::Replicate),
            Pattern::ConcurrentReadWrite => advice.push(self.advice_for_shared_writes()),
            Pattern::Partitioned => advice.push(Advice::ParallelFirstTouch {
                is_filled_when_allocated: is_filled_when_allocated(self.view.profile, finding),
            }),
            Pattern::SlowTier => advice.push(Advice::Promote {
                users: self.far_users(),
            }),
            Pattern::Local | Pattern::InsufficientData => {}
        }
        advice
    }

    fn is_mostly_used_by_unpinned_threads(&self) -> bool {
        let accesses = self.accesses.iter();
        let unpinned = accesses.filter(|access| self.view.is_by_unpinned_thread(access));
        weight_of(unpinned) * 2 > weight_of(&self.accesses)
    }

    fn advice_for_shared_writes(&self) -> Advice {
        if is_tiny(self.view.profile, self.objects[0], &self.accesses) {
            return Advice::PinSharersOfSmallObject;
        }
        // Interleaving only spreads the load, so it cannot help pages that are spread already.
        let homes = frequencies_of(&self.accesses, |access| access.home);
        let top_share = share(homes.top_weight(), homes.total_weight());
        if homes.distinct() == 0 || top_share >= CARRIES_THE_LOAD {
            Advice::Interleave
        } else {
            Advice::PinSharersOfSpreadObject
        }
    }
}

fn is_filled_when_allocated(profile: &Profile, finding: &Finding) -> bool {
    for &line in &finding.first_touched_at {
        let text = profile
            .stacks
            .frame(line)
            .source
            .text
            .as_deref()
            .unwrap_or("");
        let fills_a_container = CONTAINER_WORDS.iter().any(|word| text.contains(word));
        if fills_a_container || finding.allocated_at.contains(&line) {
            return true;
        }
    }
    false
}
