//! Looks addresses up in one executable's or library's symbol tables and debug information.
//!
//! All addresses here are those of the file's own tables, before it was loaded.

use crate::allocators;
use crate::bytes::{Elf, MappedElf};
use crate::demangle::demangle;
use crate::dwarf::DebugInfo;
use crate::files::{self, Supplement};
use crate::machine_code::MachineCode;
use crate::source_text::SourceText;
use crate::symbol_list::{ListedSymbol, SymbolList, SymbolSource, symbol_at};
use crate::typing::ModuleSource;
use memprof_trace::Pid;
use memprof_trace::sample::Module;
use memprof_trace::symbols::{Extent, FunctionSymbol, NameDetail, SourceFrame};
use object::elf::{SHF_ALLOC, SHF_WRITE};
use object::{Object, ObjectSection, SectionFlags, SectionKind};
use std::cell::OnceCell;
use std::error::Error;
use std::fs::File;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::SystemTime;

/// The source lines of these libraries are not loaded. Unpacking them takes a tenth of a second,
/// and allocations are named for the program's own code, not for a line in these.
const LIBRARIES_WITHOUT_LINES: [&str; 2] = ["libc.so", "ld-linux"];

/// What one module's file says.
pub struct ModuleTables {
    path: PathBuf,
    binary: MappedElf,
    /// The sections that are loaded, sorted by address.
    sections: Vec<Extent>,
    writable_sections: Vec<Extent>,
    symbols: Rc<SymbolList>,
    detail: NameDetail,
    /// The file with the debug information, which is slow to load and so waits until it is needed.
    debug_file: Option<File>,
    source: OnceCell<Option<ModuleSource>>,
    /// When the binary was written. A source file that is newer may no longer match it.
    built: SystemTime,
}

/// Finds the variables of a running process's module that have this name, mangled or not.
pub fn find_variables(module: &Module, pid: Pid, name: &str) -> Vec<Extent> {
    let file = files::open_module(module, &[pid]).map_err(Box::from);
    match file.and_then(|file| ModuleTables::read(&file, module)) {
        Ok(tables) => tables.variables_named(name),
        Err(problem) => {
            log::debug!("{:?} is not searched: {problem}", module.path);
            Vec::new()
        }
    }
}

impl ModuleTables {
    /// Reads the sections and symbols of `file`, and finds its debug information.
    pub fn read(file: &File, module: &Module) -> Result<ModuleTables, Box<dyn Error>> {
        let binary = MappedElf::new(file)?;
        let elf = binary.parse()?;
        let mut symbols = SymbolList::default();
        symbols.add(&elf, SymbolSource::Binary);
        let mut detail = detail_of(&elf);

        let mut debug_file = None;
        if detail == NameDetail::Source {
            debug_file = Some(file.try_clone()?);
        } else if let Some(separate) = files::open_debug_file(&elf, module) {
            let mapped = MappedElf::new(&separate)?;
            let separate_elf = mapped.parse()?;
            symbols.add(&separate_elf, SymbolSource::DebugFile);
            detail = detail.max(detail_of(&separate_elf));
            let is_this_one = |start: &&str| module.file_name().starts_with(start);
            debug_file =
                Some(separate).filter(|_| !LIBRARIES_WITHOUT_LINES.iter().any(is_this_one));
        } else if let Some(packed) = mini_debug_info(&elf)
            && let Ok(packed_elf) = Elf::parse(&*packed)
        {
            symbols.add(&packed_elf, SymbolSource::DebugFile);
            detail = NameDetail::Functions;
        }

        Ok(ModuleTables {
            path: PathBuf::from(&module.path),
            sections: sections_with(&elf, SHF_ALLOC),
            writable_sections: sections_with(&elf, SHF_WRITE),
            symbols: Rc::new(symbols),
            detail,
            debug_file,
            source: OnceCell::new(),
            built: file.metadata()?.modified()?,
            binary,
        })
    }

    /// Returns the sections that are loaded, sorted by address.
    pub fn sections(&self) -> &[Extent] {
        &self.sections
    }

    /// Returns how much is known of the code.
    pub fn detail(&self) -> NameDetail {
        self.detail
    }

    /// Tells whether [`Self::source`] may have variables and types.
    pub fn has_debug_info(&self) -> bool {
        self.debug_file.is_some()
    }

    /// Returns the allocator that is compiled into the file, if any.
    pub fn own_allocator(&self) -> Option<&'static str> {
        allocators::compiled_into(&self.binary.parse().ok()?)
    }

    /// Returns the code and the debug information, which are loaded at the first call.
    pub fn source(&self) -> Option<&ModuleSource> {
        let load = || {
            let code = MachineCode::new(self.binary.clone()).ok()?;
            let debug_info = self.debug_file.as_ref().and_then(|file| {
                self.load_debug_info(file)
                    .inspect_err(|error| log::warn!("cannot load debug information: {error}"))
                    .ok()
            });
            Some(ModuleSource::new(
                code,
                Rc::clone(&self.symbols),
                debug_info,
            ))
        };
        self.source.get_or_init(load).as_ref()
    }

    fn load_debug_info(&self, file: &File) -> Result<DebugInfo, Box<dyn Error>> {
        let mapped = MappedElf::new(file)?;
        let elf = mapped.parse()?;
        let supplement = Supplement::of(&elf).and_then(|link| link.open(file, &elf));
        let supplement = supplement.as_ref().map(MappedElf::new).transpose()?;
        let mut owners = vec![self.path.clone()];
        owners.extend(files::real_path(file).filter(|path| *path != self.path));
        DebugInfo::load(&mapped, supplement.as_ref(), owners)
    }

    /// Returns the variable that holds `address`.
    pub fn variable_at(&self, address: u64) -> Option<ListedSymbol> {
        symbol_at(&self.symbols.variables, address)
    }

    /// Returns all the variables that can be written.
    pub fn writable_variables(&self) -> impl Iterator<Item = ListedSymbol> {
        let variables = self.symbols.variables.iter().copied();
        variables.filter(|variable| Extent::find(&self.writable_sections, variable.start).is_some())
    }

    /// Returns a variable's addresses and its readable name.
    pub fn describe(&self, variable: ListedSymbol) -> Extent {
        let mut extent = self.symbols.extent(variable);
        extent.name = demangle(&extent.name);
        extent
    }

    fn variables_named(&self, name: &str) -> Vec<Extent> {
        let is_meant = |variable: &Extent| {
            // A compiler numbers the statics inside functions, as in `count.0`.
            let bare_name = variable.name.split(['@', '.']).next();
            let readable = demangle(&variable.name);
            bare_name == Some(name)
                || variable.name == name
                || readable == name
                || crate::as_in_fortran(&readable) == name
        };
        let variables = self.symbols.variables.iter();
        variables
            .map(|&variable| self.symbols.extent(variable))
            .filter(is_meant)
            .collect()
    }

    /// Returns the function at `address` and those that it is inlined into, innermost first. There
    /// is always at least one frame, though nothing may be known of it.
    pub fn frames(&self, address: u64, source_text: &mut SourceText) -> Vec<SourceFrame> {
        let mut frames = Vec::new();
        if self.has_debug_info()
            && let Some(debug_info) = self.source().and_then(|source| source.debug_info.as_ref())
        {
            frames = debug_info.frames(address);
            // The variables that this code uses are then looked for in its unit.
            debug_info.unit_at(address);
        }
        for frame in &mut frames {
            source_text.add_to(frame, self.built);
        }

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
}

fn detail_of(elf: &Elf) -> NameDetail {
    if elf.has_debug_symbols() {
        NameDetail::Source
    } else if elf.symbol_table().is_some() {
        NameDetail::Functions
    } else {
        NameDetail::Exports
    }
}

/// Unpacks the small ELF file in which Fedora and its relatives keep a stripped file's functions.
fn mini_debug_info(elf: &Elf) -> Option<Vec<u8>> {
    let mut packed = elf.section_by_name(".gnu_debugdata")?.data().ok()?;
    // Tables of symbols shrink to about a fifth, so more than this is damage.
    let mut unpacked = vec![0; packed.len().checked_mul(64)?];
    let mut room = std::io::Cursor::new(&mut unpacked[..]);
    lzma_rs::xz_decompress(&mut packed, &mut room)
        .inspect_err(|error| log::warn!("cannot unpack .gnu_debugdata: {error}"))
        .ok()?;
    let length = room.position() as usize;
    unpacked.truncate(length);
    Some(unpacked)
}

/// Returns the sections that have one of the `SHF_` flags, sorted by address.
fn sections_with(elf: &Elf, flag: u32) -> Vec<Extent> {
    let mut sections = Vec::new();
    for section in elf.sections() {
        // Zeroed thread-local variables take no room, and their section overlaps the next.
        let takes_room = section.size() > 0 && section.kind() != SectionKind::UninitializedTls;
        if let SectionFlags::Elf { sh_flags } = section.flags()
            && sh_flags & u64::from(flag) != 0
            && takes_room
        {
            sections.push(Extent {
                start: section.address(),
                size: section.size(),
                name: section.name().unwrap_or("").to_owned(),
                symbol: None,
            });
        }
    }
    sections.sort_by_key(|section| section.start);
    sections
}
