//! How much memory really had pages, as the recorder's censuses found it.

use super::count::add_to;
use super::object::Footprint;
use memprof_trace::ProcessId;
use memprof_trace::joined::{BytesByNode, UsedBytes};
use memprof_trace::policy::NodePolicy;
use std::ops::Range;

/// A working set counts as known if its bounds differ by no more than one part in this many.
const PARTS_OF_THE_WORKING_SET: u64 = 10;

/// It also does if they differ by no more than one part in this many of the resident bytes.
const PARTS_OF_THE_RESIDENT_BYTES: u64 = 100;

/// The pages of one object.
#[derive(Clone, Debug, Default)]
pub struct Resident {
    /// Its bytes on each node, in the census that found the most. Shared pages count once.
    pub by_node: BytesByNode,
    /// The most of its bytes that were in ranges which the program named.
    pub named_bytes: u64,
    /// How many of its bytes are code or constants, if it is a section of a binary.
    pub code_bytes: u64,
    /// How many of its bytes were in use, if that was measured.
    pub used: Option<UsedBytes>,
    /// The policy of a mapping that it lies in, if one has its own.
    pub policy: Option<NodePolicy>,
    /// Its addresses in the last census that had any, if it is mappings whose making was not seen.
    pub addresses: Vec<(ProcessId, Range<u64>)>,
    /// Its resident bytes over time, if the profile is for planning and it is no heap object.
    pub footprint: Option<Box<Footprint>>,
}

impl Resident {
    /// Returns its bytes on all nodes, at their most.
    pub fn bytes(&self) -> u64 {
        self.by_node.total()
    }

    /// Returns the bytes that were in use, unless the object shares its mappings with so much else
    /// that the kernel's counts leave that in doubt.
    pub fn working_set_bytes(&self) -> Option<u64> {
        let used = self.used?;
        let doubt = used.at_most.saturating_sub(used.at_least);
        let is_known = doubt <= used.at_most / PARTS_OF_THE_WORKING_SET
            || doubt <= self.bytes() / PARTS_OF_THE_RESIDENT_BYTES;
        is_known.then_some(used.at_most)
    }

    /// Adds the same object's pages in another recording.
    pub(crate) fn merge(&mut self, other: Resident) {
        self.by_node.merge(&other.by_node);
        add_to(&mut self.named_bytes, other.named_bytes);
        add_to(&mut self.code_bytes, other.code_bytes);
        if let Some(used) = other.used {
            self.used.get_or_insert_default().add(used);
        }
        self.policy = self.policy.take().or(other.policy);
        self.addresses.extend(other.addresses);
        if let Some(part) = other.footprint {
            let total = self.footprint.get_or_insert_with(|| Box::new([0; _]));
            for (bytes, &more) in total.iter_mut().zip(part.iter()) {
                add_to(bytes, more);
            }
        }
    }
}

/// The pages of a whole program.
#[derive(Clone, Debug, Default)]
pub struct Residency {
    /// Its bytes on each node, in the census that found the most. Shared pages count once.
    pub by_node: BytesByNode,
    /// The bytes of code and of constants in no listed variable. They are cached files, which other
    /// programs share and the kernel can drop.
    pub code_bytes: u64,
    /// The most bytes of other memory that were in no listed object.
    pub unlisted_bytes: u64,
    /// What was in use, if that was measured.
    pub working_set: Option<WorkingSet>,
}

/// The pages that were used in one stretch of time.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkingSet {
    /// Their bytes. Where processes share pages, it is the most that they can be.
    pub bytes: u64,
    /// The length of the stretch.
    pub watched_ns: u64,
}

impl Residency {
    /// Adds the pages of another recording.
    pub(crate) fn merge(&mut self, other: Residency) {
        self.by_node.merge(&other.by_node);
        self.code_bytes = self.code_bytes.max(other.code_bytes);
        add_to(&mut self.unlisted_bytes, other.unlisted_bytes);
        if let Some(part) = other.working_set {
            let whole = self.working_set.get_or_insert_default();
            add_to(&mut whole.bytes, part.bytes);
            whole.watched_ns = whole.watched_ns.max(part.watched_ns);
        }
    }
}
