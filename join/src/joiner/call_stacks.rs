//! Turns the addresses of a process's call stacks into places in its code.

use super::catalog::Catalog;
use super::process::ProcessState;
use memprof_trace::StackId;
use memprof_trace::joined::CodeLocation;
use memprof_trace::log::TRUNCATED_FRAME;

impl ProcessState {
    /// Returns the id of a call stack that is given as an instruction and then return addresses.
    pub fn stack(&self, frames: &[u64], catalog: &mut Catalog) -> StackId {
        let Some((&instruction, return_addresses)) = frames.split_first() else {
            return StackId::default();
        };
        let mut stack = StackId::default();
        for &address in return_addresses.iter().rev() {
            stack = self.add_call(stack, address, catalog);
        }
        match self.location(instruction) {
            Some(location) => catalog.stack(stack, location),
            None => stack,
        }
    }

    /// Returns the stack that is `caller` with one more call, which is given by its return address.
    pub fn add_call(&self, caller: StackId, return_address: u64, catalog: &mut Catalog) -> StackId {
        let location = if catalog.is_interpreted_line(return_address) {
            Some(CodeLocation::Interpreted(return_address))
        } else {
            self.location_of_call(return_address)
        };
        location.map_or(caller, |location| catalog.stack(caller, location))
    }

    /// Returns the place of the outermost frame that a sample's stack has.
    pub fn outermost_location(&self, frames: &[u64]) -> Option<CodeLocation> {
        match *frames.strip_suffix(&[TRUNCATED_FRAME]).unwrap_or(frames) {
            [] => None,
            [instruction] => self.location(instruction),
            [.., return_address] => self.location_of_call(return_address),
        }
    }

    fn location_of_call(&self, return_address: u64) -> Option<CodeLocation> {
        if return_address == TRUNCATED_FRAME {
            return Some(CodeLocation::Truncated);
        }
        // The call itself is the instruction before the one that it returns to.
        self.location(return_address.wrapping_sub(1))
    }

    /// Returns `None` for the profiler's own code, whose frames are left out.
    fn location(&self, instruction: u64) -> Option<CodeLocation> {
        match self.space.modules.get(instruction) {
            Some(module) if module.is_profiler => None,
            Some(module) => {
                let address = instruction.wrapping_sub(module.bias);
                Some(CodeLocation::Module(module.id, address))
            }
            None => Some(CodeLocation::Generated(self.id, instruction)),
        }
    }
}
