//! Runs every finder, and gathers the results into a diagnosis with a verdict on each object.
//!
//! A *predicted* diagnosis imagines the run on more nodes. A *thinned* profile kept only some of a
//! long run's samples, each weighted by how many it stands for. `Places` counts samples as local,
//! remote, tiered, cached or unknown, and its `known()` sums the first three.

use super::access::{kept_places, weighted_places};
use super::advice::Advice;
use super::finding::{Finding, Topic};
use super::pattern::Pattern;
use super::seating::Assumption;
use super::usage::{ObjectUsage, study_objects};
use super::view::NodeView;
use super::{capacity, overload, placement, sharing};
use crate::counting::{ENOUGH_SAMPLES, Proportion};
use memprof_profile::{ObjectIndex, Places, Profile};
use std::collections::BTreeMap;
use std::sync::LazyLock;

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
    /// How many samples were really looked at to arrive at `places.known()`.
    observed: u64,
    verdicts: BTreeMap<ObjectIndex, Verdict>,
    /// Some object is often not local, but its samples do not say who uses it.
    has_unexplained: bool,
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
    TooFewSamples,
    /// Some objects are not local, but too few samples say which CPU they came from.
    CpusUnknown,
    /// The machine has one node, so every access was local.
    OneNode,
    /// No object is reached from the wrong node or tier often enough to matter.
    WellPlaced,
}

impl Diagnosis {
    /// Diagnoses the run as it happened.
    pub(crate) fn measured(profile: &Profile) -> Diagnosis {
        let mut diagnosis = Diagnosis::of_placement(&NodeView::measured(profile));
        diagnosis.add_findings(sharing::find_contended_lines(profile));
        diagnosis.add_findings(capacity::find_reallocated(profile));
        diagnosis.add_findings(capacity::find_cold(profile));

        // What was measured has exact totals, which replace the sums over kept samples. In
        // `places_for_cost`, high-bandwidth memory counts as local or remote, and not as a slow
        // tier.
        diagnosis.places = profile.total.places_for_cost;
        diagnosis.observed = diagnosis.places.known();
        for (&object, verdict) in &mut diagnosis.verdicts {
            verdict.places = profile.objects[object].tally().places_for_cost;
            verdict.observed = verdict.places.known();
        }
        diagnosis
    }

    /// Diagnoses the run as it would go on this many nodes.
    pub(crate) fn predicted(profile: &Profile, nodes: u16) -> Diagnosis {
        Diagnosis::of_placement(&NodeView::predicted(profile, nodes))
    }

    /// Tells whether this is a prediction.
    pub fn is_predicted(&self) -> bool {
        self.assumption.is_some()
    }

    /// Returns the share of all the samples with a known node that was not local.
    pub fn non_local(&self) -> Proportion {
        non_local_proportion(self.places, self.observed)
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
        } else if located < 3 * ENOUGH_SAMPLES {
            WhyNoFindings::TooFewSamples
        } else if self.has_unexplained {
            WhyNoFindings::CpusUnknown
        } else if self.nodes == 1 {
            WhyNoFindings::OneNode
        } else {
            WhyNoFindings::WellPlaced
        }
    }

    /// Makes the part of a diagnosis that depends on which nodes the threads and pages are on.
    fn of_placement(view: &NodeView) -> Diagnosis {
        let usages = study_objects(view);
        let misplaced = placement::find_misplaced(view, &usages);
        let overloaded = overload::find_overloaded_node(view.profile, &usages, &misplaced);

        let mut diagnosis = Diagnosis {
            assumption: view.assumption.clone(),
            nodes: view.nodes,
            places: weighted_places(&view.accesses),
            findings: Vec::new(),
            observed: kept_places(&view.accesses).known(),
            verdicts: usages
                .iter()
                .map(|usage| (usage.object, Verdict::of(usage)))
                .collect(),
            has_unexplained: usages.iter().any(is_unexplained),
        };
        diagnosis.add_findings(misplaced);
        diagnosis.add_findings(overloaded);
        diagnosis
    }

    fn add_findings(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            for &object in &finding.objects {
                let verdict = self.verdicts.entry(object).or_default();
                verdict.findings.push(self.findings.len());
                match finding.topic() {
                    // Objects with one cause pool their samples, so the finding knows best.
                    Topic::Placement(pattern) => verdict.pattern = pattern,
                    Topic::FalseSharing => {
                        verdict.false_sharing = true;
                        verdict.cache_resident = false;
                    }
                    _ => {}
                }
            }
            self.findings.push(finding);
        }
    }
}

impl Verdict {
    fn of(usage: &ObjectUsage) -> Verdict {
        let steady = kept_places(&usage.steady);
        let pattern = if steady.known() + steady.cached >= ENOUGH_SAMPLES {
            usage.pattern
        } else {
            Pattern::InsufficientData
        };
        Verdict {
            pattern,
            places: weighted_places(usage.all),
            cache_resident: usage.cache_resident,
            false_sharing: false,
            observed: kept_places(usage.all).known(),
            findings: Vec::new(),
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
}

fn non_local_proportion(places: Places, observed: u64) -> Proportion {
    Proportion {
        part: places.non_local(),
        whole: places.known(),
        observed,
    }
}

fn is_unexplained(usage: &ObjectUsage) -> bool {
    usage.pattern == Pattern::InsufficientData
        && kept_places(&usage.steady).non_local() >= ENOUGH_SAMPLES
}
