//! The stack that sampling signals run on, so that they cannot overflow a small one. The program does not see it.

use crate::sys::{self, Errno};
use crate::thread;
use core::cell::Cell;
use libc::{SS_DISABLE, c_int, stack_t};

/// Large, because a handler of the program's own that asks for `SA_ONSTACK` runs here too. Only what is used is resident.
const BYTES: usize = 1 << 20;

/// Room for a handler of the program's with ours on top of it, each with a frame of every register.
fn enough_bytes() -> usize {
    const AT_MINSIGSTKSZ: u64 = 51;
    // SAFETY: it only reads the auxiliary vector.
    2 * (sys::keeping_errno(|| unsafe { libc::getauxval(AT_MINSIGSTKSZ) }) as usize).max(3584)
        + (8 << 10)
}

/// All zeros is a thread that has no stack of ours.
pub struct SignalStack {
    ours: Cell<usize>,
    /// The start and size of a stack that the program set but that is too small to use.
    hidden: Cell<(usize, usize)>,
}

fn stack(start: usize, size: usize) -> stack_t {
    stack_t {
        ss_sp: start as *mut _,
        ss_flags: if size == 0 { SS_DISABLE } else { 0 },
        ss_size: size,
    }
}

fn set(new: stack_t) -> bool {
    // SAFETY: it is our mapping, or none.
    unsafe { sys::call(libc::SYS_sigaltstack, [&raw const new as usize, 0]) }.is_ok()
}

fn current() -> stack_t {
    let mut current = stack(0, 0);
    // SAFETY: the kernel writes one `stack_t`.
    _ = unsafe { sys::call(libc::SYS_sigaltstack, [0, &raw mut current as usize]) };
    current
}

impl SignalStack {
    pub fn install(&self) -> bool {
        if self.ours.get() == 0 {
            let Some(memory) = sys::map_private(BYTES) else {
                return false;
            };
            // SAFETY: the lowest page of our new mapping becomes its guard.
            _ = unsafe {
                sys::call(
                    libc::SYS_mprotect,
                    [
                        memory.as_ptr() as usize,
                        sys::PAGE,
                        libc::PROT_NONE as usize,
                    ],
                )
            };
            self.ours.set(memory.as_ptr() as usize);
        }
        self.replace_if_small();
        true
    }

    fn replace_if_small(&self) {
        let current = current();
        if current.ss_size < enough_bytes() && set(stack(self.ours.get(), BYTES)) {
            self.hidden.set((current.ss_sp as usize, current.ss_size));
        }
    }

    pub fn remove(&self) {
        let ours = self.ours.take();
        if ours != 0 && (current().ss_sp as usize != ours || set(stack(0, 0))) {
            // SAFETY: the kernel no longer uses it, and refuses to disable a stack that we are running on.
            unsafe { sys::unmap(ours, BYTES) };
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: these are the program's arguments.
    let result = unsafe { sys::call(libc::SYS_sigaltstack, [new as usize, old as usize]) };
    if let Err(Errno(error)) = result {
        sys::set_errno(error);
        return -1;
    }
    let state = &thread::local().sampler.stack;
    if state.ours.get() != 0 {
        // SAFETY: the kernel has just written it.
        let old = unsafe { old.as_mut() };
        if let Some(old) = old.filter(|old| old.ss_sp as usize == state.ours.get()) {
            let (start, size) = state.hidden.get();
            *old = stack_t {
                ss_flags: if size == 0 { SS_DISABLE } else { old.ss_flags },
                ..stack(start, size)
            };
        }
        state.replace_if_small();
    }
    0
}
