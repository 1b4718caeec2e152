//! What lies behind a mapping whose pages other processes can have too.

use minicbor::{Decode, Encode};

/// What a System V segment is called, since it has no path.
pub const SYSTEM_V_LABEL: &str = "System V shared memory";

/// The kernel adds this to the path of a file that has been deleted.
const DELETED_SUFFIX: &str = " (deleted)";

/// A place in a file or in a segment of shared memory. Every mapping of it has the same pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Backing {
    /// The file's device, or else [`Self::SYSTEM_V`] or [`Self::NAMELESS`].
    #[n(0)]
    pub device: u64,
    /// The file's inode, or the id of a System V segment.
    #[n(1)]
    pub inode: u64,
    /// The offset in it of the mapping's first byte.
    #[n(2)]
    pub offset: u64,
}

impl Backing {
    /// This stands for the device of every System V segment.
    pub const SYSTEM_V: u64 = u64::MAX;
    /// This stands for the device of new anonymous memory, which only a fork can share.
    pub const NAMELESS: u64 = u64::MAX - 1;
}

/// The sort of memory that a mapping has, going by the kernel's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamedAs {
    /// It has no file, whatever the name may suggest.
    Anonymous,
    /// It is a System V segment.
    SystemV,
    /// It is a file, which may exist only in memory.
    File,
}

impl NamedAs {
    /// Reads a name as `/proc/PID/maps` gives it.
    pub fn of(name: &str) -> NamedAs {
        let path = without_deleted(name);
        if path.starts_with("/SYSV") {
            NamedAs::SystemV
        } else if !path.starts_with('/') || matches!(path, "/dev/zero" | "/anon_hugepage") {
            NamedAs::Anonymous
        } else {
            NamedAs::File
        }
    }
}

/// Returns a mapped file's path as it was before the file was deleted.
pub fn without_deleted(path: &str) -> &str {
    path.strip_suffix(DELETED_SUFFIX).unwrap_or(path)
}

/// Returns the start of a path that says that the file is a segment of shared memory, if it is.
/// The rest of such a path tends to differ from run to run.
pub fn shared_memory_prefix(path: &str) -> Option<&'static str> {
    let prefixes = ["/dev/shm/", "/dev/hugepages/", "/memfd:"];
    prefixes.into_iter().find(|prefix| path.starts_with(prefix))
}
