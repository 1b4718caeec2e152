//! The terminal's reports.

mod page;
mod story;
mod summary;

pub use page::Style;
pub use story::write_story;
pub use summary::write_summary;
