//! From a profile to what people read: `tally` counts, `diagnosis` names patterns and writes findings, and each
//! renderer formats the resulting [`Report`].
#![forbid(unsafe_code)]

pub mod comparison;
pub mod csv;
mod diagnosis;
mod diff;
pub mod flame;
mod gate;
pub mod html;
pub mod json;
mod kernel;
pub mod live;
mod method;
pub mod plan;
pub mod pprof;
mod ranks;
pub mod section;
mod series;
pub mod svg;
mod tally;
pub mod text;
pub mod units;

pub use diff::Diff;
pub use gate::Gate;

use diagnosis::{Diagnosis, View};
use memprof_profile::{Filter, ObjectIndex, Profile, Sample};
use memprof_trace::sample::Source;
use std::cmp::Reverse;
use std::collections::HashMap;
use tally::Tally;

#[derive(Clone, Copy)]
pub enum Prediction {
    Off,
    /// For two nodes, if several threads ran on a machine that has one.
    IfOneNode,
    Nodes(u16),
}

pub struct Report<'a> {
    pub profile: &'a Profile,
    pub diff: Option<Diff>,
    pub tiering: Option<plan::Tiering>,
    /// The JSON lists only this many objects, the most costly first. `None` lists them all.
    pub object_limit: Option<usize>,
    is_filtered: bool,
    /// Each sampled object's samples, in time order.
    samples: HashMap<ObjectIndex, Vec<&'a Sample>>,
    tallies: HashMap<ObjectIndex, Tally>,
    total: Tally,
    page_moves: std::collections::BTreeMap<ObjectIndex, kernel::moves::PageMoves>,
    measured: Diagnosis,
    predicted: Option<Diagnosis>,
    /// Most costly first.
    ranking: Vec<ObjectIndex>,
}

impl<'a> Report<'a> {
    pub fn new(profile: &'a Profile, filter: &Filter, prediction: Prediction) -> Report<'a> {
        let mut samples: HashMap<ObjectIndex, Vec<&Sample>> = HashMap::new();
        profile.samples.iter().for_each(|sample| {
            samples
                .entry(profile.instance_of(sample).object)
                .or_default()
                .push(sample)
        });
        let mut tallies: HashMap<_, _> = samples
            .iter()
            .map(|(&object, _)| (object, profile.objects[object].tally().clone()))
            .collect();
        let measured = Diagnosis::new(profile, View::measured(profile));
        let nodes = match prediction {
            Prediction::Nodes(nodes) => Some(nodes),
            Prediction::IfOneNode if diagnosis::is_worth_predicting(profile) => Some(2),
            Prediction::IfOneNode | Prediction::Off => None,
        };
        // What a cache served was not spent on remote memory.
        tallies
            .iter_mut()
            .filter(|(object, _)| measured.is_assumed_cached(**object))
            .for_each(|(_, tally)| tally.cost = 0);
        let mut report = Report {
            profile,
            diff: None,
            tiering: None,
            object_limit: None,
            page_moves: kernel::moves::of_objects(profile),
            is_filtered: filter.is_active(),
            total: profile.total.clone(),
            predicted: nodes.map(|nodes| Diagnosis::new(profile, View::predicted(profile, nodes))),
            ranking: (0..profile.objects.len())
                .filter(|&object| {
                    filter.kinds.is_empty() || filter.kinds.contains(&profile.objects[object].kind)
                })
                .collect(),
            samples,
            tallies,
            measured,
        };
        report
            .predicted
            .iter_mut()
            .chain([&mut report.measured])
            .for_each(|diagnosis| diagnosis.is_filtered = filter.is_active());
        report.rank();
        report
    }

    fn rank(&mut self) {
        let mut ranking = std::mem::take(&mut self.ranking);
        ranking.sort_by_cached_key(|&index| {
            let (object, tally, is_resident) = (
                &self.profile.objects[index],
                self.tally(index),
                self.measured.verdict(index).cache_resident,
            );
            let bytes = object.allocated.map_or(0, |allocated| allocated.bytes);
            // Sampled objects that live in a cache come after the other sampled ones.
            Reverse((
                tally.cost,
                tally.samples > 0,
                !is_resident,
                tally.places.non_local(),
                tally.stalled,
                tally.samples,
                bytes,
                object.id,
            ))
        });
        self.ranking = ranking;
    }

    fn tally(&self, object: ObjectIndex) -> &Tally {
        static EMPTY: std::sync::LazyLock<Tally> = std::sync::LazyLock::new(Tally::default);
        self.tallies.get(&object).unwrap_or(&EMPTY)
    }

    fn samples_of(&self, object: ObjectIndex) -> &[&'a Sample] {
        self.samples.get(&object).map_or(&[], Vec::as_slice)
    }

    fn source_name(&self) -> &'static str {
        let mut names = self.profile.runs.iter().map(|run| run.setup.source.name());
        let first = names.next().unwrap_or(Source::None.name());
        if names.all(|name| name == first) {
            first
        } else {
            "mixed"
        }
    }

    fn has_hardware_samples(&self) -> bool {
        self.total.hardware.is_some() || self.profile.unmatched.hardware.is_some()
    }

    fn has_faults(&self) -> bool {
        self.profile.runs.iter().all(|run| run.setup.records_faults)
    }

    fn kernel_sections(&self) -> impl Iterator<Item = section::Section> {
        [
            kernel::faults::section(self),
            Some(kernel::balancing::section(self)),
            kernel::moves::section(self),
        ]
        .into_iter()
        .flatten()
    }

    fn sample_count(&self) -> u64 {
        let unmatched = &self.profile.unmatched;
        self.total.samples + unmatched.unattributed + unmatched.no_address + unmatched.waiting
    }

    /// The most costly object that has this id or name, or else this in its name.
    pub fn find_object(&self, wanted: &str) -> Result<ObjectIndex, String> {
        let first = |test: &dyn Fn(&memprof_profile::Object) -> bool| {
            self.ranking
                .iter()
                .copied()
                .find(|&index| test(&self.profile.objects[index]))
        };
        first(&|object| &*object.name == wanted || wanted.len() >= 6 && object.id_text().starts_with(wanted))
            .or_else(|| first(&|object| object.name.contains(wanted)))
            .ok_or_else(|| {
                format!("no object has the id `{wanted}` or that in its name; `memreport --csv` lists them all")
            })
    }
}

/// Text from the profiled program, with whatever a terminal would obey spelt out.
pub fn printable(text: &str) -> String {
    let reorders_text = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
    text.chars()
        .map(|c| {
            if c.is_control() || reorders_text(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}
