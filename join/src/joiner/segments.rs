//! Makes one object of a *shared segment*, in all the processes that map it.
//!
//! A segment is a file, a System V segment, or anonymous memory that a fork shares. Its first
//! mapping gives it an origin, and that mapping's process is its *home*. Every mapping of it is a
//! *view*.

use super::ranges::Ranges;
use memprof_trace::backing::{Backing, without_deleted};
use memprof_trace::joined::{JoinedInstance, PlacingFault, SharedHome};
use memprof_trace::sample::file_name;
use memprof_trace::snapshot::{SegmentIdentity, SharedSegment, SharedView};
use memprof_trace::{Address, OriginId, ProcessId, ThreadId, Time};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// Segments that nobody maps are not looked for until there are this many.
const FEWEST_WORTH_SWEEPING: usize = 1024;

/// A new mapping of a segment.
pub struct NewView<'a> {
    pub range: Range<u64>,
    pub backing: Backing,
    /// The file's path, if it has one.
    pub path: &'a str,
    pub process: ProcessId,
    /// The origin that the mapping would have if it were private.
    pub origin: OriginId,
    /// The thread that made it and when, if that was seen.
    pub made_by: Option<(ThreadId, Time)>,
}

/// What has become of a new mapping.
pub struct AddedView {
    pub view: SharedView,
    /// The segment's origin.
    pub origin: OriginId,
    /// Another process has mapped all of it before, and its bytes were counted there.
    pub is_counted_elsewhere: bool,
}

struct KnownSegment {
    /// Its list of faults stays empty. They are in `placing_faults`.
    facts: SharedSegment,
    placing_faults: Ranges<PlacingFault>,
}

/// The segments that processes have mapped.
#[derive(Default)]
pub struct Segments {
    by_number: FxHashMap<u64, KnownSegment>,
    numbers: FxHashMap<SegmentIdentity, u64>,
    next_number: u64,
    count_after_sweep: usize,
}

fn identity(backing: Backing, path: &str) -> Option<SegmentIdentity> {
    let name = match backing.device {
        Backing::NAMELESS => return None,
        Backing::SYSTEM_V => "",
        _ => file_name(without_deleted(path)),
    };
    Some(SegmentIdentity {
        device: backing.device,
        inode: backing.inode,
        name: name.to_owned(),
    })
}

impl Segments {
    /// Finds the segment that a new mapping is of, or else starts one.
    pub fn add_view(&mut self, new: NewView) -> AddedView {
        let length = new.range.end - new.range.start;
        let offsets = new.backing.offset..new.backing.offset.saturating_add(length);
        let base = new.range.start.wrapping_sub(offsets.start);
        let identity = identity(new.backing, new.path);

        let number = identity.as_ref().and_then(|known| self.numbers.get(known));
        if let Some(known) = number.and_then(|number| self.by_number.get_mut(number)) {
            let facts = &mut known.facts;
            let is_within = facts.extent.start <= offsets.start && offsets.end <= facts.extent.end;
            facts.cover(offsets);
            return AddedView {
                view: SharedView {
                    segment: facts.number,
                    base,
                },
                origin: facts.origin,
                is_counted_elsewhere: is_within && facts.home != new.process,
            };
        }

        let segment = self.next_number;
        self.insert(SharedSegment {
            number: segment,
            identity,
            origin: new.origin,
            home: new.process,
            home_base: base,
            extent: offsets,
            born: new.made_by.map_or(Time(0), |(_, time)| time),
            mapping_thread: new.made_by.map(|(thread, _)| thread),
            placing_faults: Vec::new(),
        });
        AddedView {
            view: SharedView { segment, base },
            origin: new.origin,
            is_counted_elsewhere: false,
        }
    }

    /// Notes that a view has grown or moved, and now has these addresses.
    pub fn resize_view(&mut self, view: SharedView, range: &Range<u64>) {
        if let Some(known) = self.by_number.get_mut(&view.segment) {
            let offsets = range.start.wrapping_sub(view.base)..range.end.wrapping_sub(view.base);
            known.facts.cover(offsets);
        }
    }

    /// Describes the whole segment, at the addresses that it has through one view.
    pub fn instance(&self, view: SharedView) -> Option<JoinedInstance> {
        let facts = &self.by_number.get(&view.segment)?.facts;
        Some(JoinedInstance {
            origin: facts.origin,
            start: Address(view.base.wrapping_add(facts.extent.start)),
            size: facts.extent.end.saturating_sub(facts.extent.start),
            born: facts.born,
            allocating_thread: facts.mapping_thread,
        })
    }

    /// Relates a view to the segment's first.
    pub fn home(&self, view: SharedView) -> Option<SharedHome> {
        let facts = &self.by_number.get(&view.segment)?.facts;
        Some(SharedHome {
            process: facts.home,
            shift: facts.home_base.wrapping_sub(view.base),
        })
    }

    /// Returns the first fault on a page, by the page's number within the segment.
    pub fn fault_on_page(&self, view: SharedView, page: u64) -> Option<PlacingFault> {
        self.by_number.get(&view.segment)?.placing_faults.get(page)
    }

    /// Remembers a fault on some pages, unless they had one before. Each process that comes to a
    /// page faults on it, and only the first places it.
    pub fn note_fault(&mut self, view: SharedView, pages: Range<u64>, fault: PlacingFault) {
        if let Some(known) = self.by_number.get_mut(&view.segment)
            && known.placing_faults.get(pages.start).is_none()
        {
            known.placing_faults.insert(pages, fault);
        }
    }

    /// Tells whether so many segments have come since the last sweep that another is worth it.
    pub fn needs_sweep(&self) -> bool {
        self.by_number.len() >= FEWEST_WORTH_SWEEPING.max(2 * self.count_after_sweep)
    }

    /// Forgets every segment but those whose numbers are given.
    pub fn sweep(&mut self, mapped: &FxHashSet<u64>) {
        self.by_number.retain(|number, _| mapped.contains(number));
        self.numbers.retain(|_, number| mapped.contains(number));
        self.count_after_sweep = self.by_number.len();
    }

    /// Returns every segment, as a snapshot stores it.
    pub fn save(&self) -> Vec<SharedSegment> {
        let save = |known: &KnownSegment| SharedSegment {
            placing_faults: known.placing_faults.entries(),
            ..known.facts.clone()
        };
        self.by_number.values().map(save).collect()
    }

    /// Adds a segment that is new, or that a snapshot had.
    pub fn insert(&mut self, mut facts: SharedSegment) {
        self.next_number = self.next_number.max(facts.number.saturating_add(1));
        if let Some(identity) = &facts.identity {
            self.numbers.insert(identity.clone(), facts.number);
        }

        let placing_faults = Ranges::from_entries(std::mem::take(&mut facts.placing_faults));
        let known = KnownSegment {
            facts,
            placing_faults,
        };
        self.by_number.insert(known.facts.number, known);
    }
}
