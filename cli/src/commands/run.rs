//! `memprof run`: a program under a placement plan, with no profiling.

use super::launch;
use crate::library;
use crate::plan::Plan;
use anyhow::{Context, Result};
use memprof_sampler::sys::process::{self, HeldChild};
use memprof_settings as names;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

#[derive(clap::Args)]
pub struct Arguments {
    /// The plan, as `memreport --plan` writes it
    #[arg(long, env = names::PLAN, value_name = "FILE")]
    plan: PathBuf,
    /// Mention only the rules that fell short
    #[arg(short, long)]
    quiet: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> ExitCode {
    match apply(&arguments) {
        Ok(Ok(status)) => process::exit_like(status),
        Ok(Err(code)) => code,
        Err(error) => launch::fail(error),
    }
}

fn apply(arguments: &Arguments) -> Result<Result<ExitStatus, ExitCode>> {
    let (plan, library) = (Plan::read(&arguments.plan)?, library::path()?);
    let path = tempfile::NamedTempFile::with_prefix("memprof-plan.")
        .context("cannot make a temporary file; set TMPDIR")?
        .into_temp_path();
    let compiled = plan.compile_to(&path)?;
    let child = HeldChild::fork(&arguments.command).context("cannot start a process")?;
    let settings = [
        (names::PLACING, path.as_os_str()),
        (names::RECORDING, OsStr::new("")),
    ];
    Ok(
        launch::run(child, &arguments.command[0], &library, &settings)
            .inspect(|_| plan.report(&compiled, arguments.quiet)),
    )
}
