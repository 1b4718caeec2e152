//! This module starts `tests/programs/serving.c`, which stands for a service, so that tests can
//! attach to it.

use memprof_tests::*;

/// A running `serving.c`.
pub struct Server {
    /// The command that runs it.
    pub process: Background,
    /// Its pid as it sees that itself, which is not ours if it has a pid namespace of its own.
    pub pid: String,
}

impl Server {
    /// Starts the program, with the words of `wrapper` before it, and waits until it is at work.
    pub fn start(scratch: &Scratch, wrapper: &[&str]) -> Server {
        let process = Background::start(scratch.command(wrapper).arg(program("serving")));
        wait_until("it is ready", || scratch.has("ready"));
        Server {
            process,
            pid: scratch.read("ready"),
        }
    }
}

/// Tells the server in this folder to start its second thread, which is called `latecomer`.
pub fn start_latecomer(scratch: &Scratch) {
    scratch.write("grow", "");
}
