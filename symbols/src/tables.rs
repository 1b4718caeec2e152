//! Looks addresses up in one executable's or library's symbol tables and debug information.
//!
//! All addresses here are those of the file's own tables, before it was loaded.

use crate::demangle::demangle;
use crate::files::{self, LazyElf};
use crate::source_text::SourceText;
use crate::symbol_list::{SymbolList, SymbolSource, symbol_at};
use addr2line::Loader;
use memprof_trace::Pid;
use memprof_trace::sample::Module;
use memprof_trace::symbols::{Extent, FunctionSymbol, SourceFrame};
use object::elf::{SHF_ALLOC, SHF_WRITE};
use object::{Object, ObjectSection, ReadCache, SectionFlags, SectionKind};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::SystemTime;

/// The source lines of these libraries are not loaded. Unpacking them takes a tenth of a second,
/// and allocations are named for the program's own code, not for a line in these.
const LIBRARIES_WITHOUT_LINES: [&str; 2] = ["libc.so", "ld-linux"];

/// What one module's file says. Whatever cannot be read is absent, and gives no names.
#[derive(Default)]
pub struct ModuleTables {
    /// The sections that are loaded, sorted by address.
    sections: Vec<Extent>,
    writable_sections: Vec<Extent>,
    symbols: SymbolList,
    /// The file with the debug information, which is slow to load and so waits until it is needed.
    debug_file: Option<File>,
    debug_info: Option<Loader>,
    /// When the binary was written. A source file that is newer may no longer match it.
    built: Option<SystemTime>,
}

/// Finds the variables of a running process's module that have this name, mangled or not.
pub fn find_variables(module: &Module, pid: Pid, name: &str) -> Vec<Extent> {
    match files::open_module(module, &[pid]) {
        Ok(file) => ModuleTables::read(&file, module).variables_named(name),
        Err(problem) => {
            log::debug!("{:?} is not searched: {problem}", module.path);
            Vec::new()
        }
    }
}

impl ModuleTables {
    /// Reads the sections and symbols of `file`, and finds its debug information.
    pub fn read(file: &File, module: &Module) -> ModuleTables {
        let mut tables = ModuleTables::default();
        if let Err(error) = tables.fill(file, module) {
            log::warn!("cannot read all the tables of {:?}: {error}", module.path);
        }
        tables
    }

    fn fill(&mut self, file: &File, module: &Module) -> Result<(), Box<dyn std::error::Error>> {
        let data = ReadCache::new(file);
        let elf = LazyElf::parse(&data)?;
        self.add_sections(&elf);
        self.symbols.add(&elf, SymbolSource::Binary);
        self.built = Some(file.metadata()?.modified()?);

        if elf.has_debug_symbols() {
            self.debug_file = Some(file.try_clone()?);
        } else if let Some(separate) = files::open_debug_file(&elf, module) {
            let data = ReadCache::new(&separate);
            self.symbols
                .add(&LazyElf::parse(&data)?, SymbolSource::DebugFile);
            let is_this_one = |start: &&str| module.file_name().starts_with(start);
            if !LIBRARIES_WITHOUT_LINES.iter().any(is_this_one) {
                self.debug_file = Some(separate);
            }
        }
        Ok(())
    }

    fn add_sections(&mut self, elf: &LazyElf) {
        for section in elf.sections() {
            // Zeroed thread-local variables take no room, and their section overlaps the next.
            if section.size() == 0 || section.kind() == SectionKind::UninitializedTls {
                continue;
            }
            let SectionFlags::Elf { sh_flags } = section.flags() else {
                continue;
            };
            let extent = Extent {
                start: section.address(),
                size: section.size(),
                name: section.name().unwrap_or("").to_owned(),
                symbol: None,
            };
            if sh_flags & u64::from(SHF_WRITE) != 0 {
                self.writable_sections.push(extent.clone());
            }
            if sh_flags & u64::from(SHF_ALLOC) != 0 {
                self.sections.push(extent);
            }
        }
        self.sections.sort_by_key(|section| section.start);
        self.writable_sections.sort_by_key(|section| section.start);
    }

    /// Returns the sections that are loaded, sorted by address.
    pub fn sections(&self) -> &[Extent] {
        &self.sections
    }

    /// Returns the variables that hold any of `addresses`, sorted by address. With
    /// `every_writable`, it adds all those that can be written. It leaves out the variables whose
    /// first addresses are in `known`.
    pub fn statics(
        &self,
        addresses: &FxHashSet<u64>,
        every_writable: bool,
        known: &FxHashSet<u64>,
    ) -> Vec<Extent> {
        let mut wanted = BTreeMap::new();
        for &address in addresses {
            if let Some(variable) = symbol_at(&self.symbols.variables, address) {
                wanted.insert(variable.start, variable);
            }
        }
        if every_writable {
            for &variable in &self.symbols.variables {
                if Extent::find(&self.writable_sections, variable.start).is_some() {
                    wanted.insert(variable.start, variable);
                }
            }
        }
        wanted.retain(|start, _| !known.contains(start));

        let mut statics = Vec::new();
        for variable in wanted.into_values() {
            let mut extent = self.symbols.extent(variable);
            extent.name = demangle(&extent.name);
            statics.push(extent);
        }
        statics
    }

    fn variables_named(&self, name: &str) -> Vec<Extent> {
        let is_meant = |variable: &Extent| {
            // A compiler numbers the statics inside functions, as in `count.0`.
            let bare_name = variable.name.split(['@', '.']).next();
            bare_name == Some(name) || variable.name == name || demangle(&variable.name) == name
        };
        let variables = self.symbols.variables.iter();
        variables
            .map(|&variable| self.symbols.extent(variable))
            .filter(is_meant)
            .collect()
    }

    /// Returns the function at `address` and those that it is inlined into, innermost first. There
    /// is always at least one frame, though nothing may be known of it.
    pub fn frames(&mut self, address: u64, source_text: &mut SourceText) -> Vec<SourceFrame> {
        self.load_debug_info();
        let mut frames = self.frames_from_debug_info(address, source_text);

        let mut outermost = frames.pop().unwrap_or_default();
        if let Some(function) = symbol_at(&self.symbols.functions, address) {
            let function = self.symbols.extent(function);
            // The debug information has only the bare name of a C++ function that is not exported.
            if outermost.function.is_none() || function.name.starts_with("_Z") {
                outermost.function = Some(demangle(&function.name));
            }
            outermost.code_bytes = Some(function.size);
            outermost.symbol = function.symbol.map(|name| FunctionSymbol {
                name,
                start: function.start,
            });
        }
        frames.push(outermost);
        frames
    }

    fn load_debug_info(&mut self) {
        let Some(file) = self.debug_file.take() else {
            return;
        };
        // The loader takes only a path, and the file may no longer be at its own.
        match Loader::new(format!("/proc/self/fd/{}", file.as_raw_fd())) {
            Ok(loader) => self.debug_info = Some(loader),
            Err(error) => log::warn!("cannot load debug information: {error}"),
        }
    }

    /// Where the debug information is faulty, this gives the frames that were read before the
    /// fault.
    fn frames_from_debug_info(
        &self,
        address: u64,
        source_text: &mut SourceText,
    ) -> Vec<SourceFrame> {
        let mut frames = Vec::new();
        let Some(loader) = &self.debug_info else {
            return frames;
        };
        let Ok(mut found) = loader.find_frames(address) else {
            return frames;
        };
        while let Ok(Some(frame)) = found.next() {
            let mut source = SourceFrame::default();
            if let Some(function) = frame.function
                && let Ok(name) = function.raw_name()
            {
                source.function = Some(demangle(&name));
            }
            if let Some(location) = frame.location {
                source.file = location.file.map(str::to_owned);
                source.line = location.line;
            }
            if let Some(file) = &source.file
                && let Some(line) = source.line
                && let Some(built) = self.built
            {
                source.text = source_text.line(file, line, built);
            }
            frames.push(source);
        }
        frames
    }
}
