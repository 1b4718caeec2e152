//! Finds the units that `-gsplit-dwarf` has left outside a binary.
//!
//! Each is in a `.dwo` file, or in the object file itself, or all are in one `.dwp` package.

use crate::bytes::{MappedElf, Reader, unpacked};
use crate::files::open_regular;
use addr2line::SplitDwarfLoad;
use gimli::{Dwarf, DwarfPackage, SectionId};
use object::{Object, ObjectSection};
use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The places where one binary's split units may be.
pub struct SplitUnits {
    /// The paths of the binary, and of any separate file with its debug information.
    owners: Vec<PathBuf>,
    packages: OnceCell<Vec<DwarfPackage<Reader>>>,
}

impl SplitUnits {
    /// Opens nothing yet.
    pub fn beside(owners: Vec<PathBuf>) -> SplitUnits {
        SplitUnits {
            owners,
            packages: OnceCell::new(),
        }
    }

    /// Finds a unit. One of another build has another id, and is passed over.
    pub fn find(&self, wanted: &SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>> {
        let packages = self.packages.get_or_init(|| {
            let owners = self.owners.iter();
            owners.filter_map(|owner| open_package(owner)).collect()
        });
        for package in packages {
            if let Ok(Some(unit)) = package.find_cu(wanted.dwo_id, &wanted.parent) {
                return Some(unit);
            }
        }
        let paths = self.paths_of(wanted)?;
        paths.iter().find_map(|path| open_unit(path, wanted))
    }

    /// Returns where the compiler wrote a unit, and where it is if it has moved with the binary.
    fn paths_of(&self, wanted: &SplitDwarfLoad<Reader>) -> Option<Vec<PathBuf>> {
        let name = Path::new(OsStr::from_bytes(wanted.path.as_ref()?));
        let compiled_in = wanted.comp_dir.as_deref().unwrap_or_default();
        let mut paths = vec![Path::new(OsStr::from_bytes(compiled_in)).join(name)];
        for folder in self.owners.iter().filter_map(|owner| owner.parent()) {
            paths.push(folder.join(name));
            paths.push(folder.join(name.file_name()?));
        }
        Some(paths)
    }
}

fn open_package(owner: &Path) -> Option<DwarfPackage<Reader>> {
    let mut path = owner.as_os_str().to_owned();
    path.push(".dwp");
    let file = MappedElf::new(&open_regular(Path::new(&path))?).ok()?;
    let elf = file.parse().ok()?;
    let section = |id: SectionId| -> Result<Reader, Box<dyn std::error::Error>> {
        Ok(file.section_named(&elf, id.dwo_name())?)
    };
    DwarfPackage::load(section, unpacked(Vec::new()))
        .inspect_err(|error| log::warn!("cannot read {path:?}: {error}"))
        .ok()
}

fn open_unit(path: &Path, wanted: &SplitDwarfLoad<Reader>) -> Option<Dwarf<Reader>> {
    let file = MappedElf::copied(&open_regular(path)?).ok()?;
    let elf = file.parse().ok()?;
    let mut dwarf = Dwarf::load(|id| file.section_named(&elf, id.dwo_name())).ok()?;
    dwarf.make_dwo(&wanted.parent);

    // Each type that has a unit to itself has a section to itself too, all of one name.
    let of_this_name = |id: SectionId| {
        let sections = elf.sections();
        let named = sections.filter(move |section| section.name().ok() == id.dwo_name());
        named.filter_map(|section| file.contents(&section).ok())
    };
    let mut sections: Vec<Reader> = of_this_name(SectionId::DebugInfo).collect();
    let own = sections.iter().position(|section| {
        dwarf.debug_info = section.clone().into();
        first_unit_id(&dwarf) == Some(wanted.dwo_id)
    })?;
    sections.swap(0, own);
    dwarf.debug_info = joined(sections).into();
    dwarf.debug_types = joined(of_this_name(SectionId::DebugTypes).collect()).into();
    Some(dwarf)
}

fn first_unit_id(dwarf: &Dwarf<Reader>) -> Option<gimli::DwoId> {
    let header = dwarf.units().next().ok()??;
    dwarf.unit(header).ok()?.dwo_id
}

fn joined(sections: Vec<Reader>) -> Reader {
    match &sections[..] {
        [only] => only.clone(),
        several => unpacked(several.iter().flat_map(|part| part.to_vec()).collect()),
    }
}
