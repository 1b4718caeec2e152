//! The `lifetimes` file: a shared mapping that every profiled process appends to without locks.
//!
//! ```text
//! | header | signal ring ... | chunk | chunk | chunk | ... sparse ...
//! ```
//!
//! A stream is a numbered series of chunks with one writer at a time. The recorder hands chunks
//! back for reuse once it has joined their events and stored the result, which is called folding.

pub mod codec;
pub mod event;
pub mod header;
mod layout;
mod loss;
mod position;
mod reader;
pub mod signal_ring;
mod slice;
mod stream;

pub use layout::*;
pub use loss::{LossCause, LostEvents};
pub use position::{LogPosition, StreamCursor};
pub use reader::LogReader;
pub use slice::{LogSlice, SliceEvent};
