//! Lays out titles, paragraphs and tables to fit the terminal.
//!
//! All text passes through `printable` here, so a name from the profiled program cannot send
//! commands to the terminal.

use crate::section::{Section, SectionPart};
use crate::{printable, units};
use std::io::{self, Write};
use textwrap::WordSplitter;
use textwrap::core::display_width;

const BOLD: &str = "\x1b[1m";
const PLAIN: &str = "\x1b[0m";
const ELLIPSIS: &str = "...";

/// This stands before a table's first column, and between its columns.
const GAP: &str = "  ";
/// A table drops other columns to leave this much room for its last one.
const NARROWEST_NAME: usize = 24;

/// What the terminal can show.
#[derive(Clone, Copy)]
pub struct Style {
    /// The number of columns in a line.
    pub width: usize,
    /// Titles may be made bold with escape sequences.
    pub colour: bool,
}

/// A writer of text for the terminal.
pub struct Page<'a> {
    /// The width and the colouring of the text.
    pub style: Style,
    /// Where the text goes.
    pub out: &'a mut dyn Write,
}

impl Page<'_> {
    /// Returns what `write` would write here, so that the caller can tell how long it is.
    pub fn drafted(&self, write: impl FnOnce(&mut Page) -> io::Result<()>) -> io::Result<String> {
        let mut bytes = Vec::new();
        write(&mut Page {
            style: self.style,
            out: &mut bytes,
        })?;
        String::from_utf8(bytes).map_err(io::Error::other)
    }

    /// Writes a blank line, and then prominent text that wraps.
    pub fn statement(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out)?;
        for line in textwrap::wrap(&printable(text), self.style.width) {
            self.title(&line)?;
        }
        Ok(())
    }

    /// Writes one prominent line, which is cut short if it does not fit.
    pub fn title(&mut self, text: &str) -> io::Result<()> {
        let text = shortened(&printable(text), self.style.width);
        if self.style.colour {
            writeln!(self.out, "{BOLD}{text}{PLAIN}")
        } else {
            writeln!(self.out, "{text}")
        }
    }

    /// Writes a blank line and a title.
    pub fn heading(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out)?;
        self.title(text)
    }

    /// Writes `lead` and then the wrapped text, whose later lines start where `lead` ends.
    pub fn paragraph(&mut self, lead: &str, text: &str) -> io::Result<()> {
        let indent = " ".repeat(lead.len());
        let options = textwrap::Options::new(self.style.width)
            .initial_indent(lead)
            .subsequent_indent(&indent)
            .word_splitter(WordSplitter::NoHyphenation);
        writeln!(self.out, "{}", textwrap::fill(&printable(text), options))
    }

    /// Writes `lead` and then the text on one line however long it is, so that it can be pasted.
    pub fn unwrapped(&mut self, lead: &str, text: &str) -> io::Result<()> {
        writeln!(self.out, "{lead}{}", printable(text))
    }

    /// Says how many entries a list leaves out, if it leaves out any.
    pub fn left_out(&mut self, entries: usize) -> io::Result<()> {
        if entries == 0 {
            return Ok(());
        }
        self.paragraph("  ", &format!("and {} more", units::count(entries as u64)))
    }

    /// Writes a table whose last column is a name. The other columns are aligned to the right, and
    /// the last of them are dropped if they leave too little room for the name.
    pub fn table(&mut self, headings: &[&str], mut rows: Vec<Vec<String>>) -> io::Result<()> {
        let heading_row = headings.iter().map(ToString::to_string).collect();
        rows.insert(0, heading_row);

        let mut widths = Vec::new();
        for column in 0..headings.len() - 1 {
            let lengths = rows.iter().map(|row| row[column].len());
            widths.push(lengths.max().unwrap_or(0));
        }
        while widths.len() > 1 && start_of_name(&widths) + NARROWEST_NAME > self.style.width {
            widths.pop();
        }

        for row in &rows {
            self.table_row(row, &widths)?;
        }
        Ok(())
    }

    /// `widths` has the width of each column that is shown before the name.
    fn table_row(&mut self, row: &[String], widths: &[usize]) -> io::Result<()> {
        let mut line = String::from(GAP);
        for (cell, width) in row.iter().zip(widths) {
            line += &format!("{:>width$}{GAP}", printable(cell));
        }

        let name = printable(&row[row.len() - 1]);
        let room = self.style.width.saturating_sub(start_of_name(widths));
        line += &shortened(&name, room);
        writeln!(self.out, "{}", line.trim_end())
    }

    /// Writes a section's paragraphs and tables, without its title.
    pub fn parts(&mut self, section: &Section) -> io::Result<()> {
        for (index, part) in section.parts.iter().enumerate() {
            match part {
                SectionPart::Text(text) => self.paragraph("  ", text)?,
                SectionPart::Table { headings, rows } => {
                    if index > 0 {
                        writeln!(self.out)?;
                    }
                    self.table(headings, rows.clone())?;
                }
            }
        }
        Ok(())
    }

    /// Writes a section under its title.
    pub fn section(&mut self, section: &Section) -> io::Result<()> {
        self.heading(section.title)?;
        self.parts(section)
    }
}

/// Returns how much of a table's line is taken by columns of these widths and their gaps.
fn start_of_name(widths: &[usize]) -> usize {
    let gaps = widths.len() + 1;
    widths.iter().sum::<usize>() + gaps * GAP.len()
}

/// Returns the text if it fits in `width` columns, and otherwise its start and an ellipsis.
fn shortened(text: &str, width: usize) -> String {
    if display_width(text) <= width {
        return text.to_owned();
    }

    let mut kept = "";
    for (end, _) in text.char_indices() {
        if display_width(&text[..end]) + ELLIPSIS.len() > width {
            break;
        }
        kept = &text[..end];
    }
    format!("{kept}{ELLIPSIS}")
}
