//! Reading unwind tables takes kilobytes of stack, which the program's thread may not have left.

use crate::{arch, sys};

const BYTES: usize = 48 << 10;

#[repr(align(16))]
pub struct SpareStack([core::mem::MaybeUninit<u8>; BYTES]);

impl SpareStack {
    /// Signals wait meanwhile, so that none of the program's handlers runs here.
    pub fn run(&mut self, mut work: impl FnMut()) {
        extern "C" fn call(work: &mut &mut dyn FnMut()) {
            work();
        }
        let mask = sys::replace_signal_mask(u64::MAX);
        // SAFETY: the memory is aligned and borrowed by us alone, and its top is just past its end.
        unsafe {
            arch::call_on_stack(
                &mut (&mut work as _),
                call,
                self.0.as_mut_ptr_range().end.cast(),
            )
        };
        sys::replace_signal_mask(mask);
    }
}
