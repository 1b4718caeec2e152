//! This layer writes the *log*: the `lifetimes` file, which every process of a recording maps and
//! appends to without locks.
//!
//! `folder` creates the log or joins an ancestor's, `file` and `window` map it, and `writer`
//! appends events. `handshake` uses the log's header to talk to the recorder, the process that
//! reads it.

pub mod file;
pub mod folder;
pub mod handshake;
pub mod storage;
mod window;
pub mod writer;
