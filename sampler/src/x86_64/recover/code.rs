//! How the emulator reads the instructions of a sampled process.

use super::decoded::DecodedInstruction;
use super::function::{FunctionLayout, LocatedFunction};
use std::rc::Rc;

/// The most bytes that the emulator asks a [`CodeReader`] for at once.
pub const LONGEST_READ_BYTES: usize = 256;
const MAX_INSTRUCTION_BYTES: usize = 15;
/// How far before an instruction decoding starts, where the function's start is unknown.
const GUESS_LEAD_BYTES: usize = 64;

/// A source of one process's machine code.
pub trait CodeReader {
    /// Copies the code at `address` into `buffer`, and returns how many bytes there were.
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize;

    /// Returns the function that holds `address`, if unwind tables say where it starts.
    fn function(&mut self, address: u64) -> Option<LocatedFunction>;

    /// Does what [`decode`] does. A reader whose code cannot change may remember the answers.
    fn fetch(&mut self, address: u64) -> Option<Rc<DecodedInstruction>> {
        decode(address, |buffer| self.read(address, buffer))
    }
}

/// Decodes the instruction at `address`, whose bytes `read` gives, unless there is no valid one.
pub fn decode(
    address: u64,
    read: impl FnOnce(&mut [u8]) -> usize,
) -> Option<Rc<DecodedInstruction>> {
    let mut bytes = [0; MAX_INSTRUCTION_BYTES];
    let length = read(&mut bytes);
    DecodedInstruction::new(&bytes[..length], address).map(Rc::new)
}

/// Decodes the instruction of `function` that ends at `address`.
pub fn fetch_before(
    code: &mut dyn CodeReader,
    function: &LocatedFunction,
    address: u64,
) -> Option<Rc<DecodedInstruction>> {
    code.fetch(function.instruction_before(address)?)
}

/// Treats the code around `ip` as a function, for code that has no unwind tables.
///
/// Decodings from different offsets fall into step within a few instructions. So one is trusted if
/// all of those that reach `ip` agree on the instruction before it.
pub fn guess_function_around(code: &mut dyn CodeReader, ip: u64) -> Option<LocatedFunction> {
    let start = ip.checked_sub(GUESS_LEAD_BYTES as u64)?;
    let mut bytes = [0; LONGEST_READ_BYTES];
    let length = code.read(start, &mut bytes);
    if length <= GUESS_LEAD_BYTES {
        return None;
    }

    let mut first: Option<LocatedFunction> = None;
    for skipped in 0..MAX_INSTRUCTION_BYTES {
        let decoding_start = start + skipped as u64;
        let layout = FunctionLayout::decode(&bytes[skipped..length]);
        let Some(offset) = layout.instruction_before((GUESS_LEAD_BYTES - skipped) as u32) else {
            continue;
        };

        if let Some(first) = &first {
            if first.instruction_before(ip) != Some(decoding_start + u64::from(offset)) {
                return None;
            }
        } else {
            first = Some(LocatedFunction {
                start: decoding_start,
                layout: Rc::new(layout),
            });
        }
    }
    first
}
