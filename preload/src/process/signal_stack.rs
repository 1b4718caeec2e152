//! The alternate stack for the handler of the `signal` source, which samples threads by timer
//! signals. The handler runs here so that it cannot overflow a small stack of the program's.
//!
//! A thread has only one alternate stack. If the program sets one that is large enough, we share
//! it. Otherwise ours is in force, and the program is told of its own whenever it asks.

use crate::runtime::arch::{self, PAGE_BYTES};
use crate::runtime::sys;
use core::cell::Cell;
use libc::{SS_DISABLE, stack_t};

/// It is large because a handler of the program's that asks for `SA_ONSTACK` runs here too. Only
/// what is used becomes resident.
const STACK_BYTES: usize = 1 << 20;
const NOT_MAPPED: usize = 0;

/// One thread's signal stack. All zeros is a thread that has none of ours.
pub struct SignalStack {
    /// The start of our mapping, or [`NOT_MAPPED`].
    ours: Cell<usize>,
    /// The stack that the program set, if that is too small to use.
    hidden: Cell<StackArea>,
}

/// The memory of an alternate stack. A size of 0 is no stack.
#[derive(Clone, Copy)]
struct StackArea {
    start: usize,
    bytes: usize,
}

impl StackArea {
    const NONE: StackArea = StackArea { start: 0, bytes: 0 };

    fn in_force() -> StackArea {
        let stack = sys::alternate_stack();
        StackArea {
            start: stack.ss_sp as usize,
            bytes: stack.ss_size,
        }
    }

    /// Describes it as `sigaltstack` does, with `flags` unless there is no stack.
    fn describe(self, flags: i32) -> stack_t {
        stack_t {
            ss_sp: self.start as *mut _,
            ss_flags: if self.bytes == 0 { SS_DISABLE } else { flags },
            ss_size: self.bytes,
        }
    }

    /// Returns false if the kernel refuses, as it does while we are running on the present one.
    fn put_in_force(self) -> bool {
        // SAFETY: it is only ever called for our own mapping, or for no stack.
        unsafe { sys::set_alternate_stack(&self.describe(0)) }.is_ok()
    }
}

impl SignalStack {
    /// Gives the thread a stack for signals. Returns false if there is no memory for one.
    pub fn install(&self) -> bool {
        if self.ours.get() == NOT_MAPPED {
            let Some(memory) = sys::map_private(STACK_BYTES) else {
                return false;
            };
            let start = memory.as_ptr() as usize;
            // The lowest page becomes a guard. The stack works without one too.
            // SAFETY: the mapping is new.
            _ = unsafe { sys::protect(start, PAGE_BYTES, libc::PROT_NONE) };
            self.ours.set(start);
        }

        self.replace_if_small();
        true
    }

    /// Keeps our stack hidden and in force after the program has called `sigaltstack`.
    ///
    /// `old` is what that call has reported, if the program asked.
    pub fn after_program_call(&self, old: Option<&mut stack_t>) {
        if self.ours.get() == NOT_MAPPED {
            return;
        }

        if let Some(old) = old
            && old.ss_sp as usize == self.ours.get()
        {
            *old = self.hidden.get().describe(old.ss_flags);
        }
        self.replace_if_small();
    }

    /// Frees our stack as the thread ends, unless the thread is running on it.
    pub fn remove(&self) {
        let ours = self.ours.replace(NOT_MAPPED);
        if ours == NOT_MAPPED {
            return;
        }
        if StackArea::in_force().start == ours && !StackArea::NONE.put_in_force() {
            return;
        }
        // SAFETY: the kernel no longer uses it, and would not have let go of it while we did.
        unsafe { sys::unmap(ours, STACK_BYTES) };
    }

    fn replace_if_small(&self) {
        let enough_bytes = enough_bytes();
        let present = StackArea::in_force();
        if present.bytes >= enough_bytes {
            return;
        }

        let ours = StackArea {
            start: self.ours.get(),
            bytes: STACK_BYTES,
        };
        if ours.put_in_force() {
            self.hidden.set(present);
        }
    }
}

/// Returns the room for a handler of the program's with ours on top of it.
fn enough_bytes() -> usize {
    /// This is for the two handlers' own frames.
    const HANDLER_BYTES: usize = 8 << 10;

    let saved_register_bytes = sys::keeping_errno(arch::signal_frame_bytes);
    2 * saved_register_bytes + HANDLER_BYTES
}
