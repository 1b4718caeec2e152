//! Reads the code and the unwind tables of an executable or a shared library, on demand. The
//! program's memory may be closed to us, but its files are not.

use crate::logging::limited_warn;
use crate::mapping::ProcessMapping;
use crate::x86_64::recover::{
    self, DecodedInstruction, FunctionLayout, LONGEST_READ_BYTES, LocatedFunction,
};
use memprof_trace::Address;
use memprof_trace::machine::PageSize;
use memprof_trace::sample::{LoadedModule, Module};
use memprof_unwind::{UnwindRule, UnwindScratch, UnwindTables};
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

/// Code is read and kept in blocks of this size.
const CODE_BLOCK_BYTES: u64 = 4096;
/// At most this many decoded instructions are kept, which take about 5 MB.
const MOST_INSTRUCTIONS: usize = 1 << 15;
// These two limit what is read at once, because the lengths come from a file that may be damaged.
const MAX_FUNCTION_BYTES: u64 = 4 << 20;
const MAX_TABLE_BYTES: u64 = 1 << 30;
/// The place in `.eh_frame_hdr` of the signed 32-bit distance from that place to `.eh_frame`.
const EH_FRAME_POINTER_OFFSET: u64 = 4;

/// A part of the file that is loaded into memory.
struct LoadSegment {
    address: u64,
    file_offset: u64,
    file_bytes: u64,
    memory_bytes: u64,
    is_code: bool,
}

/// A copy of the file's bytes from the start of its unwind tables to the end of their segment.
struct UnwindBytes {
    address: u64,
    bytes: Vec<u8>,
}

/// An open ELF file, with what has been read of it so far.
///
/// Addresses here are those of the file's own tables, and not those at which a process has it.
pub struct ElfFile {
    file: File,
    module: Module,
    segments: Vec<LoadSegment>,
    /// The address of `.eh_frame_hdr`, which is the index of the unwind tables.
    unwind_index: Option<u64>,
    unwind_bytes: OnceCell<Option<UnwindBytes>>,
    // Each of these caches is keyed by address.
    code_blocks: RefCell<FxHashMap<u64, Vec<u8>>>,
    instructions: RefCell<FxHashMap<u64, Rc<DecodedInstruction>>>,
    function_ranges: RefCell<FxHashMap<u64, Option<Range<u64>>>>,
    functions: RefCell<FxHashMap<u64, Rc<FunctionLayout>>>,
    unwind_rules: RefCell<FxHashMap<u64, UnwindRule>>,
    frame_sizes: RefCell<FxHashMap<u64, Option<u64>>>,
}

impl ElfFile {
    /// Reads the headers of a file that a process knows as `path`. Fails unless it is 64-bit ELF.
    pub fn new(file: File, path: &str) -> object::Result<ElfFile> {
        let data = ReadCache::new(file);
        let file_header = FileHeader64::<LittleEndian>::parse(&data)?;
        let headers = file_header.program_headers(LittleEndian, &data)?;

        let segments = headers
            .iter()
            .filter(|header| header.p_type(LittleEndian) == elf::PT_LOAD)
            .map(LoadSegment::new)
            .collect();
        let unwind_index = headers
            .iter()
            .find(|header| header.p_type(LittleEndian) == elf::PT_GNU_EH_FRAME)
            .map(|header| header.p_vaddr(LittleEndian));
        let module = Module {
            path: path.to_owned(),
            build_id: build_id(headers, &data).unwrap_or_default(),
        };

        Ok(ElfFile {
            file: data.into_inner(),
            module,
            segments,
            unwind_index,
            unwind_bytes: OnceCell::new(),
            code_blocks: RefCell::default(),
            instructions: RefCell::default(),
            function_ranges: RefCell::default(),
            functions: RefCell::default(),
            unwind_rules: RefCell::default(),
            frame_sizes: RefCell::default(),
        })
    }

    /// Returns where the whole file lies in a process, given the mapping of its code.
    pub fn loaded_at(&self, code: &ProcessMapping, page_size: PageSize) -> Option<LoadedModule> {
        let mut code_segments = self.segments.iter().filter(|segment| segment.is_code);
        let mapped = code_segments.find(|segment| segment.maps(code.file_offset, page_size))?;

        // The bias is what the process adds to each of the file's own addresses.
        let address_of_file_start = code.range.start.wrapping_sub(code.file_offset);
        let address_of_segment = address_of_file_start.wrapping_add(mapped.file_offset);
        self.with_bias(address_of_segment.wrapping_sub(mapped.address))
    }

    /// Returns where the whole file lies in a process that has its first byte at `address`.
    pub fn starting_at(&self, address: u64) -> Option<LoadedModule> {
        let first = self.segments.first()?;
        self.with_bias(
            address
                .wrapping_add(first.file_offset)
                .wrapping_sub(first.address),
        )
    }

    /// Returns those of some addresses that are in the first segment of code that has any of them.
    pub fn code_within(&self, addresses: Range<u64>) -> Option<Range<u64>> {
        let code = self.segments.iter().filter(|segment| segment.is_code);
        code.map(|segment| segment.address.max(addresses.start)..segment.end().min(addresses.end))
            .find(|common| !common.is_empty())
    }

    fn with_bias(&self, bias: u64) -> Option<LoadedModule> {
        let start = self.segments.iter().map(|segment| segment.address).min()?;
        let end = self.segments.iter().map(LoadSegment::end).max()?;
        Some(LoadedModule {
            module: self.module.clone(),
            start: Address(bias.wrapping_add(start)),
            end: Address(bias.wrapping_add(end)),
            bias,
        })
    }

    /// Copies the code at `address` into a short `buffer`, and returns how many bytes there were.
    pub fn read_code(&self, address: u64, buffer: &mut [u8]) -> usize {
        let Some(segment) = self.segment_at(address) else {
            return 0;
        };
        let block_start = (address - address % CODE_BLOCK_BYTES).max(segment.address);

        let mut blocks = self.code_blocks.borrow_mut();
        let block = blocks.entry(block_start).or_insert_with(|| {
            // Each block runs on into the next, so that no read needs two.
            let length = CODE_BLOCK_BYTES + LONGEST_READ_BYTES as u64;
            self.read_bytes(block_start, length).unwrap_or_default()
        });

        let offset = (address - block_start) as usize;
        let available = block.get(offset..).unwrap_or_default();
        let length = available.len().min(buffer.len());
        buffer[..length].copy_from_slice(&available[..length]);
        length
    }

    /// Returns the instruction at `address`, as it reads in a process that has it at `ip`.
    pub fn instruction(&self, address: u64, ip: u64) -> Option<Rc<DecodedInstruction>> {
        let mut instructions = self.instructions.borrow_mut();
        if let Some(known) = instructions.get(&address)
            && known.ip() == ip
        {
            return Some(Rc::clone(known));
        }

        let instruction = recover::decode(ip, |buffer| self.read_code(address, buffer))?;
        if instructions.len() == MOST_INSTRUCTIONS {
            instructions.clear();
        }
        instructions.insert(address, Rc::clone(&instruction));
        Some(instruction)
    }

    /// Returns the function that holds `address`, if the unwind tables know of one.
    pub fn function(&self, address: u64) -> Option<LocatedFunction> {
        let range = self.function_range(address)?;

        let mut functions = self.functions.borrow_mut();
        let layout = functions.entry(range.start).or_insert_with(|| {
            let length = (range.end - range.start).min(MAX_FUNCTION_BYTES);
            let bytes = self.read_bytes(range.start, length).unwrap_or_default();
            Rc::new(FunctionLayout::decode(&bytes))
        });
        Some(LocatedFunction {
            start: range.start,
            layout: Rc::clone(layout),
        })
    }

    /// Returns the addresses of the function that holds `address`.
    pub fn function_range(&self, address: u64) -> Option<Range<u64>> {
        let mut ranges = self.function_ranges.borrow_mut();
        let range = ranges
            .entry(address)
            .or_insert_with(|| self.unwind_tables()?.function(address));
        range.clone()
    }

    /// Returns the rule that leads from the instruction at `address` to its caller.
    pub fn unwind_rule(&self, address: u64) -> UnwindRule {
        let mut rules = self.unwind_rules.borrow_mut();
        *rules
            .entry(address)
            .or_insert_with(|| self.read_unwind_rule(address))
    }

    /// Returns the size of the stack frame at `address`, if that is fixed.
    pub fn frame_bytes(&self, address: u64) -> Option<u64> {
        let mut sizes = self.frame_sizes.borrow_mut();
        *sizes.entry(address).or_insert_with(|| {
            self.unwind_tables()?
                .frame_bytes(&mut UnwindScratch::default(), address)
        })
    }

    fn read_unwind_rule(&self, address: u64) -> UnwindRule {
        match self.unwind_tables() {
            Some(tables) => tables.rule(&mut UnwindScratch::default(), address),
            None => UnwindRule::END,
        }
    }

    fn unwind_tables(&self) -> Option<UnwindTables<'_>> {
        let index = self.unwind_index?;
        let copy = self
            .unwind_bytes
            .get_or_init(|| self.read_unwind_bytes(index))
            .as_ref()?;
        Some(UnwindTables {
            segment: &copy.bytes,
            segment_address: copy.address,
            header_address: index,
        })
    }

    fn read_unwind_bytes(&self, index: u64) -> Option<UnwindBytes> {
        let pointer_address = index.checked_add(EH_FRAME_POINTER_OFFSET)?;
        let pointer = self.read_bytes(pointer_address, size_of::<i32>() as u64)?;
        let distance = i32::from_le_bytes(*pointer.first_chunk()?);
        let eh_frame = pointer_address.wrapping_add_signed(distance.into());

        // Some linkers put `.eh_frame` before its index.
        let address = index.min(eh_frame);
        let bytes = self.read_bytes(address, MAX_TABLE_BYTES)?;
        Some(UnwindBytes { address, bytes })
    }

    fn segment_at(&self, address: u64) -> Option<&LoadSegment> {
        self.segments
            .iter()
            .find(|segment| address.wrapping_sub(segment.address) < segment.file_bytes)
    }

    /// Reads from `address` to the end of its segment, but no more than `max_length` bytes.
    fn read_bytes(&self, address: u64, max_length: u64) -> Option<Vec<u8>> {
        let segment = self.segment_at(address)?;
        let offset_in_segment = address - segment.address;
        let file_offset = segment.file_offset.checked_add(offset_in_segment)?;
        let length = max_length.min(segment.file_bytes - offset_in_segment);

        let mut bytes = vec![0; length as usize];
        if let Err(error) = self.file.read_exact_at(&mut bytes, file_offset) {
            limited_warn!("cannot read a part of {}: {error}", self.module.path);
            return None;
        }
        Some(bytes)
    }
}

impl LoadSegment {
    fn new(header: &ProgramHeader64<LittleEndian>) -> LoadSegment {
        LoadSegment {
            address: header.p_vaddr(LittleEndian),
            file_offset: header.p_offset(LittleEndian),
            file_bytes: header.p_filesz(LittleEndian),
            memory_bytes: header.p_memsz(LittleEndian),
            is_code: header.p_flags(LittleEndian) & elf::PF_X != 0,
        }
    }

    fn end(&self) -> u64 {
        self.address.saturating_add(self.memory_bytes)
    }

    /// Returns whether a mapping that starts at this place in the file can be this segment's. The
    /// loader maps whole pages, so it may start a little before the segment does.
    fn maps(&self, file_offset: u64, page_size: PageSize) -> bool {
        let start = self.file_offset - self.file_offset % page_size.bytes();
        let end = self.file_offset.saturating_add(self.file_bytes);
        (start..end).contains(&file_offset)
    }
}

/// Returns the file's build id. A damaged note counts as none, since the code is of use without it.
fn build_id(headers: &[ProgramHeader64<LittleEndian>], data: &ReadCache<File>) -> Option<Vec<u8>> {
    for header in headers {
        let Ok(Some(notes)) = header.notes(LittleEndian, data) else {
            continue;
        };
        for note in notes.map_while(Result::ok) {
            let is_gnu = note.name() == elf::ELF_NOTE_GNU;
            if is_gnu && note.n_type(LittleEndian) == elf::NT_GNU_BUILD_ID {
                return Some(note.desc().to_vec());
            }
        }
    }
    None
}
