//! `memprof top`: a live view of objects, threads and nodes.

mod feed;
mod screen;

use crate::attach::{self, Attach};
use crate::output::{say, terminal_style};
use crate::settings::{self, Sampling};
use anyhow::{Context, Result, ensure};
use feed::Feed;
use memprof_profile::Profile;
use memprof_report::live::Order;
use memprof_report::text::{Page, Style};
use memprof_report::{Prediction, Report, units};
use memprof_sampler::sys::process::own_usage;
use memprof_trace::folder::Folder;
use screen::{Input, Screen};
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

const KEYS: &str = "q quit  a all  o objects  t threads  n nodes  s sort  space freeze";
const PLAIN_ROWS: usize = 40;

#[derive(clap::Args)]
pub struct Arguments {
    /// A recording that is being made, which also has heap objects [default: the newest here]
    #[arg(value_name = "DIR", conflicts_with = "target")]
    recording: Option<PathBuf>,
    /// How often to refresh
    #[arg(short, long, value_name = "TIME", default_value = "1s", value_parser = settings::duration)]
    interval: Duration,
    /// Samples a second for each thread
    #[arg(short = 'F', long, value_name = "HZ", value_parser = settings::frequency)]
    frequency: Option<u32>,
    #[command(flatten)]
    attach: Attach,
}

/// One interval.
struct Frame {
    profile: Profile,
    length: Duration,
    own_cpu_ns: u64,
}

struct View {
    title: String,
    /// The key of the one table to show, or `a`.
    table: char,
    order: Order,
    is_frozen: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    attach::prepare();
    let (title, mut feed) = open(&arguments)?;
    let mut view = View {
        title,
        table: 'a',
        order: Order::NotLocal,
        is_frozen: false,
    };
    let screen = (io::stdout().is_terminal() && io::stdin().is_terminal())
        .then(Screen::enter)
        .transpose()
        .context("cannot use the terminal")?;
    screen
        .iter()
        .try_for_each(|screen| screen.show("Sampling..."))?;
    let (should_stop, mut frame, mut taken) = (
        attach::stopwatch(arguments.attach.duration),
        None,
        (Instant::now(), own_usage().0),
    );
    loop {
        let (is_running, mut is_stale) = (feed.poll(), false);
        let is_last = !is_running || should_stop();
        if taken.0.elapsed() >= arguments.interval || is_last && frame.is_none() {
            let (then, cpu_then) = std::mem::replace(&mut taken, (Instant::now(), own_usage().0));
            let next = Frame {
                profile: feed.take()?,
                length: taken.0 - then,
                own_cpu_ns: taken.1 - cpu_then,
            };
            is_stale = !view.is_frozen;
            frame = if is_stale { Some(next) } else { frame };
        }
        while let Some(input) = screen.as_ref().map(Screen::input).transpose()?.flatten() {
            match input {
                Input::Quit => return Ok(()),
                Input::Key(key) => view.press(key),
                Input::Resized => {}
            }
            is_stale = true;
        }
        match frame
            .as_ref()
            .filter(|_| is_stale)
            .map_or(Ok(()), |frame| view.draw(frame, screen.as_ref()))
        {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            drawn => drawn?,
        }
        if is_last {
            drop(screen);
            return Ok(_ = (!is_running).then(|| say("memprof", "the program has ended")));
        }
    }
}

fn open(arguments: &Arguments) -> Result<(String, Feed)> {
    let is_sampling =
        |folder: &Folder| super::pause::is_paused(folder).is_ok_and(|is_paused| !is_paused);
    let folder = match (arguments.attach.scope(), arguments.attach.own_recording()) {
        (_, Some(folder)) => folder,
        (Some(scope), None) => {
            let sampling = Sampling::from_environment(&mut Vec::new());
            let sampling = Sampling {
                frequency: arguments.frequency.or(sampling.frequency),
                paused: false,
                ..sampling
            };
            return Ok((
                format!(
                    "{} (no library: mappings, stacks and statics)",
                    scope.attached().unwrap_or_default()
                ),
                Feed::attach(&scope, &sampling.options())?,
            ));
        }
        (None, None) => {
            let newest = || crate::memreport::newest_recordings().ok()?.pop();
            Folder::open(&arguments.recording.clone().or_else(newest).context(
                "there is nothing to show; pass -p PID, or name a recording that is being made",
            )?)?
        }
    };
    let name = folder.path().display().to_string();
    ensure!(
        folder.recorder_is_running(),
        "{name} has ended; read it with `memreport {name}`, or attach with -p PID"
    );
    ensure!(
        is_sampling(&folder),
        "{name} is paused; run `memprof resume {name}`"
    );
    Ok((name, Feed::follow(folder)?))
}

impl View {
    fn press(&mut self, key: char) {
        match key {
            'a' | 'o' | 't' | 'n' => self.table = key,
            's' => {
                self.order = [Order::Samples, Order::Faults, Order::NotLocal][self.order as usize]
            }
            ' ' => self.is_frozen = !self.is_frozen,
            _ => {}
        }
    }

    fn draw(&self, frame: &Frame, screen: Option<&Screen>) -> io::Result<()> {
        let (style, mut text) = (terminal_style(true), Vec::new());
        let Some(screen) = screen else {
            self.write(
                frame,
                PLAIN_ROWS,
                &mut Page {
                    style,
                    out: &mut text,
                },
            )?;
            return io::stdout()
                .write_all(&text)
                .and_then(|()| writeln!(io::stdout()));
        };
        let (width, rows) = screen.size();
        let mut page = Page {
            style: Style {
                width: width.max(30),
                ..style
            },
            out: &mut text,
        };
        self.write(frame, rows.saturating_sub(1), &mut page)?;
        let text = String::from_utf8_lossy(&text);
        let lines = text
            .lines()
            .chain(std::iter::repeat(""))
            .take(rows.saturating_sub(1));
        screen.show(&lines.chain([KEYS]).collect::<Vec<_>>().join("\n"))
    }

    fn write(&self, frame: &Frame, rows: usize, page: &mut Page) -> io::Result<()> {
        const STATUS_LINES: usize = 4;
        const LINES_ABOVE_A_TABLE: usize = 3;
        let report = Report::new(&frame.profile, &Default::default(), Prediction::Off);
        page.title(&format!(
            "memprof top: {}{}",
            self.title,
            if self.is_frozen { " [frozen]" } else { "" }
        ))?;
        let (cpu, memory) = (
            frame.own_cpu_ns as f64 / frame.length.as_nanos() as f64,
            units::bytes(own_usage().1),
        );
        let order = ["not local", "samples", "faults"][self.order as usize];
        page.paragraph(
            "",
            &format!(
                "last {:.1} s, by {order}; own cost: {:.1}% of a CPU, {memory}",
                frame.length.as_secs_f64(),
                cpu * 100.0
            ),
        )?;
        report
            .status_lines()
            .iter()
            .try_for_each(|line| page.paragraph("", line))?;
        let room = |tables: usize| {
            rows.saturating_sub(STATUS_LINES + tables * LINES_ABOVE_A_TABLE)
                .max(tables)
        };
        let nodes = frame
            .profile
            .runs
            .first()
            .map_or(1, |run| run.setup.topology.nodes.len())
            .min(room(3) / 3);
        let threads = frame.profile.threads.len().min((room(3) - nodes) / 2);
        let sections = match self.table {
            'o' => vec![report.live_objects(self.order, room(1))],
            't' => vec![report.live_threads(self.order, room(1))],
            'n' => vec![report.live_nodes(room(1))],
            _ => vec![
                report.live_objects(self.order, room(3) - nodes - threads),
                report.live_threads(self.order, threads),
                report.live_nodes(nodes),
            ],
        };
        sections
            .iter()
            .try_for_each(|section| page.section(section))
    }
}
