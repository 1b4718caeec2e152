//! Chooses the objects and the threads that the page has, and numbers them.

use super::heap::sites_by_importance;
use crate::report::Report;
use memprof_profile::ObjectIndex;
use memprof_trace::ThreadId;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// The page tells in full of this many of the most costly objects, and as many in findings.
const COSTLIEST_OBJECTS: usize = 1000;
/// It also does of this many of the heap's leading sites.
const LEADING_SITES: usize = 300;
const BUSIEST_THREADS: usize = 1024;

/// The objects and the threads on the page, each with its position in the page's list.
pub struct Positions {
    /// These are in order of cost.
    pub objects: Vec<ObjectIndex>,
    /// The heap's other sites, the most important first.
    pub lesser_sites: Vec<ObjectIndex>,
    /// These are in order of id.
    pub threads: Vec<ThreadId>,
    /// How many threads were sampled, on the page or not.
    pub thread_count: usize,
    by_object: FxHashMap<ObjectIndex, usize>,
}

impl Positions {
    /// Makes the choice.
    pub fn new(report: &Report) -> Positions {
        let profile = report.profile;
        let mut sites = sites_by_importance(report);
        let chosen = choose_objects(report, &sites);
        sites.retain(|site| !chosen.contains(site));
        let ranking = report.ranking.iter().copied();
        let objects: Vec<ObjectIndex> = ranking.filter(|index| chosen.contains(index)).collect();

        let mut threads: Vec<ThreadId> = profile.thread_ids().collect();
        threads.retain(|&id| profile.thread(id).samples > 0);
        let thread_count = threads.len();
        threads.sort_by_key(|&id| Reverse(profile.thread(id).samples));
        threads.truncate(BUSIEST_THREADS);
        threads.sort();

        Positions {
            by_object: objects.iter().copied().zip(0..).collect(),
            objects,
            lesser_sites: sites,
            threads,
            thread_count,
        }
    }

    /// Returns an object's position, if the page tells of it in full.
    pub fn of_object(&self, object: ObjectIndex) -> Option<usize> {
        self.by_object.get(&object).copied()
    }

    /// Returns a thread's position, if it is on the page.
    pub fn of_thread(&self, thread: ThreadId) -> Option<usize> {
        self.threads.binary_search(&thread).ok()
    }
}

fn choose_objects(report: &Report, sites: &[ObjectIndex]) -> FxHashSet<ObjectIndex> {
    let mut chosen = FxHashSet::default();
    chosen.extend(report.ranking.iter().take(COSTLIEST_OBJECTS));
    chosen.extend(sites.iter().take(LEADING_SITES));

    let findings = report.analysis.ranked_findings();
    let in_findings = findings.iter().flat_map(|found| &found.finding.objects);
    chosen.extend(in_findings.take(COSTLIEST_OBJECTS));
    let outliers = report.ranks().into_iter().flat_map(|ranks| &ranks.outliers);
    chosen.extend(
        outliers
            .map(|outlier| outlier.object)
            .take(COSTLIEST_OBJECTS),
    );
    chosen
}
