//! Sums the recorder's censuses, each of which says what had pages at one moment.
//!
//! An object gets the figures of the census in which it was largest. A module's pages are divided
//! among its variables only at the end, when all their names are known.

use super::gatherer::Gatherer;
use super::watches::{Watch, Watches};
use crate::model::{FOOTPRINT_PERIODS, Footprint, ObjectIndex, ObjectKind, Resident, add_to};
use memprof_trace::joined::{BytesByNode, JoinedCensus, ModulePages, OriginPages, UsedBytes};
use memprof_trace::{ProcessId, Time};
use rustc_hash::FxHashMap;

/// What is remembered of the censuses so far.
#[derive(Default)]
pub struct CensusTotals {
    /// When each was taken. It is kept only for planning.
    times: Vec<Time>,
    /// The bytes of each object in each census that had it, by that one's position in `times`.
    levels: FxHashMap<ObjectIndex, Vec<(usize, u64)>>,
    /// These are from the census in which they were most.
    modules: Vec<ModulePages>,
    watches: Watches,
}

fn bytes_of(module: &ModulePages) -> BytesByNode {
    let mut bytes = BytesByNode::default();
    for (run, node) in &module.runs {
        bytes.add(*node, run.end.saturating_sub(run.start));
    }
    bytes
}

fn bytes_of_all(modules: &[ModulePages]) -> BytesByNode {
    let mut bytes = BytesByNode::default();
    for module in modules {
        bytes.merge(&bytes_of(module));
    }
    bytes
}

impl Gatherer<'_> {
    pub(super) fn add_census(&mut self, mut census: JoinedCensus) {
        let time = self.since_start(census.time);
        if !self.filter.keeps_time(time) {
            return;
        }
        let by_object = self.wanted_by_object(std::mem::take(&mut census.origins));
        census.modules.retain(|pages| self.wants(pages.process));
        census.processes.retain(|pages| self.wants(pages.process));
        let objects = &self.draft.profile.objects;
        self.censuses.watches.add(&census, &by_object, objects);

        let mut total = bytes_of_all(&census.modules);
        if total.total() >= bytes_of_all(&self.censuses.modules).total() {
            self.censuses.modules = census.modules;
        }
        let mut unknown_bytes = 0;
        for pages in &census.processes {
            total.merge(&pages.of_small_origins);
            add_to(&mut unknown_bytes, pages.unknown_bytes);
        }
        for parts in by_object.chunk_by(|left, right| left.0 == right.0) {
            let bytes = self.add_pages_of_object(parts);
            // The block that holds a pool's objects has their bytes too.
            if self.draft.profile.objects[parts[0].0].kind != ObjectKind::Pool {
                total.merge(&bytes);
            }
        }
        if self.planning.is_some() {
            self.censuses.times.push(time);
        }

        let residency = self.draft.profile.residency.get_or_insert_default();
        residency.unlisted_bytes = residency.unlisted_bytes.max(unknown_bytes);
        if total.total() >= residency.by_node.total() {
            residency.by_node = total;
        }
    }

    fn wants(&self, process: ProcessId) -> bool {
        self.wanted_processes.get(process.index()) == Some(&true)
    }

    /// Returns the pages of the processes that the filter keeps, by object and then by process.
    fn wanted_by_object(&mut self, origins: Vec<OriginPages>) -> Vec<(ObjectIndex, OriginPages)> {
        let (wanted, others): (Vec<_>, Vec<_>) = origins
            .into_iter()
            .partition(|pages| self.wants(pages.process));

        let mut by_object = Vec::new();
        let mut segments = FxHashMap::default();
        for pages in wanted {
            let Some(object) = self.object_of_origin(pages.origin) else {
                continue;
            };
            if self.draft.profile.objects[object].is_shared() {
                segments.insert(pages.origin, object);
            }
            by_object.push((object, pages));
        }
        // A segment's pages may have been counted in any process that has them.
        for mut pages in others {
            if let Some(&object) = segments.get(&pages.origin) {
                pages.used = UsedBytes::default();
                by_object.push((object, pages));
            }
        }
        by_object.sort_by_key(|(object, pages)| (*object, pages.process));
        by_object
    }

    /// `parts` are all that one census has of one object. Returns their bytes.
    fn add_pages_of_object(&mut self, parts: &[(ObjectIndex, OriginPages)]) -> BytesByNode {
        let index = parts[0].0;
        let mut now = Resident::default();
        for (_, pages) in parts {
            now.by_node.merge(&pages.bytes);
            add_to(&mut now.named_bytes, pages.named_bytes);
            now.policy = now.policy.or(pages.policy.clone());
            let addresses = pages.addresses.iter().cloned();
            now.addresses
                .extend(addresses.map(|range| (pages.process, range)));
        }

        let object = &mut self.draft.profile.objects[index];
        if self.planning.is_some() && object.kind != ObjectKind::Heap {
            let levels = self.censuses.levels.entry(index).or_default();
            levels.push((self.censuses.times.len(), now.bytes()));
        }
        let known = object.resident.get_or_insert_default();
        if now.bytes() >= known.bytes() {
            known.by_node = now.by_node.clone();
        }
        known.named_bytes = known.named_bytes.max(now.named_bytes);
        // Policies are not read in every census.
        known.policy = now.policy.or(known.policy.take());
        if !now.addresses.is_empty() {
            known.addresses = now.addresses;
        }
        now.by_node
    }

    /// Call this once every variable that is to be listed is an object.
    pub(super) fn finish_censuses(&mut self) {
        let mut totals = std::mem::take(&mut self.censuses);
        for module in &totals.modules {
            self.add_pages_of_module(module);
        }
        if let Some(watch) = totals.watches.take_longest() {
            self.add_working_set(watch);
        }

        let profile = &mut self.draft.profile;
        for (index, levels) in totals.levels {
            let over_time = footprint(&levels, &totals.times, profile.duration);
            let resident = profile.objects[index].resident.get_or_insert_default();
            resident.footprint = Some(Box::new(over_time));
        }
    }

    fn add_working_set(&mut self, mut watch: Watch) {
        for module in &watch.modules {
            let whole_bytes = bytes_of(module).total();
            for (object, bytes) in self.divide_module(module) {
                if let Some(object) = object {
                    let used = module.used.of_part(bytes.total(), whole_bytes);
                    watch.by_object.entry(object).or_default().add(used);
                }
            }
        }

        let profile = &mut self.draft.profile;
        for (index, used) in watch.by_object {
            profile.objects[index].resident.get_or_insert_default().used = Some(used);
        }
        profile.residency.get_or_insert_default().working_set = Some(watch.whole);
    }

    fn add_pages_of_module(&mut self, module: &ModulePages) {
        for (object, bytes) in self.divide_module(module) {
            let profile = &mut self.draft.profile;
            let object = object.map(|index| &mut profile.objects[index]);
            let is_variable = object
                .as_ref()
                .is_some_and(|object| object.kind == ObjectKind::Static);
            let code_bytes = if module.is_read_only && !is_variable {
                bytes.total()
            } else {
                0
            };

            let residency = profile.residency.get_or_insert_default();
            add_to(&mut residency.code_bytes, code_bytes);
            let Some(object) = object else {
                add_to(&mut residency.unlisted_bytes, bytes.total() - code_bytes);
                continue;
            };
            let resident = object.resident.get_or_insert_default();
            resident.by_node.merge(&bytes);
            add_to(&mut resident.code_bytes, code_bytes);
            resident.policy = module.policy.clone().or(resident.policy.take());
        }
    }

    /// Sums a module's pages by their object, which is `None` for those in no listed one.
    fn divide_module(&self, module: &ModulePages) -> FxHashMap<Option<ObjectIndex>, BytesByNode> {
        let mut parts: FxHashMap<Option<ObjectIndex>, BytesByNode> = FxHashMap::default();
        for (run, node) in &module.runs {
            let mut address = run.start;
            while address < run.end {
                let (object, end) = self.translation.listed_part(module.origin, address);
                let end = end.clamp(address + 1, run.end);
                parts.entry(object).or_default().add(*node, end - address);
                address = end;
            }
        }
        parts
    }
}

/// Spreads an object's levels over the run. Each lasts until the next census, and the first census
/// also stands for the time before it.
fn footprint(levels: &[(usize, u64)], times: &[Time], duration: Time) -> Footprint {
    let period_of = |time: Time| {
        let period = u128::from(time.0) * FOOTPRINT_PERIODS as u128 / u128::from(duration.0.max(1));
        period.min(FOOTPRINT_PERIODS as u128) as usize
    };

    let mut footprint = [0; FOOTPRINT_PERIODS];
    for &(census, bytes) in levels {
        let first = match census {
            0 => 0,
            _ => period_of(times[census]).min(FOOTPRINT_PERIODS - 1),
        };
        let end = times
            .get(census + 1)
            .map_or(FOOTPRINT_PERIODS, |&next| period_of(next));
        for period in &mut footprint[first..end.max(first + 1)] {
            *period = bytes.max(*period);
        }
    }
    footprint
}
