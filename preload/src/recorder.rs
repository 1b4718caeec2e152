//! Starting the recorder, and waiting for it.

use crate::stack::modules;
use crate::sys::{self, File};
use crate::text::{Path, Text, file_name};
use crate::{clock, environment, log};
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Acquire;
use memprof_trace::Time;
use memprof_trace::log::header::{HeaderField, LogHeader, Stage};

const START_LIMIT_NS: u64 = 5_000_000_000;
const FLUSH_LIMIT_NS: u64 = 500_000_000;
/// A recorder that has been silent for this long is not worth waiting for.
const STALLED_NS: u64 = 1_000_000_000;
/// After this long it is taken for dead.
const DEAD_NS: u64 = 5_000_000_000;

pub fn launch(header: LogHeader) {
    if let Err(reason) = spawn(header) {
        give_up(header, reason);
    }
    if !wait_until(header, HeaderField::Stage, START_LIMIT_NS, |stage| {
        stage != Stage::Starting as u64
    }) {
        header.set_message(
            b"the recorder has not started within 5 seconds, so early accesses will be missing",
        );
    }
}

fn give_up(header: LogHeader, reason: &str) {
    header.set_message(
        Path::format(format_args!(
            "recording lifetimes only, with no accesses: {reason}"
        ))
        .bytes(),
    );
    header.set_stage(Stage::LifetimesOnly);
    sys::wake(header.word(HeaderField::Stage));
}

fn wait_until(
    header: LogHeader,
    field: HeaderField,
    limit_ns: u64,
    is_done: impl Fn(u64) -> bool,
) -> bool {
    let start = clock::time();
    loop {
        let value = header.word(field).load(Acquire);
        if is_done(value) || clock::time().since(start) > limit_ns {
            return is_done(value);
        }
        sys::wait_for_change(header.word(field), value, 50_000_000);
    }
}

fn silence(header: LogHeader) -> u64 {
    clock::time().since(Time(header.get(HeaderField::Heartbeat)))
}

pub fn is_alive() -> bool {
    log::header().is_some_and(|header| silence(header) < DEAD_NS)
}

/// Lets the recorder ask about this process's pages while it still has them.
pub fn flush(always: bool) {
    let Some(header) = log::header() else { return };
    if silence(header) < STALLED_NS && (always || header.get(HeaderField::WantsFlushes) == 1) {
        let ticket = header.increment(HeaderField::FlushesWanted);
        sys::wake(header.word(HeaderField::FlushesWanted));
        wait_until(header, HeaderField::FlushesDone, FLUSH_LIMIT_NS, |done| {
            done >= ticket
        });
    }
}

fn find_memprof() -> Option<Path> {
    let in_folder =
        |parts: &[&[u8]]| Some(Path::of(parts)).filter(|path| sys::is_executable(path.c_str()));
    let near_library = modules::own_path().and_then(|library| {
        let folder = library.bytes().strip_suffix(file_name(library.bytes()))?;
        in_folder(&[folder, b"memprof"]).or_else(|| in_folder(&[folder, b"../bin/memprof"]))
    });
    let on_path = || {
        let folders = environment::bytes("PATH")
            .unwrap_or(b"/usr/local/bin:/usr/bin")
            .split(|&byte| byte == b':');
        folders
            .filter(|folder| folder.starts_with(b"/"))
            .find_map(|folder| in_folder(&[folder, b"/memprof"]))
    };
    near_library.or_else(on_path)
}

/// An orphan would become this process's child, which the program's `wait` would see.
fn adopts_orphans() -> bool {
    let mut is_subreaper = 0i32;
    // SAFETY: the kernel writes one int.
    _ = unsafe {
        sys::call(
            libc::SYS_prctl,
            [
                libc::PR_GET_CHILD_SUBREAPER as usize,
                &raw mut is_subreaper as usize,
            ],
        )
    };
    sys::pid() == 1 || is_subreaper != 0
}

fn spawn(header: LogHeader) -> Result<(), &'static str> {
    if adopts_orphans() {
        return Err(
            "this process is PID 1 or a subreaper; run it under `memprof record --` instead",
        );
    }
    let program = find_memprof()
        .ok_or("`memprof` is not beside the library, in ../bin or on PATH; add it to PATH")?;
    let folder = log::folder().ok_or("there is no folder")?;
    let pid = Text::<16>::format(format_args!("{}", sys::pid()));
    let arguments = [program.c_str(), c"recorder", folder.c_str(), pid.c_str()];
    const CANNOT_FORK: &str = "no process could be started; check ulimit -u";
    // SAFETY: each child has its own copy of memory and makes only system calls. The first is cloned with no exit
    // signal, so the program gets no SIGCHLD and only a wait with `__WALL` sees it.
    unsafe {
        let go_between = sys::call(libc::SYS_clone, [0]).map_err(|_| CANNOT_FORK)?;
        if go_between == 0 {
            _ = sys::call(libc::SYS_setsid, []);
            match sys::call(libc::SYS_clone, [libc::SIGCHLD as usize]) {
                Ok(0) => become_recorder(header, arguments),
                Ok(_) => {}
                Err(_) => give_up(header, CANNOT_FORK),
            }
            _ = sys::call(libc::SYS_exit_group, [0]);
        }
        while sys::call(libc::SYS_wait4, [go_between, 0, libc::__WALL as usize])
            == Err(sys::Errno(libc::EINTR))
        {}
    }
    Ok(())
}

/// # Safety
/// Only for a forked child: it closes every descriptor and edits the environment in place.
unsafe fn become_recorder(header: LogHeader, arguments: [&CStr; 4]) {
    let list: [*const c_char; 5] = core::array::from_fn(|index| {
        arguments
            .get(index)
            .map_or(core::ptr::null(), |text| text.as_ptr())
    });
    // SAFETY: this process ends or execs here, and the lists are null-terminated.
    unsafe {
        // Holding one of the program's pipes would keep its reader waiting.
        if sys::call(libc::SYS_close_range, [0, u32::MAX as usize, 0]).is_err() {
            (0..sys::soft_limit(libc::RLIMIT_NOFILE).min(65_536) as usize)
                .for_each(|descriptor| drop(File(descriptor)));
        }
        for _ in 0..3 {
            _ = sys::call(
                libc::SYS_open,
                [c"/dev/null".as_ptr() as usize, libc::O_RDWR as usize],
            );
        }
        for entry in environment::entries()
            .filter(|&entry| environment::value_of(entry, "LD_PRELOAD").is_some())
        {
            entry.write(b'_' as c_char);
        }
        _ = sys::call(
            libc::SYS_execve,
            [
                list[0] as usize,
                list.as_ptr() as usize,
                environment::pointer() as usize,
            ],
        );
    }
    give_up(header, "`memprof` could not be executed; reinstall it");
}
