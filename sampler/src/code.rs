//! A process's code: which file is where, for decoding instructions and unwinding stacks.

use crate::elf_file::ElfFile;
use crate::procfs::Mapping;
use crate::recover::{Code, Function};
use crate::sys;
use memprof_trace::log::{MAX_STACK_DEPTH, TRUNCATED_FRAME};
use memprof_trace::sample::LoadedModule;
use memprof_trace::{PAGE_SIZE, Pid};
use memprof_unwind::{FrameRegisters, UnwindRule};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

/// Files by path and inode, shared by every process that maps them.
#[derive(Default)]
pub struct Files(FxHashMap<(String, u64), Option<Rc<ElfFile>>>);

impl Files {
    /// `pid` is the live process that maps the file, if there is one.
    fn open(&mut self, pid: Option<Pid>, mapping: &Mapping) -> Option<Rc<ElfFile>> {
        const KEPT_UNUSED: usize = 512;
        if self.0.len() > KEPT_UNUSED {
            self.0
                .retain(|_, file| file.as_ref().is_some_and(|file| Rc::strong_count(file) > 1));
        }
        let path = mapping.name.trim_end_matches(" (deleted)");
        let open = || {
            let through_process = pid.map(|pid| {
                [
                    format!("/proc/{pid}/root{path}"),
                    format!("/proc/{pid}/exe"),
                ]
            });
            let regular =
                |path: &String| std::fs::metadata(path).is_ok_and(|metadata| metadata.is_file());
            let mut candidates = through_process
                .into_iter()
                .flatten()
                .chain([path.to_owned()])
                .filter(regular);
            let same_inode = candidates.clone().find(|path| {
                std::fs::metadata(path).is_ok_and(|found| found.ino() == mapping.inode)
            });
            // On some layered file systems the kernel reports another inode than `stat` does.
            let by_name = || candidates.find(|found| found.ends_with(path) && path == mapping.name);
            ElfFile::new(File::open(same_inode.or_else(by_name)?).ok()?, path).map(Rc::new)
        };
        self.0
            .entry((path.to_owned(), mapping.inode))
            .or_insert_with(open)
            .clone()
    }
}

/// The executable and the libraries of a process that is running now.
pub fn modules(pid: Pid) -> Vec<LoadedModule> {
    let (mut code, mut files) = (
        ProcessCode {
            pid: Some(pid),
            ..Default::default()
        },
        Files::default(),
    );
    crate::procfs::mappings(pid)
        .iter()
        .filter_map(|mapping| code.map(mapping, &mut files))
        .collect()
}

#[derive(Clone)]
struct Placed {
    file: Rc<ElfFile>,
    bias: u64,
}

impl PartialEq for Placed {
    fn eq(&self, other: &Placed) -> bool {
        Rc::ptr_eq(&self.file, &other.file) && self.bias == other.bias
    }
}

impl Eq for Placed {}

#[derive(Clone, Default)]
pub struct ProcessCode {
    /// Set while the process can be asked for code that is in no file.
    pub pid: Option<Pid>,
    files: RangeMap<u64, Placed>,
}

impl ProcessCode {
    /// The code of a process that is running now.
    pub fn of(pid: Pid) -> ProcessCode {
        let (mut code, mut files) = (
            ProcessCode {
                pid: Some(pid),
                ..Default::default()
            },
            Files::default(),
        );
        crate::procfs::mappings(pid)
            .iter()
            .for_each(|mapping| _ = code.map(mapping, &mut files));
        code
    }

    /// Returns the module, if this is the code of one.
    pub fn map(&mut self, mapping: &Mapping, files: &mut Files) -> Option<LoadedModule> {
        self.files.remove(mapping.range.clone());
        let file = (mapping.is_code && mapping.name.starts_with('/'))
            .then(|| files.open(self.pid, mapping))??;
        let loaded = file.loaded_at(mapping)?;
        self.files.insert(
            mapping.range.clone(),
            Placed {
                file,
                bias: loaded.bias,
            },
        );
        Some(loaded)
    }

    /// The instruction and the return addresses above it, as far as the copy of the stack reaches.
    pub fn unwind(&self, start: FrameRegisters, stack: &[u8]) -> Vec<u64> {
        let read = |address: u64| {
            Some(u64::from_le_bytes(
                *stack
                    .get(address.checked_sub(start.sp)? as usize..)?
                    .first_chunk()?,
            ))
        };
        let (mut frames, mut frame, mut instruction) = (vec![start.ip], start, start.ip);
        loop {
            let rule = self
                .files
                .get(&instruction)
                .map_or(UnwindRule::END, |code| {
                    code.file.rule(instruction.wrapping_sub(code.bias))
                });
            match rule
                .step(frame, read)
                .filter(|_| frames.len() < MAX_STACK_DEPTH)
            {
                Some(step) if step.caller.ip != 0 => frame = step.caller,
                None if rule != UnwindRule::END => break frames.push(TRUNCATED_FRAME),
                _ => break,
            }
            frames.push(frame.ip.wrapping_add(rule.is_signal().into()));
            instruction = frame.ip.wrapping_sub((!rule.is_signal()).into());
        }
        frames
    }
}

impl Code for ProcessCode {
    fn read(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        if let Some(code) = self.files.get(&address) {
            return code.file.read(address.wrapping_sub(code.bias), buffer);
        }
        // Generated code can change, so it is never cached. The next page may not exist.
        let Some(pid) = self.pid else { return 0 };
        let mut bytes = sys::memory::read_process(pid.0, address, buffer.len());
        if bytes.is_empty() {
            bytes = sys::memory::read_process(
                pid.0,
                address,
                buffer.len().min((PAGE_SIZE - address % PAGE_SIZE) as usize),
            );
        }
        buffer[..bytes.len()].copy_from_slice(&bytes);
        bytes.len()
    }

    fn function(&mut self, address: u64) -> Option<(u64, Rc<Function>)> {
        let code = self.files.get(&address)?;
        code.file
            .function(address.wrapping_sub(code.bias))
            .map(|(start, function)| (start.wrapping_add(code.bias), function))
    }
}
