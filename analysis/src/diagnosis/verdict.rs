//! Runs every finder, and gathers the results into a diagnosis with a verdict on each object.
//!
//! A *predicted* diagnosis imagines the run on more nodes. A *thinned* profile kept only some of a
//! long run's samples, each weighted by how many it stands for. `Places` counts samples as local,
//! remote, tiered, cached or unknown, and its `known()` sums the first three.

use super::advice::Advice;
use super::cache_lines::ContendedLine;
use super::finding::{Finding, Topic};
use super::forecast::Forecast;
use super::gain::RunTime;
use super::grouping::{Group, Shortage, find_shortage, group_objects};
use super::overload::{OtherFindings, find_overloaded_node};
use super::pattern::Pattern;
use super::promise::notable_phases;
use super::remedy::{Proposal, all_accesses, propose};
use super::sparse_use::find_sparse_use;
use super::usage::ObjectUsage;
use super::{cold, placement, reallocation, sharing};
use crate::counting::{ENOUGH_SAMPLES, Proportion};
use crate::traffic::{Access, Assumption, Flow, NodeView, kept_places, weighted_places};
use crate::what_if::{Seats, WhatIf};
use memprof_profile::{ObjectIndex, ObjectKind, Places};
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// With fewer samples than this, a run is not called well placed.
pub(super) const ENOUGH_FOR_A_RUN: u64 = 3 * ENOUGH_SAMPLES;

/// What is wrong with a run's use of memory, as measured or as predicted.
pub struct Diagnosis {
    /// What the prediction assumes. It is `None` for the measured diagnosis.
    pub assumption: Option<Assumption>,
    /// How many nodes have memory.
    pub nodes: usize,
    /// Where all the samples went. This is exact, unless it is predicted from a thinned profile.
    pub places: Places,
    /// The findings, the most important first.
    pub findings: Vec<Finding>,
    /// The objects that may be misplaced, if they have too few samples to tell and might matter.
    pub shortage: Option<Shortage>,
    /// The cache lines that threads fight over, the busiest first. A prediction has none.
    pub contended_lines: Vec<ContendedLine>,
    /// Where the traffic goes, and where it would go after the advice.
    pub forecast: Forecast,
    /// The seats and fixes that the advice amounts to.
    pub(crate) proposal: Proposal,
    verdicts: BTreeMap<ObjectIndex, Verdict>,
    /// Many accesses are not local, and their samples do not say which CPU made them.
    lacks_cpus: bool,
}

/// What a diagnosis says of one object.
#[derive(Clone, Default)]
pub struct Verdict {
    /// How it is used.
    pub pattern: Pattern,
    /// Where its samples went, set-up included. This is exact, unless it is predicted from a
    /// thinned profile.
    pub places: Places,
    /// It lives in a cache.
    pub cache_resident: bool,
    /// Threads fight over its cache lines for different bytes.
    pub false_sharing: bool,
    /// The modelled cost of its distance from its users, in local accesses.
    pub(crate) excess: f64,
    /// The part of `places` that threads' use of their own stacks accounts for.
    own_stack_places: Places,
    /// How many samples were really looked at to arrive at `places.known()`.
    observed: u64,
    /// The positions in [`Diagnosis::findings`] of those that are about it.
    findings: Vec<usize>,
}

/// Why a diagnosis has no findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhyNoFindings {
    /// The nodes of most sampled pages are not known.
    PageNodesUnknown,
    /// There are too few samples to judge.
    TooFewSamples {
        /// A run that is this many times as long should be enough, unless there are none at all.
        times_longer: Option<u64>,
    },
    /// Some objects are not local, but too few samples say which CPU they came from.
    CpusUnknown,
    /// The machine has one node, so every access was local.
    OneNode,
    /// No object is reached from the wrong node or tier often enough to matter.
    WellPlaced,
}

impl Diagnosis {
    /// Diagnoses the run as it happened. Cold objects are left for [`Self::add_cold_objects`].
    pub(crate) fn measured(view: &NodeView) -> Diagnosis {
        let profile = view.profile;
        let time = RunTime::new(view);
        let mut diagnosis = Diagnosis::of_placement(view, &time, |_, _| true);
        let contended = sharing::find_contended_lines(profile, &time);
        // Packing the fields that threads write would only bring more of them into one line.
        let sparse = find_sparse_use(view, |object| {
            let mut parts = contended.lines.iter().flat_map(|line| &line.parts);
            diagnosis.verdict(object).cache_resident || parts.any(|part| part.object == object)
        });
        diagnosis.contended_lines = contended.lines;
        diagnosis.add_findings(view, contended.findings.into_iter().chain(sparse));
        diagnosis.add_findings(view, reallocation::find_reallocated(view));

        // What was measured has exact totals, which replace the sums over kept samples. In
        // `places_for_cost`, high-bandwidth memory counts as local or remote, and not as a slow
        // tier.
        diagnosis.places = profile.total.places_for_cost;
        for (&index, verdict) in &mut diagnosis.verdicts {
            let object = &profile.objects[index];
            verdict.places = object.tally().places_for_cost;
            verdict.own_stack_places = object.details().own_stack_places;
            verdict.observed = profile.weights.evidence_of(verdict.places.known());
        }
        diagnosis.forecast = Forecast::new(view, &diagnosis);
        diagnosis
    }

    /// Diagnoses the run on imagined nodes. It says nothing of an object that would contradict what
    /// was measured.
    pub(crate) fn predicted(view: &NodeView, measured: &Diagnosis) -> Diagnosis {
        let agrees = |object, pattern| {
            measured
                .findings_about(object)
                .all(|finding| match finding.topic() {
                    Topic::Placement(found) => found == pattern,
                    // A few contended lines do not speak for a large object.
                    Topic::FalseSharing | Topic::TrueSharing => {
                        !is_mostly_contended(view, object, finding)
                    }
                    _ => true,
                })
        };
        let mut diagnosis = Diagnosis::of_placement(view, &RunTime::new(view), agrees);
        diagnosis.forecast = Forecast::new(view, &diagnosis);
        diagnosis
    }

    /// Adds the finding about objects that are hardly used, and that have no other advice.
    pub(crate) fn add_cold_objects(&mut self, view: &NodeView, predicted: Option<&Diagnosis>) {
        let has_findings =
            |diagnosis: &Diagnosis, object| diagnosis.findings_about(object).next().is_some();
        let is_spoken_for = |object| {
            has_findings(self, object)
                || predicted.is_some_and(|predicted| has_findings(predicted, object))
        };
        self.add_findings(view, cold::find_cold(view, is_spoken_for));
    }

    /// Tells whether this is a prediction.
    pub fn is_predicted(&self) -> bool {
        self.assumption.is_some()
    }

    /// Returns where the samples went, as far as placement can change that. Those of objects that
    /// are reasoned to live in a cache, and threads' use of their own stacks, count as cached.
    pub fn headline_places(&self) -> Places {
        let mut places = Places::default();
        for verdict in self.verdicts.values() {
            places.merge(verdict.headline_places());
        }
        places
    }

    /// Returns the share of [`Self::headline_places`] with a known node that was not local.
    pub fn headline(&self) -> Proportion {
        let observed = self.verdicts.values().map(|verdict| {
            let counted_share =
                verdict.headline_places().known() as f64 / verdict.places.known().max(1) as f64;
            (verdict.observed as f64 * counted_share).round() as u64
        });
        non_local_proportion(self.headline_places(), observed.sum())
    }

    /// Returns the verdict on any object, sampled or not.
    pub fn verdict(&self, object: ObjectIndex) -> &Verdict {
        static UNSAMPLED: LazyLock<Verdict> = LazyLock::new(Verdict::default);
        self.verdicts.get(&object).unwrap_or(&UNSAMPLED)
    }

    /// Returns the findings that are about one object.
    pub fn findings_about(&self, object: ObjectIndex) -> impl Iterator<Item = &Finding> {
        let positions = self.verdict(object).findings.iter();
        positions.map(|&position| &self.findings[position])
    }

    /// Returns the advice of all the findings that are about one object.
    pub fn advice_for(&self, object: ObjectIndex) -> impl Iterator<Item = &Advice> {
        self.findings_about(object)
            .flat_map(|finding| &finding.advice)
    }

    /// Tells whether any object is only reasoned to live in a cache.
    pub fn assumes_any_cached(&self) -> bool {
        self.verdicts.values().any(Verdict::is_assumed_cached)
    }

    /// Returns what an absence of findings means.
    pub fn why_no_findings(&self) -> WhyNoFindings {
        let located = self.places.known() + self.places.cached;
        if self.places.unknown > located {
            WhyNoFindings::PageNodesUnknown
        } else if self.lacks_cpus {
            WhyNoFindings::CpusUnknown
        } else if located < ENOUGH_FOR_A_RUN || self.shortage.is_some() {
            let for_the_run = (located > 0).then(|| ENOUGH_FOR_A_RUN.div_ceil(located).max(2));
            let for_the_objects = self.shortage.as_ref().map(|shortage| shortage.times_longer);
            WhyNoFindings::TooFewSamples {
                times_longer: for_the_run.max(for_the_objects),
            }
        } else if self.nodes == 1 {
            WhyNoFindings::OneNode
        } else {
            WhyNoFindings::WellPlaced
        }
    }

    /// Makes the part of a diagnosis that depends on which nodes the threads and pages are on. An
    /// object gets a finding only if `may_have` allows it that pattern.
    fn of_placement(
        view: &NodeView,
        time: &RunTime,
        may_have: impl Fn(ObjectIndex, Pattern) -> bool,
    ) -> Diagnosis {
        let mut what_if = WhatIf {
            view,
            seats: Seats::choose(view),
        };
        let usages: Vec<ObjectUsage> = view
            .by_object()
            .map(|all| ObjectUsage::new(&what_if, all))
            .collect();
        let mut groups = group_objects(&what_if, &usages);
        for group in &mut groups {
            group.withdraw(|object, pattern| !may_have(object, pattern));
        }
        let proposal = propose(&mut what_if, &mut groups, time);
        let misplaced = placement::find_misplaced(&what_if, time, &groups, &proposal);

        let without_cpu = view.accesses.iter().filter(|access| access.user.is_none());
        let lacks_cpus = kept_places(without_cpu).remote >= ENOUGH_SAMPLES;
        let shortage = find_shortage(&what_if, &groups).filter(|_| !lacks_cpus);
        let others = match (&misplaced[..], &shortage) {
            ([_, ..], _) => OtherFindings::Misplaced,
            ([], Some(_)) => OtherFindings::Undecided,
            ([], None) => OtherFindings::None,
        };
        let overloaded = find_overloaded_node(&what_if, time, &usages, others);

        let mut diagnosis = Diagnosis {
            assumption: view.assumption.clone(),
            nodes: view.nodes,
            places: weighted_places(&view.accesses),
            findings: Vec::new(),
            contended_lines: Vec::new(),
            shortage,
            forecast: Forecast::default(),
            proposal,
            verdicts: verdicts(view, &usages, &groups),
            lacks_cpus,
        };
        diagnosis.add_findings(view, misplaced.into_iter().chain(overloaded));
        diagnosis
    }

    /// Adds findings, and puts all of them in order again.
    fn add_findings(&mut self, view: &NodeView, findings: impl IntoIterator<Item = Finding>) {
        for mut finding in findings {
            if finding.phases.is_empty() {
                let accesses: Vec<&Access> = all_accesses(view, &finding.objects).collect();
                finding.phases = notable_phases(view.profile, &accesses);
            }
            self.findings.push(finding);
        }
        // The sort is stable, so an overloaded node stays behind the findings that explain it.
        self.findings
            .sort_by(|left, right| right.importance().total_cmp(&left.importance()));

        for verdict in self.verdicts.values_mut() {
            verdict.findings.clear();
        }
        for (position, finding) in self.findings.iter().enumerate() {
            for &object in &finding.objects {
                self.verdicts
                    .entry(object)
                    .or_default()
                    .note(position, finding.topic());
            }
        }
    }
}

fn is_mostly_contended(view: &NodeView, object: ObjectIndex, sharing: &Finding) -> bool {
    let profile = view.profile;
    let on_the_lines = sharing.evidence.share() * profile.total.samples as f64;
    2.0 * on_the_lines >= profile.objects[object].tally().samples as f64
}

fn verdicts(
    view: &NodeView,
    usages: &[ObjectUsage],
    groups: &[Group],
) -> BTreeMap<ObjectIndex, Verdict> {
    let mut groups_by_object = BTreeMap::new();
    for group in groups {
        groups_by_object.extend(group.objects.iter().map(|&object| (object, group)));
    }

    let mut verdicts = BTreeMap::new();
    for usage in usages {
        let steady = kept_places(usage.all.iter().filter(|access| !access.is_set_up));
        let has_enough_samples = |group: &&&Group| {
            (steady.known() + steady.cached).max(group.judged.len() as u64) >= ENOUGH_SAMPLES
        };
        let group = groups_by_object
            .get(&usage.object)
            .filter(has_enough_samples);

        let is_stack = view.profile.objects[usage.object].kind == ObjectKind::Stack;
        let on_own_stack =
            |access: &&Access| is_stack && access.block.is_stack_of(access.sample.thread);
        let verdict = Verdict {
            pattern: group.map(|group| group.pattern).unwrap_or_default(),
            places: weighted_places(usage.all),
            cache_resident: usage.cache_resident,
            excess: Flow::today(&view.distances, usage.all).excess,
            own_stack_places: weighted_places(usage.all.iter().filter(on_own_stack)),
            observed: kept_places(usage.all).known(),
            ..Verdict::default()
        };
        verdicts.insert(usage.object, verdict);
    }
    verdicts
}

impl Verdict {
    /// Takes in a finding that is about this object.
    fn note(&mut self, position: usize, topic: Topic) {
        self.findings.push(position);
        match topic {
            // Objects with one cause pool their samples, so the finding knows best.
            Topic::Placement(pattern) => self.pattern = pattern,
            Topic::FalseSharing => {
                self.false_sharing = true;
                self.cache_resident = false;
            }
            Topic::TrueSharing => self.cache_resident = false,
            Topic::OverloadedNode | Topic::SparseUse | Topic::Reallocated | Topic::Cold => {}
        }
    }

    /// Tells whether the object is only reasoned to live in a cache, since a timer cannot see a
    /// hit.
    pub fn is_assumed_cached(&self) -> bool {
        self.cache_resident && self.places.cached == 0
    }

    /// Returns the share of its samples with a known node that was not local.
    pub fn non_local(&self) -> Proportion {
        non_local_proportion(self.places, self.observed)
    }

    /// Returns its part of [`Diagnosis::headline_places`].
    pub fn headline_places(&self) -> Places {
        let all = self.places;
        let left_out = if self.is_assumed_cached() {
            all
        } else {
            self.own_stack_places
        };
        Places {
            local: all.local.saturating_sub(left_out.local),
            remote: all.remote.saturating_sub(left_out.remote),
            tiered: all.tiered.saturating_sub(left_out.tiered),
            cached: all.cached + left_out.known() + left_out.unknown,
            unknown: all.unknown.saturating_sub(left_out.unknown),
            stores: all.stores,
        }
    }
}

fn non_local_proportion(places: Places, observed: u64) -> Proportion {
    Proportion {
        part: places.non_local(),
        whole: places.known(),
        observed,
    }
}
