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

/// A witness that has not answered after this long is taken not to have got the signal.
const ANSWER_LIMIT: Duration = Duration::from_secs(1);

/// The connection to a witness, which ends when this is dropped.
pub struct GroupWitness {
    connection: UnixStream,
    pid: libc::pid_t,
    /// How many questions it has yet to answer. All but the last have been given up.
    open_questions: usize,
}

impl Drop for GroupWitness {
    /// One that is stopped would not see the connection close, and would keep our output open.
    fn drop(&mut self) {
        // Once the witness has been reaped, its pid may be another process's.
        // SAFETY: neither call is given memory to write to.
        unsafe {
            if libc::waitpid(self.pid, std::ptr::null_mut(), libc::WNOHANG) == 0 {
                libc::kill(self.pid, libc::SIGKILL);
            }
        }
    }
}

impl GroupWitness {
    /// Starts a witness. The signals that it will be asked about must be blocked already.
    pub fn start() -> io::Result<GroupWitness> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(ANSWER_LIMIT))?;
        let command_line = own_command_line()
            .ok_or_else(|| io::Error::other("/proc does not say where the command line is"))?;

        // SAFETY: the child only makes system calls, so it needs no lock that another thread holds.
        let pid = check(unsafe { libc::fork() })?;
        if pid != 0 {
            return Ok(GroupWitness {
                connection: ours,
                pid,
                open_questions: 0,
            });
        }

        drop(ours);
        // The witness takes another name and clears its command line, so that `pkill` misses it.
        // It must not outlive a parent that is killed, even while it is stopped.
        // SAFETY: the name ends in a NUL, and the range is this process's own copy of its command
        // line, which nothing reads again.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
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
        self.connection.write_all(&[signal as u8])?;
        self.open_questions += 1;
        let mut answer = [0];
        while self.open_questions > 0 {
            self.connection.read_exact(&mut answer)?;
            self.open_questions -= 1;
        }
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
