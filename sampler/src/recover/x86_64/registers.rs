use memprof_unwind::FrameRegisters;

/// ax, bx, cx, dx, si, di, bp, sp, ip and flags, then r8 to r15.
pub const PERF_REGISTER_MASK: u64 = 0x00ff_03ff;
pub const PERF_IP_MASK: u64 = 1 << 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// In the order of their encoding: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 and on.
    pub general: [u64; 16],
    pub ip: u64,
    pub flags: u64,
    /// The base of `fs`, which perf does not give.
    pub thread_pointer: Option<u64>,
}

impl Registers {
    /// `values` are those of the registers in `mask`, which must include all of ours.
    pub fn from_perf(values: &[u64], mask: u64) -> Option<Registers> {
        let get = |bit: u32| values[(mask & ((1 << bit) - 1)).count_ones() as usize];
        (mask & PERF_REGISTER_MASK == PERF_REGISTER_MASK
            && values.len() == mask.count_ones() as usize)
            .then(|| Registers {
                general: [0, 2, 3, 1, 7, 6, 4, 5, 16, 17, 18, 19, 20, 21, 22, 23].map(get),
                ip: get(8),
                flags: get(9),
                thread_pointer: None,
            })
    }

    pub fn from_signal(values: &[u64; memprof_trace::arch::REGISTERS]) -> Registers {
        let [general @ .., ip, flags, thread_pointer] = *values;
        Registers {
            general,
            ip,
            flags,
            thread_pointer: Some(thread_pointer),
        }
    }

    pub fn frame(&self) -> FrameRegisters {
        FrameRegisters {
            ip: self.ip,
            sp: self.general[4],
            bp: self.general[5],
        }
    }
}
