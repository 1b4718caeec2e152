//! `memprof doctor --self-test` profiles a workload whose answers are known, and checks the profile
//! against them. It shows whether the best source of samples really works on this machine.

mod checks;
mod workload;

pub use workload::run as run_workload;

use crate::output::to_stdout;
use anyhow::{Context, Result, ensure};
use checks::CheckResult;
use memprof_profile::{LoadOptions, Profile};
use memprof_trace::folder::Folder;
use std::path::Path;
use std::process::Command;

/// Records the workload, prints a line for each check, and fails if any check does.
pub fn run() -> Result<()> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let profile = record_workload(&scratch.path().join("recording"))?;
    let checks = checks::check(&profile);

    to_stdout(|out| {
        let source = profile.runs[0].setup.source;
        writeln!(out, "\nSelf-test through {}", source.name())?;
        for check in &checks {
            writeln!(out, "  {}  {}", check.result.label(), check.text)?;
        }
        Ok(())
    })?;

    ensure!(
        checks
            .iter()
            .all(|check| check.result != CheckResult::Failed),
        "the self-test failed; please report it with the output above"
    );
    Ok(())
}

/// Makes a recording at `path` in which `memprof` is both the profiler and the program.
fn record_workload(path: &Path) -> Result<Profile> {
    let memprof = std::env::current_exe()?;
    let status = Command::new(&memprof)
        .args(["record", "--quiet", "--output"])
        .arg(path)
        .arg("--")
        .arg(&memprof)
        .arg("self-test-workload")
        .env(memprof_settings::RECORD_SELF, "1")
        .status()?;
    ensure!(status.success(), "the self-test's workload did not run");

    Ok(Profile::load(
        &[Folder::open(path)?],
        &LoadOptions::default(),
    )?)
}
