//! What one process had in its address space when a snapshot was taken.

use super::BlockList;
use crate::joined::{PlacingFault, SiteActivity};
use crate::{ModuleId, OriginId, ProcessId, ThreadId, Time};
use minicbor::{Decode, Encode};
use std::ops::Range;

/// The part of a process that a forked child inherits.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct MemorySnapshot {
    /// The program, and then its arguments.
    #[n(0)]
    pub command: Vec<String>,
    /// The module that is its executable.
    #[n(1)]
    pub executable: Option<ModuleId>,
    /// Its malloc is not the library's, so its blocks cannot be seen.
    #[n(2)]
    pub has_own_allocator: bool,
    /// The sites at which it has allocated. A [`LiveBlock`] names one by its position here.
    #[n(3)]
    pub sites: Vec<SiteSnapshot>,
    /// Its heap blocks.
    #[n(4)]
    pub heap_blocks: BlockList,
    /// The objects of its own pools.
    #[n(5)]
    pub pool_objects: BlockList,
    /// Its named ranges, thread stacks and thread-local variables, by address.
    #[n(6)]
    pub overlays: Vec<RangeEntry<LiveBlock>>,
    /// What is left of each mapping that the program made, by address.
    #[n(7)]
    pub mappings: Vec<RangeEntry<LiveBlock>>,
    /// Its executable and libraries, by address.
    #[n(8)]
    pub modules: Vec<RangeEntry<PlacedModule>>,
    /// The mappings of which only the kernel has spoken, by address.
    #[n(9)]
    pub kernel_mappings: Vec<RangeEntry<KernelMapping>>,
    /// The fault that placed each page, by page number.
    #[n(10)]
    pub placing_faults: Vec<RangeEntry<PlacingFault>>,
    /// Its views of memory that other processes can share, by address.
    #[cbor(n(11), default)]
    pub shared_views: Vec<RangeEntry<SharedView>>,
    /// The sites of the blocks that it inherited. They take the positions before those of `sites`.
    #[cbor(n(12), default)]
    pub inherited_sites: Vec<(OriginId, ThreadId)>,
    /// The positions in [`CommonGroups::blocks`] of the rest of its heap blocks.
    #[cbor(n(13), default)]
    pub common_heap_blocks: Vec<u32>,
    /// The positions there of the rest of its pools' objects.
    #[cbor(n(14), default)]
    pub common_pool_objects: Vec<u32>,
    /// The positions in [`CommonGroups::placing_faults`] of the rest of its faults.
    #[cbor(n(15), default)]
    pub common_placing_faults: Vec<u32>,
    /// It has stopped logging blocks below this size, or this is 0.
    #[cbor(n(16), default)]
    pub raised_min_size: u64,
}

/// What several processes have had in common since a fork, which is stored only once.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct CommonGroups {
    /// Each group is all the blocks that start in one aligned stretch of 64 KiB.
    #[n(0)]
    pub blocks: Vec<BlockList>,
    /// Each group is all the faults in one aligned stretch of 512 pages.
    #[n(1)]
    pub placing_faults: Vec<Vec<RangeEntry<PlacingFault>>>,
}

/// A value that holds for a range of addresses or pages.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct RangeEntry<T> {
    /// The addresses or page numbers.
    #[n(0)]
    pub range: Range<u64>,
    /// What holds for them.
    #[n(1)]
    pub value: T,
}

/// A block or a mapping, as it was allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct LiveBlock {
    /// Its first address.
    #[n(0)]
    pub start: u64,
    /// Its size in bytes.
    #[n(1)]
    pub size: u64,
    /// When it was allocated.
    #[n(2)]
    pub born: Time,
    /// The position of its site in [`MemorySnapshot::sites`].
    #[n(3)]
    pub site: u32,
}

/// A site: the totals of the blocks that one thread allocates at one origin. An origin is a source
/// of blocks, such as one allocating call stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct SiteSnapshot {
    /// Where the blocks come from.
    #[n(0)]
    pub origin: OriginId,
    /// The thread that allocates them.
    #[n(1)]
    pub thread: ThreadId,
    /// They count towards the size of the heap.
    #[n(2)]
    pub is_heap: bool,
    /// They came from the parent process, and were counted there.
    #[n(3)]
    pub is_inherited: bool,
    /// The bytes that are alive.
    #[n(4)]
    pub live_bytes: u64,
    /// The bytes that were alive when the heap was largest.
    #[n(5)]
    pub bytes_at_peak: u64,
    /// What has happened since the last interval in `joined`, if anything has.
    #[n(6)]
    pub unreported: Option<SiteActivity>,
    /// How many of the blocks that are alive have no bytes.
    #[cbor(n(7), default)]
    pub empty_blocks: u32,
    /// If its thread has ended, the thread that takes its last totals.
    #[n(8)]
    pub heir: Option<ThreadId>,
}

/// An executable or a library at its place in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PlacedModule {
    /// The file that was loaded.
    #[n(0)]
    pub id: ModuleId,
    /// The origin that stands for its variables and sections.
    #[n(1)]
    pub origin: OriginId,
    /// A run-time address minus the same address in the file's own tables.
    #[n(2)]
    pub bias: u64,
    /// It is `libmemprof.so` itself.
    #[n(3)]
    pub is_profiler: bool,
}

/// A mapping that the kernel reported, and for which the library saw no call by the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct KernelMapping {
    /// The origin that stands for it.
    #[n(0)]
    pub origin: OriginId,
    /// Its first address.
    #[n(1)]
    pub start: u64,
    /// The address after its last.
    #[n(2)]
    pub end: u64,
    /// It is anonymous, so the allocator may have mapped it in order to hand out blocks.
    #[n(3)]
    pub may_be_arena: bool,
}

/// One process's mapping of a shared segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SharedView {
    /// The segment's number.
    #[n(0)]
    pub segment: u64,
    /// The address that the segment's offset 0 would have.
    #[n(1)]
    pub base: u64,
}

/// A shared segment: a file or some shared memory, whose pages are the same for all who map it.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct SharedSegment {
    /// Its number, which is never used again while a view has it.
    #[n(0)]
    pub number: u64,
    /// What a process that maps it later knows it by. Anonymous memory has nothing of the kind.
    #[n(1)]
    pub identity: Option<SegmentIdentity>,
    /// The origin of its first mapping, which stands for all of them.
    #[n(2)]
    pub origin: OriginId,
    /// The process that made that mapping.
    #[n(3)]
    pub home: ProcessId,
    /// The address that its offset 0 would have there.
    #[n(4)]
    pub home_base: u64,
    /// Every offset that has been mapped lies in this range.
    #[n(5)]
    pub extent: Range<u64>,
    /// When it was first mapped, or 0 if that was not seen.
    #[n(6)]
    pub born: Time,
    /// The thread that did so, if that was seen.
    #[n(7)]
    pub mapping_thread: Option<ThreadId>,
    /// The first fault on each of its pages, by the page's number within it.
    #[n(8)]
    pub placing_faults: Vec<RangeEntry<PlacingFault>>,
}

impl SharedSegment {
    /// Notes that these offsets have been mapped too.
    pub fn cover(&mut self, offsets: Range<u64>) {
        self.extent.start = self.extent.start.min(offsets.start);
        self.extent.end = self.extent.end.max(offsets.end);
    }
}

/// What tells a file or a System V segment from every other.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct SegmentIdentity {
    /// Its device.
    #[n(0)]
    pub device: u64,
    /// Its inode.
    #[n(1)]
    pub inode: u64,
    /// The last part of a file's path. A new file can get the inode of one that was just deleted.
    #[n(2)]
    pub name: String,
}
