//! Works out, from a timer sample's registers and the code around it, which address the thread was reaching for.
//! An unknown value gives no address, never a guess.

mod x86_64;

pub use x86_64::{Function, PERF_IP_MASK, PERF_REGISTER_MASK, Registers, recover};

/// A process's code.
pub trait Code {
    /// Copies what there is at `address`, and returns its length.
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize;

    /// The function that holds `address`, and where it starts.
    fn function(&mut self, address: u64) -> Option<(u64, std::rc::Rc<Function>)>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovered {
    Access(Found),
    Waiting,
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub address: u64,
    pub is_exact: bool,
    pub write: bool,
    /// The timer fired just as this instruction finished, and not some way before it.
    pub stalled: bool,
    pub instruction: u64,
    /// How many instructions were emulated before the one whose address this is.
    pub steps: Option<u32>,
}
