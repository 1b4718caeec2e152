//! This module gives each test a folder of its own, and builds the commands that run in it.

use crate::checks::succeed;
use crate::paths::{built, in_repository, preload_variable};
use crate::report::JsonReport;
use memprof_profile::{LoadOptions, Profile};
use memprof_trace::folder::Folder;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use tempfile::TempDir;

/// The seconds after which a command is killed, so that a hang is a failure.
const TIME_LIMIT: &str = "300";

/// A folder in which commands run. It starts empty, and is deleted when this is dropped.
pub struct Scratch(TempDir);

impl Default for Scratch {
    fn default() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }
}

impl Scratch {
    /// Makes the folder inside `parent`, and not in the usual place for temporary files.
    pub fn inside(parent: &str) -> Scratch {
        Scratch(tempfile::tempdir_in(parent).unwrap())
    }

    /// Returns the full path of a file in the folder. An empty name gives the folder's own.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Returns whether the folder has this file.
    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// Returns the names of the files in a subfolder. An empty name lists the folder itself.
    pub fn files_in(&self, subfolder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(subfolder)).unwrap();
        entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect()
    }

    /// Returns the text of a file in the folder.
    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    /// Writes a file in the folder, and makes any subfolders that its name has.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Returns a command that runs in the folder, under a time limit and with no input.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", TIME_LIMIT]).args(arguments);
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// Returns a `memprof` command.
    pub fn memprof(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&[&built("memprof")]);
        command.args(arguments);
        command
    }

    /// Returns a `memreport` command.
    pub fn memreport(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&[&built("memreport")]);
        command.args(arguments);
        command
    }

    /// Returns a command that profiles a program with `LD_PRELOAD` alone, and not through
    /// `memprof record`. `arguments` may start with more variables, as those of `env` may.
    pub fn bare(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&["env", &preload_variable()]);
        command.args(arguments);
        command
    }

    /// Returns a command that records a program into the subfolder `recording`. An earlier
    /// recording there is deleted at once.
    pub fn recording(&self, flags: &[&str], program: &[&str]) -> Command {
        if self.has("recording") {
            fs::remove_dir_all(self.path("recording")).unwrap();
        }
        let mut command = self.memprof(&["record", "--quiet", "-o", "recording"]);
        command.args(flags).arg("--").args(program);
        command
    }

    /// Runs a command that must succeed, and returns its output.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        succeed(&mut self.command(arguments))
    }

    /// Runs a shell script that must succeed, and returns its output.
    #[track_caller]
    pub fn run_script(&self, script: &str) -> String {
        self.run(&["sh", "-c", script])
    }

    /// Runs `memprof`, which must succeed, and returns its output.
    #[track_caller]
    pub fn run_memprof(&self, arguments: &[&str]) -> String {
        succeed(&mut self.memprof(arguments))
    }

    /// Runs `memreport`, which must succeed, and returns its output.
    #[track_caller]
    pub fn run_memreport(&self, arguments: &[&str]) -> String {
        succeed(&mut self.memreport(arguments))
    }

    /// Runs the command that [`Scratch::recording`] gives, and returns the program's output.
    #[track_caller]
    pub fn record(&self, flags: &[&str], program: &[&str]) -> String {
        succeed(&mut self.recording(flags, program))
    }

    /// Returns the report of the recordings that `arguments` name, or else of the newest one.
    #[track_caller]
    pub fn report(&self, arguments: &[&str]) -> JsonReport {
        let document = succeed(self.memreport(&["--json"]).args(arguments));
        JsonReport::parse(&document)
    }

    /// Loads a recording as `memreport` would, for a test that looks at single samples.
    #[track_caller]
    pub fn load(&self, recording: &str) -> Profile {
        let folder = Folder::open(&self.path(recording)).unwrap();
        Profile::load(&[folder], &LoadOptions::default()).unwrap()
    }

    /// Records a program with these flags, and returns the report.
    #[track_caller]
    pub fn profile(&self, flags: &[&str], program: &[&str]) -> JsonReport {
        self.record(flags, program);
        self.report(&[])
    }

    /// Opens a page in a browser, and runs some of the scenarios in `tests/browser/scenarios`.
    #[track_caller]
    pub fn browse(&self, page: &str, scenarios: &[&str]) {
        let script = in_repository("tests/browser/check.mjs");
        succeed(self.command(&["node", &script, page]).args(scenarios));
    }

    /// Writes a report's page with these arguments, and runs some browser scenarios on it.
    #[track_caller]
    pub fn browse_report(&self, arguments: &[&str], scenarios: &[&str]) {
        succeed(self.memreport(&["--html"]).args(arguments));
        self.browse("memreport.html", scenarios);
    }

    /// Saves the JSON that browser scenarios compare a page with.
    #[track_caller]
    pub fn save_json(&self, arguments: &[&str]) {
        succeed(
            self.memreport(&["--json", "-o", "report.json"])
                .args(arguments),
        );
    }
}
