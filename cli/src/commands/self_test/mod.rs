//! `memprof doctor --self-test` profiles a workload whose answers are known, and checks the profile
//! against them. It shows whether the best source of samples really works on this machine.

mod bandwidth;
mod checks;
mod evidence;
mod replay;
mod workload;

pub use workload::run as run_workload;

use crate::output::{tell, to_stdout};
use anyhow::{Context, Result, ensure};
use checks::{CheckResult, SelfTestCheck};
use memprof_profile::{LoadOptions, Profile};
use memprof_report::printable;
use memprof_trace::folder::Folder;
use std::path::Path;
use std::process::Command;

/// Records the workload, prints a line for each check, and fails if any check does. With `save`, it
/// also writes raw samples to that file, whatever comes of the checks.
pub fn run(save: Option<&Path>) -> Result<()> {
    if let Some(path) = save {
        // Taking them pins the thread, and the workload must not inherit that.
        std::thread::scope(|threads| threads.spawn(|| evidence::save(path)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        tell(format!(
            "saved raw samples and the PMUs' description in {}",
            path.display()
        ));
    }

    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let profile = record_workload(&scratch.path().join("recording"))?;
    let mut checks = checks::check(&profile);
    checks.push(bandwidth::check());

    let source = profile.runs[0].setup.source;
    conclude(&format!("\nSelf-test through {}", source.name()), &checks)
}

/// Checks a file that `--save` wrote, prints a line for each check, and fails if any check does.
pub fn replay(path: &Path) -> Result<()> {
    conclude("Self-test of saved samples", &replay::check(path)?)
}

fn conclude(heading: &str, checks: &[SelfTestCheck]) -> Result<()> {
    to_stdout(|out| {
        writeln!(out, "{heading}")?;
        for check in checks {
            writeln!(
                out,
                "  {}  {}",
                check.result.label(),
                printable(&check.text)
            )?;
        }
        Ok(())
    })?;

    ensure!(
        checks
            .iter()
            .all(|check| check.result != CheckResult::Failed),
        "the self-test failed; please report it with the output above, and the file from --save"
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
