//! Works out what changed for each object between two runs.
//!
//! An object is a variable, or all the blocks that one call stack allocates. Its `site` is the
//! frame of that stack that it is named for, and its id is the same in every run of one build.

use crate::analysis::Analysis;
use crate::counting::{ENOUGH_SAMPLES, Proportion, share};
use crate::diagnosis::Pattern;
use memprof_profile::{ObjectIndex, ObjectKind, Places, Profile};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

/// Bytes are counted exactly, but vary a little from run to run. A change is more than this share.
const NOTABLE_CHANGE_IN_BYTES: f64 = 0.1;

/// One of the two runs that are compared.
#[derive(Clone, Copy)]
pub struct ComparedRun<'a> {
    /// Its profile and diagnoses. If it has a prediction, that is what is compared.
    pub analysis: &'a Analysis<'a>,
    /// The objects to compare.
    pub objects: &'a [ObjectIndex],
}

/// What changed between two runs.
pub struct RunChanges {
    /// Where the earlier run's samples went. Here and below, those that no placement would change
    /// count as cached.
    pub places_before: Places,
    /// Where the later run's samples went.
    pub places_after: Places,
    /// The share of the earlier run's samples that was not local.
    pub non_local_before: Proportion,
    /// The share of the later run's samples that was not local.
    pub non_local_after: Proportion,
    /// The places are predicted, not measured.
    pub is_predicted: bool,
    /// Some program ran in both.
    pub has_common_program: bool,
    /// Multiplying by this makes a count of the earlier run's samples comparable with the later's.
    pub sample_scale: f64,
    /// The objects, the greatest change first.
    pub objects: Vec<ObjectChange>,
}

/// One object in both runs.
pub struct ObjectChange {
    /// Its name in the later run that has it.
    pub name: Arc<str>,
    /// What it was like in the earlier run, if it was there.
    pub before: Option<ObjectState>,
    /// What it was like in the later run, if it was there.
    pub after: Option<ObjectState>,
    /// Its non-local share moved by more than sampling explains.
    pub is_significant: bool,
}

/// One object in one run.
pub struct ObjectState {
    /// Its position in its own run's profile.
    pub index: ObjectIndex,
    /// Its id, as reports show it.
    pub id: String,
    /// How many samples fell on it.
    pub samples: u64,
    /// Where they went.
    pub places: Places,
    /// What it cost by not being local; see [`Analysis::cost`].
    pub cost: u64,
    /// The bytes that were allocated, if that was seen.
    pub bytes: Option<u64>,
    /// Its minor page faults, if faults were recorded.
    pub minor_faults: Option<u64>,
    /// How it was used.
    pub pattern: Pattern,
    non_local: Proportion,
}

/// Whether a share moved by more than sampling explains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Significance {
    /// The two confidence intervals do not overlap.
    Significant,
    /// They overlap, and one of the runs has too few samples for that to mean anything.
    TooFewSamples,
    /// They overlap.
    NotSignificant,
}

impl Significance {
    fn of(before: Proportion, after: Proportion) -> Significance {
        let fewest = before.observed.min(after.observed);
        if fewest > 0 && !before.interval().overlaps(after.interval()) {
            Significance::Significant
        } else if fewest < ENOUGH_SAMPLES {
            Significance::TooFewSamples
        } else {
            Significance::NotSignificant
        }
    }
}

impl RunChanges {
    /// Pairs the objects of two runs, and compares them.
    pub fn new(before: ComparedRun, after: ComparedRun) -> RunChanges {
        let old_profile = before.analysis.profile;
        let new_profile = after.analysis.profile;
        let sample_scale = share(
            new_profile.total.samples.max(1),
            old_profile.total.samples.max(1),
        );

        let mut objects = pair_objects(before, after);
        objects.sort_by_cached_key(|change| {
            let size = ChangeSize::of(change, sample_scale);
            (Reverse(size), change.name.clone())
        });

        let old_diagnosis = before.analysis.predicted_or_measured();
        let new_diagnosis = after.analysis.predicted_or_measured();
        RunChanges {
            places_before: old_diagnosis.headline_places(),
            places_after: new_diagnosis.headline_places(),
            non_local_before: old_diagnosis.headline(),
            non_local_after: new_diagnosis.headline(),
            is_predicted: new_diagnosis.is_predicted(),
            has_common_program: !programs(old_profile).is_disjoint(&programs(new_profile)),
            sample_scale,
            objects,
        }
    }

    /// Judges the change in the non-local share of the whole run.
    pub fn significance(&self) -> Significance {
        Significance::of(self.non_local_before, self.non_local_after)
    }
}

fn programs(profile: &Profile) -> BTreeSet<&str> {
    let processes = profile.processes.iter();
    processes
        .filter_map(|process| process.program.as_deref())
        .collect()
}

/// How much an object changed. Earlier fields count for more.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ChangeSize {
    is_notable: bool,
    non_local_difference: u64,
    sample_difference: u64,
    samples_after: u64,
    byte_difference: u64,
}

impl ChangeSize {
    fn of(change: &ObjectChange, sample_scale: f64) -> ChangeSize {
        ChangeSize {
            is_notable: change.is_notable(),
            non_local_difference: change.difference(|state| state.places.non_local(), sample_scale),
            sample_difference: change.difference(|state| state.samples, sample_scale),
            samples_after: change.after.as_ref().map_or(0, |state| state.samples),
            byte_difference: change.difference(|state| state.bytes.unwrap_or(0), 1.0),
        }
    }
}

impl ObjectChange {
    /// Tells whether it says more than that a few samples fell here or there.
    pub fn is_notable(&self) -> bool {
        let mut states = self.before.iter().chain(&self.after);
        states.any(|state| state.samples >= ENOUGH_SAMPLES) || self.has_other_bytes()
    }

    /// Tells whether the object was in both runs, and allocated notably more or less in the later.
    pub fn has_other_bytes(&self) -> bool {
        let bytes = |state: &Option<ObjectState>| state.as_ref()?.bytes;
        let Some((before, after)) = bytes(&self.before).zip(bytes(&self.after)) else {
            return false;
        };
        share(before.abs_diff(after), before.max(after)) > NOTABLE_CHANGE_IN_BYTES
    }

    /// Returns how far one count moved, once its earlier value is multiplied by `scale`.
    fn difference(&self, count: fn(&ObjectState) -> u64, scale: f64) -> u64 {
        let before = self.before.as_ref().map_or(0, count);
        let after = self.after.as_ref().map_or(0, count);
        let scaled = (before as f64 * scale) as u64;
        scaled.abs_diff(after)
    }
}

/// Ever looser ways to know an object again.
#[derive(Clone, Copy, PartialEq)]
enum Matching {
    Id,
    FunctionsAndSourceText,
    Functions,
    /// A fix often has another caller allocate the object, such as the thread that uses it.
    OwnFunctionAndSourceText,
    OwnFunctionAndVariable,
    OwnFunction,
}

/// What two objects must have in common to be taken for the same.
#[derive(PartialEq, Eq, Hash)]
enum ObjectIdentity<'a> {
    Id(String),
    Name {
        kind: ObjectKind,
        name: &'a str,
    },
    Allocation {
        kind: ObjectKind,
        functions: Vec<String>,
        source_text: Option<&'a str>,
        /// One line may allocate for several variables.
        variable: Option<&'a str>,
    },
}

/// Some objects of each run.
#[derive(Default)]
struct ObjectsOfBothRuns {
    before: Vec<ObjectIndex>,
    after: Vec<ObjectIndex>,
}

impl<'a> ComparedRun<'a> {
    fn name(self, index: ObjectIndex) -> Arc<str> {
        self.analysis.profile.name_of(index).into()
    }

    fn state(self, index: ObjectIndex) -> ObjectState {
        let profile = self.analysis.profile;
        let object = &profile.objects[index];
        let verdict = self.analysis.predicted_or_measured().verdict(index);
        let has_faults = crate::kernel::faults::were_recorded(profile);
        ObjectState {
            index,
            id: object.id_text(),
            samples: object.tally().samples,
            places: verdict.places,
            cost: self.analysis.cost(index),
            bytes: object.allocated.map(|allocated| allocated.bytes),
            minor_faults: has_faults.then_some(object.faults().minor),
            pattern: verdict.pattern,
            non_local: verdict.non_local(),
        }
    }

    fn identity(self, index: ObjectIndex, matching: Matching) -> ObjectIdentity<'a> {
        let profile = self.analysis.profile;
        let object = &profile.objects[index];
        if matching == Matching::Id {
            return ObjectIdentity::Id(object.id_text());
        }
        let Some(site) = object.site else {
            return ObjectIdentity::Name {
                kind: object.kind,
                name: &object.name,
            };
        };

        let site = profile.stacks.frame(site);
        let functions = match matching {
            Matching::OwnFunctionAndSourceText
            | Matching::OwnFunctionAndVariable
            | Matching::OwnFunction => vec![site.function()],
            _ => {
                let frames = profile.stacks.frames(object.stack);
                let own_frames = frames.filter(|frame| !frame.is_library());
                own_frames.map(|frame| frame.function()).collect()
            }
        };
        let source_text = match matching {
            Matching::FunctionsAndSourceText | Matching::OwnFunctionAndSourceText => {
                site.source.text.as_deref()
            }
            _ => None,
        };
        ObjectIdentity::Allocation {
            kind: object.kind,
            functions,
            source_text,
            variable: object
                .variable()
                .filter(|_| matching == Matching::OwnFunctionAndVariable),
        }
    }
}

/// Ids change when lines move, so the objects that ids leave unpaired are matched more loosely,
/// wherever that leaves no doubt.
fn pair_objects(before: ComparedRun, after: ComparedRun) -> Vec<ObjectChange> {
    let mut changes = Vec::new();
    let mut unpaired = ObjectsOfBothRuns {
        before: before.objects.to_vec(),
        after: after.objects.to_vec(),
    };
    for matching in [
        Matching::Id,
        Matching::FunctionsAndSourceText,
        Matching::Functions,
        Matching::OwnFunctionAndSourceText,
        Matching::OwnFunctionAndVariable,
        Matching::OwnFunction,
    ] {
        let mut groups: FxHashMap<ObjectIdentity, ObjectsOfBothRuns> = FxHashMap::default();
        for index in unpaired.before.drain(..) {
            let group = groups.entry(before.identity(index, matching)).or_default();
            group.before.push(index);
        }
        for index in unpaired.after.drain(..) {
            let group = groups.entry(after.identity(index, matching)).or_default();
            group.after.push(index);
        }

        for group in groups.into_values() {
            if let [old] = group.before[..]
                && let [new] = group.after[..]
            {
                changes.push(paired(after.name(new), before.state(old), after.state(new)));
            } else {
                unpaired.before.extend(group.before);
                unpaired.after.extend(group.after);
            }
        }
    }

    for gone in unpaired.before {
        changes.push(ObjectChange {
            name: before.name(gone),
            before: Some(before.state(gone)),
            after: None,
            is_significant: false,
        });
    }
    for new in unpaired.after {
        changes.push(ObjectChange {
            name: after.name(new),
            before: None,
            after: Some(after.state(new)),
            is_significant: false,
        });
    }
    changes
}

fn paired(name: Arc<str>, before: ObjectState, after: ObjectState) -> ObjectChange {
    let significance = Significance::of(before.non_local, after.non_local);
    ObjectChange {
        name,
        before: Some(before),
        after: Some(after),
        is_significant: significance == Significance::Significant,
    }
}
