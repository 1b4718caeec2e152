//! Finds the file of an executable or library, and its separate file of debug information.
//!
//! A file of another build would give wrong names, so each is checked against the build id that was
//! recorded.

use memprof_trace::Pid;
use memprof_trace::sample::Module;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ReadCache};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const DEBUG_ROOT: &str = "/usr/lib/debug";

/// An ELF file whose parts are read as they are needed.
pub type LazyElf<'a> = ElfFile64<'a, LittleEndian, &'a ReadCache<&'a File>>;

/// Why a module's file cannot be used. The text completes "... has no names here: ".
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum FileProblem {
    #[error("it has been deleted, or is not on this machine")]
    Missing,
    #[error("it has been rebuilt or replaced since the run")]
    AnotherBuild,
}

/// Opens `path` if it is a regular file that can be read. A path in a recording may name anything,
/// and opening a pipe would wait for ever.
pub fn open_regular(path: &Path) -> Option<File> {
    if !path.is_file() {
        return None;
    }
    File::open(path)
        .inspect_err(|error| log::debug!("cannot open {path:?}: {error}"))
        .ok()
}

/// Checks that `file` is the build of `module` that was recorded.
pub fn check_build(file: &File, module: &Module) -> Result<(), FileProblem> {
    let data = ReadCache::new(file);
    let elf = LazyElf::parse(&data).map_err(|_| FileProblem::AnotherBuild)?;
    // A note that cannot be read counts as no build id, as it did when the module was recorded.
    let build_id = elf.build_id().ok().flatten().unwrap_or_default();
    if build_id != module.build_id {
        return Err(FileProblem::AnotherBuild);
    }
    Ok(())
}

/// Opens a module's file: at its path, or else wherever else that very build can be found.
pub fn open_module(module: &Module, live_pids: &[Pid]) -> Result<File, FileProblem> {
    let problem = match open_build(Path::new(&module.path), module) {
        Ok(file) => return Ok(file),
        Err(problem) => problem,
    };

    // The process may be in a container, or its file may have been deleted.
    if !module.build_id.is_empty() && module.path.starts_with('/') {
        for pid in live_pids.iter().rev() {
            let in_its_root = format!("/proc/{pid}/root{}", module.path);
            let its_executable = format!("/proc/{pid}/exe");
            for path in [in_its_root, its_executable] {
                if let Ok(file) = open_build(Path::new(&path), module) {
                    return Ok(file);
                }
            }
        }
    }
    let debug_path = path_by_build_id(module).ok_or(problem)?;
    open_build(&debug_path, module).map_err(|_| problem)
}

/// Opens the separate file that has a module's debug information, if there is one.
pub fn open_debug_file(elf: &LazyElf, module: &Module) -> Option<File> {
    let mut candidates = Vec::from_iter(path_by_build_id(module));
    candidates.extend(paths_by_debug_link(elf, module).unwrap_or_default());
    candidates
        .iter()
        .find_map(|path| open_build(path, module).ok())
}

fn open_build(path: &Path, module: &Module) -> Result<File, FileProblem> {
    let file = open_regular(path).ok_or(FileProblem::Missing)?;
    check_build(&file, module)?;
    Ok(file)
}

/// Returns where a distribution installs the debug information of this build.
fn path_by_build_id(module: &Module) -> Option<PathBuf> {
    let (first, rest) = module.build_id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug").into())
}

/// Returns the files that may be the one that the module's `.gnu_debuglink` section names.
fn paths_by_debug_link(elf: &LazyElf, module: &Module) -> Option<Vec<PathBuf>> {
    let (name, checksum) = elf.gnu_debuglink().ok()??;
    let name = std::str::from_utf8(name).ok()?;
    let folder = Path::new(&module.path).parent()?;
    let mut paths = vec![
        folder.join(name),
        folder.join(".debug").join(name),
        PathBuf::from(format!("{DEBUG_ROOT}{}", folder.display())).join(name),
    ];
    paths.retain(|path| path.is_file());
    // With no build id to compare, only the link's checksum tells one build from another.
    if module.build_id.is_empty() {
        paths.retain(|path| fs::read(path).is_ok_and(|bytes| crc32fast::hash(&bytes) == checksum));
    }
    Some(paths)
}
