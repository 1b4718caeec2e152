//! Starting a program, and standing between it and whoever started us.

use super::check;
use memprof_trace::{CpuId, Pid, Tid};
use std::ffi::{CString, OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const MAX_CPUS: usize = 8192;

/// Rust's runtime ignores SIGPIPE before `main`, so the program's rightful setting is noted earlier still.
static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        // SAFETY: the runtime is about to ignore the signal anyway.
        SIGPIPE_WAS_IGNORED.store(
            unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) } == libc::SIG_IGN,
            Relaxed,
        );
    }
    note
};

/// A child that waits, before its exec, until it is told its environment.
pub struct HeldChild {
    pid: Pid,
    go: PipeWriter,
    exec_error: PipeReader,
}

pub struct RunningChild(Pid);

fn forwarded_signals() -> libc::sigset_t {
    use libc::*;
    let mut set = MaybeUninit::uninit();
    // SAFETY: the set is initialised before it is read.
    unsafe {
        sigemptyset(set.as_mut_ptr());
        let named = [
            SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH,
            SIGABRT, SIGCONT,
        ];
        named
            .into_iter()
            .chain(SIGRTMIN()..=SIGRTMAX())
            .for_each(|signal| _ = sigaddset(set.as_mut_ptr(), signal));
        set.assume_init()
    }
}

impl HeldChild {
    /// Must be called while this process has only one thread.
    pub fn fork(command: &[OsString]) -> io::Result<HeldChild> {
        let arguments = command
            .iter()
            .map(|argument| CString::new(argument.as_bytes()))
            .collect::<Result<Vec<_>, _>>()?;
        let ((mut wait, go), (exec_error, mut report)) = (io::pipe()?, io::pipe()?);
        // SAFETY: with one thread, the child may do anything that the parent could.
        let pid = check(unsafe { libc::fork() })?;
        if pid != 0 {
            // SAFETY: `RunningChild::wait` takes these signals. An ignored SIGCHLD would lose the exit status.
            unsafe {
                libc::sigprocmask(libc::SIG_BLOCK, &forwarded_signals(), std::ptr::null_mut());
                libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            }
            return Ok(HeldChild {
                pid: Pid(pid as u32),
                go,
                exec_error,
            });
        }
        drop(go);
        let mut settings = Vec::new();
        let pointers: Vec<_> = arguments
            .iter()
            .map(|argument| argument.as_ptr())
            .chain([std::ptr::null()])
            .collect();
        // SAFETY: this is the only thread, and the argument list is null-terminated.
        unsafe {
            if wait
                .read_to_end(&mut settings)
                .is_ok_and(|length| length > 0)
            {
                for pair in settings
                    .split(|&byte| byte == 0)
                    .map(OsStr::from_bytes)
                    .collect::<Vec<_>>()
                    .chunks_exact(2)
                {
                    std::env::set_var(pair[0], pair[1]);
                }
                libc::signal(
                    libc::SIGPIPE,
                    if SIGPIPE_WAS_IGNORED.load(Relaxed) {
                        libc::SIG_IGN
                    } else {
                        libc::SIG_DFL
                    },
                );
                libc::execvp(pointers[0], pointers.as_ptr());
                _ = report.write_all(
                    &io::Error::last_os_error()
                        .raw_os_error()
                        .unwrap_or(0)
                        .to_ne_bytes(),
                );
            }
            libc::_exit(125)
        }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Lets the child exec. Dropping it instead ends it.
    pub fn release(mut self, environment: &[(&str, &OsStr)]) -> io::Result<RunningChild> {
        for (name, value) in environment {
            self.go
                .write_all(&[name.as_bytes(), b"\0", value.as_bytes(), b"\0"].concat())?;
        }
        // Even with no settings, the child must read something.
        self.go.write_all(b".")?;
        drop(self.go);
        let mut errno = [0; 4];
        match self.exec_error.read_exact(&mut errno) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno))),
            Err(_) => Ok(RunningChild(self.pid)),
        }
    }
}

impl RunningChild {
    /// Passes on signals until the child ends. As PID 1 this also reaps orphans.
    pub fn wait(self) -> ExitStatus {
        let (pid, mut witness) = (self.0.0 as i32, super::witness::Witness::start());
        loop {
            let (mut status, mut info) = (0, MaybeUninit::<libc::siginfo_t>::zeroed());
            // SAFETY: each call writes only the value that it is given.
            unsafe {
                match libc::waitpid(-1, &mut status, libc::WNOHANG) {
                    ended if ended == pid => break ExitStatus::from_raw(status),
                    1.. => continue,
                    _ => {}
                }
                let signal = libc::sigwaitinfo(&forwarded_signals(), info.as_mut_ptr());
                let info = info.assume_init();
                if signal <= 0 || signal == libc::SIGCHLD {
                    continue;
                }
                let reached_it = witness
                    .as_mut()
                    .is_some_and(|witness| witness.also_got(signal))
                    && libc::getpgid(pid) == libc::getpgrp();
                // The terminal's signals reach the child by themselves, as do those that it sends to its own group.
                if !reached_it && info.si_code <= 0 && info.si_pid() != pid {
                    libc::kill(pid, signal);
                }
            }
        }
    }
}

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// From now on Ctrl-C, a hang-up or a polite kill only makes [`was_interrupted`] true.
pub fn catch_interrupts() {
    extern "C" fn note(_: i32) {
        INTERRUPTED.store(true, Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic. A hang-up that `nohup` has us ignore stays ignored.
        unsafe {
            if libc::signal(signal, note as *const () as usize) == libc::SIG_IGN
                && signal == libc::SIGHUP
            {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

pub fn was_interrupted() -> bool {
    INTERRUPTED.load(Relaxed)
}

/// This process's CPU time in nanoseconds, and the most memory that it has held.
pub fn own_usage() -> (u64, u64) {
    // SAFETY: zero is valid for the struct, and the kernel writes one.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let nanoseconds =
        |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
    (
        nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime),
        usage.ru_maxrss as u64 * 1024,
    )
}

pub fn take_signals_again() {
    // SAFETY: it only changes this thread's mask. Signals that the child has had its share of are dropped first.
    unsafe {
        let no_wait = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        while libc::sigtimedwait(&forwarded_signals(), std::ptr::null_mut(), &no_wait) > 0 {}
        libc::sigprocmask(
            libc::SIG_UNBLOCK,
            &forwarded_signals(),
            std::ptr::null_mut(),
        );
    }
}

/// Ends this process the way that the child ended, by the same signal if there was one.
pub fn exit_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // SAFETY: plain calls. Our core would replace the program's.
        unsafe {
            libc::setrlimit(
                libc::RLIMIT_CORE,
                &libc::rlimit {
                    rlim_cur: 0,
                    rlim_max: 0,
                },
            );
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    std::process::exit(
        status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap_or(125),
    )
}

/// Gives a command its own session and none of our descriptors, so that it can outlive us unnoticed.
pub fn detach(command: &mut Command) -> &mut Command {
    // SAFETY: both calls are safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::setsid();
            libc::syscall(
                libc::SYS_close_range,
                3,
                u32::MAX,
                libc::CLOSE_RANGE_CLOEXEC,
            );
            Ok(())
        })
    }
}

/// Lets the recorder open an event for each CPU, and get an error and not a signal from a file size limit.
pub fn prepare_to_record() {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the calls touch only the values that they are given.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        libc::setrlimit(
            libc::RLIMIT_NOFILE,
            &libc::rlimit {
                rlim_cur: limit.rlim_max,
                ..limit
            },
        );
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        let mut none = MaybeUninit::uninit();
        libc::sigemptyset(none.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, none.as_ptr(), std::ptr::null_mut());
    }
}

pub(super) fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: u64::MAX,
        rlim_max: u64::MAX,
    };
    // SAFETY: it writes one limit.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

pub fn exists(pid: Pid) -> bool {
    // SAFETY: signal 0 is never delivered.
    check(unsafe { libc::kill(pid.0 as i32, 0) })
        .map_or_else(|error| error.raw_os_error() != Some(libc::ESRCH), |_| true)
}

/// The CPUs that a thread may run on.
pub fn affinity(tid: Tid) -> Option<Vec<CpuId>> {
    let mut mask = [0u64; MAX_CPUS / 64];
    // SAFETY: the kernel writes at most the mask's size.
    let bytes = check(unsafe {
        libc::syscall(
            libc::SYS_sched_getaffinity,
            tid.0,
            size_of_val(&mask),
            mask.as_mut_ptr(),
        )
    })
    .ok()?;
    Some(
        (0..bytes as u32 * 8)
            .filter(|cpu| mask[*cpu as usize / 64] >> (cpu % 64) & 1 == 1)
            .map(CpuId)
            .collect(),
    )
}

/// Keeps the calling thread on these CPUs.
pub fn set_affinity(cpus: &[CpuId]) -> io::Result<()> {
    let mut mask = [0u64; MAX_CPUS / 64];
    cpus.iter()
        .for_each(|cpu| mask[cpu.0 as usize % MAX_CPUS / 64] |= 1 << (cpu.0 % 64));
    // SAFETY: the kernel only reads the mask.
    check(unsafe {
        libc::syscall(
            libc::SYS_sched_setaffinity,
            0,
            size_of_val(&mask),
            mask.as_ptr(),
        )
    })
    .map(drop)
}

pub fn user_id() -> u32 {
    // SAFETY: it has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}
