//! What `memprof top` draws for one interval, and the keys that change it.

use super::screen::Screen;
use crate::output::{FEWEST_COLUMNS, stdout_style};
use memprof_profile::{Filter, Profile};
use memprof_report::live::Order;
use memprof_report::text::{Page, Style};
use memprof_report::{Prediction, Report, units};
use memprof_sampler::sys::process::own_usage;
use std::io::{self, Write};
use std::time::Duration;

const KEYS: &str = "q quit  a all  o objects  t threads  n nodes  s sort  space freeze";
/// The height of each interval's text when there is no terminal.
const PLAIN_LINES: usize = 40;
const STATUS_LINES: usize = 4;
const LINES_ABOVE_A_TABLE: usize = 3;

/// What happened in one interval.
pub struct ShownInterval {
    /// The program's accesses and page faults in it.
    pub profile: Profile,
    /// Its length.
    pub length: Duration,
    /// The CPU time that `top` itself used in it.
    pub own_cpu_ns: u64,
}

#[derive(Clone, Copy)]
enum ShownTables {
    All,
    Objects,
    Threads,
    Nodes,
}

/// The user's choices of what to show.
pub struct TopView {
    title: String,
    tables: ShownTables,
    order: Order,
    is_frozen: bool,
}

impl TopView {
    /// Returns a view of every table, with the most accesses that were not local first.
    pub fn new(title: String) -> TopView {
        TopView {
            title,
            tables: ShownTables::All,
            order: Order::NotLocal,
            is_frozen: false,
        }
    }

    /// Returns whether the user wants the interval on the screen to stay there.
    pub fn is_frozen(&self) -> bool {
        self.is_frozen
    }

    /// Obeys a key. One that means nothing is ignored.
    pub fn press(&mut self, key: char) {
        match key {
            'a' => self.tables = ShownTables::All,
            'o' => self.tables = ShownTables::Objects,
            't' => self.tables = ShownTables::Threads,
            'n' => self.tables = ShownTables::Nodes,
            's' => self.order = next_order(self.order),
            ' ' => self.is_frozen = !self.is_frozen,
            _ => {}
        }
    }

    /// Fills the screen with an interval, or prints it on stdout if there is no screen.
    pub fn draw(&self, interval: &ShownInterval, screen: Option<&Screen>) -> io::Result<()> {
        let mut style = stdout_style();
        let Some(screen) = screen else {
            let text = self.render(interval, style, PLAIN_LINES)?;
            return writeln!(io::stdout(), "{text}");
        };

        let size = screen.size();
        let lines_above_keys = size.rows.saturating_sub(1);
        style.width = size.columns.max(FEWEST_COLUMNS);
        let text = self.render(interval, style, lines_above_keys)?;

        let mut lines: Vec<&str> = text.lines().collect();
        lines.resize(lines_above_keys, "");
        lines.push(KEYS);
        screen.show(&lines.join("\n"))
    }

    /// Returns the text for an interval, laid out to fill about so many lines.
    fn render(&self, interval: &ShownInterval, style: Style, lines: usize) -> io::Result<String> {
        let report = Report::new(&interval.profile, &Filter::default(), Prediction::Off);
        let mut text = Vec::new();
        let mut page = Page {
            style,
            out: &mut text,
        };

        self.write_status(interval, &report, &mut page)?;
        match self.tables {
            ShownTables::All => self.write_all_tables(&report, table_rows(lines, 3), &mut page)?,
            ShownTables::Objects => {
                page.section(&report.live_objects(self.order, table_rows(lines, 1)))?
            }
            ShownTables::Threads => {
                page.section(&report.live_threads(self.order, table_rows(lines, 1)))?
            }
            ShownTables::Nodes => page.section(&report.live_nodes(table_rows(lines, 1)))?,
        }
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    fn write_status(
        &self,
        interval: &ShownInterval,
        report: &Report,
        page: &mut Page,
    ) -> io::Result<()> {
        let frozen_mark = if self.is_frozen { " [frozen]" } else { "" };
        page.title(&format!("memprof top: {}{frozen_mark}", self.title))?;

        let seconds = interval.length.as_secs_f64();
        let order = order_name(self.order);
        let cpu_share = interval.own_cpu_ns as f64 / interval.length.as_nanos() as f64;
        let cost = format!(
            "{:.1}% of a CPU, {}",
            cpu_share * 100.0,
            units::bytes(own_usage().peak_bytes)
        );
        page.paragraph(
            "",
            &format!("last {seconds:.1} s, by {order}; own cost: {cost}"),
        )?;

        for line in report.status_lines() {
            page.paragraph("", &line)?;
        }
        Ok(())
    }

    /// Nodes get up to a third of the rows, threads up to half of the rest, and objects the others.
    fn write_all_tables(&self, report: &Report, rows: usize, page: &mut Page) -> io::Result<()> {
        let profile = report.profile;
        let node_count = profile
            .runs
            .first()
            .map_or(1, |run| run.setup.topology.nodes.len());

        let node_rows = node_count.min(rows / 3);
        let thread_rows = profile.threads.len().min((rows - node_rows) / 2);
        let object_rows = rows - node_rows - thread_rows;

        page.section(&report.live_objects(self.order, object_rows))?;
        page.section(&report.live_threads(self.order, thread_rows))?;
        page.section(&report.live_nodes(node_rows))
    }
}

/// Returns the rows that so many tables have between them, in a text of so many lines. Each table
/// gets at least one.
fn table_rows(lines: usize, table_count: usize) -> usize {
    let other_lines = STATUS_LINES + table_count * LINES_ABOVE_A_TABLE;
    lines.saturating_sub(other_lines).max(table_count)
}

fn next_order(order: Order) -> Order {
    match order {
        Order::NotLocal => Order::Samples,
        Order::Samples => Order::Faults,
        Order::Faults => Order::NotLocal,
    }
}

fn order_name(order: Order) -> &'static str {
    match order {
        Order::NotLocal => "not local",
        Order::Samples => "samples",
        Order::Faults => "faults",
    }
}
