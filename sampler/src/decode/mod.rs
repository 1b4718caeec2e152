//! From the bytes of a perf record to what it says. Pure, and the same for a live ring and for `perf.data`.

mod bytes;
pub mod data_source;
pub mod ibs;
mod record;
mod sample;
pub mod tracepoint;

pub(crate) use bytes::Bytes;
pub use record::{PerfRecord, SAMPLE, decode};
pub use sample::{Layout, PerfSample, field};

use memprof_trace::sample::HardwareDetail;

/// What the hardware says of one memory operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operation {
    pub is_load: bool,
    pub is_store: bool,
    pub measured: HardwareDetail,
}
