//! Turns the bytes of a perf record into what it says. This makes no system call, and is the same
//! for a live ring and for a `perf.data` file.

mod bits;
mod bytes;
mod cpu_model;
pub mod data_source;
pub mod field;
mod hardware_access;
pub mod ibs;
mod layout;
mod operation;
mod record;
mod sample;
pub(crate) mod tracepoint;

pub(crate) use bits::is_set;
pub(crate) use bytes::FieldReader;
pub use cpu_model::CpuModel;
pub use hardware_access::HardwareAccess;
pub use layout::SampleLayout;
pub use operation::MemoryOperation;
pub(crate) use record::{PerfRecord, PerfReport, RecordHeader, decode};
pub(crate) use sample::PerfSample;
