//! Finds and opens the file behind a mapping of code, once for all the processes that map it.
//!
//! The path in a mapping is not always enough: the process may be in a container, and the file may
//! have been deleted or replaced since it was mapped.

use crate::elf_file::ElfFile;
use crate::logging::limited_warn;
use crate::mapping::ProcessMapping;
use memprof_trace::Pid;
use memprof_trace::machine::PageSize;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

/// Beyond this many files, those that no process maps are closed.
const MAX_KEPT_FILES: usize = 512;
/// The kernel adds this to the path of a file that has been deleted.
const DELETED_SUFFIX: &str = " (deleted)";

#[derive(PartialEq, Eq, Hash)]
struct MappedFileId {
    path: String,
    inode: u64,
}

/// The files of code that one machine's processes have mapped.
pub struct ElfFiles {
    /// The size of a page on the machine that mapped them.
    pub page_size: PageSize,
    /// A file that could not be opened is `None`, so that it is not tried again.
    files: FxHashMap<MappedFileId, Option<Rc<ElfFile>>>,
}

impl ElfFiles {
    /// Starts with no files.
    pub fn new(page_size: PageSize) -> ElfFiles {
        ElfFiles {
            page_size,
            files: FxHashMap::default(),
        }
    }

    /// Returns the file behind a mapping. `live_pid` is the process that has the mapping, if it is
    /// running on this machine now.
    pub fn open(&mut self, mapping: &ProcessMapping, live_pid: Option<Pid>) -> Option<Rc<ElfFile>> {
        if self.files.len() > MAX_KEPT_FILES {
            self.files
                .retain(|_, file| file.as_ref().is_some_and(|file| Rc::strong_count(file) > 1));
        }

        let path = mapping.name.trim_end_matches(DELETED_SUFFIX);
        let id = MappedFileId {
            path: path.to_owned(),
            inode: mapping.inode,
        };
        let entry = self.files.entry(id);
        entry
            .or_insert_with(|| open_file(path, mapping, live_pid).map(Rc::new))
            .clone()
    }
}

fn open_file(path: &str, mapping: &ProcessMapping, live_pid: Option<Pid>) -> Option<ElfFile> {
    // This is usual for generated code, and for a recording from another machine.
    let Some(found) = find_file(path, mapping, live_pid) else {
        log::debug!("no file is found for the code in {}", mapping.name);
        return None;
    };

    let file = File::open(&found)
        .inspect_err(|error| limited_warn!("cannot open {found} to read its code: {error}"))
        .ok()?;
    ElfFile::new(file, path)
        .inspect_err(|error| log::debug!("{found} is not a 64-bit ELF file: {error}"))
        .ok()
}

/// Returns a path by which this process can open the mapped file.
fn find_file(path: &str, mapping: &ProcessMapping, live_pid: Option<Pid>) -> Option<String> {
    let mut candidates = Vec::new();
    if let Some(pid) = live_pid {
        candidates.push(format!("/proc/{pid}/root{path}"));
        candidates.push(format!("/proc/{pid}/exe"));
    }
    candidates.push(path.to_owned());

    let is_deleted = path != mapping.name;
    let mut first_with_same_name = None;
    for candidate in candidates {
        let Ok(metadata) = std::fs::metadata(&candidate) else {
            continue;
        };
        if !metadata.is_file() {
            continue;
        }
        if metadata.ino() == mapping.inode {
            return Some(candidate);
        }
        // On some layered file systems the kernel reports another inode than `stat` does.
        if !is_deleted && candidate.ends_with(path) {
            first_with_same_name.get_or_insert(candidate);
        }
    }
    first_with_same_name
}
