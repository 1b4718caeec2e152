//! Sends the lines of the `log` crate to stderr, to the recorder's log in a recording, or to both.
//!
//! A command logs to stderr only if `MEMPROF_LOG` holds a filter, such as `debug`. A recorder
//! always logs to its file, at the level `info` unless that filter says otherwise.
//!
//! The log here is text for people. It is not the shared log, which holds a program's allocations.

mod file;
mod line;

use env_logger::{Builder, Logger, Target};
use file::BoundedFile;
use log::{LevelFilter, Log, Metadata, Record};
use memprof_trace::folder::{Folder, RECORDER_LOG};
use std::sync::OnceLock;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A process can install only one logger, and `memprof record -p` learns of its recording long
/// after it has begun to log. The logger that is installed therefore passes lines on to two others.
struct Destinations {
    stderr: OnceLock<Logger>,
    recording: OnceLock<Logger>,
}

static DESTINATIONS: Destinations = Destinations {
    stderr: OnceLock::new(),
    recording: OnceLock::new(),
};

/// Logs to stderr from here on, if `MEMPROF_LOG` asks for that. `command` is this program's name.
pub fn start_command_log(command: &str) {
    let Some(filter) = users_filter() else {
        return;
    };
    let mut builder = Builder::new();
    builder.parse_filters(&filter).target(Target::Stderr);
    install(&DESTINATIONS.stderr, builder);
    log::info!("{command} {VERSION} started");
}

/// Logs to the recorder's log in `folder` from here on, panics included.
///
/// A recording is worth having without its log, so a failure to create that is no error.
pub fn start_recorder_log(folder: &Folder) {
    let path = folder.file(RECORDER_LOG);
    let file = match BoundedFile::create(&path) {
        Ok(file) => file,
        Err(error) => {
            log::warn!("cannot create {}: {error}", path.display());
            return;
        }
    };

    let mut builder = Builder::new();
    builder.filter_level(LevelFilter::Info);
    if let Some(filter) = users_filter() {
        builder.parse_filters(&filter);
    }
    builder.target(Target::Pipe(Box::new(file)));
    install(&DESTINATIONS.recording, builder);
    log_panics();

    log::info!(
        "the recorder of memprof {VERSION} started as process {}, in {}",
        std::process::id(),
        folder.path().display()
    );
}

fn users_filter() -> Option<String> {
    let filter = std::env::var_os(memprof_settings::LOG)?;
    if filter.is_empty() {
        return None;
    }
    Some(filter.to_string_lossy().into_owned())
}

/// Gives `destination` the logger that `builder` describes, unless it has one.
fn install(destination: &OnceLock<Logger>, mut builder: Builder) {
    let logger = destination.get_or_init(|| builder.format(line::write).build());
    log::set_max_level(log::max_level().max(logger.filter()));
    // This fails only for the second destination, when the first has already done it.
    _ = log::set_logger(&DESTINATIONS);
}

/// Makes each panic go to the log, as well as to stderr, which may be `/dev/null`.
fn log_panics() {
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        log::error!("the recorder {panic}");
        print_panic(panic);
    }));
}

impl Destinations {
    fn loggers(&self) -> impl Iterator<Item = &Logger> {
        [self.stderr.get(), self.recording.get()]
            .into_iter()
            .flatten()
    }
}

impl Log for Destinations {
    fn enabled(&self, metadata: &Metadata) -> bool {
        self.loggers().any(|logger| logger.enabled(metadata))
    }

    fn log(&self, record: &Record) {
        for logger in self.loggers() {
            logger.log(record);
        }
    }

    /// Each line is written as it comes.
    fn flush(&self) {}
}
