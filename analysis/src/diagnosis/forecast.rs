//! Sums up a diagnosis for the run as a whole: where its traffic goes, and what following all the
//! advice on placement would do.

use super::advice::Advice;
use super::finding::{Finding, Topic};
use super::gain::Gain;
use super::verdict::{Diagnosis, ENOUGH_FOR_A_RUN, WhyNoFindings};
use crate::traffic::{Access, NodeView, Traffic, TrafficSum};
use crate::what_if::{Fix, Placement, WhatIf};
use memprof_profile::{ObjectIndex, ObjectKind};
use rustc_hash::FxHashMap;

/// Two runs of one program often differ by this share of their time, so a smaller gain is slight.
const NOTICEABLE_GAIN: f64 = 0.05;

/// The traffic that placement can change, before and after the advice.
#[derive(Default)]
pub struct Forecast {
    /// The traffic as it is, on the measured or the imagined nodes.
    pub now: Traffic,
    /// The traffic that a replay predicts, if there is any advice on placement.
    pub advised: Option<Traffic>,
}

/// Whether placement matters in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlacementJudgement {
    /// A better placement could save a noticeable share of the time.
    Matters,
    /// There is a better placement, but it can save little.
    MattersLittle,
    /// Some objects are far from their users, and no placement would help.
    CannotBeImproved,
    /// There is no finding about placement, for this reason.
    NoFindings(WhyNoFindings),
}

impl Forecast {
    /// The diagnosis must have all its findings that bear on which objects live in a cache.
    pub(super) fn new(view: &NodeView, diagnosis: &Diagnosis) -> Forecast {
        let mut now = TrafficSum::new(&view.distances);
        for access in diagnosis.headline_accesses(view) {
            now.add_as_made(access);
        }
        Forecast {
            now: now.finish(),
            advised: advised_traffic(view, diagnosis),
        }
    }
}

fn advised_traffic(view: &NodeView, diagnosis: &Diagnosis) -> Option<Traffic> {
    let mut findings = diagnosis.placement_findings();
    let first_advice = findings.find_map(|finding| finding.advice.first())?;
    let of_the_rest = Fix::from(match first_advice {
        Advice::InterleaveEverything { nodes } => Placement::Over(nodes.clone()),
        _ => Placement::AsTouched,
    });

    let proposal = &diagnosis.proposal;
    let mut fixes: FxHashMap<ObjectIndex, &Fix> = FxHashMap::default();
    for proposed in proposal.fixes.iter().filter(|proposed| proposed.pays) {
        for &object in &proposed.objects {
            fixes.insert(object, &proposed.fix);
        }
    }

    let what_if = WhatIf {
        view,
        seats: proposal.seats.clone(),
    };
    let mut traffic = TrafficSum::new(&view.distances);
    for access in diagnosis.headline_accesses(view) {
        let fix = fixes.get(&access.block.object).copied();
        what_if.add_to_traffic(&mut traffic, fix.unwrap_or(&of_the_rest), access);
    }
    Some(traffic.finish())
}

impl Diagnosis {
    /// Says whether placement matters.
    pub fn judgement(&self) -> PlacementJudgement {
        if self.placement_findings().next().is_none() {
            return PlacementJudgement::NoFindings(self.why_no_findings());
        }
        match self.placement_gain() {
            None => PlacementJudgement::CannotBeImproved,
            Some(gain) if gain.at_most < NOTICEABLE_GAIN => PlacementJudgement::MattersLittle,
            Some(_) => PlacementJudgement::Matters,
        }
    }

    /// Returns what all the advice on placement might save, if there is any.
    pub fn placement_gain(&self) -> Option<Gain> {
        let gains = self.placement_findings().filter_map(|finding| finding.gain);
        gains.reduce(Gain::plus)
    }

    /// Returns what the advice on everything else might save, if any of it saves time.
    pub fn other_gain(&self) -> Option<Gain> {
        let findings = self.findings.iter();
        let others = findings.filter(|finding| !finding.topic().is_about_placement());
        others.filter_map(|finding| finding.gain).reduce(Gain::plus)
    }

    /// Tells whether it could have had a finding of some kind, for these objects. If not, the lack
    /// of one shows nothing.
    pub fn can_judge(&self, topic: Topic, objects: &[ObjectIndex]) -> bool {
        let is_undecided = self.shortage.as_ref().is_some_and(|shortage| {
            objects
                .iter()
                .any(|object| shortage.objects.contains(object))
        });
        let has_few_samples = self.places.known() + self.places.cached < ENOUGH_FOR_A_RUN;
        match self.why_no_findings() {
            // Page faults are counted, and not sampled.
            _ if topic == Topic::Reallocated => true,
            _ if has_few_samples => false,
            _ if !topic.is_about_placement() => true,
            WhyNoFindings::PageNodesUnknown | WhyNoFindings::CpusUnknown => false,
            _ => self.nodes > 1 && !is_undecided,
        }
    }

    fn placement_findings(&self) -> impl Iterator<Item = &Finding> {
        let findings = self.findings.iter();
        findings.filter(|finding| finding.topic().is_about_placement())
    }

    /// Returns the accesses that [`Self::headline`] is a share of.
    pub(crate) fn headline_accesses<'v, 'a>(
        &'v self,
        view: &'v NodeView<'a>,
    ) -> impl Iterator<Item = &'v Access<'a>> {
        let is_in_memory = |accesses: &&[Access]| {
            let verdict = self.verdict(accesses[0].block.object);
            !verdict.is_assumed_cached()
        };
        let is_on_own_stack = |access: &Access| {
            view.profile.objects[access.block.object].kind == ObjectKind::Stack
                && access.block.is_stack_of(access.sample.thread)
        };
        let accesses = view.by_object().filter(is_in_memory).flatten();
        accesses.filter(move |access| access.is_located() && !is_on_own_stack(access))
    }
}

impl Topic {
    /// Tells whether such a finding is about which nodes threads and pages are on.
    pub fn is_about_placement(self) -> bool {
        matches!(self, Topic::Placement(_) | Topic::OverloadedNode)
    }
}
