//! Keeps track of which file of code lies where in a process, in order to decode its instructions
//! and unwind its stacks. A *module* is one such file: the executable, or a shared library.

use crate::elf_file::ElfFile;
use crate::elf_files::ElfFiles;
use crate::mapping::ProcessMapping;
use crate::x86_64::recover::{
    self, CodeReader, DecodedInstruction, LONGEST_READ_BYTES, LocatedFunction,
};
use crate::{procfs, sys};
use memprof_trace::Pid;
use memprof_trace::log::{MAX_STACK_DEPTH, TRUNCATED_FRAME};
use memprof_trace::sample::{LargeFrame, LoadedModule};
use memprof_trace::types::LARGE_FRAME_BYTES;
use memprof_unwind::{FrameRegisters, UnwindRule};
use rangemap::RangeMap;
use std::ops::Range;
use std::rc::Rc;

/// A call stack starts with room for this many frames.
const USUAL_DEPTH: usize = 16;

/// Returns the executable and the libraries of a process that is running now.
pub fn modules(pid: Pid) -> Vec<LoadedModule> {
    ProcessCode::new(Some(pid)).map_all_of(pid)
}

/// A sample's call stack.
pub(crate) struct CallStack {
    /// The sampled instruction, and then the return addresses outward.
    pub frames: Vec<u64>,
    /// The frame at which unwinding stopped, if it is a large one.
    pub large_frame: Option<LargeFrame>,
}

impl From<Vec<u64>> for CallStack {
    fn from(frames: Vec<u64>) -> CallStack {
        CallStack {
            frames,
            large_frame: None,
        }
    }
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
    /// The mappings of the first pages of files, some of which are modules. They may have gone.
    file_starts: RangeMap<u64, Rc<ProcessMapping>>,
}

impl ProcessCode {
    /// Starts with no mappings.
    pub(crate) fn new(live_pid: Option<Pid>) -> ProcessCode {
        ProcessCode {
            live_pid,
            files: RangeMap::new(),
            file_starts: RangeMap::new(),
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
        let is_of_file = mapping.name.starts_with('/');
        if is_of_file && !mapping.is_shared && mapping.file_offset == 0 && mapping.inode != 0 {
            self.file_starts
                .insert(mapping.range.clone(), Rc::new(mapping.clone()));
        }
        if !mapping.is_code {
            return None;
        }

        let Some(file) = is_of_file
            .then(|| files.open(mapping, self.live_pid))
            .flatten()
        else {
            return self.map_copied_code(mapping, files);
        };
        let module = file.loaded_at(mapping, files.page_size)?;
        let bias = module.bias;
        self.files
            .insert(mapping.range.clone(), MappedCode { file, bias });
        Some(module)
    }

    /// Forgets the code at some addresses.
    pub(crate) fn unmap(&mut self, addresses: Range<u64>) {
        self.files.remove(addresses);
    }

    /// A program that wants huge pages for its code maps a copy over the original. So code in no
    /// file is that of the module that starts before it, if it is in its place and reads the same.
    fn map_copied_code(
        &mut self,
        copy: &ProcessMapping,
        files: &mut ElfFiles,
    ) -> Option<LoadedModule> {
        let pid = self.live_pid?;
        let up_to_copy = 0..copy.range.start.checked_add(1)?;
        let (_, start) = self.file_starts.overlapping(&up_to_copy).next_back()?;
        let file = files.open(start, self.live_pid)?;
        let module = file.starting_at(start.range.start)?;
        let code = MappedCode {
            bias: module.bias,
            file,
        };

        let in_file = code.address_in_file(copy.range.start)..code.address_in_file(copy.range.end);
        let copied = code.file.code_within(in_file)?;
        let mut expected = [0; LONGEST_READ_BYTES];
        let length = code.file.read_code(copied.start, &mut expected);
        let length = length.min((copied.end - copied.start) as usize);
        let addresses = copied.start.wrapping_add(code.bias)..copied.end.wrapping_add(code.bias);
        let found = sys::memory::read_process(pid.0, addresses.start, length);
        if length == 0 || found != expected[..length] || addresses.is_empty() {
            return None;
        }
        self.files.insert(addresses, code);
        Some(module)
    }

    /// Returns the sampled instruction and the return addresses above it, as far as `stack`, the
    /// copy of the memory at the stack pointer, reaches. A list that is cut short ends in the mark
    /// `TRUNCATED_FRAME`. Code with no unwind tables is taken for the outermost frame.
    pub(crate) fn unwind(&self, start: FrameRegisters, stack: &[u8]) -> CallStack {
        let read_stack = |address: u64| word_at(stack, address.checked_sub(start.sp)?);

        let mut frames = Vec::with_capacity(USUAL_DEPTH);
        frames.push(start.ip);
        let mut latest_code = None;
        let mut frame = start;
        let mut instruction = start.ip;
        loop {
            let rule = self.unwind_rule(instruction, &mut latest_code);
            frame = match rule.step(frame, read_stack) {
                Some(step) if frames.len() < MAX_STACK_DEPTH => step.caller,
                _ => {
                    if rule != UnwindRule::END {
                        frames.push(TRUNCATED_FRAME);
                    }
                    return CallStack {
                        frames,
                        large_frame: self.as_large_frame(rule, frame, instruction),
                    };
                }
            };
            if frame.ip == 0 {
                return frames.into();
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

    /// Returns the addresses of the function that holds `address`, if unwind tables know of one.
    pub(crate) fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let code = self.files.get(&address)?;
        let in_file = code.file.function_range(code.address_in_file(address))?;
        Some(in_file.start.wrapping_add(code.bias)..in_file.end.wrapping_add(code.bias))
    }

    fn as_large_frame(
        &self,
        rule: UnwindRule,
        frame: FrameRegisters,
        instruction: u64,
    ) -> Option<LargeFrame> {
        // A frame of many megabytes has no rule.
        let top = rule.frame_top(frame).or_else(|| {
            let code = self.files.get(&instruction)?;
            let bytes = code.file.frame_bytes(code.address_in_file(instruction))?;
            frame.sp.checked_add(bytes)
        })?;
        (top.checked_sub(frame.sp)? >= LARGE_FRAME_BYTES).then_some(LargeFrame {
            top,
            stack_pointer: frame.sp,
            frame_pointer: frame.bp,
        })
    }

    /// `latest_code` remembers the file of the frame before, which is usually this one's too.
    fn unwind_rule<'a>(
        &'a self,
        address: u64,
        latest_code: &mut Option<(&'a Range<u64>, &'a MappedCode)>,
    ) -> UnwindRule {
        if !latest_code.is_some_and(|(range, _)| range.contains(&address)) {
            *latest_code = self.files.get_key_value(&address);
        }
        match latest_code {
            Some((_, code)) => code.file.unwind_rule(code.address_in_file(address)),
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

    fn fetch(&mut self, address: u64) -> Option<Rc<DecodedInstruction>> {
        match self.files.get(&address) {
            Some(code) => code
                .file
                .instruction(code.address_in_file(address), address),
            None => recover::decode(address, |buffer| self.read(address, buffer)),
        }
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
