//! This module runs a Redis server that listens only on a socket in the test's folder.

use memprof_tests::*;
use std::process::Stdio;

const SOCKET: &str = "redis.socket";

/// A running server.
pub struct Redis<'a> {
    scratch: &'a Scratch,
    /// The command that runs it.
    pub process: Background,
}

impl Redis<'_> {
    /// Starts the server, with the words of `wrapper` before it, and waits until it listens.
    pub fn start<'a>(scratch: &'a Scratch, wrapper: &[&str]) -> Redis<'a> {
        let mut server = scratch.command(wrapper);
        server.args(["redis-server", "--port", "0", "--unixsocket", SOCKET]);
        server.args(["--save", "", "--enable-debug-command", "yes"]);
        let process = Background::start(server.stdout(Stdio::null()));
        wait_until("Redis listens", || scratch.has(SOCKET));
        Redis { scratch, process }
    }

    /// Sends the server one command, and returns its answer.
    pub fn ask(&self, words: &[&str]) -> String {
        succeed(
            self.scratch
                .command(&["redis-cli", "-s", SOCKET])
                .args(words),
        )
    }

    /// Returns one of the figures that the server gives of itself, such as `used_memory_rss`.
    pub fn figure(&self, name: &str) -> u64 {
        let figures = self.ask(&["info"]);
        let start = format!("{name}:");
        let figure = figures.lines().find_map(|line| line.strip_prefix(&start));
        figure.unwrap().trim().parse().unwrap()
    }

    /// Stores this many values, under the keys that `key:__rand_int__` stands for in a load.
    pub fn fill(&self, keys: u32, value_bytes: u32) {
        let script = format!(
            "for key = 0, {keys} - 1 do
                redis.call('setrange', string.format('key:%012d', key), {value_bytes}, key)
            end"
        );
        self.ask(&["eval", &script, "0"]);
    }

    /// Starts a client that sends these arguments to `redis-benchmark` for ever. It ends only if a
    /// request fails.
    pub fn load(&self, arguments: &[&str]) -> Background {
        let mut load = self
            .scratch
            .command(&["redis-benchmark", "-s", SOCKET, "-q", "-l"]);
        Background::start(load.args(arguments).stdout(Stdio::null()))
    }
}
