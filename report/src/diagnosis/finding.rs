use super::Pattern;
use crate::tally::{by_frequency, confidence_interval};
use crate::units;
use memprof_profile::{FrameId, ObjectIndex, Profile, Sample};
use serde::Serialize;

const MAX_FUNCTIONS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Placement(Pattern),
    OverloadedNode,
    FalseSharing,
    TrueSharing,
    Reallocated,
    Cold,
}

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub action: &'static str,
    pub text: String,
}

pub struct Finding {
    pub topic: Topic,
    pub objects: Vec<ObjectIndex>,
    pub text: String,
    pub advice: Vec<Advice>,
    pub evidence: Evidence,
    pub allocated_at: Vec<FrameId>,
    pub first_touched_at: Vec<FrameId>,
    pub accessed_by: Vec<String>,
}

/// The share that a finding rests on.
pub struct Evidence {
    /// Completes "84% of 1,200 samples ...".
    pub meaning: &'static str,
    pub part: u64,
    pub samples: u64,
}

impl Evidence {
    pub fn share(&self) -> f64 {
        units::share(self.part, self.samples)
    }

    pub fn interval(&self) -> [f64; 2] {
        confidence_interval(self.part, self.samples)
    }

    pub fn sentence(&self) -> String {
        let ([low, high], share) = (
            self.interval().map(units::percent),
            units::percent(self.share()),
        );
        format!(
            "{share} of {} {} (95% interval: {low} to {high}).",
            units::count(self.samples),
            self.meaning
        )
    }
}

impl Finding {
    /// The caller adds the text and the advice.
    pub fn new<'a>(
        profile: &Profile,
        topic: Topic,
        objects: Vec<ObjectIndex>,
        evidence: Evidence,
        samples: impl Iterator<Item = &'a Sample> + Clone,
    ) -> Finding {
        let distinct = |frames: Vec<FrameId>| {
            let mut seen = std::collections::HashSet::new();
            frames
                .into_iter()
                .filter(|&frame| seen.insert(profile.stacks.frame(frame).label()))
                .collect()
        };
        let touches = |&object: &ObjectIndex| {
            super::first_touch_lines(
                profile,
                object,
                samples
                    .clone()
                    .filter(|sample| profile.instance_of(sample).object == object),
            )
        };
        let frames = by_frequency(
            samples
                .clone()
                .filter_map(|sample| profile.stacks.user_frame(sample.stack)),
        );
        let functions = crate::tally::by_weight(
            frames
                .into_iter()
                .map(|(frame, count)| (profile.stacks.frame(frame).function(), count)),
        );
        Finding {
            topic,
            text: String::new(),
            advice: Vec::new(),
            evidence,
            allocated_at: distinct(
                objects
                    .iter()
                    .filter_map(|&object| profile.objects[object].site)
                    .collect(),
            ),
            first_touched_at: distinct(objects.iter().flat_map(touches).collect()),
            accessed_by: functions
                .into_iter()
                .take(MAX_FUNCTIONS)
                .map(|(name, _)| name)
                .collect(),
            objects,
        }
    }

    pub fn name(&self) -> &'static str {
        match self.topic {
            Topic::Placement(pattern) => pattern.into(),
            Topic::OverloadedNode => "overloaded-node",
            Topic::FalseSharing => "false-sharing",
            Topic::TrueSharing => "true-sharing",
            Topic::Reallocated => "reallocated",
            Topic::Cold => "cold",
        }
    }

    pub fn advise(&mut self, action: &'static str, text: impl Into<String>) {
        self.advice.push(Advice {
            action,
            text: text.into(),
        });
    }
}

/// The function that more than two frames are all in.
pub fn common_function(
    profile: &Profile,
    frames: impl Iterator<Item = Option<FrameId>>,
) -> Option<String> {
    let functions: Vec<String> = frames
        .map(|frame| Some(profile.stacks.frame(frame?).function()))
        .collect::<Option<_>>()?;
    functions
        .get(2)
        .filter(|third| functions.iter().all(|function| function == *third))
        .cloned()
}

/// The subject of a sentence, and whether it is plural.
pub fn subject(profile: &Profile, objects: &[ObjectIndex]) -> (String, bool) {
    let names: Vec<String> = objects
        .iter()
        .map(|&object| profile.objects[object].name.to_string())
        .collect();
    match (
        &names[..],
        common_function(
            profile,
            objects.iter().map(|&object| profile.objects[object].site),
        ),
    ) {
        ([only], _) => (only.clone(), false),
        (_, Some(function)) => (
            format!("{} objects allocated in {function}", names.len()),
            true,
        ),
        _ => (
            format!("{} objects, {},", names.len(), units::listed(&names, 2)),
            true,
        ),
    }
}
