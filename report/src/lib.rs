//! Puts an analysed profile into words and pictures.
//!
//! A [`Report`] holds a profile and the typed results of `memprof-analysis`. The `wording` module
//! turns those results into sentences, once for every renderer. Each renderer then lays them out:
//!
//! | Module | Output |
//! |---|---|
//! | [`text`], [`live`] | The terminal, after the run and while it goes on |
//! | [`html`], [`svg`] | One self-contained page, and separate pictures |
//! | [`json`], [`csv`], [`flame`], [`pprof`] | Data for other programs |
//! | [`plan`] | A placement plan |
//! | [`comparison`] | Timed runs under several placements |
#![forbid(unsafe_code)]
#![warn(missing_docs)]

pub mod comparison;
pub mod csv;
mod diff;
mod diffing;
mod finding_changes;
pub mod flame;
mod gate;
mod heap;
pub mod html;
pub mod json;
pub mod live;
pub mod plan;
pub mod pprof;
mod printable;
mod report;
pub mod section;
mod series;
pub mod svg;
pub mod text;
mod tiering;
pub mod units;
mod wording;

pub use diff::Diff;
pub use gate::{Gate, GateAnswer};
pub use memprof_analysis::Prediction;
pub use memprof_analysis::diagnosis::{HugePageSetting, ImaginedMachine};
pub use printable::printable;
pub use report::Report;
pub use wording::cells::or_dash;
pub use wording::filter::flags as filter_flags;
pub use wording::method::thinning;
