//! Paragraphs and tables that fit the terminal. Everything passes through `printable` here.

use crate::diagnosis::Finding;
use crate::section::{Part, Section};
use crate::{Report, printable, units};
use memprof_profile::FrameId;
use std::io::{self, Write};
use textwrap::core::display_width;

const NARROWEST_NAME: usize = 24;
const LINES_SHOWN: usize = 4;

#[derive(Clone, Copy)]
pub struct Style {
    pub width: usize,
    pub colour: bool,
}

pub struct Page<'a> {
    pub style: Style,
    pub out: &'a mut dyn Write,
}

fn shortened(text: &str, width: usize) -> String {
    if display_width(text) <= width {
        return text.to_owned();
    }
    let fits = |end: &usize| display_width(&text[..*end]) + 3 <= width;
    format!(
        "{}...",
        &text[..text
            .char_indices()
            .map(|(index, _)| index)
            .take_while(fits)
            .last()
            .unwrap_or(0)]
    )
}

impl Page<'_> {
    pub fn title(&mut self, text: &str) -> io::Result<()> {
        let text = shortened(&printable(text), self.style.width);
        if self.style.colour {
            writeln!(self.out, "\x1b[1m{text}\x1b[0m")
        } else {
            writeln!(self.out, "{text}")
        }
    }

    pub fn heading(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out).and_then(|()| self.title(text))
    }

    /// Later lines are indented to where `lead` ends.
    pub fn paragraph(&mut self, lead: &str, text: &str) -> io::Result<()> {
        let indent = " ".repeat(lead.len());
        let options = textwrap::Options::new(self.style.width)
            .initial_indent(lead)
            .subsequent_indent(&indent);
        writeln!(
            self.out,
            "{}",
            textwrap::fill(
                &printable(text),
                options.word_splitter(textwrap::WordSplitter::NoHyphenation)
            )
        )
    }

    /// The last column is a name. If it would be too narrow, the columns before it are dropped from the right.
    pub fn table(&mut self, headings: &[&str], rows: Vec<Vec<String>>) -> io::Result<()> {
        let rows: Vec<Vec<String>> = [headings.iter().map(|heading| heading.to_string()).collect()]
            .into_iter()
            .chain(rows)
            .collect();
        let mut widths: Vec<usize> = (0..headings.len() - 1)
            .map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0))
            .collect();
        let used = |widths: &[usize]| 2 + widths.iter().map(|width| width + 2).sum::<usize>();
        while widths.len() > 1 && used(&widths) + NARROWEST_NAME > self.style.width {
            widths.pop();
        }
        for row in &rows {
            let cells: String = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{:>width$}  ", printable(cell)))
                .collect();
            let name = shortened(
                &printable(&row[row.len() - 1]),
                self.style.width.saturating_sub(used(&widths)),
            );
            writeln!(self.out, "{}", format!("  {cells}{name}").trim_end())?;
        }
        Ok(())
    }

    pub fn parts(&mut self, section: &Section) -> io::Result<()> {
        for (index, part) in section.parts.iter().enumerate() {
            match part {
                Part::Text(text) => self.paragraph("  ", text)?,
                Part::Table { headings, rows } => {
                    write!(self.out, "{}", if index > 0 { "\n" } else { "" })?;
                    self.table(headings, rows.clone())?;
                }
            }
        }
        Ok(())
    }

    pub fn section(&mut self, section: &Section) -> io::Result<()> {
        self.heading(section.title)
            .and_then(|()| self.parts(section))
    }

    pub(crate) fn source_lines(
        &mut self,
        report: &Report,
        what: &str,
        frames: &[FrameId],
        most: usize,
    ) -> io::Result<()> {
        for frame in frames
            .iter()
            .take(most)
            .map(|&id| report.profile.stacks.frame(id))
        {
            let text = frame
                .source
                .text
                .as_ref()
                .map(|text| format!(": {text}"))
                .unwrap_or_default();
            self.paragraph(
                &format!("     {what:<15}"),
                &format!("{}{text}", frame.label()),
            )?;
        }
        let more = frames.len().saturating_sub(most);
        if more > 0 {
            self.paragraph(&" ".repeat(20), &format!("and {more} more"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn findings<'f>(
        &mut self,
        report: &Report,
        findings: impl Iterator<Item = &'f Finding>,
    ) -> io::Result<()> {
        for (number, finding) in (1..).zip(findings) {
            self.paragraph(
                &format!("{number:>3}. "),
                &format!(
                    "[{}] {} {}",
                    finding.name(),
                    finding.text,
                    finding.evidence.sentence()
                ),
            )?;
            finding
                .advice
                .iter()
                .try_for_each(|advice| self.paragraph("     -> ", &advice.text))?;
            if finding.allocated_at != finding.first_touched_at {
                self.source_lines(report, "allocated at", &finding.allocated_at, LINES_SHOWN)?;
            }
            self.source_lines(
                report,
                "first touch at",
                &finding.first_touched_at,
                LINES_SHOWN,
            )?;
            if !finding.accessed_by.is_empty() && !finding.objects.is_empty() {
                self.paragraph(
                    "     accessed by    ",
                    &units::listed(&finding.accessed_by, 5),
                )?;
            }
        }
        Ok(())
    }
}
