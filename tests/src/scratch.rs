use crate::{Report, built};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

/// An empty folder in which commands run.
pub struct Scratch(tempfile::TempDir);

impl Default for Scratch {
    fn default() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }
}

/// Returns what it printed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&stdout).into_owned();
    assert!(
        status.success(),
        "{command:?}: {status}\n{}\n{}",
        stdout.chars().take(4000).collect::<String>(),
        String::from_utf8_lossy(&stderr)
    );
    stdout
}

impl Scratch {
    pub fn inside(folder: &str) -> Scratch {
        Scratch(tempfile::tempdir_in(folder).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Under a time limit, so that a hang is a failure.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("timeout");
        command
            .args(["--signal=KILL", "300"])
            .args(arguments)
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        command
    }

    pub fn memprof(&self, arguments: &[&str]) -> Command {
        self.command(&[&[built("memprof").as_str()], arguments].concat())
    }

    pub fn memreport(&self, arguments: &[&str]) -> Command {
        self.command(&[&[built("memreport").as_str()], arguments].concat())
    }

    /// Runs with `LD_PRELOAD` alone. `arguments` may start with more variables.
    pub fn bare(&self, arguments: &[&str]) -> Command {
        self.command(
            &[
                &["env", &format!("LD_PRELOAD={}", built("libmemprof.so"))],
                arguments,
            ]
            .concat(),
        )
    }

    /// Records into `recording`, replacing an earlier one.
    pub fn recording(&self, flags: &[&str], program: &[&str]) -> Command {
        _ = std::fs::remove_dir_all(self.path("recording"));
        self.memprof(
            &[
                &["record", "--quiet", "-o", "recording"],
                flags,
                &["--"],
                program,
            ]
            .concat(),
        )
    }

    /// The newest recording's report.
    #[track_caller]
    pub fn report(&self, flags: &[&str]) -> Report {
        Report::parse(&succeed(
            &mut self.memreport(&[&["--json"], flags].concat()),
        ))
    }

    #[track_caller]
    pub fn profile(&self, flags: &[&str], program: &[&str]) -> Report {
        succeed(&mut self.recording(flags, program));
        self.report(&[])
    }

    /// Runs one of the scenarios in `tests/browser/check.mjs` on a page.
    #[track_caller]
    pub fn browse(&self, scenario: &str, page: &str) {
        succeed(
            self.command(&["node"])
                .arg(crate::root().join("tests/browser/check.mjs"))
                .args([scenario, page]),
        );
    }

    /// Asserts that a command fails with this status, and returns its complaint.
    #[track_caller]
    pub fn failure(&self, mut command: Command, status: i32) -> String {
        let output = command.output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(
            output.status.code(),
            Some(status),
            "{command:?}: {complaint}"
        );
        complaint
    }
}
