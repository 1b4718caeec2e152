//! An executable file, read on demand. The program's memory may be closed to us, but its files are not.

use crate::procfs::Mapping;
use crate::recover::Function;
use memprof_trace::sample::{LoadedModule, Module};
use memprof_trace::{Address, PAGE_SIZE};
use memprof_unwind::{UnwindRule, UnwindScratch, UnwindTables};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, ReadCache, elf};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

const MAX_FUNCTION_BYTES: u64 = 4 << 20;
const MAX_TABLE_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy)]
struct Segment {
    address: u64,
    offset: u64,
    file_bytes: u64,
    memory_bytes: u64,
    is_code: bool,
}

/// Addresses here are those of the file's own tables.
pub struct ElfFile {
    file: File,
    pub module: Module,
    segments: Vec<Segment>,
    tables_header: Option<u64>,
    tables: OnceCell<Option<(u64, Vec<u8>)>>,
    pages: RefCell<FxHashMap<u64, Vec<u8>>>,
    functions: RefCell<FxHashMap<u64, Rc<Function>>>,
    rules: RefCell<FxHashMap<u64, UnwindRule>>,
}

impl ElfFile {
    pub fn new(file: File, path: &str) -> Option<ElfFile> {
        let data = ReadCache::new(file);
        let headers = elf::FileHeader64::<LE>::parse(&data)
            .ok()?
            .program_headers(LE, &data)
            .ok()?;
        let segment = |header: &elf::ProgramHeader64<LE>| Segment {
            address: header.p_vaddr(LE),
            offset: header.p_offset(LE),
            file_bytes: header.p_filesz(LE),
            memory_bytes: header.p_memsz(LE),
            is_code: header.p_flags(LE) & elf::PF_X != 0,
        };
        let segments = headers
            .iter()
            .filter(|header| header.p_type(LE) == elf::PT_LOAD)
            .map(segment)
            .collect();
        let tables_header = headers
            .iter()
            .find(|header| header.p_type(LE) == elf::PT_GNU_EH_FRAME)
            .map(|header| header.p_vaddr(LE));
        let mut notes = headers
            .iter()
            .filter_map(|header| header.notes(LE, &data).ok()?)
            .flat_map(|notes| notes.map_while(Result::ok));
        let build_id = notes.find(|note| {
            note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID
        });
        let module = Module {
            path: path.to_owned(),
            build_id: build_id
                .map(|note| note.desc().to_vec())
                .unwrap_or_default(),
        };
        drop(notes);
        let (tables, pages, functions, rules) = Default::default();
        Some(ElfFile {
            file: data.into_inner(),
            module,
            segments,
            tables_header,
            tables,
            pages,
            functions,
            rules,
        })
    }

    /// Where the whole file lies, given the mapping of its code.
    pub fn loaded_at(&self, code: &Mapping) -> Option<LoadedModule> {
        let holds = |segment: &&Segment| {
            segment.is_code
                && (segment.offset / PAGE_SIZE * PAGE_SIZE
                    ..segment.offset.saturating_add(segment.file_bytes))
                    .contains(&code.file_offset)
        };
        let segment = self.segments.iter().find(holds)?;
        let bias = code
            .range
            .start
            .wrapping_sub(code.file_offset)
            .wrapping_add(segment.offset)
            .wrapping_sub(segment.address);
        let start = self.segments.iter().map(|segment| segment.address).min()?;
        let end = self
            .segments
            .iter()
            .map(|segment| segment.address.saturating_add(segment.memory_bytes))
            .max()?;
        Some(LoadedModule {
            module: self.module.clone(),
            start: Address(bias.wrapping_add(start)),
            end: Address(bias.wrapping_add(end)),
            bias,
        })
    }

    fn segment_at(&self, address: u64) -> Option<Segment> {
        self.segments
            .iter()
            .find(|segment| address.wrapping_sub(segment.address) < segment.file_bytes)
            .copied()
    }

    fn bytes(&self, address: u64, length: u64) -> Option<Vec<u8>> {
        let segment = self.segment_at(address)?;
        let mut bytes =
            vec![0; length.min(segment.file_bytes - (address - segment.address)) as usize];
        self.file
            .read_exact_at(
                &mut bytes,
                segment.offset.checked_add(address - segment.address)?,
            )
            .ok()?;
        Some(bytes)
    }

    /// Reads no more than one instruction's worth past a page.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let Some(segment) = self.segment_at(address) else {
            return 0;
        };
        let start = (address / PAGE_SIZE * PAGE_SIZE).max(segment.address);
        let mut pages = self.pages.borrow_mut();
        let page = pages
            .entry(start)
            .or_insert_with(|| self.bytes(start, PAGE_SIZE + 256).unwrap_or_default());
        buffer
            .iter_mut()
            .zip(page.get((address - start) as usize..).unwrap_or_default())
            .map(|(to, from)| *to = *from)
            .count()
    }

    fn tables(&self) -> Option<UnwindTables<'_>> {
        let header_address = self.tables_header?;
        let load = || {
            // The header's second word points at `.eh_frame`, which some linkers put before it.
            let distance = i32::from_le_bytes(
                self.bytes(header_address.checked_add(4)?, 4)?
                    .try_into()
                    .ok()?,
            );
            let start =
                header_address.min(header_address.wrapping_add_signed(i64::from(distance) + 4));
            Some((start, self.bytes(start, MAX_TABLE_BYTES)?))
        };
        self.tables
            .get_or_init(load)
            .as_ref()
            .map(|(start, bytes)| UnwindTables {
                segment: bytes,
                segment_address: *start,
                header_address,
            })
    }

    pub fn function(&self, address: u64) -> Option<(u64, Rc<Function>)> {
        let range = self.tables()?.function(address)?;
        let decode = || {
            Function::decode(
                &self
                    .bytes(
                        range.start,
                        (range.end - range.start).min(MAX_FUNCTION_BYTES),
                    )
                    .unwrap_or_default(),
            )
        };
        Some((
            range.start,
            self.functions
                .borrow_mut()
                .entry(range.start)
                .or_insert_with(|| Rc::new(decode()))
                .clone(),
        ))
    }

    pub fn rule(&self, address: u64) -> UnwindRule {
        let read = || {
            self.tables().map_or(UnwindRule::END, |tables| {
                tables.rule(&mut UnwindScratch::default(), address)
            })
        };
        *self.rules.borrow_mut().entry(address).or_insert_with(read)
    }
}
