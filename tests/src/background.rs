use crate::wait_until;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};

/// A command from [`crate::Scratch::command`] that runs beside the test, and ends with it.
pub struct Background(Child);

impl Background {
    pub fn start(command: &mut Command) -> Background {
        Background(command.spawn().unwrap())
    }

    /// Returns once it has said its first line on stderr, which must have these words.
    pub fn start_until(command: &mut Command, words: &str) -> Background {
        let (mut started, mut line) = (
            Background::start(command.stderr(Stdio::piped())),
            String::new(),
        );
        BufReader::new(started.0.stderr.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert!(line.contains(words), "{line}");
        started
    }

    /// Of the command itself, below its time limit.
    pub fn pid(&self) -> String {
        let children = || {
            std::fs::read_dir("/proc").unwrap().flatten().find(|entry| {
                std::fs::read_to_string(entry.path().join("status"))
                    .is_ok_and(|status| status.contains(&format!("PPid:\t{}\n", self.0.id())))
            })
        };
        wait_until("it has started", || children().is_some());
        children().unwrap().file_name().into_string().unwrap()
    }

    pub fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }

    pub fn stop(mut self, signal: &str) -> ExitStatus {
        crate::succeed(Command::new("kill").args(["-s", signal, &self.pid()]));
        self.0.wait().unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if self.is_running() {
            // `timeout` leads a process group.
            _ = Command::new("kill")
                .args(["-s", "KILL", "--", &format!("-{}", self.0.id())])
                .status();
            _ = self.0.wait();
        }
    }
}
