//! Writes the reports for the terminal: the summary of a whole run, and the story of one object.

mod brief;
mod changes;
mod findings;
mod objects;
mod page;
mod resources;
mod story;
mod summary;

pub use page::{Page, Style};
pub use story::write_story;
pub use summary::{SummaryOptions, write_summary};
