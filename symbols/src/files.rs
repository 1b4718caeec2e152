//! Finds a module's file, and its separate debug file. A file of another build is never used.

use memprof_trace::Pid;
use memprof_trace::sample::Module;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ReadCache};
use std::fs::File;
use std::path::{Path, PathBuf};

const DEBUG_ROOT: &str = "/usr/lib/debug";

pub type Elf<'a> = ElfFile64<'a, LittleEndian, &'a ReadCache<&'a File>>;

/// A path in a recording may name anything, and opening a pipe would wait for ever.
pub fn open_regular(path: &Path) -> Option<File> {
    std::fs::metadata(path)
        .is_ok_and(|metadata| metadata.is_file())
        .then(|| File::open(path).ok())?
}

pub fn check(file: &File, module: &Module) -> Result<(), String> {
    let data = ReadCache::new(file);
    let found = Elf::parse(&data)
        .ok()
        .map(|elf| elf.build_id().ok().flatten().unwrap_or_default());
    if found == Some(&module.build_id) {
        Ok(())
    } else {
        Err("it has been rebuilt or replaced since the run".into())
    }
}

pub fn open_module(module: &Module, live_pids: &[Pid]) -> Result<File, String> {
    let open = |path: &str| {
        let file = open_regular(Path::new(path))
            .ok_or("it has been deleted, or is not on this machine")?;
        check(&file, module).map(|()| file)
    };
    let through_process = |pid| {
        [
            format!("/proc/{pid}/root{}", module.path),
            format!("/proc/{pid}/exe"),
        ]
    };
    let elsewhere = live_pids
        .iter()
        .rev()
        .filter(|_| !module.build_id.is_empty() && module.path.starts_with('/'))
        .flat_map(through_process);
    let mut others = elsewhere.chain(by_build_id(module));
    open(&module.path).or_else(|problem| others.find_map(|path| open(&path).ok()).ok_or(problem))
}

fn by_build_id(module: &Module) -> Option<String> {
    let (first, rest) = module.build_id.split_first()?;
    Some(format!(
        "{DEBUG_ROOT}/.build-id/{first:02x}/{}.debug",
        rest.iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
    ))
}

pub fn open_debug_file(elf: &Elf, module: &Module) -> Option<File> {
    let linked = || {
        let (name, checksum) = elf.gnu_debuglink().ok()??;
        let (name, folder) = (
            std::str::from_utf8(name).ok()?,
            Path::new(&module.path).parent()?,
        );
        let folders = [
            folder.to_owned(),
            folder.join(".debug"),
            PathBuf::from(format!("{DEBUG_ROOT}{}", folder.display())),
        ];
        let is_ours = move |path: &PathBuf| {
            !module.build_id.is_empty()
                || std::fs::read(path).is_ok_and(|bytes| crc32fast::hash(&bytes) == checksum)
        };
        Some(
            folders
                .map(|folder| folder.join(name))
                .into_iter()
                .filter(|path| path.is_file())
                .filter(is_ours),
        )
    };
    let candidates = by_build_id(module)
        .map(PathBuf::from)
        .into_iter()
        .chain(linked().into_iter().flatten());
    candidates
        .filter_map(|path| open_regular(&path))
        .find(|file| check(file, module).is_ok())
}
