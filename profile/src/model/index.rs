//! How the parts of a profile refer to an object.

/// The position of an object in [`super::Profile::objects`].
pub type ObjectIndex = usize;
