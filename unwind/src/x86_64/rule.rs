//! Says how to get from a frame to its caller's, in a form that can be cached in 32 bits.
//!
//! A rule first finds the caller's stack pointer, which DWARF calls the canonical frame address.
//! The return address is in the word just below that, and the caller's frame pointer may be saved
//! further down. A *slot* is the address of a stack word that holds such a saved value.

/// The size of a stack word, which is the unit of a rule's distances.
const WORD_BYTES: u64 = 8;

// A rule's three fields, from the lowest bits up.
const BASE_BITS: u32 = 3;
const SAVED_BP_BITS: u32 = 9;
const OFFSET_BITS: u32 = 20;
const SAVED_BP_SHIFT: u32 = BASE_BITS;
const OFFSET_SHIFT: u32 = BASE_BITS + SAVED_BP_BITS;

// Where the kernel saves registers in the `ucontext_t` that it pushes for a signal handler.
const SIGNAL_BP_OFFSET: u64 = 120;
const SIGNAL_SP_OFFSET: u64 = 160;
const SIGNAL_IP_OFFSET: u64 = 168;

/// The registers that unwinding needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameRegisters {
    /// The instruction pointer. In a caller's frame it is a return address.
    pub ip: u64,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer, or whatever else the code keeps in that register.
    pub bp: u64,
}

/// What the caller's stack pointer is found from. The value 0 is kept for [`UnwindRule::END`].
#[derive(Clone, Copy)]
pub(super) enum FrameBase {
    /// It is at an offset above the stack pointer.
    Sp = 1,
    /// It is at an offset above the frame pointer.
    Bp,
    /// It is saved at an offset below the frame pointer, by a function that realigns its stack.
    SavedBelowBp,
    /// It is in the context that the kernel pushed for a signal handler.
    Signal,
}

/// How to unwind from one instruction.
///
/// From the lowest bits up, it holds the kind of base, how many words below the caller's stack
/// pointer the frame pointer is saved (0 if it is not), and the offset from the base in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnwindRule(pub u32);

/// One step outward, with the stack words that decided it.
pub struct UnwindStep {
    /// The registers of the caller's frame.
    pub caller: FrameRegisters,
    /// Where the caller's `ip` was read.
    pub ip_slot: u64,
    /// Where the caller's `bp` was read, unless the register still held it.
    pub bp_slot: Option<u64>,
}

impl UnwindRule {
    /// The rule for the outermost frame, and for one that the tables do not describe.
    pub const END: UnwindRule = UnwindRule(0);

    /// Packs a rule, or returns [`UnwindRule::END`] if it does not fit.
    ///
    /// Both offsets are in bytes. `saved_bp_offset` is from the caller's stack pointer, and so is
    /// negative.
    pub(super) fn new(base: FrameBase, offset: i64, saved_bp_offset: Option<i64>) -> UnwindRule {
        let Some(offset_words) = words_in_field(offset, OFFSET_BITS) else {
            return UnwindRule::END;
        };
        let saved_bp_distance = saved_bp_offset.map_or(0, i64::saturating_neg);
        let Some(saved_bp_words) = words_in_field(saved_bp_distance, SAVED_BP_BITS) else {
            return UnwindRule::END;
        };

        UnwindRule(base as u32 | saved_bp_words << SAVED_BP_SHIFT | offset_words << OFFSET_SHIFT)
    }

    /// Returns whether the step depends on the value of the frame pointer.
    #[inline]
    pub fn uses_bp(self) -> bool {
        self.has_base(FrameBase::Bp) || self.has_base(FrameBase::SavedBelowBp)
    }

    /// Returns whether the caller was interrupted by a signal. If so, its `ip` is the address of an
    /// instruction, and not a return address.
    #[inline]
    pub fn is_signal(self) -> bool {
        self.has_base(FrameBase::Signal)
    }

    /// Returns where a function that realigns its stack has saved its caller's stack pointer, and
    /// `None` for any other function.
    #[inline]
    pub fn sp_slot(self, frame: FrameRegisters) -> Option<u64> {
        if !self.has_base(FrameBase::SavedBelowBp) {
            return None;
        }
        Some(frame.bp.wrapping_sub(self.offset()))
    }

    /// Returns the address just above a frame, without reading the stack. That is the caller's
    /// stack pointer, unless the function has left a gap to realign its stack.
    pub fn frame_top(self, frame: FrameRegisters) -> Option<u64> {
        if self.has_base(FrameBase::Sp) {
            return Some(frame.sp.wrapping_add(self.offset()));
        }
        if self.has_base(FrameBase::SavedBelowBp) {
            // Above the frame pointer are only the caller's, and a copy of the return address.
            return Some(frame.bp.wrapping_add(2 * WORD_BYTES));
        }
        self.has_base(FrameBase::Bp)
            .then(|| frame.bp.wrapping_add(self.offset()))
    }

    /// Goes from `frame` to its caller, using `read` to fetch words of the stack.
    ///
    /// Returns `None` at the outermost frame, if a word cannot be read, or if the result is absurd.
    #[inline(always)]
    pub fn step(
        self,
        frame: FrameRegisters,
        mut read: impl FnMut(u64) -> Option<u64>,
    ) -> Option<UnwindStep> {
        let caller_sp;
        let bp_slot;
        if self.has_base(FrameBase::Sp) || self.has_base(FrameBase::Bp) {
            let base = if self.uses_bp() { frame.bp } else { frame.sp };
            caller_sp = base.wrapping_add(self.offset());
            bp_slot = self.bp_slot_below(caller_sp);
        } else if let Some(sp_slot) = self.sp_slot(frame) {
            caller_sp = read(sp_slot)?;
            // Such a function's frame pointer points at the word where it saved its caller's.
            bp_slot = Some(frame.bp);
        } else if self.is_signal() {
            return step_out_of_signal(frame, read);
        } else {
            return None;
        }

        // The stack grows down, so a caller's frame is always higher.
        if caller_sp <= frame.sp {
            return None;
        }
        // In an epilogue the tables still point at a slot that has been popped.
        let bp_slot = bp_slot.filter(|&slot| slot >= frame.sp);
        let ip_slot = caller_sp.wrapping_sub(WORD_BYTES);

        let caller = FrameRegisters {
            ip: read(ip_slot)?,
            sp: caller_sp,
            bp: match bp_slot {
                Some(slot) => read(slot)?,
                None => frame.bp,
            },
        };
        Some(UnwindStep {
            caller,
            ip_slot,
            bp_slot,
        })
    }

    #[inline]
    fn has_base(self, base: FrameBase) -> bool {
        self.field(0, BASE_BITS) == base as u32
    }

    /// Returns the offset from the base, in bytes.
    #[inline]
    fn offset(self) -> u64 {
        u64::from(self.field(OFFSET_SHIFT, OFFSET_BITS)) * WORD_BYTES
    }

    /// Returns where the caller's frame pointer is saved, if it is.
    #[inline]
    fn bp_slot_below(self, caller_sp: u64) -> Option<u64> {
        let distance = u64::from(self.field(SAVED_BP_SHIFT, SAVED_BP_BITS)) * WORD_BYTES;
        if distance == 0 {
            return None;
        }
        Some(caller_sp.wrapping_sub(distance))
    }

    #[inline]
    fn field(self, shift: u32, bits: u32) -> u32 {
        (self.0 >> shift) & ((1 << bits) - 1)
    }
}

/// Converts a distance to words, if it is a whole number of them that fits in `bits` bits.
fn words_in_field(bytes: i64, bits: u32) -> Option<u32> {
    if bytes % WORD_BYTES as i64 != 0 {
        return None;
    }
    let words = u32::try_from(bytes / WORD_BYTES as i64).ok()?;
    (words >> bits == 0).then_some(words)
}

/// Reads the interrupted registers from the context at the top of `frame`.
#[inline(always)]
fn step_out_of_signal(
    frame: FrameRegisters,
    mut read: impl FnMut(u64) -> Option<u64>,
) -> Option<UnwindStep> {
    let ip_slot = frame.sp.wrapping_add(SIGNAL_IP_OFFSET);
    let sp_slot = frame.sp.wrapping_add(SIGNAL_SP_OFFSET);
    let bp_slot = frame.sp.wrapping_add(SIGNAL_BP_OFFSET);

    let caller = FrameRegisters {
        ip: read(ip_slot)?,
        sp: read(sp_slot)?,
        bp: read(bp_slot)?,
    };
    Some(UnwindStep {
        caller,
        ip_slot,
        bp_slot: Some(bp_slot),
    })
}
