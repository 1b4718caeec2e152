//! Chooses the one word that a table gives for how an object is used.

use super::{brief, names};
use memprof_analysis::Analysis;
use memprof_analysis::diagnosis::{Diagnosis, Finding, Pattern, Topic};
use memprof_profile::ObjectIndex;
use serde::Serialize;

/// An object's pattern, or the kind of its first finding, so that tables agree with the findings.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ObjectLabel {
    /// The word itself, such as `partitioned`.
    pub name: &'static str,
    /// What the word means.
    pub meaning: &'static str,
    /// It is so only in a prediction.
    pub is_predicted: bool,
}

impl ObjectLabel {
    /// Returns the label of any object.
    pub fn of(analysis: &Analysis, index: ObjectIndex) -> ObjectLabel {
        let of_finding = |diagnosis: &Diagnosis| {
            let mut topics = diagnosis.findings_about(index).map(Finding::topic);
            // That finding is about the layout, and not about who uses the object.
            let topic = topics.find(|&topic| topic != Topic::SparseUse)?;
            Some(ObjectLabel::of_topic(topic, diagnosis.is_predicted()))
        };
        if let Some(label) = analysis.diagnoses().find_map(of_finding) {
            return label;
        }

        // The pattern of an object that lives in a cache does not matter.
        let diagnosis = analysis.predicted_or_measured();
        let pattern = diagnosis.verdict(index).pattern;
        match names::residency(analysis.measured.verdict(index)) {
            Some(name) => ObjectLabel {
                name,
                meaning: "small or hot enough to stay in a cache, so its node hardly matters",
                is_predicted: false,
            },
            None => {
                let is_predicted = diagnosis.is_predicted() && pattern != Pattern::InsufficientData;
                ObjectLabel::of_topic(Topic::Placement(pattern), is_predicted)
            }
        }
    }

    fn of_topic(topic: Topic, is_predicted: bool) -> ObjectLabel {
        ObjectLabel {
            name: names::topic(topic),
            meaning: brief::meaning(topic),
            is_predicted,
        }
    }
}
