//! Keeps a bounded number of items from a stream of any length, fairly among groups.
//!
//! Each item comes with a group and a priority. A group keeps its items whose priority is below the
//! group's threshold. When too many are kept in all, the largest groups are cut down to a common
//! size by lowering their thresholds. So a small group keeps everything.
//!
//! An item may stand for several from the start, which is its *weight*. At the end, the weight of
//! all that a group was offered is shared out among the items that it has kept.

use rustc_hash::FxHashMap;

/// How the items' priorities come about.
#[derive(Clone, Copy, PartialEq)]
pub enum Draw {
    /// They are random, and a heavier item is to be kept with a chance in proportion.
    ByWeight,
    /// They have nothing to do with the items' weights.
    RegardlessOfWeight,
}

/// A bounded set of items.
pub struct Reservoir<T> {
    limit: usize,
    draw: Draw,
    /// These are in the order in which they came.
    kept: Vec<KeptItem<T>>,
    groups: FxHashMap<u64, ReservoirGroup>,
    /// Cutting back at every new item would be slow, so it waits until there are this many.
    cut_at: usize,
    has_dropped_any: bool,
}

struct KeptItem<T> {
    item: T,
    group: u64,
    priority: u64,
    weight: u64,
}

#[derive(Default)]
struct ReservoirGroup {
    /// The weight of the items that were offered.
    seen: u64,
    /// How many are kept.
    kept: u64,
    /// While that weight is shared out, the sum of the claims of the items that have yet to get any.
    open_claims: u128,
    all_claims: u128,
    /// Items from this priority up are dropped.
    threshold: Option<u64>,
}

impl ReservoirGroup {
    fn admits(&self, priority: u64) -> bool {
        self.threshold.is_none_or(|threshold| priority < threshold)
    }

    /// Returns the weight that has yet to be shared out.
    fn open_weight(&self) -> u64 {
        (u128::from(self.seen).saturating_mul(self.open_claims) / self.all_claims) as u64
    }

    /// Returns a kept item's part of the group's weight, relative to the others'. That is its own
    /// weight over its chance of being kept, so all that were not sure to be kept get the same.
    fn claim(&self, weight: u64, draw: Draw) -> u128 {
        /// Claims are in fixed point, with this many bits after the point.
        const FRACTION_BITS: u32 = 16;

        let own = u128::from(weight) << FRACTION_BITS;
        match self.threshold {
            Some(threshold) if draw == Draw::ByWeight => {
                let by_chance = u64::MAX / (threshold >> FRACTION_BITS).max(1);
                own.max(by_chance.into())
            }
            _ => own,
        }
    }
}

fn with_slack(count: usize) -> usize {
    count.saturating_add(count / 4 + 1)
}

impl<T> Reservoir<T> {
    /// Keeps at most `limit` items, or one for each group if there are more groups than that.
    pub fn new(limit: usize, draw: Draw) -> Reservoir<T> {
        Reservoir {
            limit,
            draw,
            kept: Vec::new(),
            groups: FxHashMap::default(),
            cut_at: with_slack(limit),
            has_dropped_any: false,
        }
    }

    /// Offers an item, which is made only if it is kept. The lower its priority, the longer it
    /// stays.
    #[inline]
    pub fn offer(&mut self, group: u64, priority: u64, weight: u64, make: impl FnOnce() -> T) {
        let priority = match self.draw {
            Draw::ByWeight if weight > 1 => priority / weight,
            _ => priority,
        };
        let state = self.groups.entry(group).or_default();
        state.seen += weight;
        if !state.admits(priority) {
            return;
        }
        state.kept += 1;
        self.kept.push(KeptItem {
            item: make(),
            group,
            priority,
            weight,
        });
        if self.kept.len() >= self.cut_at {
            self.cut_back();
        }
    }

    /// Tells whether an item has been dropped so far.
    pub fn has_dropped_any(&self) -> bool {
        self.has_dropped_any
    }

    /// Tells whether every item that was offered will be among those that [`Self::finish`] gives.
    pub fn keeps_everything(&self) -> bool {
        let fits = self.kept.len() <= self.limit.max(self.groups.len());
        fits && !self.has_dropped_any
    }

    /// Returns the kept items in the order in which they came, each with the weight that it
    /// stands for. In each group, those add up to exactly what was offered.
    pub fn finish(mut self) -> impl Iterator<Item = (T, u64)> {
        if self.kept.len() > self.limit {
            self.cut_back();
        }
        let mut groups = self.groups;
        for kept in &self.kept {
            let group = groups.entry(kept.group).or_default();
            group.open_claims += group.claim(kept.weight, self.draw);
        }
        for group in groups.values_mut() {
            group.all_claims = group.open_claims;
        }
        self.kept.into_iter().map(move |kept| {
            // Only running totals are rounded, so early and late items weigh the same.
            let group = groups.entry(kept.group).or_default();
            let open_before = group.open_weight();
            group.open_claims -= group.claim(kept.weight, self.draw);
            (kept.item, (open_before - group.open_weight()).max(1))
        })
    }

    #[cold]
    fn cut_back(&mut self) {
        let most = self.largest_size_that_fits();
        let mut priorities: Vec<(u64, u64)> = Vec::with_capacity(self.kept.len());
        for kept in &self.kept {
            priorities.push((kept.group, kept.priority));
        }
        priorities.sort_unstable();
        for of_group in priorities.chunk_by(|left, right| left.0 == right.0) {
            if let Some(&(group, first_dropped)) = of_group.get(most) {
                self.groups.entry(group).or_default().threshold = Some(first_dropped);
                self.has_dropped_any = true;
            }
        }

        self.kept.retain(|kept| {
            let group = self.groups.entry(kept.group).or_default();
            let stays = group.admits(kept.priority);
            group.kept -= u64::from(!stays);
            stays
        });
        self.cut_at = with_slack(self.limit.max(self.kept.len()));
    }

    /// Returns the size to which the large groups must be cut for all to fit, which is at least 1.
    fn largest_size_that_fits(&self) -> usize {
        let groups = self.groups.values();
        let mut sizes: Vec<usize> = groups.map(|group| group.kept as usize).collect();
        sizes.sort_unstable();

        let mut room = self.limit;
        for (position, &size) in sizes.iter().enumerate() {
            let even_share = room / (sizes.len() - position);
            if size > even_share {
                return even_share.max(1);
            }
            room -= size;
        }
        usize::MAX
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Offers the numbers below `count`, and returns those that are kept, with their weights.
    fn keep(limit: usize, count: u64, group_of: impl Fn(u64) -> u64) -> Vec<(u64, u64)> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut reservoir = Reservoir::new(limit, Draw::ByWeight);
        for item in 0..count {
            reservoir.offer(group_of(item), random.u64(..), 1, || item);
            assert!(reservoir.kept.len() <= with_slack(limit.max(reservoir.groups.len())));
        }
        assert_eq!(reservoir.keeps_everything(), count <= limit as u64);
        reservoir.finish().collect()
    }

    #[test]
    fn what_fits_is_kept_whole_and_in_order() {
        let expected: Vec<_> = (0..1000).map(|item| (item, 1)).collect();
        assert_eq!(keep(1000, 1000, |item| item % 7), expected);
    }

    #[test]
    fn a_rare_group_keeps_all_and_weights_add_up_in_each() {
        let group_of = |item| match item % 10_000 {
            0 => 0,
            1..=1000 => 1,
            _ => 2,
        };
        let kept = keep(1000, 1_000_000, group_of);
        assert_eq!(kept.len(), 1000);
        for (group, count, offered) in [(0, 100, 100), (1, 450, 100_000), (2, 450, 899_900)] {
            let own = kept.iter().filter(|&&(item, _)| group_of(item) == group);
            assert_eq!(own.clone().count(), count);
            assert_eq!(own.map(|(_, weight)| weight).sum::<u64>(), offered);
        }
    }

    #[test]
    fn early_and_late_items_are_equally_likely_to_stay() {
        let kept = keep(10_000, 1_000_000, |_| 0);
        for tenth in 0..10 {
            let count = kept
                .iter()
                .filter(|(item, _)| item / 100_000 == tenth)
                .count();
            assert!((900..1100).contains(&count), "{count} in tenth {tenth}");
        }
    }

    #[test]
    fn early_and_late_items_weigh_the_same_when_the_weight_is_not_whole() {
        let mut weight_by_tenth = [0; 10];
        for (item, weight) in keep(40_000, 60_000, |_| 0) {
            weight_by_tenth[item as usize / 6000] += weight;
        }
        for weight in weight_by_tenth {
            assert!((5800..6200).contains(&weight), "{weight_by_tenth:?}");
        }
    }

    #[test]
    fn items_that_stand_for_many_keep_their_part_of_the_weight() {
        for late_weight in [8, 4096] {
            let mut random = fastrand::Rng::with_seed(1);
            let mut reservoir = Reservoir::new(20_000, Draw::ByWeight);
            let late_count = 400_000 / late_weight;
            for weight in [vec![1; 100_000], vec![late_weight; late_count as usize]].concat() {
                reservoir.offer(0, random.u64(..), weight, || weight > 1);
            }

            let mut by_lateness = [0; 2];
            for (is_late, weight) in reservoir.finish() {
                by_lateness[usize::from(is_late)] += weight;
            }
            let [early, late] = by_lateness;
            assert_eq!(early + late, 100_000 + late_count * late_weight);
            assert!((95_000..105_000).contains(&early), "{early}");
        }
    }

    #[test]
    fn with_more_groups_than_room_each_keeps_one() {
        let kept = keep(10, 10_000, |item| item % 100);
        assert_eq!(kept.len(), 100);
        assert!(kept.iter().all(|&(_, weight)| weight == 100));
    }
}
