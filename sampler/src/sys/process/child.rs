//! Starts a program, and stands between it and whoever started us: signals are passed down to it,
//! and the way in which it ends is passed up.
//!
//! A signal that was sent to our whole process group has reached the program already, and must not
//! be passed on. The *witness*, an idle process in the group, tells such a signal by getting it
//! too.

use super::witness::GroupWitness;
use super::{own, signals};
use crate::logging::limited_warn;
use crate::sys::errno::check;
use memprof_trace::Pid;
use std::ffi::{CString, OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

/// The exit status which says that memprof failed, and not the program.
const OWN_FAILURE_STATUS: i32 = 125;
/// A shell reports death by a signal as this plus the signal's number.
const SIGNAL_STATUS_BASE: i32 = 128;
/// The first descriptor after standard input, output and error.
const FIRST_OTHER_DESCRIPTOR: u32 = 3;
const ANY_CHILD: libc::pid_t = -1;

/// A child that waits, before its exec, until it is told its environment. Meanwhile events can be
/// opened on it. Dropping this ends the child.
pub struct HeldChild {
    pid: Pid,
    /// Carries each variable's name and value, each ended by a NUL, and then one more byte.
    environment: PipeWriter,
    /// Carries `errno` if the exec fails, and is closed by an exec that succeeds.
    exec_error: PipeReader,
}

/// A child that has been let go, to become the program.
pub struct RunningChild {
    pid: Pid,
    exec_error: PipeReader,
}

impl HeldChild {
    /// Forks a child that will run `command`, and blocks the signals that are to be passed on to
    /// it.
    ///
    /// This must be called while this process has only one thread.
    pub fn fork(command: &[OsString]) -> io::Result<HeldChild> {
        let mut arguments = Vec::new();
        for argument in command {
            arguments.push(CString::new(argument.as_bytes())?);
        }
        let (environment_reader, environment_writer) = io::pipe()?;
        let (error_reader, error_writer) = io::pipe()?;

        // SAFETY: with one thread, the child may do anything that the parent could.
        let pid = check(unsafe { libc::fork() })?;
        if pid == 0 {
            drop(environment_writer);
            exec_when_released(&arguments, environment_reader, error_writer);
            // SAFETY: this ends the child without running anything that belongs to its parent.
            unsafe { libc::_exit(OWN_FAILURE_STATUS) }
        }

        // `RunningChild::wait` takes these signals.
        signals::held_for_child().block();
        // An ignored SIGCHLD would lose the exit status.
        signals::use_default_action(libc::SIGCHLD);
        Ok(HeldChild {
            pid: Pid(pid as u32),
            environment: environment_writer,
            exec_error: error_reader,
        })
    }

    /// Returns the pid that the program will have.
    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Adds variables to the child's environment, and lets it exec.
    pub fn release(mut self, environment: &[(&str, &OsStr)]) -> io::Result<RunningChild> {
        for (name, value) in environment {
            let variable = [name.as_bytes(), b"\0", value.as_bytes(), b"\0"].concat();
            self.environment.write_all(&variable)?;
        }
        // Even with no variables, the child must read something, or it takes itself for dropped.
        self.environment.write_all(b".")?;
        drop(self.environment);

        Ok(RunningChild {
            pid: self.pid,
            exec_error: self.exec_error,
        })
    }
}

/// Runs in the held child. Returns only if the child is dropped, or its exec fails.
fn exec_when_released(
    arguments: &[CString],
    mut environment: PipeReader,
    mut exec_error: PipeWriter,
) {
    let mut variables = Vec::new();
    if environment.read_to_end(&mut variables).is_err() || variables.is_empty() {
        return;
    }

    let mut texts = variables.split(|&byte| byte == 0).map(OsStr::from_bytes);
    while let Some(name) = texts.next()
        && let Some(value) = texts.next()
    {
        // SAFETY: this is the only thread.
        unsafe { std::env::set_var(name, value) };
    }
    signals::restore_sigpipe();

    let mut pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).collect();
    pointers.push(std::ptr::null());
    // SAFETY: each argument ends in a NUL, and the list ends in a null pointer.
    unsafe { libc::execvp(pointers[0], pointers.as_ptr()) };

    let errno = io::Error::last_os_error().raw_os_error().unwrap_or(0);
    // This fails only if the parent has gone, and then there is nobody to tell.
    _ = exec_error.write_all(&errno.to_ne_bytes());
}

impl RunningChild {
    /// Passes on signals until the child ends, and returns how it ended. Fails if its exec did. As
    /// PID 1 this also reaps orphans.
    pub fn wait(mut self) -> io::Result<ExitStatus> {
        let status = self.pass_on_signals();

        // This is read only now, because a child that is stopped before its exec would hold us up.
        let mut errno = [0; size_of::<i32>()];
        match self.exec_error.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno))),
            // The exec closed the pipe.
            Err(_) => Ok(status),
        }
    }

    fn pass_on_signals(&self) -> ExitStatus {
        let child = self.pid.0 as libc::pid_t;
        let held_signals = signals::held_for_child();
        let mut witness = GroupWitness::start()
            .inspect_err(|error| {
                log::warn!("a signal to the whole group may reach the program twice: {error}");
            })
            .ok();

        loop {
            if let Some(status) = reap_children(child) {
                return status;
            }
            let Some(signal) = held_signals.take() else {
                continue;
            };
            if signal.number == libc::SIGCHLD {
                continue;
            }

            // The witness is asked about every signal, so that its own copy does not stay pending.
            let went_to_group = match &mut witness {
                Some(witness) => witness.also_got(signal.number),
                None => false,
            };
            if went_to_group && is_in_our_group(child) {
                continue;
            }
            // The terminal's signals reach the child by themselves, as do those that it sends to
            // its own group.
            if signal.sender.is_some_and(|sender| sender != child) {
                pass_on(signal.number, child);
            }
        }
    }
}

/// Reaps children that have ended, and returns the status of `wanted` if it is among them.
fn reap_children(wanted: libc::pid_t) -> Option<ExitStatus> {
    loop {
        let mut status = 0;
        // SAFETY: it writes only the status.
        let ended = unsafe { libc::waitpid(ANY_CHILD, &mut status, libc::WNOHANG) };
        if ended == wanted {
            return Some(ExitStatus::from_raw(status));
        }
        if ended <= 0 {
            return None;
        }
    }
}

fn is_in_our_group(pid: libc::pid_t) -> bool {
    // SAFETY: neither call takes a pointer.
    unsafe { libc::getpgid(pid) == libc::getpgrp() }
}

fn pass_on(signal: i32, child: libc::pid_t) {
    // SAFETY: the call takes no pointer. The child has not been reaped, so its pid is still its
    // own.
    if let Err(error) = check(unsafe { libc::kill(child, signal) }) {
        limited_warn!("cannot pass signal {signal} on to the program: {error}");
    }
}

/// Ends this process in the way that the child ended, by the same signal if there was one.
pub fn exit_like(status: ExitStatus) -> ! {
    let Some(signal) = status.signal() else {
        std::process::exit(status.code().unwrap_or(OWN_FAILURE_STATUS));
    };

    // Our core file would replace the program's.
    own::forbid_core_dump();
    signals::use_default_action(signal);
    // SAFETY: the call takes no pointer, and no handler runs.
    unsafe { libc::raise(signal) };

    // The signal is blocked, or this is PID 1, which its own signals do not end.
    std::process::exit(SIGNAL_STATUS_BASE + signal)
}

/// Gives a command its own session and none of our descriptors, so that it can outlive us
/// unnoticed.
pub fn detach(command: &mut Command) -> &mut Command {
    // The command must start even if a call fails, as `close_range` does before Linux 5.11.
    // SAFETY: both calls are safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::setsid();
            libc::syscall(
                libc::SYS_close_range,
                FIRST_OTHER_DESCRIPTOR,
                u32::MAX,
                libc::CLOSE_RANGE_CLOEXEC,
            );
            Ok(())
        })
    }
}

/// Returns whether any process has this pid, even a zombie or one of another user.
pub fn exists(pid: Pid) -> bool {
    // SAFETY: signal 0 is never delivered.
    match check(unsafe { libc::kill(pid.0 as libc::pid_t, 0) }) {
        Ok(_) => true,
        Err(error) => error.raw_os_error() != Some(libc::ESRCH),
    }
}
