//! This module runs servers and other commands beside a test.

use crate::checks::{assert_contains, succeed, wait_until};
use std::fmt::Display;
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, ExitStatus, Stdio};

/// A command from [`crate::Scratch::command`] that runs beside the test, and is killed when this is
/// dropped.
pub struct Background {
    /// The `timeout` process, whose only child is the command itself.
    timeout: Child,
}

impl Background {
    /// Starts the command, and returns at once.
    pub fn start(command: &mut Command) -> Background {
        Background {
            timeout: command.spawn().unwrap(),
        }
    }

    /// Starts the command, and waits for its first line on stderr, which must have these words.
    pub fn start_until(command: &mut Command, words: &str) -> Background {
        let mut started = Background::start(command.stderr(Stdio::piped()));

        let stderr = started.timeout.stderr.as_mut().unwrap();
        let mut line = String::new();
        BufReader::new(stderr).read_line(&mut line).unwrap();
        assert_contains(&line, words);
        started
    }

    /// Returns the pid of the command itself, and not of the `timeout` that runs it.
    pub fn pid(&self) -> String {
        let parent = self.timeout.id();
        wait_until("it has started", || child_of(parent).is_some());
        child_of(parent).unwrap()
    }

    /// Returns whether the command has yet to end.
    pub fn is_running(&mut self) -> bool {
        self.timeout.try_wait().unwrap().is_none()
    }

    /// Sends the command a signal, such as `"INT"`, and waits for it to end.
    pub fn stop(mut self, signal: &str) -> ExitStatus {
        send_signal(signal, self.pid());
        self.timeout.wait().unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if !self.is_running() {
            return;
        }
        // `timeout` leads a process group, which holds whatever the command has started.
        let group = format!("-{}", self.timeout.id());
        let killed = Command::new("kill")
            .args(["-s", "KILL", "--", &group])
            .status();
        // A test may be failing already, and a second panic would hide its message.
        if let Err(error) = killed.and_then(|_| self.timeout.wait()) {
            eprintln!("cannot stop process group {group}: {error}");
        }
    }
}

/// Sends a signal, such as `"KILL"`, to a process that must exist.
#[track_caller]
pub fn send_signal(signal: &str, pid: impl Display) {
    succeed(Command::new("kill").args(["-s", signal, &pid.to_string()]));
}

/// Returns a TCP port on loopback that nothing is listening on.
pub fn free_port() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port().to_string()
}

/// Returns the pid of one of a process's children, if it has any.
fn child_of(parent: u32) -> Option<String> {
    let parent_line = format!("PPid:\t{parent}\n");
    for entry in fs::read_dir("/proc").unwrap().flatten() {
        // Not every entry is a process, and a process may have ended since it was listed.
        if let Ok(status) = fs::read_to_string(entry.path().join("status"))
            && status.contains(&parent_line)
        {
            return Some(entry.file_name().into_string().unwrap());
        }
    }
    None
}
