//! Predicts what a limit on DRAM would mean if single pages moved, as under the kernel's tiering.
//!
//! Pages are put into *classes* by how often they were sampled, and the busiest classes keep DRAM.
//! A page with no sample is not idle: each sample counts for the class that its page would be in
//! without it. So the pages that were never sampled get the share of those that were sampled once.

use super::footprints::{
    EMPTY_FOOTPRINT, add_footprint, mean_bytes, peak, scaled, share_that_fits,
};
use memprof_profile::{Footprint, Profile, Sample};
use memprof_trace::topology::Locality;

/// Pages with fewer samples than this have a class for each count, and the rest one for each
/// doubling.
const EXACT_COUNTS: usize = 4;

/// What is predicted for one limit on DRAM, if single pages move.
#[derive(Clone, Copy, Debug)]
pub struct PagePoint {
    /// The most bytes that are in the slow tier at one time.
    pub slow_bytes: u64,
    /// The share of the accesses that stay in DRAM.
    pub predicted_fast_share: f64,
}

/// Some memory whose pages are classed together.
pub struct PageGroup<'a> {
    pub footprint: Footprint,
    /// Its share of all the accesses.
    pub access_share: f64,
    /// Its kept samples.
    pub samples: Vec<&'a Sample>,
    /// No more of it than this was in use, if that was measured.
    pub used_bytes: Option<u64>,
}

struct PageClass {
    footprint: Footprint,
    access_share: f64,
    /// Its pages are not known to be idle.
    may_be_used: bool,
}

/// All of a program's pages, the busiest class first.
#[derive(Default)]
pub struct PageClasses(Vec<PageClass>);

fn class_of(samples: usize) -> usize {
    if samples < EXACT_COUNTS {
        return samples;
    }
    EXACT_COUNTS + (samples / EXACT_COUNTS).ilog2() as usize
}

/// The pages of one class of one group.
#[derive(Clone, Copy, Default)]
struct ClassTotals {
    pages: f64,
    weight: f64,
}

impl PageClasses {
    /// Classes the pages of all the groups.
    pub fn new(profile: &Profile, groups: Vec<PageGroup>) -> PageClasses {
        let mut classes = PageClasses::default();
        for group in groups {
            classes.add(profile, group);
        }
        let density = |class: &PageClass| class.access_share / mean_bytes(&class.footprint);
        classes.0.sort_by(|left, right| {
            let by_density = density(right).total_cmp(&density(left));
            by_density.then(right.may_be_used.cmp(&left.may_be_used))
        });
        classes
    }

    fn add(&mut self, profile: &Profile, group: PageGroup) {
        let page_bytes = profile.page_size().bytes() as f64;
        let mut totals = count_classes(profile, group.samples);
        let sampled_pages: f64 = totals.iter().map(|class| class.pages).sum();
        let all_weight: f64 = totals.iter().map(|class| class.weight).sum();

        // Blocks that come and go can have had more pages in all than they ever had at once.
        let all_pages = (peak(&group.footprint) as f64 / page_bytes)
            .max(sampled_pages)
            .max(1.0);
        let used_pages = group
            .used_bytes
            .map_or(all_pages, |bytes| bytes as f64 / page_bytes);
        let fewest_used = sampled_pages + fewest_unsampled_pages(&totals);
        let used_pages = used_pages.max(fewest_used).min(all_pages);
        totals[0].pages = used_pages - sampled_pages;

        // A class that has accesses and no pages gives them to the next that has pages.
        let mut weight = 0.0;
        for class in totals {
            weight += class.weight;
            if class.pages > 0.0 {
                let share_of_group = if all_weight > 0.0 {
                    weight / all_weight
                } else {
                    1.0
                };
                self.0.push(PageClass {
                    footprint: scaled(&group.footprint, class.pages / all_pages),
                    access_share: group.access_share * share_of_group,
                    may_be_used: true,
                });
                weight = 0.0;
            }
        }
        self.0.push(PageClass {
            footprint: scaled(&group.footprint, 1.0 - used_pages / all_pages),
            access_share: 0.0,
            may_be_used: false,
        });
    }

    /// Fills `capacity` bytes of DRAM with the busiest pages.
    pub fn predict(&self, capacity: u64) -> PagePoint {
        let mut fast = EMPTY_FOOTPRINT;
        let mut slow = EMPTY_FOOTPRINT;
        let mut slow_share = 0.0;
        for class in &self.0 {
            let kept_share = share_that_fits(&class.footprint, &fast, capacity);
            let kept = scaled(&class.footprint, kept_share);
            let left: Footprint =
                std::array::from_fn(|period| class.footprint[period] - kept[period]);
            add_footprint(&mut fast, &kept);
            add_footprint(&mut slow, &left);
            slow_share += class.access_share * (1.0 - kept_share);
        }
        PagePoint {
            slow_bytes: peak(&slow),
            predicted_fast_share: (1.0 - slow_share).clamp(0.0, 1.0),
        }
    }
}

/// Returns the totals of each class. Class 0 is that of the pages with no sample, which are not
/// counted.
fn count_classes(profile: &Profile, mut samples: Vec<&Sample>) -> Vec<ClassTotals> {
    let page_of = |sample: &Sample| {
        let page = profile.page_size().page_of(sample.address);
        (profile.instance_of(sample).process, page)
    };
    samples.retain(|sample| sample.locality != Locality::Store);
    samples.sort_by_cached_key(|sample| page_of(sample));

    let mut totals = vec![ClassTotals::default(); class_of(samples.len()).max(EXACT_COUNTS) + 1];
    for of_page in samples.chunk_by(|left, right| page_of(left) == page_of(right)) {
        let weights = of_page
            .iter()
            .map(|sample| sample.weight as f64 * sample.period.max(1) as f64);
        totals[class_of(of_page.len())].pages += 1.0;
        totals[class_of(of_page.len() - 1)].weight += weights.sum::<f64>();
    }
    totals
}

/// Chao's formula gives a lower bound, from the pages that were sampled once and twice.
fn fewest_unsampled_pages(totals: &[ClassTotals]) -> f64 {
    let once = totals[1].pages;
    let twice = totals[2].pages;
    once * (once - 1.0).max(0.0) / (2.0 * (twice + 1.0))
}
