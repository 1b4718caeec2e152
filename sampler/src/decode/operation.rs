//! The common form into which every vendor's description of a sampled access is decoded.

use memprof_trace::sample::HardwareDetail;

/// What the hardware says of one sampled operation, which may be neither a load nor a store.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryOperation {
    /// Whether it read memory.
    pub is_load: bool,
    /// Whether it wrote memory.
    pub is_store: bool,
    /// What served it, and how long that took.
    pub measured: HardwareDetail,
}
