//! Writes messages and results, for a reader who may have gone away.

use anyhow::{Context, Result, anyhow};
use memprof_report::text::Style;
use std::fmt::Display;
use std::fs::{File, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Both commands end their help with this.
pub const LOG_HELP: &str = "Set MEMPROF_LOG to a filter such as `debug` to log to stderr.";

const DEFAULT_COLUMNS: usize = 120;
/// The narrowest that text is ever laid out, however narrow the terminal is.
pub const FEWEST_COLUMNS: usize = 30;
const MOST_COLUMNS: usize = 160;

/// Prints one line on stderr, after the name of `program`, with control characters escaped.
pub fn say(program: &str, message: impl Display) {
    let message = memprof_report::printable(&message.to_string());
    // If stderr is closed there is nobody to tell, and `eprintln!` would panic.
    _ = writeln!(io::stderr(), "{program}: {message}");
}

/// Prints one line on stderr, as the `memprof` command.
pub fn tell(message: impl Display) {
    say("memprof", message);
}

/// Lets `write` write to stdout. A closed pipe is no error, since `head` may have seen enough.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    match write_buffered(io::stdout().lock(), write) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the output"),
    }
}

/// Prints a JSON document on stdout, indented.
pub fn print_json(document: &serde_json::Value) -> Result<()> {
    to_stdout(|out| writeln!(out, "{document:#}"))
}

/// Lets `write` write to the file at `path`, or to stdout if that is `-`.
///
/// An earlier file is replaced only by a whole new one.
pub fn to_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if path == Path::new("-") {
        return to_stdout(write);
    }

    // A device, a pipe or a link is written through, since replacing it would destroy it.
    let is_special = std::fs::symlink_metadata(path).is_ok_and(|existing| !existing.is_file());
    let written = if is_special {
        File::create(path).and_then(|file| write_buffered(file, write))
    } else {
        replace_file(path, write)
    };
    written.map_err(|error| {
        let cause = match error.kind() {
            io::ErrorKind::NotFound => "its folder does not exist".to_owned(),
            kind => kind.to_string(),
        };
        anyhow!(
            "cannot write {}: {cause}; name another place with -o",
            path.display()
        )
    })
}

/// Writes a temporary file beside `path`, and renames it once it is whole.
fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let folder = match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    };
    // The umask narrows these as it does for any file. A temporary one would be private.
    let like_any_file = Permissions::from_mode(0o666);
    let mut file = tempfile::Builder::new()
        .permissions(like_any_file)
        .tempfile_in(folder)?;

    write_buffered(&mut file, write)?;
    file.persist(path)?;
    Ok(())
}

fn write_buffered(
    destination: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(destination);
    write(&mut out)?;
    out.flush()
}

/// Returns `name` if no file has it, and otherwise the first free one of `name.1`, `name.2`, ….
pub fn free_name(name: &Path) -> PathBuf {
    let mut candidate = name.to_owned();
    let mut number = 0;
    while candidate.exists() {
        number += 1;
        let mut numbered = name.as_os_str().to_owned();
        numbered.push(format!(".{number}"));
        candidate = numbered.into();
    }
    candidate
}

/// Returns the width and the colouring for text that goes to stdout.
pub fn stdout_style() -> Style {
    let goes_to_stdout = true;
    terminal_style(goes_to_stdout)
}

/// Returns the width and the colouring for text. Only text that goes to stdout can be on a
/// terminal, and so have colours or follow the terminal's width.
pub fn terminal_style(goes_to_stdout: bool) -> Style {
    let is_terminal = goes_to_stdout && io::stdout().is_terminal();

    let mut columns = variable("COLUMNS").and_then(|columns| columns.parse().ok());
    if columns.is_none() && is_terminal {
        columns = terminal_size::terminal_size().map(|(width, _)| width.0.into());
    }
    let refuses_colour =
        variable("NO_COLOR").is_some() || variable("TERM").as_deref() == Some("dumb");

    Style {
        width: columns
            .unwrap_or(DEFAULT_COLUMNS)
            .clamp(FEWEST_COLUMNS, MOST_COLUMNS),
        colour: is_terminal && !refuses_colour,
    }
}

/// Returns an environment variable, unless it is unset, empty or not text.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
