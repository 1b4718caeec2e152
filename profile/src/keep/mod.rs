//! Chooses which samples a profile keeps, as they stream past.
//!
//! Two sets are kept, because no one set answers both kinds of question:
//!
//! - **Spread samples** are drawn at random from each object's. They say where and by whom an
//!   object is used, evenly over the whole run.
//! - **Windows** are short stretches of time, kept whole. They say what happened next to what. With
//!   256 threads only a few dozen fit, which would be too few to draw a timeline or take a share
//!   from.

mod keeper;
mod reservoir;

pub use keeper::SampleKeeper;
