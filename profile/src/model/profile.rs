//! The profile itself: one or more recordings, summed and named, ready to analyse.

use super::count::add_to;
use super::hardware::HardwareTally;
use super::index::ObjectIndex;
use super::kernel::KernelActivity;
use super::object::{Object, ObjectKind};
use super::places::Places;
use super::rate::{SampleWeights, SampledTime};
use super::resident::Residency;
use super::run::Run;
use super::sample::{Instance, Sample};
use super::tally::Tally;
use super::task::{Process, Thread};
use super::types::TypeTable;
use memprof_symbols::StackTable;
use memprof_trace::machine::PageSize;
use memprof_trace::sample::Setup;
use memprof_trace::types::TypedAccess;
use memprof_trace::{NodeId, ProcessId, ThreadId, Time};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// One or more recordings, after any filter. Its counts are exact, however long the run.
#[derive(Default)]
pub struct Profile {
    /// The recordings, in the order in which they were given.
    pub runs: Vec<Run>,
    /// The folders that they were read from. A profile that was made live has none.
    pub folders: Vec<PathBuf>,
    /// It was loaded with what only a placement plan needs.
    pub is_for_planning: bool,
    /// Nothing was lost or cut short.
    pub complete: bool,
    /// What the user should know, including why it is not complete.
    pub warnings: Vec<String>,
    /// The length of the longest recording.
    pub duration: Time,
    /// The processes, by id.
    pub processes: Vec<Process>,
    /// The threads, by id.
    pub threads: Vec<Thread>,
    /// The call stacks that objects and samples refer to.
    pub stacks: StackTable,
    /// The objects, each with the exact totals of its samples.
    pub objects: Vec<Object>,
    /// The exact totals of all the samples that fell on an object.
    pub total: Tally,
    /// The same samples, by the node of their CPU and of their page.
    pub traffic: BTreeMap<Route, Places>,
    /// The samples that fell on no object.
    pub unmatched: Unmatched,
    /// How far the recorder lowered its rate. Every count of samples is of their weights.
    pub weights: SampleWeights,
    /// The kept samples, in time order. Each stands for [`Sample::weight`] samples.
    ///
    /// A short run keeps all. In a longer one, they are drawn at random from each object's, with
    /// the same limit for every object, so that a rare object keeps all of its own. An object's
    /// first thousand are drawn apart from its others, so that the way it was set up is not lost.
    /// The weights of one object's samples add up to its exact count.
    pub samples: Vec<Sample>,
    /// See [`Self::windows`]. It is `None` if `samples` has every sample.
    pub(crate) windows: Option<Vec<Sample>>,
    /// The samples of threads that were spinning on an object, in the windows, in time order. They
    /// count in no total.
    pub spins: Vec<Sample>,
    /// The types of objects and of what instructions access.
    pub types: TypeTable,
    /// What the instructions of samples reach into.
    pub typed_accesses: Vec<TypedAccess>,
    /// The blocks that kept samples fell on.
    pub instances: Vec<Instance>,
    /// What the processes that live on have now, the oldest first, if the profile is for planning.
    pub live_blocks: Vec<LiveBlock>,
    /// The program's pages, if a census counted them.
    pub residency: Option<Residency>,
    /// The page faults, and what the kernel's balancer did.
    pub kernel: KernelActivity,
    /// The sizes of the processes' heaps, in time order.
    pub heap: Vec<HeapPoint>,
    /// The phases that the program named, in time order.
    pub phases: Vec<Phase>,
}

/// A block, a mapping or a named range of a running process.
pub struct LiveBlock {
    /// The process that has it.
    pub process: ProcessId,
    /// The object that it is part of.
    pub object: ObjectIndex,
    /// Its addresses.
    pub range: std::ops::Range<u64>,
}

/// The two ends of an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Route {
    /// The node of the CPU that made it, if that is known.
    pub cpu_node: Option<NodeId>,
    /// The node of the page that it went to, if that is known.
    pub page_node: Option<NodeId>,
}

/// Counts of the samples that fell on no object.
#[derive(Clone, Default)]
pub struct Unmatched {
    /// These had an address, at which no object was known.
    pub unattributed: u64,
    /// These had no address.
    pub no_address: u64,
    /// These caught a thread in a spin-wait, or just back from a system call.
    pub waiting: u64,
    /// These caught a thread in the profiler's own code.
    pub profiler: u64,
    /// These records, of samples or of page faults, were dropped before they reached the recorder.
    pub lost: u64,
    /// What the hardware said of the unattributed ones, if it took any.
    pub hardware: Option<HardwareTally>,
}

impl Unmatched {
    pub(crate) fn merge(&mut self, other: &Unmatched) {
        add_to(&mut self.unattributed, other.unattributed);
        add_to(&mut self.no_address, other.no_address);
        add_to(&mut self.waiting, other.waiting);
        add_to(&mut self.profiler, other.profiler);
        add_to(&mut self.lost, other.lost);
        if let Some(hardware) = &other.hardware {
            self.hardware.get_or_insert_default().merge(hardware);
        }
    }
}

/// The live bytes of one process's heap during one short interval.
#[derive(Clone, Copy)]
pub struct HeapPoint {
    /// When the interval ended.
    pub time: Time,
    /// The process in question.
    pub process: ProcessId,
    /// The most that was alive at once.
    pub highest_bytes: u64,
    /// What was alive at the end.
    pub final_bytes: u64,
}

/// A stretch of the run that the program gave a name. It lasts until the next one starts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Phase {
    /// When it started.
    pub start: Time,
    /// What the program called it.
    pub name: String,
}

impl Profile {
    /// Returns how much of the processes' time a timer sampled, if that can be told.
    pub fn sampled_time(&self) -> Option<SampledTime> {
        let of_runs = self.runs.iter().filter_map(|run| run.sampled_time);
        of_runs.reduce(|sum, run| SampledTime {
            used_ns: sum.used_ns.saturating_add(run.used_ns),
            sampled_ns: sum.sampled_ns.saturating_add(run.sampled_ns),
        })
    }

    /// Tells whether the run had more samples than were kept. Whatever is worked out from
    /// [`Self::samples`] or [`Self::windows`] is then an estimate.
    pub fn is_thinned(&self) -> bool {
        self.windows.is_some()
    }

    /// Returns every sample of some short stretches of time that are spread over the run, in time
    /// order. Unless the profile [is thinned](Self::is_thinned), that is the whole run.
    ///
    /// Use these for whatever depends on neighbours in time, such as two threads handing a cache
    /// line back and forth, which samples drawn at random cannot show.
    pub fn windows(&self) -> &[Sample] {
        self.windows.as_deref().unwrap_or(&self.samples)
    }

    /// Divides the run into `bin_count` equal parts, and returns the one that `time` is in. A time
    /// after the end of the run is in the last.
    pub fn time_bin(&self, time: Time, bin_count: usize) -> usize {
        let share_of_run = time.0 as f64 / self.duration.0.max(1) as f64;
        let bin = (share_of_run * bin_count as f64) as usize;
        bin.min(bin_count - 1)
    }

    /// Returns the block that a sample fell on.
    pub fn instance_of(&self, sample: &Sample) -> &Instance {
        &self.instances[sample.instance as usize]
    }

    /// Returns a sample's distance from the start of its block.
    pub fn offset_of(&self, sample: &Sample) -> u64 {
        let start = self.instance_of(sample).start;
        sample.address.0.wrapping_sub(start.0)
    }

    /// Returns what a sample's instruction reaches into, if that is known.
    pub fn typed_access_of(&self, sample: &Sample) -> Option<&TypedAccess> {
        self.typed_accesses.get(sample.typed_access.position()?)
    }

    /// Returns the object that a sample fell on.
    pub fn object_of(&self, sample: &Sample) -> ObjectIndex {
        self.instance_of(sample).object
    }

    /// Counts the samples of pools' objects and named ranges for which the block around them is not
    /// known, as in a recording of format 1. Any large block may be the one.
    pub fn unlocated_pool_samples(&self) -> u64 {
        let mut in_pools: u64 = 0;
        let mut held: u64 = 0;
        for object in &self.objects {
            if object.kind == ObjectKind::Pool {
                add_to(&mut in_pools, object.tally().samples);
            }
            add_to(&mut held, object.details().held.samples);
        }
        in_pools.saturating_sub(held)
    }

    /// Returns the id of each thread.
    pub fn thread_ids(&self) -> impl Iterator<Item = ThreadId> + Clone + use<> {
        (0..self.threads.len()).map(ThreadId::at)
    }

    /// Returns the thread that has this id.
    pub fn thread(&self, thread: ThreadId) -> &Thread {
        &self.threads[thread.index()]
    }

    /// Returns a thread's process.
    pub fn process_of(&self, thread: ThreadId) -> &Process {
        &self.processes[self.thread(thread).process.index()]
    }

    /// Returns the recording that a thread is from.
    pub fn run_of(&self, thread: ThreadId) -> &Run {
        &self.runs[self.process_of(thread).run]
    }

    /// Returns how a thread was recorded.
    pub fn setup_of(&self, thread: ThreadId) -> &Setup {
        &self.run_of(thread).setup
    }

    /// Tells whether a thread is the one that its process started with.
    pub fn is_main_thread(&self, thread: ThreadId) -> bool {
        self.creation_order(thread) == 0
    }

    /// Returns a key that sorts one process's threads by when they were created, main thread first.
    pub fn creation_order(&self, thread: ThreadId) -> u32 {
        // Tids are handed out in order from the pid on, but wrap around.
        let pid = self.process_of(thread).pid;
        self.thread(thread).tid.0.wrapping_sub(pid.0)
    }

    /// Returns the size of a page on the machine of the first recording.
    pub fn page_size(&self) -> PageSize {
        let first = self.runs.first();
        first.map_or(PageSize::default(), |run| run.machine.page_size)
    }

    /// Tells the user something, once.
    pub(crate) fn warn(&mut self, text: String) {
        if !self.warnings.contains(&text) {
            self.warnings.push(text);
        }
    }

    /// Tells the user that something was lost or cut short.
    pub(crate) fn report_loss(&mut self, text: String) {
        self.complete = false;
        self.warn(text);
    }
}
