//! `--diff`: what changed for each object since another recording.

use crate::flame::{Metric, Tree};
use crate::tally::Places;
use crate::{Report, units};
use memprof_profile::ObjectIndex;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

/// One object in one recording.
#[derive(Serialize)]
pub struct Side {
    pub id: String,
    pub samples: u64,
    #[serde(flatten)]
    pub places: Places,
    pub cost: u64,
    pub bytes: Option<u64>,
    pub minor_faults: Option<u64>,
    pub pattern: &'static str,
}

#[derive(Serialize)]
pub struct Change {
    pub name: String,
    pub before: Option<Side>,
    pub after: Option<Side>,
    /// Whether the non-local share moved by more than sampling explains.
    pub significant: bool,
}

#[derive(Serialize)]
pub struct Diff {
    pub before: Places,
    pub after: Places,
    /// They are predictions, since one was asked for.
    pub predicted: bool,
    pub warnings: Vec<String>,
    /// The greatest change first.
    pub objects: Vec<Change>,
    #[serde(skip)]
    pub metric: Metric,
    /// Each folded stack with its weight before, scaled to the same number of samples, and after.
    #[serde(skip)]
    pub stacks: BTreeMap<String, [u64; 2]>,
}

impl Report<'_> {
    fn judged(&self) -> &crate::diagnosis::Diagnosis {
        self.predicted.as_ref().unwrap_or(&self.measured)
    }

    fn side(&self, index: ObjectIndex) -> Side {
        let (object, verdict) = (&self.profile.objects[index], self.judged().verdict(index));
        Side {
            id: object.id_text(),
            samples: self.tally(index).samples,
            places: verdict.places,
            cost: self.tally(index).cost,
            bytes: object.allocated.map(|allocated| allocated.bytes),
            minor_faults: self.has_faults().then_some(object.faults().minor),
            pattern: verdict.pattern.into(),
        }
    }

    /// Ever looser ways to know an object again: its id; its functions and line of source; its functions alone.
    fn identity(&self, index: ObjectIndex, looseness: usize) -> String {
        let (object, code) = (&self.profile.objects[index], &self.profile.stacks);
        let functions = || {
            code.frames(object.stack)
                .filter(|frame| !frame.is_library())
                .map(|frame| frame.function())
                .collect::<Vec<_>>()
        };
        match (looseness, object.site) {
            (0, _) => object.id_text(),
            (_, None) => format!("{} {}", object.kind.name(), object.name),
            (_, Some(site)) => format!(
                "{} {:?} {:?}",
                object.kind.name(),
                functions(),
                code.frame(site)
                    .source
                    .text
                    .as_ref()
                    .filter(|_| looseness == 1)
            ),
        }
    }
}

/// Ids change when lines move, so what is left is matched more loosely, wherever that leaves no doubt.
fn pair(before: &Report, after: &Report) -> Vec<[Option<ObjectIndex>; 2]> {
    let (mut unmatched, mut pairs) = ([before.ranking.clone(), after.ranking.clone()], Vec::new());
    for looseness in 0..3 {
        let mut groups: HashMap<String, [Vec<ObjectIndex>; 2]> = HashMap::new();
        for (side, report) in [before, after].into_iter().enumerate() {
            unmatched[side].drain(..).for_each(|index| {
                groups.entry(report.identity(index, looseness)).or_default()[side].push(index)
            });
        }
        for [old, new] in groups.into_values() {
            if let ([old], [new]) = (&old[..], &new[..]) {
                pairs.push([Some(*old), Some(*new)]);
            } else {
                unmatched[0].extend(old);
                unmatched[1].extend(new);
            }
        }
    }
    let [gone, new] = unmatched;
    pairs
        .into_iter()
        .chain(gone.into_iter().map(|old| [Some(old), None]))
        .chain(new.into_iter().map(|new| [None, Some(new)]))
        .collect()
}

fn intervals_are_apart(before: Places, after: Places) -> bool {
    let [old, new] = [before, after]
        .map(|places| crate::tally::confidence_interval(places.non_local(), places.known()));
    before.known().min(after.known()) > 0 && (old[1] < new[0] || new[1] < old[0])
}

impl Diff {
    pub fn new(before: &Report, after: &Report) -> Diff {
        let scale = units::share(after.total.samples.max(1), before.total.samples.max(1));
        let change = |[old, new]: [Option<ObjectIndex>; 2]| {
            let name = new
                .map_or_else(
                    || &before.profile.objects[old.unwrap_or(0)].name,
                    |new| &after.profile.objects[new].name,
                )
                .clone();
            let (before, after) = (
                old.map(|index| before.side(index)),
                new.map(|index| after.side(index)),
            );
            let significant = before
                .as_ref()
                .zip(after.as_ref())
                .is_some_and(|(old, new)| intervals_are_apart(old.places, new.places));
            Change {
                name: name.to_string(),
                before,
                after,
                significant,
            }
        };
        let mut objects: Vec<Change> = pair(before, after).into_iter().map(change).collect();
        objects.sort_by_cached_key(|change| {
            let moved = |field: fn(&Side) -> u64, scale: f64| {
                let [old, new] =
                    [&change.before, &change.after].map(|side| side.as_ref().map_or(0, field));
                ((old as f64 * scale) as u64).abs_diff(new)
            };
            let size = (
                moved(|side| side.places.non_local(), scale),
                moved(|side| side.samples, scale),
                change.after.as_ref().map_or(0, |side| side.samples),
                moved(|side| side.bytes.unwrap_or(0), 1.0),
            );
            (std::cmp::Reverse(size), change.name.to_string())
        });
        let mut warnings: Vec<String> = before
            .profile
            .warnings
            .iter()
            .map(|warning| format!("before: {warning}"))
            .collect();
        let programs = |report: &Report| {
            report
                .profile
                .processes
                .iter()
                .filter_map(|process| process.program.clone())
                .collect::<std::collections::BTreeSet<_>>()
        };
        if programs(before).is_disjoint(&programs(after)) {
            warnings.push("the two recordings have no program in common".into());
        }
        if before.source_name() != after.source_name() {
            warnings.push(format!(
                "the sources differ ({} before, {} after), so their samples mean different things",
                before.source_name(),
                after.source_name()
            ));
        }
        let any = |count: fn(&Report) -> u64| count(before) + count(after) > 0;
        let (metric, scale) = match (
            any(|report| report.total.places.non_local()),
            any(|report| report.total.samples),
        ) {
            (true, _) => (Metric::Remote, scale),
            (false, true) => (Metric::Accesses, scale),
            (false, false) => (Metric::Allocated, 1.0),
        };
        let mut stacks: BTreeMap<String, [u64; 2]> = BTreeMap::new();
        for (side, (report, scale)) in [(before, scale), (after, 1.0)].into_iter().enumerate() {
            for (path, weight) in Tree::without_lines(report, metric).paths() {
                stacks.entry(path).or_default()[side] += (weight as f64 * scale).round() as u64;
            }
        }
        Diff {
            before: before.judged().places,
            after: after.judged().places,
            predicted: after.predicted.is_some(),
            warnings,
            objects,
            metric,
            stacks,
        }
    }

    pub fn headline(&self) -> String {
        let [before, after] = [self.before, self.after].map(|places| match places.known() {
            0 => "not measured".into(),
            known => {
                format!(
                    "{} of {}",
                    units::percent(places.non_local_share()),
                    units::counted(known as usize, "sample")
                )
            }
        });
        let verdict = match intervals_are_apart(self.before, self.after) {
            true => "",
            false if self.before.known().min(self.after.known()) < 30 => {
                " That is too few samples to tell."
            }
            false => " That is no significant difference.",
        };
        format!(
            "{}: {before} before, {after} after.{verdict}",
            if self.predicted {
                "Predicted to be remote"
            } else {
                "Not local"
            }
        )
    }

    /// `stack before after`, as differential flame graph tools read it.
    pub fn folded(&self) -> impl Iterator<Item = String> {
        self.stacks
            .iter()
            .map(|(path, [before, after])| format!("{path} {before} {after}"))
    }
}
