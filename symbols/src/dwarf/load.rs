//! Opens one module's debug information, and finds the lines and the unit of an address.

use super::entry::{DwarfFile, Entry, EntryId};
use super::split::SplitUnits;
use crate::bytes::{MappedElf, Reader};
use crate::demangle::demangle;
use addr2line::{Context, LookupContinuation, LookupResult};
use gimli::Dwarf;
use memprof_trace::symbols::SourceFrame;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

/// The debug information of one executable or library.
pub struct DebugInfo {
    lines: Context<Reader>,
    main: Rc<DwarfFile>,
    split_units: SplitUnits,
    /// The split units that have been opened, by the address of their sections' table.
    opened: RefCell<FxHashMap<*const Dwarf<Reader>, Rc<DwarfFile>>>,
    used: RefCell<UsedUnits>,
}

/// The units in which variables and types are looked for.
#[derive(Default)]
struct UsedUnits {
    /// The first entry of each, in the order in which they were met.
    roots: Vec<Entry>,
    ids: FxHashSet<EntryId>,
    /// The projects whose units have all been added.
    whole_projects: FxHashSet<Project>,
}

/// Some units that may use each other's variables without declaring them, as C and C++ must.
#[derive(PartialEq, Eq, Hash)]
enum Project {
    Fortran,
    /// They are those of the Rust crates that were compiled in this folder.
    Rust(Vec<u8>),
}

impl Project {
    fn of(root: &Entry) -> Option<Project> {
        if root.language()? == gimli::DW_LANG_Rust {
            return Some(Project::Rust(root.unit().comp_dir.as_deref()?.to_vec()));
        }
        root.is_fortran().then_some(Project::Fortran)
    }
}

impl UsedUnits {
    fn add(&mut self, root: &Entry) {
        if self.ids.insert(root.id()) {
            self.roots.push(root.clone());
        }
    }
}

impl DebugInfo {
    /// Reads the list of units in `file`. `supplement` is the file that `dwz` has made it share
    /// with others, and `owners` are the paths beside which split units may be.
    pub fn load(
        file: &MappedElf,
        supplement: Option<&MappedElf>,
        owners: Vec<PathBuf>,
    ) -> Result<DebugInfo, Box<dyn std::error::Error>> {
        let mut dwarf = load_sections(file)?;
        if let Some(supplement) = supplement {
            dwarf.set_sup(load_sections(supplement)?);
        }
        #[expect(
            clippy::arc_with_non_send_sync,
            reason = "addr2line takes nothing else"
        )]
        let dwarf = Arc::new(dwarf);
        Ok(DebugInfo {
            lines: Context::from_arc_dwarf(Arc::clone(&dwarf))?,
            main: DwarfFile::new(dwarf),
            split_units: SplitUnits::beside(owners),
            opened: RefCell::default(),
            used: RefCell::default(),
        })
    }

    /// Returns the function at `address` and those that it is inlined into, innermost first. Where
    /// the debug information is faulty, it gives those that were read before the fault.
    pub fn frames(&self, address: u64) -> Vec<SourceFrame> {
        let mut frames = Vec::new();
        let Ok(mut found) = self.complete(self.lines.find_frames(address)) else {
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
            frames.push(source);
        }
        frames
    }

    /// Returns the first entry of the unit that has code at `address`. That unit counts as used
    /// from then on.
    pub fn unit_at(&self, address: u64) -> Option<Entry> {
        let unit = self.complete(self.lines.find_dwarf_and_unit(address))?;
        let split = self.opened.borrow().get(&(&raw const *unit.dwarf)).cloned();
        let file = split.as_ref().unwrap_or(&self.main);
        let root = file.root(&unit.header, Some(unit.unit))?;

        let mut used = self.used.borrow_mut();
        used.add(&root);
        if let Some(project) = Project::of(&root)
            && !used.whole_projects.contains(&project)
        {
            for other in self.main.roots() {
                if Project::of(&other).as_ref() == Some(&project) {
                    used.add(&other);
                }
            }
            used.whole_projects.insert(project);
        }
        Some(root)
    }

    /// Returns how many units are in use.
    pub fn used_unit_count(&self) -> usize {
        self.used.borrow().roots.len()
    }

    /// Returns the first thing that `search` finds in a unit that is in use.
    pub fn search_used_units<T>(&self, search: impl FnMut(&Entry) -> Option<T>) -> Option<T> {
        self.used.borrow().roots.iter().find_map(search)
    }

    /// Runs a look-up to its end, and opens the split units that it asks for.
    fn complete<L>(&self, mut lookup: LookupResult<L>) -> L::Output
    where
        L: LookupContinuation<Buf = Reader>,
    {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    let unit = self.split_units.find(&load).map(Arc::new);
                    if let Some(unit) = &unit {
                        let file = DwarfFile::new(Arc::clone(unit));
                        self.opened.borrow_mut().insert(Arc::as_ptr(unit), file);
                    }
                    lookup = continuation.resume(unit);
                }
            }
        }
    }
}

fn load_sections(file: &MappedElf) -> object::Result<Dwarf<Reader>> {
    let elf = file.parse()?;
    let mut dwarf = Dwarf::load(|id| match id {
        // Macros are never read, and unpacking them would take time.
        gimli::SectionId::DebugMacro | gimli::SectionId::DebugMacinfo => {
            file.section_named(&elf, None)
        }
        _ => file.section_named(&elf, Some(id.name())),
    })?;
    dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
    Ok(dwarf)
}
