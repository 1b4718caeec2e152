//! Finds the file of an executable or library, and its separate files of debug information.
//!
//! A file of another build would give wrong names, so each is checked against the build id that was
//! recorded.

use crate::bytes::Elf;
use crate::debuginfod::{self, Artifact};
use gimli::Reader;
use memprof_trace::Pid;
use memprof_trace::sample::Module;
use object::elf::{ELF_NOTE_GNU, NT_GNU_BUILD_ID};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian, Object, ObjectSection, ReadCache};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const DEBUG_ROOT: &str = "/usr/lib/debug";

/// An ELF file whose parts are read as they are needed.
type LazyElf<'a> = ElfFile64<'a, LittleEndian, &'a ReadCache<&'a File>>;

/// Why a module's file cannot be used. The text completes "... has no names here: ".
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum FileProblem {
    #[error("it has been deleted, or is not on this machine")]
    Missing,
    #[error("this user may not read it")]
    Forbidden,
    #[error("it has been rebuilt or replaced since the run")]
    AnotherBuild,
    #[error("its table of sections is damaged, or it is no longer a 64-bit ELF file")]
    Unreadable,
}

/// Opens `path` if it is a regular file that can be read. A path in a recording may name anything,
/// and opening a pipe would wait for ever.
pub fn open_regular(path: &Path) -> Option<File> {
    try_open(path).ok()
}

fn try_open(path: &Path) -> Result<File, FileProblem> {
    let opened = match fs::metadata(path) {
        Ok(metadata) if !metadata.is_file() => return Err(FileProblem::Missing),
        Ok(_) => File::open(path),
        Err(error) => Err(error),
    };
    opened.map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => FileProblem::Forbidden,
        _ => FileProblem::Missing,
    })
}

/// Returns the path that an open file has now, with no link in it.
pub fn real_path(file: &File) -> Option<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()
}

/// Checks that `file` is the build that was recorded with this id.
pub fn check_build(file: &File, build_id: &[u8]) -> Result<(), FileProblem> {
    let data = ReadCache::new(file);
    let elf = LazyElf::parse(&data).map_err(|_| FileProblem::Unreadable)?;
    // Only an id that the program headers lead to can be recorded, and Go keeps its own elsewhere.
    let is_same = if build_id.is_empty() {
        !has_loaded_build_id(&elf)
    } else {
        elf.build_id() == Ok(Some(build_id))
    };
    is_same.then_some(()).ok_or(FileProblem::AnotherBuild)
}

fn has_loaded_build_id(elf: &LazyElf) -> bool {
    let headers = elf.elf_program_headers().iter();
    let segments = headers.filter_map(|header| header.notes(LittleEndian, elf.data()).ok()?);
    segments
        .flat_map(|notes| notes.map_while(Result::ok))
        .any(|note| note.name() == ELF_NOTE_GNU && note.n_type(LittleEndian) == NT_GNU_BUILD_ID)
}

/// Opens a module's file: at its path, or else wherever else that very build can be found.
pub fn open_module(module: &Module, live_pids: &[Pid]) -> Result<File, FileProblem> {
    let build_id = &module.build_id;
    let problem = match open_build(Path::new(&module.path), build_id) {
        Ok(file) => return Ok(file),
        Err(problem) => problem,
    };
    if build_id.is_empty() {
        return Err(problem);
    }

    let mut paths = Vec::new();
    if module.path.starts_with('/') {
        for pid in live_pids.iter().rev() {
            // The process may be in a container, or its file may have been deleted.
            paths.push(format!("/proc/{pid}/root{}", module.path).into());
            paths.push(format!("/proc/{pid}/exe").into());
        }
    }
    paths.extend(debuginfod::cached_path(build_id, Artifact::Executable));
    paths.extend(paths_by_build_id(build_id));
    open_any(&paths, build_id).ok_or(problem)
}

/// Opens the separate file that has a module's debug information, if there is one.
pub fn open_debug_file(elf: &Elf, module: &Module) -> Option<File> {
    let build_id = elf.build_id().ok().flatten().unwrap_or_default();
    let mut paths = paths_by_build_id(build_id);
    paths.extend(paths_by_debug_link(elf, module, build_id).unwrap_or_default());
    open_any(&paths, build_id)
}

/// The file into which `dwz` has moved what several binaries' debug information has in common.
pub struct Supplement {
    path: PathBuf,
    /// It is empty if the link has the form of DWARF 5, which gives a checksum instead.
    pub build_id: Vec<u8>,
}

impl Supplement {
    /// Returns the one that a file of debug information needs, if any.
    pub fn of(elf: &Elf) -> Option<Supplement> {
        let (path, build_id) = match elf.gnu_debugaltlink() {
            Ok(Some(link)) => link,
            _ => (supplement_link(elf)?.0, &[][..]),
        };
        Some(Supplement {
            path: OsStr::from_bytes(path).into(),
            build_id: build_id.to_vec(),
        })
    }

    /// Opens it. `user` is the file that needs it, to whose folder its path may be relative.
    pub fn open(&self, user: &File, user_elf: &Elf) -> Option<File> {
        let beside = real_path(user)?.parent()?.join(&self.path);
        if self.build_id.is_empty() {
            let file = open_regular(&beside)?;
            let mapped = crate::bytes::MappedElf::new(&file).ok()?;
            let (_, checksum) = supplement_link(&mapped.parse().ok()?)?;
            return (checksum == supplement_link(user_elf)?.1).then_some(file);
        }
        let mut paths = vec![beside];
        paths.extend(paths_by_build_id(&self.build_id));
        open_any(&paths, &self.build_id)
    }
}

/// Reads the path and the checksum in a `.debug_sup` section, which follow a version and a flag.
fn supplement_link<'a>(elf: &Elf<'a>) -> Option<(&'a [u8], &'a [u8])> {
    let section = elf.section_by_name(".debug_sup")?.data().ok()?;
    let mut rest = gimli::EndianSlice::new(section.get(3..)?, gimli::LittleEndian);
    let path = rest.read_null_terminated_slice().ok()?;
    Some((path.slice(), rest.slice()))
}

fn open_any(paths: &[PathBuf], build_id: &[u8]) -> Option<File> {
    paths
        .iter()
        .find_map(|path| open_build(path, build_id).ok())
}

fn open_build(path: &Path, build_id: &[u8]) -> Result<File, FileProblem> {
    let file = try_open(path)?;
    check_build(&file, build_id)?;
    Ok(file)
}

/// Spells a build id as paths and servers do.
pub fn hexadecimal(build_id: &[u8]) -> String {
    build_id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Returns where a distribution installs this build's debug information, and where a server's is
/// kept.
fn paths_by_build_id(build_id: &[u8]) -> Vec<PathBuf> {
    let Some((first, rest)) = build_id.split_first() else {
        return Vec::new();
    };
    let rest = hexadecimal(rest);
    let mut paths = vec![format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug").into()];
    paths.extend(debuginfod::cached_path(
        build_id,
        Artifact::DebugInformation,
    ));
    paths
}

/// Returns the files that may be the one that the module's `.gnu_debuglink` section names.
fn paths_by_debug_link(elf: &Elf, module: &Module, build_id: &[u8]) -> Option<Vec<PathBuf>> {
    let (name, checksum) = elf.gnu_debuglink().ok()??;
    let name = OsStr::from_bytes(name);
    let folder = Path::new(&module.path).parent()?;
    let mut paths = vec![
        folder.join(name),
        folder.join(".debug").join(name),
        PathBuf::from(format!("{DEBUG_ROOT}{}", folder.display())).join(name),
    ];
    // A link may have the binary's own name.
    paths.retain(|path| path.is_file() && path != Path::new(&module.path));
    // With no build id to compare, only the link's checksum tells one build from another.
    if build_id.is_empty() {
        paths.retain(|path| fs::read(path).is_ok_and(|bytes| crc32fast::hash(&bytes) == checksum));
    }
    Some(paths)
}
