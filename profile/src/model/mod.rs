//! The types that a profile is made of. All times in them count from their recording's start.

mod count;
mod declared;
mod hardware;
mod index;
mod kernel;
mod object;
mod places;
mod profile;
mod rate;
mod resident;
mod run;
mod sample;
mod tally;
mod task;
mod types;

pub(crate) use count::add_to;
pub use declared::Declared;
pub(crate) use declared::NameSuffix;
pub use hardware::{HardwareTally, LatencyHistogram};
pub use index::ObjectIndex;
pub use kernel::{
    BalancingTotals, FaultInterval, FaultStack, Faults, FaultsByKind, KernelActivity,
    MigratedPages, PageMoveTotals, PageRoute, SkippedRanges, SwapTotals,
};
pub use object::{
    Allocated, FOOTPRINT_PERIODS, Footprint, HeldSamples, MachineCall, MachineSite, Object,
    ObjectDetails, ObjectKind, ObjectSource, RunShare, UnseenHeap,
};
pub use places::Places;
pub use profile::{HeapPoint, LiveBlock, Phase, Profile, Route, Unmatched};
pub use rate::{SampleWeights, SampledTime};
pub use resident::{Residency, Resident, WorkingSet};
pub use run::{BareModule, CounterPoint, CounterSeries, Run};
pub use sample::{FirstTouch, Instance, Sample, TypedAccessIndex};
pub use tally::Tally;
pub use task::{Process, Stay, Thread};
pub(crate) use types::is_open_ended;
pub use types::{Elements, Field, FieldList, TypeTable};
