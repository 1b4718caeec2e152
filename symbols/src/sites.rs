//! Chooses the frame of an allocating call stack that its blocks are named for, called their site.
//!
//! The site is the innermost frame that decided to allocate. So the choice looks past standard
//! libraries, and past wrappers such as `xmalloc` that only allocate on behalf of their callers.

use crate::frame::Frame;
use crate::libraries::is_interpreter;
use crate::stacks::{FrameId, StackTable};
use memprof_trace::StackId;
use rustc_hash::{FxHashMap, FxHashSet};

/// A function whose name contains one of these is a wrapper.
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
/// So is one whose name is one of these, or ends with one after an underscore.
const WRAPPER_NAMES: [&str; 5] = ["alloc", "allocate", "xalloc", "palloc", "palloc0"];
/// A check for null and a message fit in this much code, and little else does.
const THIN_FUNCTION_BYTES: u64 = 192;
/// A thin function that hands out blocks of this size is a wrapper even if all are of one size.
const LARGE_BLOCK_BYTES: u64 = 4096;
/// A wrapper of a wrapper shows itself only once the first is looked past.
const WRAPPER_LEVELS: usize = 2;

/// A call stack that allocated heap blocks or mappings.
#[derive(Clone, Copy)]
pub struct AllocatingStack {
    /// The stack, from the allocator's caller outward.
    pub stack: StackId,
    /// The mean size of what it allocated.
    pub mean_bytes: u64,
}

/// Knows which frames to look past.
pub struct SiteChooser<'a> {
    stacks: &'a StackTable,
    /// This says of each frame whether it is a standard library's.
    is_library: Vec<bool>,
    /// This says of each frame whether it is that or a wrapper.
    is_skipped: Vec<bool>,
    /// This says of each stack whether it has a frame of Python. It is empty if none has.
    has_python: Vec<bool>,
}

impl<'a> SiteChooser<'a> {
    /// Finds the wrappers, by their names and by how `allocations` use them. The user may name more
    /// of them in `allocation_functions`. `keepers` are the frames that are known to keep a block
    /// for themselves, and so are no wrappers whatever they are called.
    pub fn new(
        stacks: &'a StackTable,
        allocations: impl Iterator<Item = AllocatingStack> + Clone,
        allocation_functions: &[String],
        keepers: &FxHashSet<FrameId>,
    ) -> SiteChooser<'a> {
        let mut is_library = Vec::new();
        let mut is_skipped = Vec::new();
        for id in 0..stacks.frame_count() as FrameId {
            let frame = stacks.frame(id);
            let is_in_library = frame.is_library();
            let is_wrapper = is_given_as_wrapper(frame, allocation_functions)
                || (is_named_as_wrapper(frame) && !keepers.contains(&id));
            is_library.push(is_in_library);
            is_skipped.push(is_in_library || is_wrapper);
        }
        let mut chooser = SiteChooser {
            stacks,
            is_library,
            is_skipped,
            has_python: stacks.having(Frame::is_python),
        };
        for _ in 0..WRAPPER_LEVELS {
            for wrapper in chooser.thin_wrappers(allocations.clone()) {
                chooser.is_skipped[wrapper as usize] = true;
            }
        }
        chooser
    }

    /// Returns the frame to name a stack's blocks for, unless the stack is empty.
    pub fn site_of(&self, stack: StackId) -> Option<FrameId> {
        // Every stack ends in `_start`, which therefore says nothing.
        let is_telling =
            |&id: &FrameId| self.stacks.frame(id).source.function.as_deref() != Some("_start");
        if let Some(site) = self.python_site(stack) {
            return Some(site);
        }
        if let Some(site) = self.past_wrappers(stack).next().filter(is_telling) {
            return Some(self.nearest_named(stack).filter(is_telling).unwrap_or(site));
        }
        if let Some(site) = self.stacks.user_frame(stack).filter(is_telling) {
            return Some(site);
        }
        self.stacks.innermost_frame(stack)
    }

    /// Returns the first frame outside installed packages, if a Python program made the call.
    fn python_site(&self, stack: StackId) -> Option<FrameId> {
        if self.has_python.get(stack.index()) != Some(&true) {
            return None;
        }
        let is_python = |id: &FrameId| self.stacks.frame(*id).is_python();
        let frames = self.stacks.frame_ids(stack);
        let innermost = frames.clone().find(is_python)?;

        // The user may be at work on an extension, which then has lines.
        let native = frames.clone().take_while(|id| !is_python(id));
        let own_native = native.filter(|&id| {
            let frame = self.stacks.frame(id);
            frame.source.line.is_some() && !frame.is_in_package && !is_interpreter(&frame.module)
        });
        let mut candidates = own_native.chain(frames.filter(is_python));
        let site = candidates.find(|&id| !self.is_skipped[id as usize]);
        Some(site.unwrap_or(innermost))
    }

    /// Returns the first frame past the wrappers that has a name. Stripped code has few.
    fn nearest_named(&self, stack: StackId) -> Option<FrameId> {
        let is_nameless = |id: &FrameId| {
            let source = &self.stacks.frame(*id).source;
            source.function.is_none() && source.line.is_none()
        };
        self.past_wrappers(stack)
            .find(|id| !is_nameless(id) && !self.is_skipped[*id as usize])
    }

    fn past_wrappers(&self, stack: StackId) -> impl Iterator<Item = FrameId> {
        let frames = self.stacks.frame_ids(stack);
        frames.skip_while(|&id| self.is_skipped[id as usize])
    }

    /// Finds the small functions that allocate directly, for several callers, in sizes that those
    /// callers evidently choose.
    fn thin_wrappers(&self, allocations: impl Iterator<Item = AllocatingStack>) -> Vec<FrameId> {
        let mut uses_by_frame: FxHashMap<FrameId, FrameUses> = FxHashMap::default();
        for allocation in allocations {
            let mut frames = self.past_wrappers(allocation.stack);
            let Some(frame) = frames.next() else { continue };
            let Some(caller) = frames.next() else {
                continue;
            };
            let uses = uses_by_frame.entry(frame).or_insert(FrameUses {
                first_size: allocation.mean_bytes,
                ..FrameUses::default()
            });
            // A library that calls the user's function, as to start a thread, asks for no memory.
            if !uses.has_several_callers && !self.is_library[caller as usize] {
                uses.has_several_callers = *uses.first_caller.get_or_insert(caller) != caller;
            }
            uses.has_several_sizes |= allocation.mean_bytes != uses.first_size;
            uses.has_large_blocks |= allocation.mean_bytes >= LARGE_BLOCK_BYTES;
        }
        uses_by_frame.retain(|&id, uses| uses.suggest_a_wrapper(self.stacks.frame(id)));
        uses_by_frame.into_keys().collect()
    }
}

/// What is known of the allocations that one frame makes.
#[derive(Default)]
struct FrameUses {
    first_caller: Option<FrameId>,
    first_size: u64,
    has_several_callers: bool,
    has_several_sizes: bool,
    has_large_blocks: bool,
}

impl FrameUses {
    fn suggest_a_wrapper(&self, frame: &Frame) -> bool {
        // A short function of a script is no less the user's own for having two callers.
        if !self.has_several_callers || frame.is_python() {
            return false;
        }
        match frame.source.code_bytes {
            Some(bytes) => {
                bytes <= THIN_FUNCTION_BYTES && (self.has_several_sizes || self.has_large_blocks)
            }
            // An inlined function has no size to go by, and stripped code has nothing at all.
            None => self.has_several_sizes && frame.source.function.is_some(),
        }
    }
}

fn is_given_as_wrapper(frame: &Frame, allocation_functions: &[String]) -> bool {
    allocation_functions.iter().any(|given| {
        let function = frame.function();
        let as_saved = frame.source.function.as_ref();
        *given == function || given == own_name(&function) || Some(given) == as_saved
    })
}

fn is_named_as_wrapper(frame: &Frame) -> bool {
    if frame.source.function.is_none() || frame.is_python() {
        return false;
    }
    let name = own_name(&frame.function()).to_ascii_lowercase();
    let last_word = name.rsplit('_').next().unwrap_or(&name);
    WRAPPER_NAMES.contains(&last_word) || WRAPPER_WORDS.iter().any(|word| name.contains(word))
}

fn own_name(function: &str) -> &str {
    function.rsplit("::").next().unwrap_or(function)
}
