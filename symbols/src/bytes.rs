//! The bytes of a file or of a section, which many readers share.
//!
//! A file is mapped, so that of gigabytes of debug information only the pages that are used take
//! any memory. This is the crate's only unsafe code.
#![allow(unsafe_code)]

use gimli::{CloneStableDeref, EndianReader, LittleEndian, StableDeref};
use memmap2::Mmap;
use object::read::elf::{ElfFile64, ElfSection64};
use object::{CompressionFormat, Object, ObjectSection};
use std::fs::File;
use std::io;
use std::ops::Deref;
use std::rc::Rc;

/// A part of some [`SharedBytes`], which keeps them alive.
pub type Reader = EndianReader<LittleEndian, SharedBytes>;
/// The headers of a mapped file.
pub type Elf<'a> = ElfFile64<'a, object::LittleEndian>;
/// One of its sections.
pub type Section<'a, 'file> = ElfSection64<'a, 'file, object::LittleEndian>;

/// Bytes that never move or change.
#[derive(Clone, Debug)]
pub enum SharedBytes {
    Mapped(Rc<Mmap>),
    Unpacked(Rc<Vec<u8>>),
}

impl Deref for SharedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            SharedBytes::Mapped(mapping) => mapping,
            SharedBytes::Unpacked(bytes) => bytes,
        }
    }
}

// SAFETY: the bytes lie behind an `Rc`, so moving this does not move them.
unsafe impl StableDeref for SharedBytes {}
// SAFETY: a clone shares that `Rc`, and so has the same bytes.
unsafe impl CloneStableDeref for SharedBytes {}

/// An ELF file in memory.
#[derive(Clone)]
pub struct MappedElf(SharedBytes);

impl MappedElf {
    /// Maps a file, and reads nothing of it yet.
    pub fn new(file: &File) -> io::Result<MappedElf> {
        // SAFETY: nothing can keep another process from writing to the file. But linkers and
        // package managers replace files, and a binary is checked again before each use.
        let mapping = unsafe { Mmap::map(file)? };
        Ok(MappedElf(SharedBytes::Mapped(Rc::new(mapping))))
    }

    /// Copies a small file, which a compiler may write over at any time.
    pub fn copied(mut file: &File) -> io::Result<MappedElf> {
        let mut bytes = Vec::new();
        io::Read::read_to_end(&mut file, &mut bytes)?;
        Ok(MappedElf(SharedBytes::Unpacked(Rc::new(bytes))))
    }

    /// Reads the file's headers.
    pub fn parse(&self) -> object::Result<Elf<'_>> {
        Elf::parse(&*self.0)
    }

    /// Returns the contents of the section with this name. They are empty if there is none.
    pub fn section_named(&self, elf: &Elf, name: Option<&str>) -> object::Result<Reader> {
        match name.and_then(|name| elf.section_by_name(name)) {
            Some(section) => self.contents(&section),
            None => Ok(unpacked(Vec::new())),
        }
    }

    /// Returns the contents of one of the file's sections, which are unpacked if need be.
    pub fn contents(&self, section: &Section) -> object::Result<Reader> {
        let stored = section.compressed_data()?;
        if stored.format != CompressionFormat::None || stored.data.is_empty() {
            return Ok(unpacked(stored.decompress()?.into_owned()));
        }
        let start = section.file_range().map_or(0, |(start, _)| start as usize);
        let whole_file = Reader::new(self.0.clone(), LittleEndian);
        Ok(whole_file.range(start..start + stored.data.len()))
    }
}

/// Returns a reader of bytes that are in no file.
pub fn unpacked(bytes: Vec<u8>) -> Reader {
    Reader::new(SharedBytes::Unpacked(Rc::new(bytes)), LittleEndian)
}
