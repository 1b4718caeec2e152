//! A titled part of a report that the terminal and the page both show in the same words.

use serde::Serialize;

/// How many rows a table for people has.
pub const ROWS: usize = 10;

#[derive(Serialize)]
pub enum Part {
    #[serde(rename = "text")]
    Text(String),
    /// The last column is a name.
    #[serde(rename = "table")]
    Table {
        headings: Vec<&'static str>,
        rows: Vec<Vec<String>>,
    },
}

#[derive(Serialize)]
pub struct Section {
    pub title: &'static str,
    pub parts: Vec<Part>,
}

impl Section {
    pub fn new(title: &'static str) -> Section {
        Section {
            title,
            parts: Vec::new(),
        }
    }

    pub fn text(&mut self, text: impl Into<String>) {
        self.parts.push(Part::Text(text.into()));
    }

    /// Keeps the first rows, and is left out if there are none.
    pub fn table<const N: usize>(
        &mut self,
        headings: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        self.long_table(ROWS, headings, rows);
    }

    pub fn long_table<const N: usize>(
        &mut self,
        most: usize,
        headings: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let mut rows = rows.into_iter().map(Vec::from);
        let (shown, more): (Vec<_>, _) = (rows.by_ref().take(most).collect(), rows.count());
        if !shown.is_empty() {
            self.parts.push(Part::Table {
                headings: headings.into(),
                rows: shown,
            });
        }
        if more > 0 {
            self.text(format!("and {more} more"));
        }
    }
}
