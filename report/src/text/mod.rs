//! The terminal's reports.

mod changes;
mod page;
mod story;
mod summary;

pub use page::{Page, Style};
pub use story::write_story;
pub use summary::write_summary;
