//! Which frame of a stack an allocation site is named for: the first that is the user's.

use super::{Code, Frame, FrameId, Object, ObjectKind};
use rustc_hash::FxHashMap;

const LIBRARY_MODULES: [&str; 9] = [
    "libc.so",
    "libc-",
    "libstdc++",
    "libc++",
    "ld-linux",
    "libgcc_s",
    "libpthread",
    "libnuma",
    "libgomp",
];
const LIBRARY_FOLDERS: [&str; 6] = [
    "/memprof.h",
    "/usr/include/",
    "/include/c++/",
    "/rustc/",
    "/rustlib/",
    "/rust/deps/",
];
const LIBRARY_PREFIXES: [&str; 10] = [
    "std::",
    "__gnu_cxx::",
    "operator new",
    "alloc::",
    "core::",
    "hashbrown::",
    "__rust",
    "__rdl_",
    "__rg_",
    "__libc_",
];
/// The words that an allocation wrapper's name ends with, or has as a part of its own.
const WRAPPER_WORDS: [&str; 8] = [
    "malloc",
    "calloc",
    "realloc",
    "memalign",
    "strdup",
    "strndup",
    "mmap",
    "reallocarray",
];
const WRAPPER_NAMES: [&str; 5] = ["alloc", "allocate", "xalloc", "palloc", "palloc0"];
/// A check for null and a message fit in this much code, and little else does.
const THIN_BYTES: u64 = 192;

impl Frame {
    pub fn is_library(&self) -> bool {
        let function = self
            .source
            .function
            .as_deref()
            .unwrap_or("")
            .trim_start_matches('<');
        LIBRARY_MODULES
            .iter()
            .any(|module| self.module.starts_with(module))
            || self
                .source
                .file
                .as_ref()
                .is_some_and(|file| LIBRARY_FOLDERS.iter().any(|folder| file.contains(folder)))
            || LIBRARY_PREFIXES
                .iter()
                .any(|prefix| function.starts_with(prefix))
    }
}

/// Drops C++ template arguments, which can run to pages. Rust's `<T as Trait>::method` is kept.
pub fn short_function(name: &str) -> String {
    let (mut short, mut depth) = (String::new(), 0u32);
    for character in name.chars() {
        let follows_name = short.ends_with(|c: char| c.is_alphanumeric() || c == '_')
            && !short.ends_with("operator");
        match character {
            '<' if depth > 0 || follows_name => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => short.push(character),
            _ => {}
        }
    }
    if depth == 0 { short } else { name.to_owned() }
}

fn is_named_like_a_wrapper(frame: &Frame, extra: &[String]) -> bool {
    let Some(function) = frame.source.function.as_deref().map(short_function) else {
        return false;
    };
    let own_name = function.rsplit("::").next().unwrap_or(&function);
    let lower = own_name.to_ascii_lowercase();
    extra
        .iter()
        .any(|name| *name == function || name == own_name)
        || WRAPPER_WORDS.iter().any(|word| lower.contains(word))
        || WRAPPER_NAMES.iter().any(|name| {
            lower == *name
                || lower
                    .strip_suffix(name)
                    .is_some_and(|rest| rest.ends_with('_'))
        })
}

/// What is known of the calls that pass through one frame.
#[derive(Default)]
struct Uses {
    caller: Option<FrameId>,
    has_several_callers: bool,
    size: Option<u64>,
    has_several_sizes: bool,
    is_large: bool,
}

/// Sets each object's `site`.
pub fn choose_sites(objects: &mut [Object], code: &Code, allocation_functions: &[String]) {
    let skip = |id| {
        code.frame(id).is_library() || is_named_like_a_wrapper(code.frame(id), allocation_functions)
    };
    let mut skipped: Vec<bool> = (0..code.frame_count() as FrameId).map(skip).collect();
    // A wrapper of a wrapper shows itself only once the first is skipped.
    for _ in 0..2 {
        thin_wrappers(objects, code, &skipped)
            .into_iter()
            .for_each(|frame| skipped[frame as usize] = true);
    }
    for object in objects {
        let frames = code.frame_ids(object.stack);
        let is_named = |&id: &FrameId| code.frame(id).source.function.as_deref() != Some("_start");
        object.site = frames
            .clone()
            .find(|id| !skipped[*id as usize])
            .filter(is_named)
            .or_else(|| code.user_frame(object.stack).filter(is_named))
            .or(frames.clone().next());
    }
}

/// Small functions that allocate directly, for several callers, in sizes that those callers evidently choose.
fn thin_wrappers(objects: &[Object], code: &Code, skipped: &[bool]) -> Vec<FrameId> {
    let mut uses: FxHashMap<FrameId, Uses> = FxHashMap::default();
    for object in objects
        .iter()
        .filter(|object| matches!(object.kind, ObjectKind::Heap | ObjectKind::Mmap))
    {
        let mut frames = code
            .frame_ids(object.stack)
            .skip_while(|&id| skipped[id as usize]);
        let (Some(frame), Some(caller), Some(allocated)) =
            (frames.next(), frames.next(), object.allocated)
        else {
            continue;
        };
        let (uses, size) = (
            uses.entry(frame).or_default(),
            allocated.bytes / allocated.count.max(1),
        );
        uses.has_several_callers |=
            *uses.caller.get_or_insert(caller) != caller && !code.frame(caller).is_library();
        uses.has_several_sizes |= *uses.size.get_or_insert(size) != size;
        uses.is_large |= size >= memprof_trace::PAGE_SIZE;
    }
    let is_thin = |frame: &Frame, uses: &Uses| match frame.source.code_bytes {
        Some(bytes) => bytes <= THIN_BYTES && (uses.has_several_sizes || uses.is_large),
        // An inlined function has no size to go by, and stripped code has nothing at all.
        None => uses.has_several_sizes && frame.source.function.is_some(),
    };
    uses.into_iter()
        .filter(|(id, uses)| uses.has_several_callers && is_thin(code.frame(*id), uses))
        .map(|(id, _)| id)
        .collect()
}

/// Fills in the names of objects that have a stack. On entry, `name` is the label that the program or kernel gave.
pub fn name_objects(objects: &mut [Object], code: &Code) {
    let mut labels: FxHashMap<FrameId, String> = FxHashMap::default();
    for object in objects {
        let Some(site) = object.site else { continue };
        let site = labels
            .entry(site)
            .or_insert_with(|| code.frame(site).label());
        object.name = match (object.kind, object.name.as_str()) {
            (ObjectKind::Stack, _) => format!("stacks of threads from {site}"),
            (_, "") => site.clone(),
            (_, label) => format!("{label} from {site}"),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::short_function;

    #[test]
    fn template_arguments_are_dropped() {
        assert_eq!(
            short_function("std::vector<int, std::allocator<int> >::resize"),
            "std::vector::resize"
        );
        assert_eq!(
            short_function("<Mesh as Clone>::clone"),
            "<Mesh as Clone>::clone"
        );
        assert_eq!(short_function("Point::operator<"), "Point::operator<");
    }
}
