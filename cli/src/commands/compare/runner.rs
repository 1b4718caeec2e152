//! Runs the command under one placement: timed, or profiled.

use super::placements::Placement;
use crate::commands::launch;
use anyhow::{Context, Result};
use memprof_profile::{LoadOptions, Profile};
use memprof_report::comparison::Shares;
use memprof_report::{Prediction, Report};
use memprof_settings as names;
use memprof_trace::folder::Folder;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

pub struct Runner<'a> {
    pub command: &'a [OsString],
    pub allowed_statuses: &'a [i32],
    pub library: PathBuf,
    pub scratch: tempfile::TempDir,
}

pub struct Timed {
    pub seconds: f64,
    /// The plan's rules that fell short.
    pub notes: Vec<String>,
}

impl Runner<'_> {
    pub fn time(&self, placement: &Placement) -> Result<Timed> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let Some((_, plan)) = &placement.plan else {
            return Ok(Timed {
                seconds: self.run(command, placement)?,
                notes: Vec::new(),
            });
        };
        let path = self.scratch.path().join("plan");
        let compiled = plan.compile_to(&path)?;
        command
            .env("LD_PRELOAD", launch::preload_list(&self.library))
            .env(names::PLACING, path)
            .env_remove(names::RECORDING);
        let seconds = self.run(command, placement)?;
        let problems = plan
            .verdicts(&compiled)
            .into_iter()
            .filter(|verdict| verdict.is_problem);
        Ok(Timed {
            seconds,
            notes: problems.map(|problem| problem.text).collect(),
        })
    }

    pub fn shares(&self, placement: &Placement) -> Result<Shares> {
        let path = self.scratch.path().join("recording");
        _ = std::fs::remove_dir_all(&path);
        let mut command = Command::new(std::env::current_exe()?);
        // Only the totals matter, so tracking small blocks would just change the program's timing.
        command
            .args([
                "record",
                "--quiet",
                "--faults",
                "off",
                "--min-size",
                "4096",
                "-o",
            ])
            .arg(&path)
            .env_remove(names::PLAN);
        placement
            .plan
            .iter()
            .for_each(|(plan, _)| _ = command.arg("--plan").arg(plan));
        command.arg("--").args(self.command);
        self.run(command, placement)?;
        let options = LoadOptions::default();
        let profile = Profile::load(&[Folder::open(&path)?], &options)?;
        Shares::of(&Report::new(&profile, &options.filter, Prediction::Off))
            .context("too few samples had a known node; see `memprof doctor`")
    }

    fn run(&self, mut command: Command, placement: &Placement) -> Result<f64> {
        let errors = tempfile::tempfile_in(self.scratch.path())?;
        placement.policy.impose(
            command
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(errors.try_clone()?),
        );
        let start = Instant::now();
        let status = command
            .status()
            .with_context(|| format!("cannot run {}", self.command[0].display()))?;
        let seconds = start.elapsed().as_secs_f64();
        let remedy = match status.code() {
            Some(code) if code == 0 || self.allowed_statuses.contains(&code) => return Ok(seconds),
            Some(code) => format!("; if that is success, pass --expect-exit {code}"),
            None => String::new(),
        };
        let last_words = last_line(errors)
            .map(|line| format!(", saying `{line}`"))
            .unwrap_or_default();
        anyhow::bail!("the command failed ({status}){last_words}{remedy}")
    }
}

fn last_line(mut file: File) -> Option<String> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(
        file.metadata().ok()?.len().saturating_sub(300),
    ))
    .ok()?;
    file.read_to_end(&mut bytes).ok()?;
    String::from_utf8_lossy(&bytes)
        .trim()
        .lines()
        .last()
        .map(str::to_owned)
}
