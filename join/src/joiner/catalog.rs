//! Numbers modules, call stacks, origins and threads, and announces each before its first use.
//!
//! An origin is what the blocks or mappings of one object have in common: their kind, the call
//! stack that created them, and a label. An announcement carries no number, because readers count
//! the records of each kind in order.

use super::segments::Segments;
use memprof_trace::joined::{CodeLocation, JoinedRecord, Origin, OriginKind};
use memprof_trace::log::event::INTERPRETED_FRAME;
use memprof_trace::sample::{Module, Note, OWN_MEMORY};
use memprof_trace::symbols::SourceFrame;
use memprof_trace::{ModuleId, OriginId, ProcessId, StackId, ThreadId, Tid, Time};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::hash_map::Entry;
use std::hash::Hash;

/// After this many different warnings, only those about lost data are passed on.
const MAX_WARNINGS: usize = 100;

/// Gives numbers to things in the order in which they are first seen.
struct Numbering<K> {
    numbers: FxHashMap<K, u32>,
    count: u32,
}

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Numbering {
            numbers: FxHashMap::default(),
            count: 0,
        }
    }
}

impl<K: Hash + Eq> Numbering<K> {
    /// Returns the key's number, and calls `announce` if it is new.
    fn number(&mut self, key: K, announce: impl FnOnce(&K)) -> u32 {
        match self.numbers.entry(key) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                announce(new.key());
                let number = *new.insert(self.count);
                self.count = self.count.wrapping_add(1);
                number
            }
        }
    }

    /// Gives the next number to a key that was announced earlier.
    fn restore(&mut self, key: K) {
        self.numbers.insert(key, self.count);
        self.count = self.count.wrapping_add(1);
    }
}

/// The join's numbers, and the records that it has made and not yet handed over.
#[derive(Default)]
pub struct Catalog {
    pub output: Vec<JoinedRecord>,
    pub segments: Segments,
    /// The first warning of a program that went unrecorded because it ran as another user.
    pub other_user_warning: Option<String>,
    modules: Numbering<Vec<u8>>,
    stacks: Numbering<(StackId, CodeLocation)>,
    origins: Numbering<Origin>,
    pool_origins: FxHashSet<OriginId>,
    named_ranges: FxHashSet<OriginId>,
    own_memory: Option<OriginId>,
    interpreted_lines: FxHashSet<u64>,
    thread_count: u32,
    warnings: FxHashSet<String>,
}

impl Catalog {
    /// Returns the id of an executable or a library.
    pub fn module(&mut self, module: Module) -> ModuleId {
        let key = module.identity().to_vec();
        let announce = |_: &_| self.output.push(JoinedRecord::Module(module));
        ModuleId(self.modules.number(key, announce))
    }

    /// Returns the id of the call stack that is `caller` with one more frame.
    pub fn stack(&mut self, caller: StackId, location: CodeLocation) -> StackId {
        let announce = |_: &_| self.output.push(JoinedRecord::Stack { caller, location });
        // Id 0 is the empty stack.
        StackId(self.stacks.number((caller, location), announce) + 1)
    }

    /// Announces the line of an interpreted program that has this key, unless that is known.
    pub fn interpreted_line(&mut self, key: u64, line: impl FnOnce() -> SourceFrame) {
        if self.interpreted_lines.insert(key) {
            let record = JoinedRecord::InterpretedLine(key, Box::new(line()));
            self.output.push(record);
        }
    }

    /// Tells whether a frame of a logged stack is the key of such a line.
    pub fn is_interpreted_line(&self, frame: u64) -> bool {
        frame & INTERPRETED_FRAME != 0 && self.interpreted_lines.contains(&frame)
    }

    /// Returns the id of a source of objects.
    pub fn origin(&mut self, kind: OriginKind, stack: StackId, label: &str) -> OriginId {
        let origin = Origin {
            kind,
            stack,
            label: label.to_owned(),
        };
        let announce = |origin: &Origin| self.output.push(JoinedRecord::Origin(origin.clone()));
        let id = OriginId(self.origins.number(origin, announce));
        self.note_origin(id, kind, label);
        id
    }

    fn note_origin(&mut self, origin: OriginId, kind: OriginKind, label: &str) {
        if kind == OriginKind::Anonymous && label == OWN_MEMORY {
            self.own_memory = Some(origin);
        }
        if matches!(kind, OriginKind::Pool | OriginKind::NamedRange) {
            self.pool_origins.insert(origin);
        }
        if kind == OriginKind::NamedRange {
            self.named_ranges.insert(origin);
        }
    }

    /// Returns the origin of the profiler's own mappings, if the recording marks them.
    pub fn own_memory(&self) -> Option<OriginId> {
        self.own_memory
    }

    /// Tells whether an origin is that of a pool's objects, or of a named range.
    pub fn is_pool(&self, origin: OriginId) -> bool {
        self.pool_origins.contains(&origin)
    }

    /// Tells whether an origin is that of a named range that a plan could place.
    pub fn is_named_range(&self, origin: OriginId) -> bool {
        self.named_ranges.contains(&origin)
    }

    /// Returns the id of a source of objects whose creation was not seen.
    pub fn origin_without_stack(&mut self, kind: OriginKind, label: &str) -> OriginId {
        self.origin(kind, StackId::default(), label)
    }

    /// Announces a thread, and returns its id.
    pub fn new_thread(&mut self, process: ProcessId, tid: Tid, start: Time) -> ThreadId {
        self.output.push(JoinedRecord::Thread {
            process,
            tid,
            start,
        });
        let id = ThreadId(self.thread_count);
        self.thread_count = self.thread_count.wrapping_add(1);
        id
    }

    /// Tells the user something, once, though nothing was lost.
    pub fn warn(&mut self, time: Time, text: String) {
        if self.warnings.len() < MAX_WARNINGS && self.warnings.insert(text.clone()) {
            self.output
                .push(JoinedRecord::Note(time, Note::Warning(text)));
        }
    }

    /// Tells the user, once, that the recording lacks something.
    pub fn report_loss(&mut self, time: Time, text: String) {
        if self.warnings.insert(text.clone()) {
            self.output
                .push(JoinedRecord::Note(time, Note::Incomplete(text)));
        }
    }

    /// Takes in a record that an earlier join made, so that numbering goes on from there.
    pub fn restore(&mut self, record: &JoinedRecord) {
        match record {
            JoinedRecord::Module(module) => self.modules.restore(module.identity().to_vec()),
            JoinedRecord::Stack { caller, location } => self.stacks.restore((*caller, *location)),
            JoinedRecord::Origin(origin) => {
                self.note_origin(OriginId(self.origins.count), origin.kind, &origin.label);
                self.origins.restore(origin.clone());
            }
            JoinedRecord::InterpretedLine(key, _) => {
                self.interpreted_lines.insert(*key);
            }
            JoinedRecord::Thread { .. } => self.thread_count = self.thread_count.wrapping_add(1),
            JoinedRecord::Note(_, Note::Warning(text) | Note::Incomplete(text)) => {
                self.warnings.insert(text.clone());
            }
            _ => {}
        }
    }
}
