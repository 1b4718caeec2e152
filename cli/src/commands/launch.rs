//! What `record` and `run` share: starting a program with the library, and failing as `env` does.

use crate::output::say;
use memprof_sampler::sys::process::{self, HeldChild};
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

const OUR_FAILURE: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn fail(error: anyhow::Error) -> ExitCode {
    say("memprof", format_args!("{error:#}"));
    ExitCode::from(OUR_FAILURE)
}

/// Ours comes first, so that an allocator that is preloaded too serves the program through us.
pub fn preload_list(library: &Path) -> OsString {
    let mut list = library.as_os_str().to_owned();
    std::env::var_os("LD_PRELOAD")
        .into_iter()
        .for_each(|others| list.extend([OsString::from(":"), others]));
    list
}

/// Lets the child exec, and waits for it.
pub fn run(
    child: HeldChild,
    program: &OsStr,
    library: &Path,
    settings: &[(&str, &OsStr)],
) -> Result<ExitStatus, ExitCode> {
    run_alone(
        child,
        program,
        &[
            &[("LD_PRELOAD", preload_list(library).as_os_str())],
            settings,
        ]
        .concat(),
    )
}

/// The same, without the library.
pub fn run_alone(
    child: HeldChild,
    program: &OsStr,
    settings: &[(&str, &OsStr)],
) -> Result<ExitStatus, ExitCode> {
    let running = child.release(settings).map_err(|error| {
        say(
            "memprof",
            format_args!(
                "cannot run {}: {error}; check its path and permissions",
                program.display()
            ),
        );
        ExitCode::from(if error.kind() == ErrorKind::NotFound {
            NOT_FOUND
        } else {
            CANNOT_EXECUTE
        })
    })?;
    let status = running.wait();
    process::take_signals_again();
    Ok(status)
}
