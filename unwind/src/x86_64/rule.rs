//! How to get from a frame to its caller's, packed so that it can be cached in half a word.

/// The registers that unwinding needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameRegisters {
    pub ip: u64,
    pub sp: u64,
    pub bp: u64,
}

/// Where the caller's stack pointer is.
#[derive(Clone, Copy)]
pub(crate) enum Base {
    Sp = 1,
    Bp,
    /// Saved below `bp`, by a function that realigns its stack.
    SavedBelowBp,
    /// In the context that the kernel pushed for a signal handler.
    Signal,
}

/// From the low bits: a base (3), the saved `bp`'s distance in words below the caller's stack pointer (9), and the
/// base's offset in words (20).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnwindRule(pub u32);

/// One step outward, with the stack words that decided it.
pub struct UnwindStep {
    pub caller: FrameRegisters,
    pub ip_slot: u64,
    /// Where the caller's `bp` was read, if it changed.
    pub bp_slot: Option<u64>,
}

/// Offsets of the saved registers in a `ucontext_t`.
const SIGNAL_BP: u64 = 120;
const SIGNAL_SP: u64 = 160;
const SIGNAL_IP: u64 = 168;

impl UnwindRule {
    /// The outermost frame, or one that the tables do not describe.
    pub const END: UnwindRule = UnwindRule(0);

    pub(crate) fn new(base: Base, offset: i64, saved_bp_offset: i64) -> UnwindRule {
        let words = |bytes: i64, bits: u32| {
            u32::try_from(bytes / 8)
                .ok()
                .filter(|n| bytes % 8 == 0 && n >> bits == 0)
        };
        match (
            words(offset, 20),
            words(saved_bp_offset.saturating_neg(), 9),
        ) {
            (Some(offset), Some(saved_bp)) => {
                UnwindRule(base as u32 | saved_bp << 3 | offset << 12)
            }
            _ => UnwindRule::END,
        }
    }

    fn is(self, base: Base) -> bool {
        self.0 & 7 == base as u32
    }

    pub fn uses_bp(self) -> bool {
        self.is(Base::Bp) || self.is(Base::SavedBelowBp)
    }

    /// The caller was interrupted by a signal, so its `ip` is an instruction and not a return address.
    pub fn is_signal(self) -> bool {
        self.is(Base::Signal)
    }

    /// Where the caller's stack pointer is read from, if it is not computed.
    pub fn sp_slot(self, frame: FrameRegisters) -> Option<u64> {
        self.is(Base::SavedBelowBp)
            .then(|| frame.bp.wrapping_sub(self.offset()))
    }

    fn offset(self) -> u64 {
        u64::from(self.0 >> 12) * 8
    }

    #[inline(always)]
    pub fn step(
        self,
        frame: FrameRegisters,
        mut read: impl FnMut(u64) -> Option<u64>,
    ) -> Option<UnwindStep> {
        let saved_bp = u64::from(self.0 >> 3 & 0x1ff) * 8;
        let below = |sp: u64| (sp, (saved_bp != 0).then(|| sp.wrapping_sub(saved_bp)));
        let (sp, bp_slot) = if self.is(Base::Sp) {
            below(frame.sp.wrapping_add(self.offset()))
        } else if self.is(Base::Bp) {
            below(frame.bp.wrapping_add(self.offset()))
        } else if let Some(slot) = self.sp_slot(frame) {
            (read(slot)?, Some(frame.bp))
        } else if self.is_signal() {
            let [ip_slot, sp_slot, bp_slot] =
                [SIGNAL_IP, SIGNAL_SP, SIGNAL_BP].map(|at| frame.sp.wrapping_add(at));
            let caller = FrameRegisters {
                ip: read(ip_slot)?,
                sp: read(sp_slot)?,
                bp: read(bp_slot)?,
            };
            return Some(UnwindStep {
                caller,
                ip_slot,
                bp_slot: Some(bp_slot),
            });
        } else {
            return None;
        };
        if sp <= frame.sp {
            return None;
        }
        // In an epilogue the tables still point at a slot that has been popped.
        let bp_slot = bp_slot.filter(|&slot| slot >= frame.sp);
        let ip_slot = sp.wrapping_sub(8);
        let caller = FrameRegisters {
            ip: read(ip_slot)?,
            sp,
            bp: bp_slot.map_or(Some(frame.bp), read)?,
        };
        Some(UnwindStep {
            caller,
            ip_slot,
            bp_slot,
        })
    }
}
