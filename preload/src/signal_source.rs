//! The `signal` source: a CPU-time timer for each thread, whose handler hands the registers to the recorder.
//!
//! It uses the signal that glibc keeps for `setuid`. glibc lets no program block, catch or wait for that one, so
//! every thread is sampled and none of the program's signal calls needs a hook. The kernel deletes the timers, and
//! any signal still pending from them, at exec.

use crate::log::{self, Stream};
use crate::stack::modules;
use crate::{arch, clock, hooks, process, sys, thread};
use core::cell::Cell;
use core::ffi::c_void;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};
use memprof_trace::log::event::RareEvent;
use memprof_trace::log::header::HeaderField;
use memprof_trace::log::signal_ring::{MAX_CALLERS, SignalSample};
use memprof_trace::sample::Task;
use memprof_trace::{CpuId, Tid};

const SIGSETXID: usize = 33;
const SA_RESTORER: u64 = 0x0400_0000;

/// glibc's own handler, which gets every signal that is not from a timer.
static GLIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);

type Handler = extern "C" fn(i32, &TimerInfo, *mut c_void);

/// The kernel's `struct sigaction`.
#[derive(Default)]
#[repr(C)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

/// The start of a `siginfo_t` from a timer.
#[repr(C)]
struct TimerInfo {
    signal: i32,
    errno: i32,
    code: i32,
    padding: i32,
    timer: i32,
    overruns: u32,
}

/// All zeros is a thread that is not being sampled.
pub struct ThreadSampler {
    /// The kernel's id for the timer, plus one.
    timer: Cell<usize>,
    pub stack: hooks::signal_stack::SignalStack,
}

fn period() -> Option<u64> {
    Some(log::header()?.get(HeaderField::SignalPeriod)).filter(|&period| period != 0)
}

fn installed_handler() -> usize {
    let mut current = Action::default();
    // SAFETY: the kernel writes one action.
    _ = unsafe {
        sys::call(
            libc::SYS_rt_sigaction,
            [SIGSETXID, 0, &raw mut current as usize, 8],
        )
    };
    current.handler
}

/// Call again after creating a thread: glibc installs its own handler along with its first.
pub fn install_handler() {
    let ours = on_signal as Handler as usize;
    let Some(current) = period()
        .map(|_| installed_handler())
        .filter(|&current| current != ours)
    else {
        return;
    };
    if current > libc::SIG_IGN {
        GLIBC_HANDLER.store(current, Release);
    }
    let flags = (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as u64 | SA_RESTORER;
    // Nothing else may run on our stack: a collector's handler would scan the wrong one.
    let action = Action {
        handler: ours,
        flags,
        restorer: arch::signal_return as *const () as usize,
        mask: u64::MAX,
    };
    // SAFETY: the handler and its restorer live as long as the process.
    _ = unsafe {
        sys::call(
            libc::SYS_rt_sigaction,
            [SIGSETXID, &raw const action as usize, 0, 8],
        )
    };
}

pub fn warn_if_displaced(stream: &mut Stream) {
    if period().is_some() && installed_handler() != on_signal as Handler as usize {
        let text =
            b"signal sampling stopped early because the C library started a thread of its own; use the timer source";
        stream.rare(&RareEvent::Warning {
            text,
            loses_data: true,
        });
    }
}

impl ThreadSampler {
    pub fn start(&self, tid: Tid) {
        // A forked child has its parent's number here, but no timer.
        self.timer.set(0);
        let Some(period) = period().filter(|_| self.stack.install()) else {
            return;
        };
        install_handler();
        let mut event = [0u32; size_of::<libc::sigevent>() / 4];
        event[2..5].copy_from_slice(&[SIGSETXID as u32, libc::SIGEV_THREAD_ID as u32, tid.0]);
        let interval = [period / 1_000_000_000, period % 1_000_000_000];
        let (mut timer, schedule, clock) =
            (0u32, [interval; 2], libc::CLOCK_THREAD_CPUTIME_ID as usize);
        // SAFETY: the arrays have the layouts of `sigevent` and `itimerspec`, and the kernel writes one id.
        unsafe {
            if sys::call(
                libc::SYS_timer_create,
                [clock, &raw const event as usize, &raw mut timer as usize],
            )
            .is_err()
            {
                let text =
                    b"a thread was not sampled because it could get no timer; raise ulimit -i";
                return thread::local().log(RareEvent::Warning {
                    text,
                    loses_data: true,
                });
            }
            self.timer.set(timer as usize + 1);
            _ = sys::call(
                libc::SYS_timer_settime,
                [timer as usize, 0, &raw const schedule as usize, 0],
            );
        }
    }

    pub fn stop(&self) {
        if let Some(timer) = self.timer.take().checked_sub(1) {
            // SAFETY: the timer is ours.
            _ = unsafe { sys::call(libc::SYS_timer_delete, [timer]) };
        }
        self.stack.remove();
    }
}

extern "C" fn on_signal(signal: i32, info: &TimerInfo, context: *mut c_void) {
    if info.code == libc::SI_TIMER {
        // SAFETY: the kernel passes the interrupted context.
        sys::keeping_errno(|| take_sample(info.overruns, unsafe { &*context.cast() }));
    } else if let handler @ 1.. = GLIBC_HANDLER.load(Acquire) {
        // SAFETY: glibc installed it for this signal, with `SA_SIGINFO`.
        unsafe { core::mem::transmute::<usize, Handler>(handler)(signal, info, context) };
    }
}

fn take_sample(overruns: u32, context: &libc::ucontext_t) -> Option<()> {
    let local = thread::local();
    let Some(period) = period().filter(|_| crate::recorder::is_alive()) else {
        // Nobody is listening any more, so leave no timer behind.
        let text = b"signal sampling stopped because the recorder was killed or stopped";
        local.log(RareEvent::Warning {
            text,
            loses_data: true,
        });
        let timer = local.sampler.timer.take().checked_sub(1)?;
        // SAFETY: the timer is ours.
        return unsafe { sys::call(libc::SYS_timer_delete, [timer]) }
            .ok()
            .map(drop);
    };
    log::header().filter(|header| header.get(HeaderField::Paused) == 0)?;
    let (registers, frame) = arch::interrupted(context);
    let process = process::current()?;
    // SAFETY: it has no arguments, and is safe in a signal handler.
    let cpu = u32::try_from(unsafe { libc::sched_getcpu() })
        .ok()
        .map(CpuId);
    let mut sample = SignalSample {
        time: clock::time(),
        task: Task {
            pid: process.logged_pid(),
            tid: local.tid(),
            cpu,
        },
        period: period.saturating_mul(u64::from(overruns) + 1),
        code_generation: u64::from(process::image()?) << 32
            | u64::from(modules::GENERATION.load(Acquire)),
        registers,
        callers: [0; MAX_CALLERS],
    };
    local.with_stream(|stream| stream.callers(frame, &mut sample.callers));
    log::signal_ring().map(|ring| ring.push(&sample))
}
