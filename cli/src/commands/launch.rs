//! Runs the user's program, for the commands that wrap one, and exits as `env` would.
//!
//! The program is forked early and held before its exec, so that its pid is known while everything
//! else is made ready.

use crate::output::tell;
use anyhow::{Context, Result, anyhow};
use memprof_sampler::sys::process::{self, HeldChild, RunningChild};
use memprof_trace::Pid;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

const OUR_FAILURE: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// The reason why a program did not run. Its exit status is one that programs seldom use.
pub struct LaunchError {
    error: anyhow::Error,
    status: u8,
}

impl From<anyhow::Error> for LaunchError {
    fn from(error: anyhow::Error) -> LaunchError {
        LaunchError {
            error,
            status: OUR_FAILURE,
        }
    }
}

impl LaunchError {
    /// Tells the user, and returns the status to exit with.
    pub fn report(self) -> ExitCode {
        tell(format!("{:#}", self.error));
        ExitCode::from(self.status)
    }
}

/// A process that will become the user's program once it is let go. Dropping this ends it.
pub struct HeldProgram<'a> {
    child: HeldChild,
    name: &'a OsStr,
}

impl<'a> HeldProgram<'a> {
    /// Forks for `command`, which is a program and its arguments. Call this before starting any
    /// thread.
    pub fn fork(command: &'a [OsString]) -> Result<HeldProgram<'a>> {
        Ok(HeldProgram {
            child: HeldChild::fork(command).context("cannot start a process")?,
            name: &command[0],
        })
    }

    /// Returns the pid that the program will have.
    pub fn pid(&self) -> Pid {
        self.child.pid()
    }

    /// Runs the program to its end, with the library preloaded and these variables set.
    pub fn run_with_library(
        self,
        library: &Path,
        variables: &[(&str, &OsStr)],
    ) -> Result<ExitStatus, LaunchError> {
        let preload = preload_list(library);
        let mut all_variables = vec![("LD_PRELOAD", preload.as_os_str())];
        all_variables.extend(variables);
        self.run(&all_variables)
    }

    /// Runs the program to its end, with these variables set, and passes signals on to it.
    pub fn run(self, variables: &[(&str, &OsStr)]) -> Result<ExitStatus, LaunchError> {
        let name = self.name.display();
        log::info!("running {name} as process {}", self.pid());
        let outcome = self.child.release(variables).and_then(RunningChild::wait);
        process::take_signals_again();
        let status = outcome.map_err(|error| LaunchError {
            status: match error.kind() {
                ErrorKind::NotFound => NOT_FOUND,
                _ => CANNOT_EXECUTE,
            },
            error: anyhow!("cannot run {name}: {error}; check its path and permissions"),
        })?;

        log::info!("{name} ended with {status}");
        Ok(status)
    }
}

/// Ends this process the way that the program ended. If it never ran, says why, and returns the
/// status to exit with.
pub fn exit_like_program(outcome: Result<ExitStatus, LaunchError>) -> ExitCode {
    match outcome {
        Ok(status) => process::exit_like(status),
        Err(error) => error.report(),
    }
}

/// Returns a value for `LD_PRELOAD` that adds `library` to what the user preloads.
///
/// Ours comes first. If the user preloads an allocator, our hooks then still see each call, and
/// pass it on to that allocator.
pub fn preload_list(library: &Path) -> OsString {
    let mut list = library.as_os_str().to_owned();
    if let Some(others) = std::env::var_os("LD_PRELOAD") {
        list.push(":");
        list.push(others);
    }
    list
}
