//! `memprof run` runs a program under a placement plan, with no profiling.
//!
//! The plan is compiled into a temporary file. The library, preloaded into the program, follows the
//! rules in that file, and counts in it what it did with each.

use super::launch::{self, HeldProgram, LaunchError};
use crate::{library, plans};
use anyhow::Context;
use clap::ValueHint;
use memprof_settings as variables;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use tempfile::NamedTempFile;

/// The arguments of `memprof run`.
#[derive(clap::Args)]
pub struct RunArguments {
    /// The plan, as `memreport --plan` writes it
    #[arg(long, env = variables::PLAN, value_name = "FILE")]
    plan: PathBuf,

    /// Mention only the rules that fell short
    #[arg(short, long)]
    quiet: bool,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    #[arg(value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// Runs the command, and exits as the program does.
pub fn run(arguments: &RunArguments) -> ExitCode {
    launch::exit_like_program(run_under_plan(arguments))
}

fn run_under_plan(arguments: &RunArguments) -> Result<ExitStatus, LaunchError> {
    let plan = plans::read(&arguments.plan)?;
    let library = library::path()?;

    let compiled_path = NamedTempFile::with_prefix("memprof-plan.")
        .context("cannot make a temporary file; set TMPDIR")?
        .into_temp_path();
    let applied = plans::compile_to(plan, &compiled_path)?;

    let environment = [
        (variables::PLACING, compiled_path.as_os_str()),
        // Otherwise the program would join a recording that this command is itself part of.
        (variables::RECORDING, OsStr::new("")),
    ];
    let status = HeldProgram::fork(&arguments.command)?.run_with_library(&library, &environment)?;

    plans::report(&applied, arguments.quiet);
    Ok(status)
}
