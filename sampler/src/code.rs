//! Keeps track of which file of code lies where in a process, in order to decode its instructions
//! and unwind its stacks. A *module* is one such file: the executable, or a shared library.

use crate::elf_file::ElfFile;
use crate::elf_files::ElfFiles;
use crate::mapping::ProcessMapping;
use crate::x86_64::recover::{CodeReader, LocatedFunction};
use crate::{procfs, sys};
use memprof_trace::Pid;
use memprof_trace::log::{MAX_STACK_DEPTH, TRUNCATED_FRAME};
use memprof_trace::sample::LoadedModule;
use memprof_unwind::{FrameRegisters, UnwindRule};
use rangemap::RangeMap;
use std::rc::Rc;

/// Returns the executable and the libraries of a process that is running now.
pub fn modules(pid: Pid) -> Vec<LoadedModule> {
    ProcessCode::new(Some(pid)).map_all_of(pid)
}

/// A file at its place in a process.
#[derive(Clone)]
struct MappedCode {
    file: Rc<ElfFile>,
    /// An address in the process, less the same address in the file's own tables.
    bias: u64,
}

impl MappedCode {
    fn address_in_file(&self, address: u64) -> u64 {
        address.wrapping_sub(self.bias)
    }
}

impl PartialEq for MappedCode {
    fn eq(&self, other: &MappedCode) -> bool {
        Rc::ptr_eq(&self.file, &other.file) && self.bias == other.bias
    }
}

impl Eq for MappedCode {}

/// The code of one process.
#[derive(Clone)]
pub struct ProcessCode {
    /// The process, if it is running on this machine and so can be asked for code that is in no
    /// file.
    pub(crate) live_pid: Option<Pid>,
    files: RangeMap<u64, MappedCode>,
}

impl ProcessCode {
    /// Starts with no mappings.
    pub(crate) fn new(live_pid: Option<Pid>) -> ProcessCode {
        ProcessCode {
            live_pid,
            files: RangeMap::new(),
        }
    }

    /// Returns the code of a process that is running now.
    pub fn of(pid: Pid) -> ProcessCode {
        let mut code = ProcessCode::new(Some(pid));
        code.map_all_of(pid);
        code
    }

    /// Notes every mapping that a running process has, and returns the modules among them.
    fn map_all_of(&mut self, pid: Pid) -> Vec<LoadedModule> {
        let mut files = ElfFiles::new(sys::page_size());
        let mut modules = Vec::new();
        for mapping in procfs::mappings(pid) {
            if let Some(module) = self.map(&mapping, &mut files) {
                modules.push(module);
            }
        }
        modules
    }

    /// Notes a mapping, which replaces whatever was there. Returns the module, if this is the code
    /// of one.
    pub(crate) fn map(
        &mut self,
        mapping: &ProcessMapping,
        files: &mut ElfFiles,
    ) -> Option<LoadedModule> {
        self.files.remove(mapping.range.clone());
        if !mapping.is_code || !mapping.name.starts_with('/') {
            return None;
        }

        let file = files.open(mapping, self.live_pid)?;
        let module = file.loaded_at(mapping, files.page_size)?;
        let bias = module.bias;
        self.files
            .insert(mapping.range.clone(), MappedCode { file, bias });
        Some(module)
    }

    /// Returns the sampled instruction and the return addresses above it, as far as `stack`, the
    /// copy of the memory at the stack pointer, reaches. A list that is cut short ends in the mark
    /// `TRUNCATED_FRAME`. Code with no unwind tables is taken for the outermost frame.
    pub(crate) fn unwind(&self, start: FrameRegisters, stack: &[u8]) -> Vec<u64> {
        let read_stack = |address: u64| word_at(stack, address.checked_sub(start.sp)?);

        let mut frames = vec![start.ip];
        let mut frame = start;
        let mut instruction = start.ip;
        loop {
            let rule = self.unwind_rule(instruction);
            frame = match rule.step(frame, read_stack) {
                Some(step) if frames.len() < MAX_STACK_DEPTH => step.caller,
                _ => {
                    if rule != UnwindRule::END {
                        frames.push(TRUNCATED_FRAME);
                    }
                    return frames;
                }
            };
            if frame.ip == 0 {
                return frames;
            }

            // A return address lies just after its call, so whoever reads it subtracts one. But a
            // signal's frame holds the interrupted instruction itself, so one is added to cancel
            // that.
            let return_address = if rule.is_signal() {
                frame.ip.wrapping_add(1)
            } else {
                frame.ip
            };
            frames.push(return_address);
            instruction = return_address.wrapping_sub(1);
        }
    }

    fn unwind_rule(&self, address: u64) -> UnwindRule {
        match self.files.get(&address) {
            Some(code) => code.file.unwind_rule(code.address_in_file(address)),
            None => UnwindRule::END,
        }
    }
}

fn word_at(bytes: &[u8], offset: u64) -> Option<u64> {
    let word = bytes.get(offset as usize..)?.first_chunk()?;
    Some(u64::from_le_bytes(*word))
}

impl CodeReader for ProcessCode {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        if let Some(code) = self.files.get(&address) {
            return code.file.read_code(code.address_in_file(address), buffer);
        }
        match self.live_pid {
            Some(pid) => read_generated_code(pid, address, buffer),
            None => 0,
        }
    }

    fn function(&mut self, address: u64) -> Option<LocatedFunction> {
        let code = self.files.get(&address)?;
        let mut function = code.file.function(code.address_in_file(address))?;
        function.start = function.start.wrapping_add(code.bias);
        Some(function)
    }
}

/// Reads code that is in no file from the process itself. It can change, so it is never cached.
fn read_generated_code(pid: Pid, address: u64, buffer: &mut [u8]) -> usize {
    let mut bytes = sys::memory::read_process(pid.0, address, buffer.len());
    if bytes.is_empty() {
        // The next page may not exist.
        let page_bytes = sys::page_size().bytes();
        let rest_of_page = (page_bytes - address % page_bytes) as usize;
        bytes = sys::memory::read_process(pid.0, address, buffer.len().min(rest_of_page));
    }
    buffer[..bytes.len()].copy_from_slice(&bytes);
    bytes.len()
}
