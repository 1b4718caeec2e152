//! Describes the perf events to open. Nothing here opens one.
//!
//! What the hardware offers is read from a sysfs tree, and never from a list of CPU models.

pub mod counters;
mod cxl;
mod hardware;
mod meaning;
mod pmu;
mod refusal;
mod software;
mod spec;
mod tracepoints;
mod tuning;

pub use hardware::{ibs, pebs};
pub(crate) use meaning::EventMeaning;
pub use pmu::{PMU_FOLDER, describing_files};
pub(crate) use refusal::errno_of;
pub use refusal::{Permissions, explain, retry};
pub(crate) use software::{
    FAULT_COUNTERS, MAJOR_FAULTS_COUNTER, MINOR_FAULTS_COUNTER, first_touch_faults, for_whole_cpu,
    full_faults, presence, software_counters, tasks, timer, timer_frequency, watch,
};
pub use spec::{EventConfig, EventSpec, Role, SampleRate};
pub(crate) use tracepoints::tracepoint;
pub use tuning::Tuning;
