//! One module's symbol table and debug information.

use super::demangle::demangle;
use super::files::{self, Elf};
use super::source_text::SourceText;
use super::symbol_list::{self, SymbolList};
use addr2line::Loader;
use memprof_trace::sample::Module;
use memprof_trace::symbols::{Extent, SourceFrame};
use object::{Object, ObjectSection, ReadCache, SectionFlags, SectionKind};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::SystemTime;

#[derive(Default)]
pub struct Tables {
    pub sections: Vec<Extent>,
    writable_sections: Vec<Extent>,
    functions: SymbolList,
    variables: SymbolList,
    /// The file with the debug information, which is slow to load and so waits until code needs naming.
    debug_file: Option<File>,
    debug_info: Option<Loader>,
    built: Option<SystemTime>,
}

impl Tables {
    pub fn read(file: &File, module: &Module) -> Tables {
        let mut tables = Tables {
            built: file
                .metadata()
                .and_then(|metadata| metadata.modified())
                .ok(),
            ..Tables::default()
        };
        let data = ReadCache::new(file);
        let Ok(elf) = Elf::parse(&data) else {
            return tables;
        };
        tables.add_sections(&elf);
        tables.add_symbols(&elf, true);
        if elf.has_debug_symbols() {
            tables.debug_file = file.try_clone().ok();
        } else if let Some(separate) = files::open_debug_file(&elf, module) {
            Elf::parse(&ReadCache::new(&separate))
                .iter()
                .for_each(|elf| tables.add_symbols(elf, false));
            // Unpacking the C library's lines takes a tenth of a second, and no site is named for them.
            let name = module.path.rsplit('/').next().unwrap_or("");
            tables.debug_file = Some(separate).filter(|_| {
                !["libc.so", "ld-linux"]
                    .iter()
                    .any(|start| name.starts_with(start))
            });
        }
        tables
    }

    fn add_sections(&mut self, elf: &Elf) {
        for section in elf
            .sections()
            .filter(|section| section.size() > 0 && section.kind() != SectionKind::UninitializedTls)
        {
            let SectionFlags::Elf { sh_flags } = section.flags() else {
                continue;
            };
            let extent = Extent {
                start: section.address(),
                size: section.size(),
                name: section.name().unwrap_or("").to_owned(),
                symbol: None,
            };
            if sh_flags & u64::from(object::elf::SHF_WRITE) != 0 {
                self.writable_sections.push(extent.clone());
            }
            if sh_flags & u64::from(object::elf::SHF_ALLOC) != 0 {
                self.sections.push(extent);
            }
        }
        self.sections.sort_by_key(|section| section.start);
        self.writable_sections.sort_by_key(|section| section.start);
    }

    fn add_symbols(&mut self, elf: &Elf, is_own: bool) {
        symbol_list::read(elf, is_own, [&mut self.functions, &mut self.variables]);
    }

    /// The variables that hold any of `addresses`, and with `all` every writable one.
    pub fn statics(&self, addresses: &FxHashSet<u64>, all: bool) -> Vec<Extent> {
        let mut wanted: BTreeSet<usize> = addresses
            .iter()
            .filter_map(|&address| self.variables.find(address))
            .collect();
        let is_writable =
            |(_, start): &(usize, u64)| Extent::find(&self.writable_sections, *start).is_some();
        wanted.extend(
            self.variables
                .starts()
                .take_while(|_| all)
                .filter(is_writable)
                .map(|(index, _)| index),
        );
        wanted
            .into_iter()
            .map(|index| self.variables.get(index))
            .map(|symbol| Extent {
                name: demangle(&symbol.name),
                ..symbol
            })
            .collect()
    }

    pub fn variables_named(&self, name: &str) -> Vec<Extent> {
        // A compiler numbers the statics inside functions.
        let is_it = |symbol: &Extent| {
            symbol.name.split(['@', '.']).next() == Some(name)
                || symbol.name == name
                || demangle(&symbol.name) == name
        };
        self.variables
            .starts()
            .map(|(index, _)| self.variables.get(index))
            .filter(is_it)
            .collect()
    }

    pub fn frames(&mut self, address: u64, source_text: &mut SourceText) -> Vec<SourceFrame> {
        if let Some(file) = self.debug_file.take() {
            self.debug_info = Loader::new(format!("/proc/self/fd/{}", file.as_raw_fd())).ok();
        }
        let mut frames = Vec::new();
        if let Some(mut found) = self
            .debug_info
            .as_ref()
            .and_then(|loader| loader.find_frames(address).ok())
        {
            while let Ok(Some(frame)) = found.next() {
                let (file, line) = frame
                    .location
                    .map_or((None, None), |location| (location.file, location.line));
                frames.push(SourceFrame {
                    function: frame
                        .function
                        .and_then(|name| Some(demangle(&name.raw_name().ok()?))),
                    text: file
                        .zip(line)
                        .and_then(|(file, line)| source_text.line(file, line, self.built?)),
                    file: file.map(str::to_owned),
                    line,
                    ..SourceFrame::default()
                });
            }
        }
        let mut outermost = frames.pop().unwrap_or_default();
        if let Some(symbol) = self
            .functions
            .find(address)
            .map(|index| self.functions.get(index))
        {
            outermost.code_bytes = Some(symbol.size);
            outermost.symbol = symbol.symbol.clone().map(|name| (name, symbol.start));
            // The debug information has only the bare name of a C++ function that is not exported.
            if outermost.function.is_none() || symbol.name.starts_with("_Z") {
                outermost.function = Some(demangle(&symbol.name));
            }
        }
        frames.push(outermost);
        frames
    }
}
