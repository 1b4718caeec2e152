//! A thread's registers at the moment of a sample, read from a perf sample or from one that the
//! preload library took in its signal handler.

use memprof_trace::arch::REGISTERS;
use memprof_unwind::FrameRegisters;

/// The registers to ask perf for: ax, bx, cx, dx, si, di, bp, sp, ip and flags, then r8 to r15.
pub const PERF_REGISTER_MASK: u64 = 0x00ff_03ff;
/// The mask that asks perf for the instruction pointer alone.
pub const PERF_IP_MASK: u64 = 1 << PERF_IP_BIT;

const PERF_IP_BIT: u32 = 8;
const PERF_FLAGS_BIT: u32 = 9;
/// The bit that perf uses for each register of [`Registers::general`].
const PERF_GENERAL_BITS: [u32; 16] = [0, 2, 3, 1, 7, 6, 4, 5, 16, 17, 18, 19, 20, 21, 22, 23];

/// The place of the stack pointer in [`Registers::general`].
pub const RSP: usize = 4;
/// The place of the frame pointer in [`Registers::general`].
const RBP: usize = 5;

/// The registers of a thread in user mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// The general registers, in the order of their encoding: rax, rcx, rdx, rbx, rsp, rbp, rsi,
    /// rdi, then r8 to r15.
    pub general: [u64; 16],
    /// The address of the next instruction to run.
    pub ip: u64,
    /// The value of rflags.
    pub flags: u64,
    /// The base of `fs`, where thread-local variables lie. Perf does not give it.
    pub thread_pointer: Option<u64>,
}

impl Registers {
    /// Reads a perf sample's registers: one value for each bit of `mask`, lowest first.
    ///
    /// Returns `None` unless they include all of [`PERF_REGISTER_MASK`].
    pub(crate) fn from_perf(values: &[u64], mask: u64) -> Option<Registers> {
        // Our own events have this mask, for which the compiler works out each register's place.
        if mask == PERF_REGISTER_MASK {
            return Registers::pick(values, PERF_REGISTER_MASK);
        }
        Registers::pick(values, mask)
    }

    #[inline(always)]
    fn pick(values: &[u64], mask: u64) -> Option<Registers> {
        let has_all = mask & PERF_REGISTER_MASK == PERF_REGISTER_MASK;
        if !has_all || values.len() != mask.count_ones() as usize {
            return None;
        }

        let value_of = |bit: u32| {
            let lower_bits = mask & ((1 << bit) - 1);
            values[lower_bits.count_ones() as usize]
        };
        let mut general = [0; 16];
        for (register, bit) in general.iter_mut().zip(PERF_GENERAL_BITS) {
            *register = value_of(bit);
        }
        Some(Registers {
            general,
            ip: value_of(PERF_IP_BIT),
            flags: value_of(PERF_FLAGS_BIT),
            thread_pointer: None,
        })
    }

    /// Reads the registers that the library's signal handler stored.
    pub(crate) fn from_signal(values: &[u64; REGISTERS]) -> Registers {
        let [general @ .., ip, flags, thread_pointer] = *values;
        Registers {
            general,
            ip,
            flags,
            thread_pointer: Some(thread_pointer),
        }
    }

    /// Returns the registers from which the thread's call stack is unwound.
    pub(crate) fn frame(&self) -> FrameRegisters {
        FrameRegisters {
            ip: self.ip,
            sp: self.general[RSP],
            bp: self.general[RBP],
        }
    }
}
