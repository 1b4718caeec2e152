//! Runs a program that allocates only when a test asks it to, so that the test can act in between.

use memprof_tests::*;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

/// The size of the blocks that it allocates and frees.
pub const CHURNED_BYTES: u64 = 56;

/// Returns its command line.
pub fn command_line() -> [String; 2] {
    [program("loads"), "churn-on-request".into()]
}

/// The program while it runs.
pub struct OnRequest {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl OnRequest {
    /// Starts it under `memprof record --quiet`.
    pub fn recorded(scratch: &Scratch, flags: &[&str]) -> OnRequest {
        OnRequest::start(scratch.recording(flags, &[]))
    }

    /// Starts it as the last arguments of `command`, and waits until it answers.
    pub fn start(mut command: Command) -> OnRequest {
        command.args(command_line());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut program = OnRequest { child, answers };
        program.churn(0);
        program
    }

    /// Has it allocate and free so many blocks, and waits until it has.
    pub fn churn(&mut self, pairs: u64) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{pairs}").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        assert_eq!(answer.trim(), pairs.to_string());
    }

    /// Lets it end, which it must do with success. Returns what was written to standard error.
    pub fn finish(self) -> String {
        let output = self.child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }
}
