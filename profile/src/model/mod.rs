//! The types that a profile is made of. All times in them count from their recording's start.

mod count;
mod hardware;
mod index;
mod kernel;
mod object;
mod places;
mod profile;
mod resident;
mod run;
mod sample;
mod tally;
mod task;

pub(crate) use count::add_to;
pub use hardware::{HardwareTally, LatencyHistogram};
pub use index::ObjectIndex;
pub use kernel::{
    BalancingTotals, FaultInterval, FaultStack, Faults, FaultsByKind, KernelActivity,
    MigratedPages, PageMoveTotals, PageRoute, SkippedRanges, SwapTotals,
};
pub use object::{
    Allocated, FOOTPRINT_PERIODS, Footprint, HeldSamples, MachineCall, MachineSite, Object,
    ObjectDetails, ObjectKind, ObjectSource, RunShare,
};
pub use places::Places;
pub use profile::{HeapPoint, LiveBlock, Phase, Profile, Route, Unmatched};
pub use resident::{Residency, Resident, WorkingSet};
pub use run::{CounterPoint, CounterSeries, Run};
pub use sample::{FirstTouch, Instance, Sample};
pub use tally::Tally;
pub use task::{Process, Stay, Thread};
