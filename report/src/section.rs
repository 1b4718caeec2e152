//! A section is a titled run of paragraphs and tables. It has no layout of its own, so that the
//! terminal and the HTML page can show it in the same words.

use crate::units;
use serde::Serialize;

/// A table shows this many rows, unless it asks for more.
pub const ROWS: usize = 10;

/// One paragraph or one table of a [`Section`].
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "lowercase")]
pub enum SectionPart {
    /// It is a paragraph.
    Text(String),
    /// It is a table whose last column is a name, which may be long.
    Table {
        /// The heading of each column.
        headings: Vec<&'static str>,
        /// The rows, each of which has a cell for each heading.
        rows: Vec<Vec<String>>,
    },
}

/// A titled part of a report.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Section {
    /// The heading that stands above it.
    pub title: &'static str,
    /// Its paragraphs and tables, in reading order.
    pub parts: Vec<SectionPart>,
}

impl Section {
    /// Returns a section that has only its title.
    pub fn new(title: &'static str) -> Section {
        Section {
            title,
            parts: Vec::new(),
        }
    }

    /// Adds a paragraph.
    pub fn text(&mut self, text: impl Into<String>) {
        self.parts.push(SectionPart::Text(text.into()));
    }

    /// Adds a table of the first [`ROWS`] rows, as [`Self::long_table`] does.
    pub fn table<const N: usize>(
        &mut self,
        headings: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        self.long_table(ROWS, headings, rows);
    }

    /// Adds a table of the first `most` rows, and a paragraph that counts any others. A table with
    /// no rows is left out.
    pub fn long_table<const N: usize>(
        &mut self,
        most: usize,
        headings: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let mut rows = rows.into_iter();
        let shown: Vec<Vec<String>> = rows.by_ref().take(most).map(Vec::from).collect();
        if !shown.is_empty() {
            self.parts.push(SectionPart::Table {
                headings: headings.into(),
                rows: shown,
            });
        }

        let left_out = rows.count();
        if left_out > 0 {
            self.text(format!("and {} more", units::count(left_out as u64)));
        }
    }
}
