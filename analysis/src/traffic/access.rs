//! A kept sample together with the nodes of its thread and its page, and sums over lists of them.
//!
//! A long run keeps only some samples, and each one's *weight* is how many it stands for. A *block*
//! is one allocation, mapping or variable.

use crate::counting::{Frequencies, saturating_sum};
use memprof_profile::{Instance, ObjectSource, Places, Profile, Sample};
use memprof_trace::backing::shared_memory_prefix;
use memprof_trace::sample::MemoryLevel;
use memprof_trace::topology::Locality;
use memprof_trace::{NodeId, ProcessId, ThreadId};

/// One kept sample, on the nodes that were measured or on those that a prediction imagines.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    /// The sample itself.
    pub sample: &'a Sample,
    /// The sample's position in the profile's list, by which tables refer to it.
    pub id: u32,
    /// The block that it fell on.
    pub block: &'a Instance,
    /// That block's position in the profile's list.
    pub block_id: u32,
    /// The node whose memory is local to the thread. That node is called the access's *user*.
    pub user: Option<NodeId>,
    /// The node that has the page. That node is called the access's *home*.
    pub home: Option<NodeId>,
    /// Where the page is, seen from the thread.
    pub locality: Locality,
    /// The thread whose first touch gave the page its home, if that is how it got there.
    pub placed_by: Option<ThreadId>,
    /// That first touch placed a whole huge page.
    pub is_on_huge_page: bool,
    /// Other threads were at work at the time.
    pub is_parallel: bool,
    /// Its thread was alone, but was finishing work that several threads do at once.
    pub is_straggling: bool,
    /// It is part of the first filling of its block. The other accesses are called *steady*.
    pub is_set_up: bool,
    /// A cache served it, or is reasoned to have, so that the page's node made no difference. The
    /// same goes for a store that is counted apart.
    pub is_cached: bool,
}

impl<'a> Access<'a> {
    /// Takes the nodes from the recording. The access is taken to be parallel and steady.
    pub fn measured(profile: &'a Profile, sample: &'a Sample, id: u32) -> Access<'a> {
        let topology = &profile.setup_of(sample.thread).topology;
        let memory_of = |node: Option<NodeId>| topology.node(node?)?.local_memory;
        let deciding_touch = sample.first_touch.filter(|touch| {
            sample.page_node.is_some() && memory_of(touch.node) == sample.page_node
        });
        let mut access = Access {
            sample,
            id,
            block: profile.instance_of(sample),
            block_id: sample.instance,
            user: memory_of(sample.cpu_node),
            home: sample.page_node,
            // In this form, high-bandwidth memory is not taken for a slow tier.
            locality: sample.locality_for_cost,
            placed_by: deciding_touch.map(|touch| touch.thread),
            is_on_huge_page: deciding_touch.is_some_and(|touch| touch.is_huge),
            is_parallel: true,
            is_straggling: false,
            is_set_up: false,
            is_cached: false,
        };
        access.is_cached = !sample.counts_as_memory() || access.hit_a_remote_cache();
        access
    }

    /// Returns how many of the run's samples it stands for.
    pub fn weight(&self) -> f64 {
        self.sample.weight as f64
    }

    /// Tells whether it is known to have been local, or not to have been.
    pub fn is_located(&self) -> bool {
        self.locality == Locality::Local || self.locality.is_non_local()
    }

    /// Tells whether it is part of work that several threads do at once, a straggler's included.
    pub fn is_of_parallel_work(&self) -> bool {
        self.is_parallel || self.is_straggling
    }

    /// Returns the process and the number of the huge page that would hold its address.
    pub fn huge_page(&self, profile: &Profile) -> (ProcessId, u64) {
        let bytes = profile.page_size().huge_page_bytes();
        (self.block.process, self.sample.address.0 / bytes)
    }

    /// Tells whether the hardware saw another node's cache serve it, which no placement changes.
    pub fn hit_a_remote_cache(&self) -> bool {
        let detail = self.sample.hardware();
        detail.is_some_and(|detail| detail.level == MemoryLevel::RemoteCache)
    }

    /// Tells whether its page is a file's that no recorded fault brought into memory. A fault does
    /// that only if it waits for the disk, or makes the page.
    pub fn was_cached_before(&self, profile: &'a Profile) -> bool {
        let outermost = self.on_holder(profile).unwrap_or(*self);
        let object = &profile.objects[outermost.block.object];
        let Some(ObjectSource::File(path)) = &object.details().source else {
            return false;
        };
        let may_have_made_it = shared_memory_prefix(path).is_some() || object.tally().has_writes();
        !may_have_made_it && object.faults().major == 0
    }

    /// Returns the same access as one to the block that holds its own, if that is a pool's object
    /// or a named range.
    pub fn on_holder(self, profile: &'a Profile) -> Option<Access<'a>> {
        let block_id = self.block.holder?;
        Some(Access {
            block: &profile.instances[block_id as usize],
            block_id,
            ..self
        })
    }
}

/// Returns how many of the run's samples these stand for.
pub fn weight_of<'a>(accesses: impl IntoIterator<Item = &'a Access<'a>>) -> u64 {
    saturating_sum(accesses.into_iter().map(|access| access.sample.weight))
}

/// Returns where the samples that these stand for went. Take shares from this.
pub fn weighted_places<'a>(accesses: impl IntoIterator<Item = &'a Access<'a>>) -> Places {
    let accesses = accesses.into_iter();
    accesses
        .map(|access| (access.locality, access.sample.weight))
        .collect()
}

/// Returns where these went, counting each once. Judge from this whether there are enough.
pub fn kept_places<'a>(accesses: impl IntoIterator<Item = &'a Access<'a>>) -> Places {
    accesses
        .into_iter()
        .map(|access| (access.locality, 1))
        .collect()
}

/// Sums the accesses' weights by some property, leaving out those for which it is `None`.
pub fn frequencies_of<'a, T: Ord>(
    accesses: impl IntoIterator<Item = &'a Access<'a>>,
    property: impl Fn(&Access) -> Option<T>,
) -> Frequencies<T> {
    let mut frequencies = Frequencies::default();
    for access in accesses {
        if let Some(value) = property(access) {
            frequencies.add(value, access.sample.weight);
        }
    }
    frequencies
}

/// Splits accesses that are grouped by block into those of each block.
pub fn by_block<'list, 'a>(
    accesses: &'list [Access<'a>],
) -> impl Iterator<Item = &'list [Access<'a>]> {
    accesses.chunk_by(|left, right| left.block_id == right.block_id)
}
