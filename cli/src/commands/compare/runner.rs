//! Runs the user's command once under one placement of its threads and memory, either to time it or
//! to profile it.

use super::placements::TrialPlacement;
use crate::commands::launch;
use crate::{library, plans};
use anyhow::{Context, Result, bail};
use memprof_plan::CheckedPlan;
use memprof_profile::{LoadOptions, Profile};
use memprof_report::comparison::Shares;
use memprof_report::{Prediction, Report};
use memprof_settings as variables;
use memprof_trace::folder::Folder;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;
use tempfile::TempDir;

/// So much of the end of a failed command's stderr is searched for its last line.
const LAST_LINE_BYTES: u64 = 300;

/// The user's command, and what is needed to run it.
pub struct Runner<'a> {
    command: &'a [OsString],
    /// The exit statuses, beside 0, that mean success.
    allowed_statuses: &'a [i32],
    library: PathBuf,
    scratch: TempDir,
}

/// The result of one timed run.
pub struct TimedRun {
    /// The time from the command's start to its end.
    pub seconds: f64,
    /// A sentence for each of the plan's rules that fell short.
    pub plan_warnings: Vec<String>,
}

impl<'a> Runner<'a> {
    /// Prepares to run `command`, which succeeds if it exits with 0 or one of `allowed_statuses`.
    pub fn new(command: &'a [OsString], allowed_statuses: &'a [i32]) -> Result<Runner<'a>> {
        Ok(Runner {
            command,
            allowed_statuses,
            scratch: tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?,
            library: library::path()?,
        })
    }

    /// Times one run. The library is preloaded only if there is a plan for it to apply.
    pub fn time(&self, placement: &TrialPlacement) -> Result<TimedRun> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);

        let mut applied = None;
        if let Some(plan) = &placement.plan {
            let compiled_path = self.scratch.path().join("plan");
            applied = Some(plans::compile_to(plan.clone(), &compiled_path)?);
            // `PLACING` makes the library apply the compiled plan without recording. An inherited
            // `RECORDING` would make the program join a recording that this command is part of.
            command
                .env("LD_PRELOAD", launch::preload_list(&self.library))
                .env(variables::PLACING, compiled_path)
                .env_remove(variables::RECORDING);
        }

        let seconds = self.run(command, placement)?;
        let plan_warnings = applied.as_ref().map_or(Vec::new(), plans::warnings);
        Ok(TimedRun {
            seconds,
            plan_warnings,
        })
    }

    /// Records one run, and returns the shares of its accesses that were local and remote.
    pub fn shares(&self, placement: &TrialPlacement) -> Result<Shares> {
        let path = self.scratch.path().join("recording");
        // There is none the first time. If an earlier one stays, `record` refuses and says so.
        _ = std::fs::remove_dir_all(&path);

        let mut command = Command::new(std::env::current_exe()?);
        command.args(["record", "--quiet", "-o"]).arg(&path);
        // Only the totals matter, so tracking small blocks would just change the program's timing.
        command.args(["--faults", "off", "--min-size", "4096"]);
        command.env_remove(variables::PLAN);
        if let Some(plan) = &placement.plan {
            command.arg("--plan").arg(self.write_copy(plan)?);
        }
        command.arg("--").args(self.command);
        self.run(command, placement)?;

        let options = LoadOptions::default();
        let profile = Profile::load(&[Folder::open(&path)?], &options)?;
        let report = Report::new(&profile, &options.filter, Prediction::Off);
        Shares::of(&report).context("too few samples had a known node; see `memprof doctor`")
    }

    /// Writes a plan out for `memprof record`, since its own file may have been a pipe.
    fn write_copy(&self, plan: &CheckedPlan) -> Result<PathBuf> {
        let path = self.scratch.path().join("plan.toml");
        std::fs::write(&path, memprof_plan::toml::without_comments(plan))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Runs `command` under the placement's policy, and returns the seconds that it took.
    fn run(&self, mut command: Command, placement: &TrialPlacement) -> Result<f64> {
        let stderr = tempfile::tempfile_in(self.scratch.path())?;
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(stderr.try_clone()?);
        placement.policy.impose(&mut command);

        let started = Instant::now();
        let status = command
            .status()
            .with_context(|| format!("cannot run {}", self.command[0].display()))?;
        let seconds = started.elapsed().as_secs_f64();
        log::debug!("{}: {status} after {seconds:.3} s", placement.name);

        let is_allowed = status
            .code()
            .is_some_and(|code| self.allowed_statuses.contains(&code));
        if !status.success() && !is_allowed {
            bail!(describe_failure(status, stderr));
        }
        Ok(seconds)
    }
}

fn describe_failure(status: ExitStatus, stderr: File) -> String {
    let mut text = format!("the command failed ({status})");
    match last_line(stderr) {
        Ok(Some(line)) => text += &format!(", saying `{line}`"),
        Ok(None) => {}
        Err(error) => log::warn!("cannot read what the command said: {error}"),
    }
    if let Some(code) = status.code() {
        text += &format!("; if that is success, pass --expect-exit {code}");
    }
    text
}

fn last_line(mut file: File) -> io::Result<Option<String>> {
    let start = file.metadata()?.len().saturating_sub(LAST_LINE_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;

    let text = String::from_utf8_lossy(&bytes);
    Ok(text.trim().lines().last().map(str::to_owned))
}
