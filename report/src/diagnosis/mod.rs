//! Names each object's pattern of use, and turns the patterns into findings.
//!
//! It works on a [`View`], which says where each thread and page was: as measured, or as predicted for more nodes.

mod cache;
mod capacity;
mod finding;
mod first_touch;
mod pattern;
mod phases;
mod placement;
mod sharing;
#[cfg(test)]
mod tests;
mod view;

pub use finding::{Advice, Finding, Topic};
pub use first_touch::first_touch_lines;
pub use pattern::Pattern;
pub use view::{Access, View, is_worth_predicting};

use crate::tally::Places;
use memprof_profile::{ObjectIndex, Profile};
use std::collections::BTreeMap;

/// Below this many samples, a share is known no better than to about twenty points.
const ENOUGH_SAMPLES: u64 = 30;

#[derive(Clone, Default)]
pub struct Verdict {
    pub pattern: Pattern,
    /// Of all its samples, set-up included.
    pub places: Places,
    pub cache_resident: bool,
    pub false_sharing: bool,
    /// Indexes into [`Diagnosis::findings`].
    pub findings: Vec<usize>,
}

pub struct Diagnosis {
    /// What a prediction assumes; `None` for what was measured.
    pub assumption: Option<String>,
    pub nodes: usize,
    pub places: Places,
    /// The most important first.
    pub findings: Vec<Finding>,
    verdicts: BTreeMap<ObjectIndex, Verdict>,
    has_unexplained: bool,
    pub is_filtered: bool,
}

/// One sampled object, as the finders see it.
struct Case<'a> {
    object: ObjectIndex,
    all: Vec<Access<'a>>,
    /// Without each instance's set-up.
    steady: Vec<Access<'a>>,
    /// The best reading, however few the samples.
    pattern: Pattern,
    cache_resident: bool,
}

impl Case<'_> {
    fn steady_places(&self) -> Places {
        self.steady
            .iter()
            .map(|access| (access.locality, access.sample.weight))
            .collect()
    }
}

impl Diagnosis {
    pub fn new(profile: &Profile, view: View) -> Diagnosis {
        let working_sets = cache::WorkingSets::new(profile);
        let mut cases = Vec::new();
        for (object, all) in view.by_object(profile) {
            let instances = phases::steady_instances(&all);
            let steady = instances.concat();
            let cache_resident = working_sets.holds(&steady);
            cases.push(Case {
                object,
                pattern: pattern::of_site(&instances),
                all,
                steady,
                cache_resident,
            });
        }
        let mut findings = placement::find(profile, &view, &cases);
        findings.extend(placement::overloaded_node(
            profile,
            &view,
            &cases,
            !findings.is_empty(),
        ));
        if view.assumption.is_none() {
            findings.extend(sharing::find(profile));
            findings.extend(
                capacity::reallocated(profile)
                    .into_iter()
                    .chain(capacity::cold(profile)),
            );
        }
        let verdict = |case: &Case| Verdict {
            pattern: if case.steady_places().known() + case.steady_places().cached >= ENOUGH_SAMPLES
            {
                case.pattern
            } else {
                Pattern::InsufficientData
            },
            places: case
                .all
                .iter()
                .map(|access| (access.locality, access.sample.weight))
                .collect(),
            cache_resident: case.cache_resident,
            ..Verdict::default()
        };
        let mut verdicts: BTreeMap<_, _> = cases
            .iter()
            .map(|case| (case.object, verdict(case)))
            .collect();
        for (index, finding) in findings.iter().enumerate() {
            for &object in &finding.objects {
                let verdict = verdicts.entry(object).or_default();
                verdict.findings.push(index);
                match finding.topic {
                    // Objects with one cause pool their samples.
                    finding::Topic::Placement(pattern) => verdict.pattern = pattern,
                    finding::Topic::FalseSharing => {
                        (verdict.false_sharing, verdict.cache_resident) = (true, false)
                    }
                    _ => {}
                }
            }
        }
        let places = view
            .accesses
            .iter()
            .map(|access| (access.locality, access.sample.weight))
            .collect();
        let has_unexplained = cases.iter().any(|case| {
            case.pattern == Pattern::InsufficientData
                && case.steady_places().non_local() >= ENOUGH_SAMPLES
        });
        Diagnosis {
            is_filtered: false,
            has_unexplained,
            assumption: view.assumption,
            nodes: view.nodes,
            places,
            findings,
            verdicts,
        }
    }

    pub fn verdict(&self, object: ObjectIndex) -> &Verdict {
        static UNSAMPLED: std::sync::LazyLock<Verdict> = std::sync::LazyLock::new(Verdict::default);
        self.verdicts.get(&object).unwrap_or(&UNSAMPLED)
    }

    pub fn advice(&self, object: ObjectIndex) -> Vec<&Advice> {
        self.verdict(object)
            .findings
            .iter()
            .flat_map(|&index| &self.findings[index].advice)
            .collect()
    }

    /// A timer cannot see a cache hit, so for such an object it has been reasoned.
    pub fn is_assumed_cached(&self, object: ObjectIndex) -> bool {
        self.verdict(object).cache_resident && self.verdict(object).places.cached == 0
    }

    pub fn residency(&self, object: ObjectIndex) -> Option<&'static str> {
        self.verdict(object).cache_resident.then(|| {
            if self.is_assumed_cached(object) {
                "likely cached"
            } else {
                "cache-resident"
            }
        })
    }

    /// What to say when there are no findings.
    pub fn all_clear(&self) -> &'static str {
        match (
            self.places.known() + self.places.cached,
            self.places.unknown,
        ) {
            (known, unknown) if unknown > known => {
                "The nodes of most sampled pages are not known, so placement cannot be judged."
            }
            (known, _) if known < 3 * ENOUGH_SAMPLES && self.is_filtered => {
                "Too few samples pass the filters to judge placement; check their names and times, or leave them out."
            }
            (known, _) if known < 3 * ENOUGH_SAMPLES => {
                "There are too few samples to judge placement: run for longer, or raise the rate with -F."
            }
            _ if self.has_unexplained => {
                "Some objects are not local, but too few samples say which CPU they came from to name a pattern; pass --sample-cpu to perf."
            }
            _ if self.nodes == 1 => {
                "Nothing to fix: this machine has one node, so every access was local."
            }
            _ => {
                "Nothing to fix: no object is reached from the wrong node or tier often enough to matter."
            }
        }
    }
}
