//! Writing for a reader who may have gone away.

use anyhow::{Context, Result};
use memprof_report::text::Style;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

/// To stderr, which unlike `eprintln!` does not panic if that is closed.
pub fn say(program: &str, message: impl std::fmt::Display) {
    _ = writeln!(
        io::stderr(),
        "{program}: {}",
        memprof_report::printable(&message.to_string())
    );
}

/// A closed pipe is no error: `head` has seen enough.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the output")
        }
        _ => Ok(()),
    }
}

/// `-` is stdout. An earlier file is replaced only by a whole new one.
pub fn to_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if path == Path::new("-") {
        return to_stdout(write);
    }
    let attempt = || {
        if std::fs::symlink_metadata(path).is_ok_and(|existing| !existing.is_file()) {
            let mut out = BufWriter::new(std::fs::File::create(path)?);
            return write(&mut out).and_then(|()| out.flush());
        }
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let like_any_file = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut out = BufWriter::new(
            tempfile::Builder::new()
                .permissions(like_any_file)
                .tempfile_in(folder)?,
        );
        write(&mut out)?;
        out.into_inner()?
            .persist(path)
            .map(drop)
            .map_err(io::Error::from)
    };
    attempt().map_err(|error| {
        anyhow::anyhow!(
            "cannot write {}: {}; name another place with -o",
            path.display(),
            error.kind()
        )
    })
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

pub fn terminal_style(goes_to_stdout: bool) -> Style {
    let is_terminal = goes_to_stdout && io::stdout().is_terminal();
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let measured = terminal_size::terminal_size()
        .filter(|_| is_terminal)
        .map(|(width, _)| width.0.into());
    Style {
        width: variable("COLUMNS")
            .and_then(|columns| columns.parse().ok())
            .or(measured)
            .unwrap_or(120)
            .clamp(30, 160),
        colour: is_terminal
            && variable("NO_COLOR").is_none()
            && variable("TERM").as_deref() != Some("dumb"),
    }
}
