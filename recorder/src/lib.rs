//! The recorder, which samples a program, joins the samples to its objects as the run goes, and
//! closes the recording.
//!
//! A recording is a folder. The program's processes append their allocations to one file in it,
//! the shared log, whose header also carries their handshakes with the recorder. Folding turns that
//! log and the samples into joined records, so that the log's space can be used again.
//!
//! - [`LiveRecording`] is a recording that is being made, as any process sees it.
//! - [`Recorder`] runs the three threads that sample, fold and listen. `memprof record -p` has one
//!   in its own process.
//! - [`record_program`] is the life of a recorder that has a process of its own beside a program,
//!   and [`RecorderProcess`] is the hold that `memprof record` has on that process.
//! - [`logging`] keeps the recorder's account of its own work, which is text, in the recording.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod capture;
mod closing;
mod folding;
mod import;
pub mod logging;
mod losses;
mod process;
mod program;
mod progress;
mod reclaim;
mod recording;
mod threads;

pub use capture::write_capture;
pub use folding::{Folding, PreparedFolding};
pub use import::{merge_into, write_imported};
pub use process::{RecorderProcess, RecordingEnd};
pub use program::{Launcher, ProgramSetup, record_program};
pub use progress::{ProgressWatch, Standstill};
pub use recording::{LiveRecording, SamplingState};
pub use threads::{ClosingWarnings, Recorder, RecorderSettings};
