//! Tells a signal that was sent to our whole process group, which the program has had too, from one
//! that was sent to us alone.
//!
//! Nothing in a signal says which it was. So an idle process in the group, the *witness*, is asked
//! whether it got one. A question is a signal's number in one byte, and the answer is 1 or 0.

use super::signal_set::SignalSet;
use crate::proc_stat::{ProcStat, StatField};
use crate::sys::errno::check;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// How long the witness waits for its copy of a signal, since a service manager signals a cgroup's
/// processes one by one.
const PATIENCE: Duration = Duration::from_millis(10);

/// The connection to a witness, which ends when this is dropped.
pub struct GroupWitness(UnixStream);

impl GroupWitness {
    /// Starts a witness. The signals that it will be asked about must be blocked already.
    pub fn start() -> io::Result<GroupWitness> {
        let (ours, theirs) = UnixStream::pair()?;
        let command_line = own_command_line()
            .ok_or_else(|| io::Error::other("/proc does not say where the command line is"))?;

        // SAFETY: the child only makes system calls, so it needs no lock that another thread holds.
        if check(unsafe { libc::fork() })? != 0 {
            return Ok(GroupWitness(ours));
        }

        drop(ours);
        // The witness takes another name and clears its command line, so that `pkill` misses it.
        // SAFETY: the name ends in a NUL, and the range is this process's own copy of its command
        // line, which nothing reads again.
        unsafe {
            libc::prctl(libc::PR_SET_NAME, c"group-witness".as_ptr());
            (command_line.start as *mut u8).write_bytes(0, command_line.len());
        }
        answer_questions(theirs);
        // SAFETY: this ends the child without running anything that belongs to its parent.
        unsafe { libc::_exit(0) }
    }

    /// Returns whether the witness got this signal too. One that cannot be asked did not.
    pub fn also_got(&mut self, signal: i32) -> bool {
        self.ask(signal).unwrap_or_else(|error| {
            log::debug!("cannot ask the witness about signal {signal}: {error}");
            false
        })
    }

    fn ask(&mut self, signal: i32) -> io::Result<bool> {
        self.0.write_all(&[signal as u8])?;
        let mut answer = [0];
        self.0.read_exact(&mut answer)?;
        Ok(answer == [1])
    }
}

/// Runs in the witness, until its parent closes the connection.
fn answer_questions(mut connection: UnixStream) {
    let mut question = [0];
    while connection.read_exact(&mut question).is_ok() {
        let signal = i32::from(question[0]);
        let got_it = SignalSet::of([signal]).take_within(PATIENCE);
        if connection.write_all(&[got_it.into()]).is_err() {
            break;
        }
    }
}

/// Returns the addresses of this process's command line.
fn own_command_line() -> Option<Range<usize>> {
    let stat = ProcStat::own()?;
    let start: usize = stat.get(StatField::ArgumentsStart)?;
    let end: usize = stat.get(StatField::ArgumentsEnd)?;
    if start == 0 || end <= start {
        return None;
    }
    Some(start..end)
}
