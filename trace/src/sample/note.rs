//! Facts about a whole run, which belong to no thread and no object.

use crate::Pid;
use crate::balancing::{SystemCounts, Tracepoint};
use crate::policy::NodeFill;
use crate::topology::Topology;
use minicbor::{Decode, Encode};

/// A fact about the whole run. The join passes it on unchanged.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Note {
    /// The run was recorded in this way.
    #[n(0)]
    Setup(#[n(0)] Box<Setup>),
    /// The kernel dropped this many records.
    #[n(1)]
    LostSamples(#[n(0)] u64),
    /// The user should know this, though nothing was lost.
    #[n(2)]
    Warning(#[n(0)] String),
    /// Something was lost or cut short, as the text says.
    #[n(3)]
    Incomplete(#[n(0)] String),
    /// The hardware's counters were read.
    #[n(4)]
    Counters(#[n(0)] Vec<CounterReading>),
    /// The kernel's counts for the whole machine were read.
    #[n(5)]
    System(#[n(0)] SystemCounts),
    /// From here on accesses and faults go unsampled (true), or are sampled again (false).
    #[n(6)]
    Paused(#[n(0)] bool),
    /// The nodes were this full.
    #[n(7)]
    NodeFills(#[n(0)] Vec<NodeFill>),
    /// The process with this pid has by now spent so many nanoseconds in its own code.
    #[n(8)]
    UserTime(#[n(0)] Pid, #[n(1)] u64),
}

/// Tells the user of the sum of a run's [`Note::LostSamples`].
pub fn describe_lost_records(count: u64) -> String {
    format!(
        "{count} records of samples or page faults were lost because the recorder fell behind; \
         lower -F, choose a lesser --faults, or allow larger buffers with `ulimit -l`"
    )
}

/// Where and how a run was recorded.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Setup {
    /// The machine's name.
    #[n(0)]
    pub host: String,
    /// The machine's nodes.
    #[n(1)]
    pub topology: Topology,
    /// What took the samples.
    #[cbor(n(2), decode_with = "crate::tagged::or_default")]
    pub source: Source,
    /// The events that were opened, as their PMU names them.
    #[n(3)]
    pub events: Vec<String>,
    /// Why each better source was passed over.
    #[n(4)]
    pub fallback_reasons: Vec<String>,
    /// Why each counter that the machine has could not be read.
    #[n(5)]
    pub absent_counters: Vec<String>,
    /// The samples that were asked for in each second of a thread's CPU time.
    #[n(6)]
    pub frequency: Option<u32>,
    /// Page faults were recorded.
    #[n(7)]
    pub records_faults: bool,
    /// The kernel's automatic balancing was on.
    #[n(8)]
    pub numa_balancing: bool,
    /// The kernel could hand out transparent huge pages.
    #[n(9)]
    pub huge_pages: bool,
    /// The program's rank in a parallel job.
    #[n(10)]
    pub rank: Option<u32>,
    /// What the ranks of one job have in common, where the launcher says.
    #[n(11)]
    pub job: Option<String>,
    /// How many ranks the job has, where the launcher says.
    #[n(12)]
    pub job_size: Option<u32>,
    /// What was attached to, if the program was already running.
    #[n(13)]
    pub attached: Option<String>,
    /// Faults taken inside system calls were recorded too.
    #[n(14)]
    pub records_kernel_faults: bool,
    /// The balancer's tracepoints that were tried.
    #[cbor(n(15), decode_with = "crate::tagged::known_items")]
    pub tracepoints: Vec<TracepointAttempt>,
    /// Only some of the page faults were recorded, and each stands for several.
    #[cbor(n(16), default)]
    pub samples_faults: bool,
}

impl Setup {
    /// Tells whether one event took both the loads and the stores, so that their numbers can be
    /// compared. Intel's CPUs sample all stores, but only some of the slow loads.
    pub fn samples_loads_and_stores_alike(&self) -> bool {
        match self.source {
            Source::Pebs => false,
            Source::Import => self.events.iter().any(|event| event.contains("ibs_op")),
            Source::None | Source::Signal | Source::Timer | Source::Ibs => true,
        }
    }
}

/// An attempt to open a tracepoint.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct TracepointAttempt {
    /// The tracepoint that was tried.
    #[n(0)]
    pub tracepoint: Tracepoint,
    /// The reason, if it did not open.
    #[n(1)]
    pub refusal: Option<String>,
}

/// What takes the samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Source {
    /// Nothing does, so only lifetimes are recorded.
    #[default]
    #[n(0)]
    None,
    /// A timer signal that the library handles inside the program.
    #[n(1)]
    Signal,
    /// The kernel's timer event.
    #[n(2)]
    Timer,
    /// Intel's precise event-based sampling.
    #[n(3)]
    Pebs,
    /// AMD's instruction-based sampling.
    #[n(4)]
    Ibs,
    /// The samples were imported from a `perf.data` file.
    #[n(5)]
    Import,
}

impl Source {
    /// Returns the name that flags and reports use.
    pub fn name(self) -> &'static str {
        match self {
            Source::None => "none",
            Source::Signal => "signal",
            Source::Timer => "timer",
            Source::Pebs => "pebs",
            Source::Ibs => "ibs",
            Source::Import => "import",
        }
    }
}

/// How far one hardware counter advanced in the interval that ends at the note's time.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct CounterReading {
    /// Our name for what it counts.
    #[n(0)]
    pub name: String,
    /// The socket, for a counter that sees a whole one and not only the program.
    #[n(1)]
    pub socket: Option<u32>,
    /// The interval's length.
    #[n(2)]
    pub interval_ns: u64,
    /// The count, unless the counter was never on the hardware in this interval.
    #[n(3)]
    pub value: Option<u64>,
    /// It shared the hardware with other counters, and the value is scaled up.
    #[n(4)]
    pub scaled: bool,
}
