//! The handler of the `signal` source, which samples a program where perf events are forbidden.
//!
//! When a thread's timer fires, the handler passes the interrupted registers and stack to the
//! recorder, through a ring in the log. The signal is the one that glibc uses for `setuid`, so any
//! that is not from a timer goes on to glibc's own handler.

use super::image::{self, ProcessImage};
use super::signal_timer::{self, SIGSETXID};
use super::stream::LogStream;
use super::thread_state::{self, LoggedThread};
use crate::log::{file, handshake};
use crate::runtime::arch::{self, SignalAction};
use crate::runtime::{clock, sys};
use crate::stack::unloading;
use core::ffi::c_void;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};
use memprof_trace::CpuId;
use memprof_trace::log::event::RareEvent;
use memprof_trace::log::header::HeaderField;
use memprof_trace::log::signal_ring::{MAX_CALLERS, SignalSample};
use memprof_trace::sample::Task;

/// The address of glibc's handler, or 0 until it has installed one.
static GLIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);

type HandlerFunction = extern "C" fn(i32, &TimerSignalInfo, *mut c_void);

/// The start of a `siginfo_t`. The last two fields hold only if `code` is `SI_TIMER`.
#[repr(C)]
struct TimerSignalInfo {
    signal: i32,
    errno: i32,
    code: i32,
    padding: i32,
    timer: i32,
    /// How many more periods passed before the signal could be delivered.
    overruns: u32,
}

fn our_handler() -> usize {
    on_signal as HandlerFunction as usize
}

/// Installs our handler, if the recorder has asked for this source.
///
/// Call it again after creating a thread: glibc installs its own handler along with its first.
pub fn install() {
    if signal_timer::period_ns().is_none() {
        return;
    }
    match sys::signal_handler(SIGSETXID) {
        present if present == our_handler() => return,
        libc::SIG_DFL | libc::SIG_IGN => {}
        glibcs => GLIBC_HANDLER.store(glibcs, Release),
    }

    let flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
    // Nothing else may run on our stack: a garbage collector's handler would scan the wrong one.
    let action = SignalAction::new(our_handler(), flags, sys::ALL_SIGNALS);
    // SAFETY: the handler has the type for `SA_SIGINFO`, and lives as long as the process.
    unsafe { sys::set_signal_action(SIGSETXID, &action) };
}

/// Logs a warning if glibc has replaced our handler without our noticing.
pub fn warn_if_displaced(stream: &mut LogStream) {
    if signal_timer::period_ns().is_some() && sys::signal_handler(SIGSETXID) != our_handler() {
        stream.log(&RareEvent::Warning {
            text: b"signal sampling stopped early because the C library started a thread of its \
                own; use the timer source",
            loses_data: true,
        });
    }
}

extern "C" fn on_signal(signal: i32, info: &TimerSignalInfo, context: *mut c_void) {
    if info.code == libc::SI_TIMER {
        // SAFETY: the kernel passes the interrupted context.
        let context = unsafe { &*context.cast() };
        sys::keeping_errno(|| on_timer(info.overruns, context));
        return;
    }

    let glibcs = GLIBC_HANDLER.load(Acquire);
    if glibcs != 0 {
        // SAFETY: glibc installed it for this signal, with `SA_SIGINFO`.
        let handler = unsafe { core::mem::transmute::<usize, HandlerFunction>(glibcs) };
        handler(signal, info, context);
    }
}

fn on_timer(overruns: u32, context: &libc::ucontext_t) {
    let Some(process) = image::current() else {
        return;
    };
    let Some(ring) = file::signal_ring() else {
        return;
    };
    let thread = thread_state::current();

    let period_ns = match signal_timer::period_ns() {
        Some(period_ns) if handshake::recorder_is_alive() => period_ns,
        _ => {
            stop_sampling(process, thread);
            return;
        }
    };
    if ring.header.get(HeaderField::Paused) != 0 {
        return;
    }

    let mut sample = SignalSample {
        time: clock::time(),
        task: Task {
            pid: process.logged_pid(),
            tid: thread.tid(),
            cpu: current_cpu(),
        },
        period: period_ns.saturating_mul(u64::from(overruns) + 1),
        // The code at an address can change with each exec, which gives the process a new `image`
        // number, and with each library that is unloaded, which raises the `generation`.
        code_generation: u64::from(thread.image()) << u32::BITS
            | u64::from(unloading::generation()),
        registers: arch::interrupted_registers(context),
        callers: [0; MAX_CALLERS],
    };
    with_stream(process, thread, |stream| {
        stream.callers(arch::interrupted_frame(context), &mut sample.callers);
    });
    ring.push(&sample);
}

/// Leaves no timer behind once nobody is listening any more.
fn stop_sampling(process: &ProcessImage, thread: &LoggedThread) {
    with_stream(process, thread, |stream| {
        stream.log(&RareEvent::Warning {
            text: b"signal sampling stopped because the recorder was killed or stopped",
            loses_data: true,
        });
    });
    thread.signal_timer.stop();
}

/// Runs `write` with the thread's own stream of the log or, if we have interrupted a hook that is
/// writing that, with a borrowed one.
///
/// A thread gets its timer only after its start has been logged, and no timer survives a fork. So
/// unlike a hook, the handler never meets a thread or a process that is new to the log.
fn with_stream(process: &ProcessImage, thread: &LoggedThread, write: impl FnOnce(&mut LogStream)) {
    if let Some(mut own) = thread.take_open_stream() {
        write(&mut own);
        thread.put_stream(own);
    } else if let Some(mut borrowed) = process.streams.lend(thread.image(), thread.tid()) {
        write(&mut borrowed);
        borrowed.release();
    }
}

fn current_cpu() -> Option<CpuId> {
    // SAFETY: it has no arguments, and is safe in a signal handler.
    let cpu = unsafe { libc::sched_getcpu() };
    u32::try_from(cpu).ok().map(CpuId)
}
