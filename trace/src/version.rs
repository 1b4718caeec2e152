//! The version of the recording format.

/// The version that this build writes. It reads this one and every earlier one.
///
/// Adding a record or a field needs no new version. Changing what an existing one means does.
pub const FORMAT_VERSION: u32 = 2;
