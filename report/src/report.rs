//! The [`Report`], which holds everything that the renderers show.
//!
//! A profile merges one or more recordings, its `runs`. An object is a variable, or all the blocks
//! that one call stack allocates. Its cost is the waiting for its memory where that was not local.

use crate::diff::Diff;
use crate::tiering::Tiering;
use crate::wording;
use memprof_analysis::diagnosis::Traffic;
use memprof_analysis::kernel::balancing::BalancingSummary;
use memprof_analysis::kernel::faults;
use memprof_analysis::planner::{Demand, traffic_under_plan};
use memprof_analysis::ranks::Ranks;
use memprof_analysis::{Analysis, Prediction, rank_objects};
use memprof_profile::{Filter, ObjectIndex, Profile, Tally};
use memprof_trace::sample::Source;
use std::collections::HashSet;
use std::sync::OnceLock;

/// An object can be asked for by the start of its id, if that has at least this many digits.
const SHORTEST_ID_PREFIX: usize = 6;
/// A short list of objects has this many of one finding before those of the next.
const OBJECTS_OF_A_FINDING: usize = 3;

/// A profile and what was concluded from it, ready to be rendered.
pub struct Report<'a> {
    /// The profile that is reported on.
    pub profile: &'a Profile,
    /// What has changed since an earlier run, if the caller has compared the two.
    pub diff: Option<Diff>,
    /// What less DRAM would mean, if the caller has predicted that.
    pub tiering: Option<Tiering>,
    /// The JSON lists only this many objects, the most costly first. `None` lists them all.
    pub object_limit: Option<usize>,
    /// The arguments of `memreport` that chose and shaped this report, for the commands that it
    /// suggests.
    pub arguments: Vec<String>,
    pub(crate) analysis: Analysis<'a>,
    /// These are the objects to list, the most costly first.
    pub(crate) ranking: Vec<ObjectIndex>,
    pub(crate) balancing: BalancingSummary,
    /// The flags by which the user asked for only a part of the run.
    pub(crate) filter_flags: Vec<String>,
    // These are slow and only some renderers need them, so they wait until asked for.
    traffic_under_plan: OnceLock<Option<Traffic>>,
    ranks: OnceLock<Option<Ranks>>,
    demand: OnceLock<Option<Demand>>,
}

impl<'a> Report<'a> {
    /// Analyses a profile that was loaded with `filter`.
    pub fn new(profile: &'a Profile, filter: &Filter, prediction: Prediction) -> Report<'a> {
        let analysis = Analysis::new(profile, prediction);
        Report {
            profile,
            diff: None,
            tiering: None,
            object_limit: None,
            ranking: rank_objects(&analysis, filter),
            analysis,
            balancing: BalancingSummary::new(profile),
            arguments: Vec::new(),
            filter_flags: wording::filter::flags(filter),
            traffic_under_plan: OnceLock::new(),
            ranks: OnceLock::new(),
            demand: OnceLock::new(),
        }
    }

    /// Returns the most costly object with this id, name or variable, or else with it in its name
    /// or on its line of source.
    pub fn find_object(&self, wanted: &str) -> Result<ObjectIndex, String> {
        let may_be_id = wanted.len() >= SHORTEST_ID_PREFIX;
        let profile = self.profile;
        let exact = self.first_ranked(|index| {
            let object = &profile.objects[index];
            *object.name == *wanted
                || object.variable() == Some(wanted)
                || (may_be_id && object.id_text().starts_with(wanted))
                || profile.name_of(index) == wanted
                || profile.title_of(index) == wanted
        });
        // Python's arrays have no variables of their own, but their lines show the names.
        let is_on_its_line = |index: ObjectIndex| {
            let site = profile.objects[index]
                .site
                .map(|site| profile.stacks.frame(site));
            let text = site.and_then(|frame| frame.source.text.as_ref());
            text.is_some_and(|text| text.contains(wanted))
        };
        let found = exact
            .or_else(|| self.first_ranked(|index| profile.title_of(index).contains(wanted)))
            .or_else(|| self.first_ranked(is_on_its_line));
        match found {
            Some(index) => Ok(index),
            None => Err(format!(
                "no object has the id `{wanted}` or that in its name; `memreport --csv` lists \
                 them all"
            )),
        }
    }

    /// Returns the other objects that have this in their names, the most costly first.
    pub fn other_matches(&self, wanted: &str, found: ObjectIndex) -> Vec<String> {
        let others = self.ranking.iter().filter(|&&index| index != found);
        let titles = others.map(|&index| self.profile.title_of(index));
        titles.filter(|title| title.contains(wanted)).collect()
    }

    fn first_ranked(&self, is_wanted: impl Fn(ObjectIndex) -> bool) -> Option<ObjectIndex> {
        let mut ranking = self.ranking.iter().copied();
        ranking.find(|&index| is_wanted(index))
    }

    /// Returns the exact totals of an object's samples.
    pub(crate) fn tally(&self, object: ObjectIndex) -> &'a Tally {
        self.profile.objects[object].tally()
    }

    /// Returns the sampled objects for a short list: the first few of each finding, and then the
    /// most costly. Cost is only about placement, and so would miss what other findings are about.
    pub(crate) fn leading_objects(&self, most: usize) -> Vec<ObjectIndex> {
        let findings = self.analysis.ranked_findings();
        let of_findings = findings
            .iter()
            .flat_map(|found| found.finding.objects.iter().take(OBJECTS_OF_A_FINDING));
        let mut seen = HashSet::new();
        let candidates = of_findings.chain(&self.ranking).copied();
        let sampled = candidates.filter(|&index| self.tally(index).samples > 0);
        sampled
            .filter(|&index| seen.insert(index))
            .take(most)
            .collect()
    }

    /// Tells whether the user asked for only a part of the run.
    pub(crate) fn is_filtered(&self) -> bool {
        !self.filter_flags.is_empty()
    }

    /// Returns the traffic that is predicted under the plan, unless that would place nothing.
    pub(crate) fn traffic_under_plan(&self) -> Option<&Traffic> {
        let traffic = &self.traffic_under_plan;
        traffic
            .get_or_init(|| traffic_under_plan(&self.analysis))
            .as_ref()
    }

    /// Returns the ranks side by side, if the profile is of an MPI job.
    pub(crate) fn ranks(&self) -> Option<&Ranks> {
        let ranks = self
            .ranks
            .get_or_init(|| Ranks::new(self.profile, &self.ranking));
        ranks.as_ref()
    }

    /// Returns what the objects ask of DRAM, unless no access to them was sampled.
    pub(crate) fn demand(&self) -> Option<&Demand> {
        let demand = self
            .demand
            .get_or_init(|| Demand::new(&self.analysis, &self.ranking));
        demand.as_ref()
    }

    /// Returns the name of the source of the samples, or `mixed` if the recordings differ in it.
    pub(crate) fn source_name(&self) -> &'static str {
        let mut sources = self.profile.runs.iter().map(|run| run.setup.source);
        let first = sources.next().unwrap_or(Source::None);
        if sources.all(|source| source == first) {
            first.name()
        } else {
            "mixed"
        }
    }

    /// Tells whether the CPU itself took any of the samples.
    pub(crate) fn has_hardware_samples(&self) -> bool {
        self.profile.total.hardware.is_some() || self.profile.unmatched.hardware.is_some()
    }

    /// Returns the word for what shares, levels and latencies are of.
    pub(crate) fn measured_accesses(&self) -> &'static str {
        wording::names::measured_accesses(self.profile)
    }

    /// Tells whether every recording has page faults.
    pub(crate) fn has_faults(&self) -> bool {
        faults::were_recorded(self.profile)
    }

    /// Counts the program's samples, on an object or not. Those in the profiler's code are left
    /// out.
    pub(crate) fn sample_count(&self) -> u64 {
        let unmatched = &self.profile.unmatched;
        let on_objects = self.profile.total.samples;
        on_objects + unmatched.unattributed + unmatched.no_address + unmatched.waiting
    }
}
