//! A profile together with its diagnoses: the measured one, and perhaps one that is predicted for a
//! machine with more nodes.
//!
//! An object is a variable, or all the blocks that one call stack allocates. The profile of a long
//! run has exact totals, but keeps only some of the samples.

use crate::diagnosis::{Diagnosis, Finding};
use crate::samples_by_object::SamplesByObject;
use crate::traffic::{HugePageSetting, ImaginedMachine, NodeView};
use memprof_profile::{ObjectIndex, Profile, Sample};

/// The machine that a prediction is for when the user has not chosen one.
const USUAL_MACHINE: ImaginedMachine = ImaginedMachine {
    nodes: 2,
    huge_pages: HugePageSetting::AsRecorded,
};

/// Whether to predict how the run would go on a machine with several nodes.
#[derive(Clone, Copy)]
pub enum Prediction {
    /// Do not predict.
    Off,
    /// Predict for two nodes, if several threads ran on a machine that has one.
    IfOneNode,
    /// Predict for this machine.
    For(ImaginedMachine),
}

/// A profile and what was concluded from it.
pub struct Analysis<'a> {
    /// The profile that was analysed.
    pub profile: &'a Profile,
    /// The diagnosis of the run as it happened.
    pub measured: Diagnosis,
    /// The diagnosis of the run on imagined nodes, if a prediction was made.
    pub predicted: Option<Diagnosis>,
    samples: SamplesByObject<'a>,
}

/// A finding, and the measured or predicted diagnosis that has it.
#[derive(Clone, Copy)]
pub struct DiagnosedFinding<'a> {
    /// The diagnosis that has the finding.
    pub diagnosis: &'a Diagnosis,
    /// The finding itself.
    pub finding: &'a Finding,
}

impl<'a> Analysis<'a> {
    /// Diagnoses a profile.
    pub fn new(profile: &'a Profile, prediction: Prediction) -> Analysis<'a> {
        let view = NodeView::new(profile, None);
        let mut measured = Diagnosis::measured(&view);

        let machine = match prediction {
            Prediction::For(machine) => Some(machine),
            Prediction::IfOneNode if is_worth_predicting(&view) => Some(USUAL_MACHINE),
            Prediction::IfOneNode | Prediction::Off => None,
        };
        let predicted = machine
            .map(|machine| Diagnosis::predicted(&NodeView::new(profile, Some(machine)), &measured));
        measured.add_cold_objects(&view, predicted.as_ref());

        Analysis {
            profile,
            measured,
            predicted,
            samples: SamplesByObject::new(profile, profile.samples.iter().collect()),
        }
    }

    /// Returns the measured diagnosis, and then the predicted one if there is one.
    pub fn diagnoses(&self) -> impl Iterator<Item = &Diagnosis> {
        std::iter::once(&self.measured).chain(&self.predicted)
    }

    /// Returns the findings of both diagnoses, the most important first.
    pub fn ranked_findings(&self) -> Vec<DiagnosedFinding<'_>> {
        let mut ranked = Vec::new();
        for diagnosis in self.diagnoses() {
            for finding in &diagnosis.findings {
                ranked.push(DiagnosedFinding { diagnosis, finding });
            }
        }
        ranked.sort_by(|left, right| {
            let importance = right.finding.importance();
            importance.total_cmp(&left.finding.importance())
        });
        ranked
    }

    /// Puts the kept samples on the nodes of [`Self::predicted_or_measured`].
    pub(crate) fn view(&self) -> NodeView<'a> {
        let assumption = self.predicted_or_measured().assumption.as_ref();
        NodeView::new(self.profile, assumption.map(|assumed| assumed.machine))
    }

    /// Returns the diagnosis that plans and comparisons go by: the predicted one if there is one.
    pub fn predicted_or_measured(&self) -> &Diagnosis {
        self.predicted.as_ref().unwrap_or(&self.measured)
    }

    /// Returns an object's kept samples, in time order.
    pub fn samples_of(&self, object: ObjectIndex) -> &[&'a Sample] {
        self.samples.of(object)
    }

    /// Returns the nanoseconds stalled, or the cycles of latency, that an object's memory cost by
    /// not being local.
    pub fn cost(&self, object: ObjectIndex) -> u64 {
        // A timer cannot see cache hits, so the tally charges these samples to memory. The
        // diagnosis has reasoned that a cache served them.
        if self.measured.verdict(object).is_assumed_cached() {
            return 0;
        }
        self.profile.objects[object].tally().cost
    }
}

/// Tells whether several threads did the work on a machine that has one node.
fn is_worth_predicting(view: &NodeView) -> bool {
    for run in &view.profile.runs {
        let has_one_node = run.setup.topology.only_memory_node().is_some();
        // Attaching shows neither who allocated nor who first touched.
        if !has_one_node || run.setup.attached.is_some() {
            return false;
        }
    }
    view.crew.has_several_workers()
}
