//! What the join remembers of one stream of the library's log, which one thread at a time writes.
//!
//! Events are kept short by referring to earlier ones of their stream: an allocation names its call
//! stack by a slot, and a failed call is taken back by a bare "undo".

use memprof_trace::snapshot::{FreedBlock, LiveBlock, RangeEntry, SharedView};
use memprof_trace::{OriginId, ProcessId, StackId, ThreadId, Tid, Time};
use std::ops::Range;

/// What the later events of one stream may refer to.
#[derive(Default)]
pub struct StreamState {
    /// The library's number for the process that writes the stream.
    pub image: u32,
    /// The thread that writes it.
    pub tid: Tid,
    /// The ids of those two, once they have been looked up.
    pub author: Option<StreamAuthor>,
    /// The call stack that the stream defined last, at each of its depths, outermost first.
    pub latest_stack: Vec<StackId>,
    /// This grows to the highest slot in use.
    pub slots: Vec<DefinedStack>,
    /// The block that it freed last, unless it has unmapped anything since.
    pub last_freed: Option<FreedBlock>,
    /// The parts of mappings that it unmapped last, unless it has freed anything since.
    pub last_unmapped: Vec<RangeEntry<LiveBlock>>,
    pub unmapped_at: Time,
    /// The view of a shared segment that those parts were, if they were one.
    pub last_view: Option<RangeEntry<SharedView>>,
    /// The addresses of its thread's stack.
    pub thread_stack: Range<u64>,
}

/// The process and the thread that write a stream.
#[derive(Clone, Copy)]
pub struct StreamAuthor {
    pub process: ProcessId,
    pub thread: ThreadId,
}

/// The call stack in one of a stream's slots.
#[derive(Clone, Copy, Default)]
pub struct DefinedStack {
    pub stack: StackId,
    /// Where blocks from this stack were last counted, which saves two look-ups for each block.
    pub latest_site: Option<KnownSite>,
}

/// The origin of one stack's blocks, and the position in a process's ledger at which they were last
/// counted. That may be another site's by now.
#[derive(Clone, Copy)]
pub struct KnownSite {
    pub origin: OriginId,
    pub position: u32,
}

impl StreamState {
    /// Returns the sites of the blocks that would come back if its latest call were to fail.
    pub fn undoable_sites(&self) -> impl Iterator<Item = u32> {
        let unmapped = self.last_unmapped.iter().map(|part| part.value.site);
        unmapped.chain(self.last_freed.map(|freed| freed.block.site))
    }
}
