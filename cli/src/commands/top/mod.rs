//! `memprof top` shows objects, threads and nodes live, one interval at a time.
//!
//! It either follows a recording that is being made, or samples for itself and writes nothing. On a
//! terminal it fills the screen and takes keys; anywhere else it prints each interval in turn.

mod feed;
mod screen;
mod view;

use crate::attach::{self, AttachFlags, Deadline, TARGET};
use crate::output::tell;
use crate::sampling::SamplingFlags;
use crate::settings;
use anyhow::{Context, Result, ensure};
use feed::Feed;
use memprof_recorder::{LiveRecording, SamplingState};
use memprof_sampler::Scope;
use memprof_sampler::sys::process::own_usage;
use memprof_trace::folder::Folder;
use screen::{Screen, ScreenInput};
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::{Duration, Instant};
use view::{ShownInterval, TopView};

/// The arguments of `memprof top`.
#[derive(clap::Args)]
pub struct TopArguments {
    /// A recording that is being made, which also has heap objects [default: the newest here]
    #[arg(value_name = "DIR", conflicts_with = TARGET)]
    recording: Option<PathBuf>,

    /// How often to refresh
    #[arg(short, long, value_name = "TIME", default_value = "1s")]
    #[arg(value_parser = settings::duration)]
    interval: Duration,

    /// Samples a second for each thread
    #[arg(short = 'F', long, value_name = "HZ", value_parser = settings::frequency)]
    frequency: Option<u32>,

    #[command(flatten)]
    attach: AttachFlags,
}

/// Where each interval's profile comes from, and what to call it.
struct TitledFeed {
    title: String,
    feed: Feed,
}

/// Why the display ended.
#[derive(PartialEq, Eq)]
enum TopEnding {
    ProgramEnded,
    /// The user quit, the time was up, or the reader of the output went away.
    Left,
}

/// The start of an interval, by the clock and by this process's own use of the CPU.
struct IntervalStart {
    time: Instant,
    own_cpu_ns: u64,
}

impl IntervalStart {
    fn now() -> IntervalStart {
        IntervalStart {
            time: Instant::now(),
            own_cpu_ns: own_usage().cpu_ns,
        }
    }

    /// Ends the interval, takes what happened in it, and becomes the start of the next one.
    fn advance(&mut self, feed: &mut Feed) -> Result<ShownInterval> {
        let previous = std::mem::replace(self, IntervalStart::now());
        Ok(ShownInterval {
            profile: feed.take()?,
            length: self.time - previous.time,
            own_cpu_ns: self.own_cpu_ns - previous.own_cpu_ns,
        })
    }
}

/// Runs the command.
pub fn run(arguments: &TopArguments) -> Result<()> {
    attach::prepare();
    let TitledFeed { title, mut feed } = open_feed(arguments)?;

    let mut screen = None;
    if io::stdout().is_terminal() && io::stdin().is_terminal() {
        let entered = Screen::enter().context("cannot use the terminal")?;
        entered.show("Sampling...")?;
        screen = Some(entered);
    }

    let ending = display(arguments, &mut feed, TopView::new(title), screen.as_ref())?;

    // The message must outlast the full screen.
    drop(screen);
    if ending == TopEnding::ProgramEnded {
        tell("the program has ended");
    }
    Ok(())
}

/// Draws after each interval and each key, until it is time to leave.
fn display(
    arguments: &TopArguments,
    feed: &mut Feed,
    mut view: TopView,
    screen: Option<&Screen>,
) -> Result<TopEnding> {
    let deadline = Deadline::after(arguments.attach.duration);
    let mut start = IntervalStart::now();
    let mut shown = None;
    loop {
        let is_running = feed.poll();
        let is_last = !is_running || deadline.has_come();
        let mut needs_drawing = false;

        // A run that is shorter than one interval is still shown once.
        if start.time.elapsed() >= arguments.interval || (is_last && shown.is_none()) {
            let interval = start.advance(feed)?;
            if !view.is_frozen() {
                shown = Some(interval);
                needs_drawing = true;
            }
        }

        while let Some(screen) = screen
            && let Some(input) = screen.input()?
        {
            match input {
                ScreenInput::Quit => return Ok(TopEnding::Left),
                ScreenInput::Key(key) => view.press(key),
                ScreenInput::Resized => {}
            }
            needs_drawing = true;
        }

        if needs_drawing && let Some(interval) = &shown {
            match view.draw(interval, screen) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                    return Ok(TopEnding::Left);
                }
                drawn => drawn?,
            }
        }

        if !is_running {
            return Ok(TopEnding::ProgramEnded);
        }
        if is_last {
            return Ok(TopEnding::Left);
        }
    }
}

fn open_feed(arguments: &TopArguments) -> Result<TitledFeed> {
    // A process's own recording has its heap objects, which sampling it from outside would lack.
    if let Some(folder) = arguments.attach.own_recording() {
        return follow_recording(folder);
    }
    if let Some(scope) = arguments.attach.scope() {
        return sample_directly(&scope, arguments.frequency);
    }
    let path = match &arguments.recording {
        Some(path) => path.clone(),
        None => newest_recording()?,
    };
    follow_recording(Folder::open(&path)?)
}

fn newest_recording() -> Result<PathBuf> {
    // The error's own advice is for `memreport`.
    let mut newest = crate::memreport::newest_recordings().unwrap_or_else(|error| {
        log::debug!("{error:#}");
        Vec::new()
    });
    newest
        .pop()
        .context("there is nothing to show; pass -p PID, or name a recording that is being made")
}

fn sample_directly(scope: &Scope, frequency: Option<u32>) -> Result<TitledFeed> {
    let mut sampling = SamplingFlags::from_environment_or_defaults();
    sampling.frequency = frequency.or(sampling.frequency);
    sampling.paused = false;

    let target = scope.attached().unwrap_or_default();
    Ok(TitledFeed {
        title: format!("{target} (no library: mappings, stacks and statics)"),
        feed: Feed::attach(scope, &sampling.source_options())?,
    })
}

fn follow_recording(folder: Folder) -> Result<TitledFeed> {
    let name = folder.path().display().to_string();
    ensure!(
        folder.recorder_is_running(),
        "{name} has ended; read it with `memreport {name}`, or attach with -p PID"
    );
    ensure!(
        LiveRecording::open(&folder)?.sampling_state() == SamplingState::Running,
        "{name} is paused; run `memprof resume {name}`"
    );
    Ok(TitledFeed {
        title: name,
        feed: Feed::follow(folder)?,
    })
}
