//! A second stack to read unwind tables and symbols on. That takes kilobytes, which the program's
//! thread may not have left.

use crate::runtime::{arch, sys};
use core::mem::MaybeUninit;

const STACK_BYTES: usize = 48 << 10;

/// The memory of such a stack.
#[repr(align(16))]
pub struct SpareStack([MaybeUninit<u8>; STACK_BYTES]);

/// Runs `work` on a stack that is mapped for it alone, unless there is no memory for one.
pub fn run_on_new(work: impl FnMut()) {
    let Some(memory) = sys::map_private(size_of::<SpareStack>()) else {
        return;
    };
    // SAFETY: the memory is new and ours alone, and a stack may hold anything.
    unsafe { memory.cast::<SpareStack>().as_mut() }.run(work);
    // SAFETY: we are back on the thread's own stack.
    unsafe { sys::unmap(memory.as_ptr() as usize, size_of::<SpareStack>()) };
}

impl SpareStack {
    /// Runs `work` on this stack. Signals wait meanwhile, so that no handler of the program's runs
    /// here.
    pub fn run<F: FnMut()>(&mut self, mut work: F) {
        extern "C" fn call<F: FnMut()>(work: &mut F) {
            work();
        }

        let top = self.0.as_mut_ptr_range().end.cast();
        let old_mask = sys::replace_signal_mask(sys::ALL_SIGNALS);
        // SAFETY: the memory is aligned and borrowed by us alone, and `top` is just past its end.
        unsafe { arch::call_on_stack(&mut work, call::<F>, top) };
        sys::replace_signal_mask(old_mask);
    }
}
