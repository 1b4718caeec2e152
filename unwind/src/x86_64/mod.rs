mod rule;
mod tables;

pub use rule::{Frame, Rule, Step};
pub use tables::{Context, Tables};
