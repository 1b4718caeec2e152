//! Starts the *recorder*: the `memprof recorder` process, which takes samples and reads the log.
//!
//! The program must never see it, in `wait` or as a SIGCHLD. So a go-between is forked, which forks
//! the recorder and exits at once, and the recorder becomes an orphan.

use crate::log::handshake;
use crate::process::last_words;
use crate::runtime::environment;
use crate::runtime::sys::{self, Errno};
use crate::runtime::text::{FixedText, MessageText, PathText};
use crate::stack::link_map;
use core::ffi::c_char;
use memprof_trace::log::header::{HeaderField, LogHeader, Stage};

const DEFAULT_SEARCH_PATH: &[u8] = b"/usr/local/bin:/usr/bin";
/// What `clone` returns in the child.
const IN_CHILD: usize = 0;

/// The recorder's arguments as `execve` takes them: the executable first, and a null last.
type ExecArguments = [*const c_char; 5];

/// Why there is no recorder.
#[derive(Clone, Copy)]
enum LaunchFailure {
    AdoptsOrphans,
    NoExecutable,
    CannotFork,
    CannotExec,
}

impl LaunchFailure {
    fn explanation(self) -> &'static str {
        match self {
            Self::AdoptsOrphans => {
                "this process is PID 1 or a subreaper; run it under `memprof record --` instead"
            }
            Self::NoExecutable => {
                "`memprof` is not beside the library, in ../bin or on PATH; add it to PATH"
            }
            Self::CannotFork => "no process could be started; check ulimit -u",
            Self::CannotExec => "`memprof` could not be executed; reinstall it",
        }
    }
}

/// Starts the recorder for a new log in `folder`, waits until it is sampling, and tells the user
/// of any problem.
pub fn launch(header: LogHeader, folder: &PathText) {
    header.set(HeaderField::TellingPid, sys::pid().into());
    if let Err(failure) = spawn(header, folder) {
        give_up(header, failure);
    }
    handshake::wait_for_start(header);
    last_words::show_message(header);
}

// The next two are kept out of line, so that their texts are not all on the stack at once.

/// Says in the header that no recorder will come, and wakes the program if that is waiting.
#[inline(never)]
fn give_up(header: LogHeader, failure: LaunchFailure) {
    let message = MessageText::format(format_args!(
        "recording lifetimes only, with no accesses: {}",
        failure.explanation()
    ));
    header.set_message(message.bytes());
    header.set_stage(Stage::LifetimesOnly);
    sys::wake_waiters(header.word(HeaderField::Stage));
}

#[inline(never)]
fn spawn(header: LogHeader, folder: &PathText) -> Result<(), LaunchFailure> {
    // The orphan would become this process's child again.
    if sys::adopts_orphans() {
        return Err(LaunchFailure::AdoptsOrphans);
    }

    let executable = find_near_library()
        .or_else(find_on_path)
        .ok_or(LaunchFailure::NoExecutable)?;
    let pid = FixedText::<16>::format(format_args!("{}", sys::pid()));
    let arguments = [
        executable.c_str().as_ptr(),
        c"recorder".as_ptr(),
        folder.c_str().as_ptr(),
        pid.c_str().as_ptr(),
        core::ptr::null(),
    ];

    // With no exit signal the program gets no SIGCHLD, and only a wait with `__WALL` sees the
    // child.
    const NO_EXIT_SIGNAL: i32 = 0;
    // SAFETY: the child makes only system calls, and never returns.
    match unsafe { fork(NO_EXIT_SIGNAL) } {
        // SAFETY: this is the child, and the arguments' strings are still alive.
        Ok(IN_CHILD) => unsafe { run_go_between(header, &arguments) },
        Ok(go_between) => {
            wait_for_exit(go_between);
            Ok(())
        }
        Err(_) => Err(LaunchFailure::CannotFork),
    }
}

/// Looks for `memprof` beside this library, and in the `bin` folder next to the library's own.
fn find_near_library() -> Option<PathText> {
    let (entry, _) = link_map::holding(find_near_library as *const () as u64)?;
    let library = entry.path();
    let folder_length = match library.bytes().iter().rposition(|&byte| byte == b'/') {
        Some(last_slash) => last_slash + 1,
        None => 0,
    };
    let folder = library.bytes().get(..folder_length)?;

    executable_at(folder, b"memprof").or_else(|| executable_at(folder, b"../bin/memprof"))
}

/// Looks for `memprof` in the folders of `PATH`, but for those that are relative.
fn find_on_path() -> Option<PathText> {
    let search_path = environment::bytes("PATH").unwrap_or(DEFAULT_SEARCH_PATH);
    search_path
        .split(|&byte| byte == b':')
        .filter(|folder| folder.starts_with(b"/"))
        .find_map(|folder| executable_at(folder, b"/memprof"))
}

fn executable_at(folder: &[u8], rest: &[u8]) -> Option<PathText> {
    let path = PathText::concat(&[folder, rest]);
    sys::is_executable(path.c_str()).then_some(path)
}

/// Forks without libc, so that none of the program's fork handlers runs. The parent gets
/// `exit_signal` when the child ends.
///
/// # Safety
/// The child may make only system calls: another thread may have held any of libc's locks.
unsafe fn fork(exit_signal: i32) -> Result<usize, Errno> {
    // SAFETY: with no other flags, the child has its own copy of memory.
    unsafe { sys::call(libc::SYS_clone, [exit_signal as usize]) }
}

fn wait_for_exit(child: usize) {
    let mut status = 0;
    let options = (libc::__WALL | libc::WUNTRACED) as usize;
    loop {
        let arguments = [child, &raw mut status as usize, options];
        // SAFETY: the kernel writes one int.
        let result = unsafe { sys::call(libc::SYS_wait4, arguments) };
        match result {
            Err(Errno(libc::EINTR)) => {}
            // Nobody else knows of the child, so nobody else would let it go on.
            Ok(_) if libc::WIFSTOPPED(status) => {
                // SAFETY: the call changes no memory.
                let resumed = unsafe { sys::call(libc::SYS_kill, [child, libc::SIGCONT as usize]) };
                if resumed.is_err() {
                    return;
                }
            }
            _ => return,
        }
    }
}

/// Forks the recorder, and exits.
///
/// # Safety
/// It is only for a forked child, and the arguments must be C strings.
unsafe fn run_go_between(header: LogHeader, arguments: &ExecArguments) -> ! {
    // A new session keeps the terminal's signals from the recorder. It cannot fail in a new child.
    // SAFETY: the call has no arguments.
    _ = unsafe { sys::call(libc::SYS_setsid, []) };

    // SAFETY: the child makes only system calls.
    match unsafe { fork(libc::SIGCHLD) } {
        Ok(IN_CHILD) => {
            // SAFETY: this is a forked child, and the caller vouches for the arguments.
            unsafe { exec_recorder(arguments) };
            give_up(header, LaunchFailure::CannotExec);
        }
        Ok(_recorder) => {}
        Err(_) => give_up(header, LaunchFailure::CannotFork),
    }

    loop {
        // It does not return.
        // SAFETY: this process has nothing more to do.
        _ = unsafe { sys::call(libc::SYS_exit_group, [0]) };
    }
}

/// Becomes the recorder. It returns only if that fails.
///
/// # Safety
/// It is only for a forked child, and the arguments must be C strings.
unsafe fn exec_recorder(arguments: &ExecArguments) {
    // SAFETY: the caller vouches that this is a forked child.
    unsafe {
        // Holding one of the program's pipes would keep its reader waiting.
        sys::detach_descriptors();
        environment::hide("LD_PRELOAD");
    }

    let executable = arguments[0] as usize;
    let lists = [
        executable,
        arguments.as_ptr() as usize,
        environment::list() as usize,
    ];
    // Whatever the error is, the advice to the user is the same.
    // SAFETY: both lists end with a null.
    _ = unsafe { sys::call(libc::SYS_execve, lists) };
}
