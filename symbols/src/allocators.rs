//! Recognises allocators: by the names of their functions, and inside a stripped binary.

use crate::bytes::Elf;
use object::{Object, ObjectSection, ObjectSymbol};

/// Each of these allocators starts its error messages with its name, in this form.
const MESSAGES: [(&str, &str); 4] = [
    ("jemalloc", "<jemalloc>: "),
    ("mimalloc", "mimalloc: "),
    ("tcmalloc", "tcmalloc: "),
    ("tcmalloc", "TCMALLOC_"),
];
/// These have no such messages, and are known only by their symbols.
const SILENT_ALLOCATORS: [&str; 2] = ["snmalloc", "rpmalloc"];
/// Their functions' names start with one of these, or have a library's name in them.
const FUNCTION_PREFIXES: [&str; 6] = ["je_", "_rjem_", "_mi_", "mi_malloc", "mi_heap_", "TCMalloc"];
const LIBRARY_NAMES: [&str; 6] = [
    "jemalloc", "_je_", "mimalloc", "tcmalloc", "snmalloc", "rpmalloc",
];
/// Or they are one of these, perhaps after `tc_` or `mi_`.
const ENTRY_POINTS: [&str; 13] = [
    "malloc",
    "calloc",
    "realloc",
    "zalloc",
    "memalign",
    "posix_memalign",
    "aligned_alloc",
    "zalloc_aligned",
    "mallocx",
    "rallocx",
    "newarray",
    "new_nothrow",
    "newarray_nothrow",
];

/// Where they are built from, as a project's copy or as a Rust crate, has one of these in its path.
const SOURCE_PATH_PARTS: [&str; 5] = [
    "/jemalloc/src/",
    "/jemalloc/internal/",
    "jemalloc-sys-",
    "/mimalloc/src/",
    "libmimalloc-sys-",
];

/// Returns the name of the allocator whose code is in a file.
pub fn compiled_into(elf: &Elf) -> Option<&'static str> {
    let constants = elf
        .section_by_name(".rodata")
        .and_then(|section| section.data().ok());
    for (allocator, message) in MESSAGES {
        if memchr::memmem::find(constants.unwrap_or_default(), message.as_bytes()).is_some() {
            return Some(allocator);
        }
    }
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let definitions = symbols.filter(|symbol| symbol.is_definition());
    definitions
        .filter_map(|symbol| symbol.name().ok())
        .find_map(|name| {
            let mut silent = SILENT_ALLOCATORS.into_iter();
            let named = silent.find(|allocator| name.contains(allocator));
            named.or((name == "malloc").then_some("malloc"))
        })
}

/// Tells from a function's name whether it is part of an allocator.
pub fn is_allocator_function(name: &str) -> bool {
    let plain = name.strip_prefix("tc_").or(name.strip_prefix("mi_"));
    // A template's arguments may name an allocator that the function only uses.
    let own_name = name
        .trim_start_matches('<')
        .split('<')
        .next()
        .unwrap_or(name);
    ENTRY_POINTS.contains(&plain.unwrap_or(name))
        || FUNCTION_PREFIXES
            .iter()
            .any(|start| name.starts_with(start))
        || LIBRARY_NAMES
            .iter()
            .any(|library| own_name.contains(library))
}

/// Tells from its path whether a source file is an allocator's, whose functions have any name.
pub fn is_allocator_source(path: &str) -> bool {
    SOURCE_PATH_PARTS.iter().any(|part| path.contains(part))
}
