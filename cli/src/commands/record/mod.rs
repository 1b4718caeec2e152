//! `memprof record` makes a recording, either of a program that it starts or of something that is
//! already running.

mod arguments;
mod attached;
mod program;

pub use arguments::RecordArguments;

use super::launch::{self, LaunchError};
use std::process::ExitCode;

/// Runs the command. When it starts a program, it exits as that program does.
pub fn run(arguments: &RecordArguments) -> ExitCode {
    let Some(scope) = arguments.attach.scope() else {
        arguments.attach.refuse_duration();
        return launch::exit_like_program(program::record(arguments));
    };
    match attached::record(arguments, &scope) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => LaunchError::from(error).report(),
    }
}
