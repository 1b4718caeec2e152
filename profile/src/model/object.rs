//! An object: all the blocks that one call stack allocates, or one variable, mapping or stack.

use super::count::add_to;
use super::declared::{Declared, Distinction};
use super::kernel::{Faults, PageMoveTotals};
use super::places::Places;
use super::resident::Resident;
use super::tally::Tally;
use memprof_symbols::FrameId;
use memprof_trace::StackId;
use memprof_trace::joined::Lifetimes;
use memprof_trace::sample::file_name;
use serde::Serialize;
use std::sync::{Arc, LazyLock};

/// The kind of memory that an object is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ObjectKind {
    /// It is blocks from malloc or one of its relatives.
    #[default]
    Heap,
    /// It is mappings with no file behind them.
    Mmap,
    /// It is mappings of a file.
    File,
    /// It is a static or thread-local variable.
    Static,
    /// It is the stacks of some threads.
    Stack,
    /// It is the part of a section of an executable or library that is in no named variable.
    Binary,
    /// It is objects of the program's own pool, or a range that the program named.
    Pool,
    /// It is all the heap blocks below `--min-size`.
    SmallBlocks,
    /// It is anonymous memory that is in no live block, and that the program did not map.
    Allocator,
}

impl ObjectKind {
    /// Every kind, in the order of the variants.
    pub const ALL: [ObjectKind; 9] = [
        ObjectKind::Heap,
        ObjectKind::Mmap,
        ObjectKind::File,
        ObjectKind::Static,
        ObjectKind::Stack,
        ObjectKind::Binary,
        ObjectKind::Pool,
        ObjectKind::SmallBlocks,
        ObjectKind::Allocator,
    ];

    /// Returns the name that flags and reports use.
    pub fn name(self) -> &'static str {
        match self {
            ObjectKind::Heap => "heap",
            ObjectKind::Mmap => "mmap",
            ObjectKind::File => "file",
            ObjectKind::Static => "static",
            ObjectKind::Stack => "stack",
            ObjectKind::Binary => "binary",
            ObjectKind::Pool => "pool",
            ObjectKind::SmallBlocks => "small-blocks",
            ObjectKind::Allocator => "allocator",
        }
    }
}

/// One object. There can be millions, most of which were only allocated, so it is kept small.
#[derive(Clone, Default)]
pub struct Object {
    /// A number that is the same in every run of one build.
    pub id: u64,
    /// The line, symbol or label that it is named for. Objects may share this, so reports go by
    /// [`super::Profile::name_of`].
    pub name: Arc<str>,
    /// The kind of memory that it is.
    pub kind: ObjectKind,
    /// It is a variable or a section, which is there without being allocated.
    pub is_in_module: bool,
    /// The call stack that allocates it, which is empty if none was seen.
    pub stack: StackId,
    /// The frame of that stack that it is named for.
    pub site: Option<FrameId>,
    /// How much of it there was, unless neither its allocation nor its size was seen.
    pub allocated: Option<Allocated>,
    /// Its pages, if a census found it alive.
    pub resident: Option<Box<Resident>>,
    pub(crate) details: Option<Box<ObjectDetails>>,
    pub(crate) declared: Option<Box<Declared>>,
    pub(crate) distinction: Distinction,
}

impl Object {
    /// Returns its id as reports show it.
    pub fn id_text(&self) -> String {
        format!("{:012x}", self.id >> 16)
    }

    /// Returns the exact totals of its samples.
    pub fn tally(&self) -> &Tally {
        &self.details().tally
    }

    /// Returns its page faults.
    pub fn faults(&self) -> Faults {
        self.details().faults
    }

    /// Tells whether it is memory that other processes can have too.
    pub fn is_shared(&self) -> bool {
        !matches!(
            self.details().source,
            None | Some(ObjectSource::NamedRange(_))
        )
    }

    /// Returns its resident bytes at their most, if a census found it alive.
    pub fn resident_bytes(&self) -> Option<u64> {
        Some(self.resident.as_ref()?.bytes())
    }

    /// Returns all else that is known of it.
    pub fn details(&self) -> &ObjectDetails {
        static NONE: LazyLock<ObjectDetails> = LazyLock::new(ObjectDetails::default);
        self.details.as_deref().unwrap_or(&NONE)
    }

    pub(crate) fn details_mut(&mut self) -> &mut ObjectDetails {
        self.details.get_or_insert_default()
    }
}

/// What an object is, where that can identify it in another run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ObjectSource {
    /// It is anonymous memory that a fork shares.
    SharedAnonymous,
    /// It is System V segments.
    SystemV,
    /// It is the file at this path. For several files of one name, this is only that name.
    File(String),
    /// It is ranges to which the program gave this name, and that are large enough to place.
    NamedRange(String),
}

/// Memory that is handed out by an allocator whose calls the library does not see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnseenHeap {
    /// It is mappings that the allocator of this name has made.
    Arena(String),
    /// It is the pages of such memory that one line touched first.
    FirstTouchedPages,
}

/// The facts that only some objects have.
#[derive(Clone, Default)]
pub struct ObjectDetails {
    /// The exact totals of its samples.
    pub tally: Tally,
    /// If it is stacks, those of its samples that each stack's own thread made, by
    /// [`super::Sample::locality_for_cost`].
    pub own_stack_places: Places,
    /// The samples of the pools' objects and named ranges that lie in it, which are not in `tally`.
    pub held: HeldSamples,
    /// Its page faults.
    pub faults: Faults,
    /// The moves of those of its pages that the recorder watched.
    pub page_moves: PageMoveTotals,
    /// What it is, unless it is the process's own, ordinary memory.
    pub source: Option<ObjectSource>,
    /// A static's name in its binary's own symbol table.
    pub symbol: Option<String>,
    /// The bytes of that symbol that it is, if it is one member of a COMMON block.
    pub part_of_symbol: Option<std::ops::Range<u64>>,
    /// What it is to an allocator whose blocks cannot be seen.
    pub unseen_heap: Option<UnseenHeap>,
    /// Its part in each recording that allocates or samples it, in order, if the profile is of
    /// several.
    pub by_run: Vec<RunShare>,
    /// The calls that allocate it, if the profile is for planning. The compiler may have made
    /// several calls of one line.
    pub machine_sites: Vec<MachineSite>,
    /// Its size over time, if the profile is for planning.
    pub footprint: Option<Box<Footprint>>,
}

impl ObjectDetails {
    /// Adds a call that allocates it, unless that is known already.
    pub(crate) fn add_machine_site(&mut self, site: MachineSite) {
        if !self.machine_sites.contains(&site) {
            self.machine_sites.push(site);
        }
    }

    /// Notes what some of its blocks are.
    pub(crate) fn add_source(&mut self, source: ObjectSource) {
        self.source = match (&self.source, source) {
            (Some(ObjectSource::File(known)), ObjectSource::File(path)) if *known != path => {
                Some(ObjectSource::File(file_name(&path).to_owned()))
            }
            (_, source) => Some(source),
        };
    }

    /// Adds the size over time of some more of its blocks.
    pub(crate) fn add_footprint(&mut self, part: &Footprint) {
        let total = self.footprint.get_or_insert_with(|| Box::new([0; _]));
        for (bytes, &more) in total.iter_mut().zip(part) {
            add_to(bytes, more);
        }
    }
}

/// The totals of the samples that fell on other objects inside an object.
#[derive(Clone, Copy, Debug, Default)]
pub struct HeldSamples {
    /// How many there were.
    pub samples: u64,
    /// The sum of the periods of those that no cache is known to have served.
    pub periods_in_memory: u64,
    /// The time that they waited, as in [`Tally::waiting`].
    pub waiting: u64,
}

impl HeldSamples {
    pub(crate) fn merge(&mut self, other: HeldSamples) {
        add_to(&mut self.samples, other.samples);
        add_to(&mut self.periods_in_memory, other.periods_in_memory);
        add_to(&mut self.waiting, other.waiting);
    }
}

/// The totals of an object's blocks. A variable counts as one block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allocated {
    /// How many blocks were allocated. Under a time filter, those that were alive at its start
    /// count.
    pub count: u64,
    /// Their bytes.
    pub bytes: u64,
    /// The bytes that had not been freed by the end.
    pub unfreed_bytes: u64,
    /// The bytes that were alive when their process's heap was largest.
    pub peak_bytes: u64,
    /// The most bytes that were alive at once.
    pub live_bytes: u64,
    /// The ages of the blocks that were freed.
    pub lifetimes: Lifetimes,
}

impl Allocated {
    /// Returns the mean size of its blocks.
    pub fn mean_bytes(self) -> u64 {
        self.bytes / self.count.max(1)
    }

    /// The sums wrap, because an interval in which more was freed than allocated adds a negative.
    pub(crate) fn merge(&mut self, other: Allocated) {
        self.count = self.count.wrapping_add(other.count);
        self.bytes = self.bytes.wrapping_add(other.bytes);
        self.unfreed_bytes = self.unfreed_bytes.wrapping_add(other.unfreed_bytes);
        self.peak_bytes = self.peak_bytes.wrapping_add(other.peak_bytes);
        self.live_bytes = self.live_bytes.wrapping_add(other.live_bytes);
        for (count, more) in self.lifetimes.iter_mut().zip(other.lifetimes) {
            *count = count.wrapping_add(more);
        }
    }
}

/// One recording's part of an object, such as one MPI rank's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunShare {
    /// The position of the recording in [`super::Profile::runs`].
    pub run: usize,
    /// How many blocks it allocated.
    pub allocations: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Its samples, by where their memory was.
    pub places: Places,
}

/// How many equal parts of the run a [`Footprint`] has.
pub const FOOTPRINT_PERIODS: usize = 64;

/// The most bytes that were alive in each equal part of the run.
pub type Footprint = [u64; FOOTPRINT_PERIODS];

/// A call stack as the library can recognise it in a later run, innermost call first. It leaves out
/// the system's libraries, which an upgrade would change.
pub type MachineSite = Vec<MachineCall>;

/// One call in machine code, or in Python.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MachineCall {
    /// The function that makes it, by its name in the binary's own symbol table. For a call in
    /// Python, this is the name of its file.
    pub symbol: String,
    /// The distance of the return address from that function's start, or the line in Python.
    pub offset: u64,
    /// It is a call in Python.
    pub is_interpreted: bool,
}
