//! This module stops a thread of another process with `ptrace`, and steps it one instruction at a
//! time.

use memprof_sampler::recover::Registers;
use std::mem::MaybeUninit;

/// A thread that this one is tracing. It is let go when this is dropped.
pub struct Tracee {
    tid: libc::pid_t,
}

impl Tracee {
    /// Starts tracing a thread, which goes on running.
    pub fn seize(tid: u32) -> Tracee {
        let tracee = Tracee {
            tid: tid as libc::pid_t,
        };
        assert!(tracee.request(libc::PTRACE_SEIZE), "cannot trace {tid}");
        tracee
    }

    /// Returns the thread's id.
    pub fn tid(&self) -> u32 {
        self.tid as u32
    }

    /// Stops the running thread, and returns its registers. Returns `None` if it has ended.
    pub fn interrupt(&self) -> Option<Registers> {
        self.request_and_wait(libc::PTRACE_INTERRUPT)
    }

    /// Runs one instruction of the stopped thread, and returns its registers after that. Returns
    /// `None` if it has ended.
    pub fn step(&self) -> Option<Registers> {
        self.request_and_wait(libc::PTRACE_SINGLESTEP)
    }

    /// Lets the stopped thread run on.
    pub fn resume(&self) {
        // If it has ended, the next `interrupt` says so.
        self.request(libc::PTRACE_CONT);
    }

    /// Makes a request that takes no arguments, and returns whether it succeeded.
    fn request(&self, request: libc::c_uint) -> bool {
        // SAFETY: None of the requests that come here reads or writes through its arguments.
        unsafe { libc::ptrace(request, self.tid, 0usize, 0usize) == 0 }
    }

    fn request_and_wait(&self, request: libc::c_uint) -> Option<Registers> {
        if !self.request(request) {
            return None;
        }
        let mut status = 0;
        // SAFETY: The call writes only `status`.
        let stopped = unsafe { libc::waitpid(self.tid, &mut status, libc::__WALL) };
        if stopped != self.tid {
            return None;
        }
        self.registers()
    }

    fn registers(&self) -> Option<Registers> {
        let mut state = MaybeUninit::<libc::user_regs_struct>::uninit();
        let buffer = state.as_mut_ptr();
        // SAFETY: The request writes one `user_regs_struct`, for which `buffer` has room.
        if unsafe { libc::ptrace(libc::PTRACE_GETREGS, self.tid, 0usize, buffer) } != 0 {
            return None;
        }
        // SAFETY: The request succeeded, so it has filled in every field.
        let state = unsafe { state.assume_init() };

        Some(Registers {
            // These are in the order of their numbers in machine code.
            general: [
                state.rax, state.rcx, state.rdx, state.rbx, state.rsp, state.rbp, state.rsi,
                state.rdi, state.r8, state.r9, state.r10, state.r11, state.r12, state.r13,
                state.r14, state.r15,
            ],
            ip: state.rip,
            flags: state.eflags,
            thread_pointer: Some(state.fs_base),
        })
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        // Only a stopped thread can be let go. One that has ended needs nothing.
        if self.interrupt().is_some() {
            self.request(libc::PTRACE_DETACH);
        }
    }
}
