//! Works out what a profile means. Every result is typed data: this crate writes no sentences, and
//! does no input or output.
//!
//! | Module | Job |
//! |---|---|
//! | `traffic` | Models which node reaches which, and what that costs |
//! | `what_if` | Asks which placement would have made some accesses local |
//! | [`diagnosis`] | Names each object's pattern of use, and makes findings and advice |
//! | [`circumstances`] | Gives each kept sample its phase, and its nodes in a prediction |
//! | [`fields`] | Sums an object's samples by the members of its type |
//! | [`planner`] | Turns findings, and a limit on fast memory, into the rules of a placement plan |
//! | [`diff`] | Compares two runs, object by object |
//! | [`ranks`] | Compares the ranks of one job |
//! | [`gate`] | Checks a share of accesses against a limit |
//! | [`kernel`] | Sums page faults, page moves and the work of the kernel's balancer |
//! | [`counting`] | Takes shares, frequencies and confidence intervals |
//!
//! A long run's profile is *thinned*: its totals are exact, but it keeps only some samples, each
//! with a *weight* that says how many it stands for. Three rules follow:
//!
//! - A count comes from the exact totals.
//! - A share or a most frequent value goes by the weights.
//! - Whether there are enough samples, and how wide an interval is, go by how many were kept.
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod analysis;
pub mod circumstances;
pub mod counting;
pub mod diagnosis;
pub mod diff;
pub mod fields;
pub mod gate;
pub mod kernel;
pub mod planner;
mod ranking;
pub mod ranks;
mod samples_by_object;
mod traffic;
mod what_if;

pub use analysis::{Analysis, DiagnosedFinding, Prediction};
pub use ranking::rank_objects;
