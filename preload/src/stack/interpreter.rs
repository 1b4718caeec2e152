//! Finds CPython among the loaded modules, and knows how each version lays out its frames.
//!
//! Nothing is installed in the interpreter, and no function of it that changes anything is called.

use super::elf::LoadedElf;
use crate::log::writer::ChunkWriter;
use crate::runtime::sys;
use crate::runtime::text::FixedText;
use core::ffi::{CStr, c_char, c_int};
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use memprof_trace::log::event::RareEvent;
use object::NativeEndian;

/// Reading the frames takes longer than a small allocation does, so only blocks of this size get
/// them.
const LARGE_BLOCK_BYTES: usize = 4096;
/// Where a type object has the size of its instances.
const BASIC_SIZE_OFFSET: u64 = 32;

static FOUND: AtomicPtr<Interpreter> = AtomicPtr::new(core::ptr::null_mut());
static MIN_SIZE: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Where one version of CPython has each thing, as offsets in its structs.
pub struct Layout {
    /// The size of a code object, which differs in a build whose objects have another header.
    pub code_bytes: u64,
    /// The way from a thread's state to its innermost frame, through one pointer or two.
    pub to_frame: &'static [u64],
    pub frame_caller: u64,
    pub frame_code: u64,
    pub frame_position: FramePosition,
    /// The byte that says what owns a frame, if some frames are only markers.
    pub frame_owner: Option<u64>,
    /// A code object's file, which the name of its function follows.
    pub code_file: u64,
    /// Where the characters of a string start, if it is ASCII and if it is not.
    pub text_start: [u64; 2],
}

/// How a frame says which instruction it is at.
#[derive(Clone, Copy)]
pub enum FramePosition {
    /// It has an `int` at this offset, which counts units of this many bytes.
    Index(u64, i64),
    /// It has a pointer at this offset, to the instructions that follow the code object.
    Pointer(u64),
}

const PYTHON_3_9: Layout = Layout {
    code_bytes: 176,
    to_frame: &[24],
    frame_caller: 24,
    frame_code: 32,
    frame_position: FramePosition::Index(104, 1),
    frame_owner: None,
    code_file: 104,
    text_start: [48, 72],
};
const PYTHON_3_10: Layout = Layout {
    frame_position: FramePosition::Index(96, 2),
    ..PYTHON_3_9
};
const PYTHON_3_11: Layout = Layout {
    code_bytes: 184,
    to_frame: &[56, 8],
    frame_caller: 48,
    frame_position: FramePosition::Pointer(56),
    code_file: 112,
    ..PYTHON_3_9
};
const PYTHON_3_12: Layout = Layout {
    code_bytes: 192,
    to_frame: &[56, 0],
    frame_caller: 8,
    frame_code: 0,
    frame_owner: Some(70),
    text_start: [40, 56],
    ..PYTHON_3_11
};
const PYTHON_3_13: Layout = Layout {
    code_bytes: 200,
    to_frame: &[72],
    ..PYTHON_3_12
};
const PYTHON_3_14: Layout = Layout {
    code_bytes: 208,
    frame_owner: Some(74),
    ..PYTHON_3_13
};

/// The interpreter of this process.
pub struct Interpreter {
    pub layout: &'static Layout,
    /// The addresses of its module.
    pub module: Range<u64>,
    /// The addresses of the function that runs Python code.
    pub evaluator: Range<u64>,
    /// It returns the calling thread's state, or 0, and works without the interpreter's lock.
    pub this_thread: unsafe extern "C" fn() -> u64,
    pub is_finalizing: unsafe extern "C" fn() -> c_int,
    /// It takes a code object, and an offset in its instructions.
    pub line_at: unsafe extern "C" fn(u64, c_int) -> c_int,
}

/// Returns the interpreter, if there is one whose frames can be read.
pub fn current() -> Option<&'static Interpreter> {
    // SAFETY: it is null, or was written whole into a mapping that is never unmapped.
    unsafe { FOUND.load(Acquire).as_ref() }
}

/// Tells whether the interpreter is on a native stack. If it is not, another thread may have
/// deleted this one's state, which must then not be read.
pub fn is_on(native: &[u64]) -> bool {
    current().is_some_and(|found| native.iter().any(|frame| found.module.contains(frame)))
}

/// Returns the size of the smallest block whose stack gets the frames of Python.
#[inline(always)]
pub fn min_size() -> usize {
    MIN_SIZE.load(Relaxed)
}

/// Takes a module for the interpreter, if it is one.
pub fn notice(elf: LoadedElf, writer: &mut ChunkWriter) {
    if current().is_some() || elf.exported("PyGILState_GetThisThreadState").is_none() {
        return;
    }
    let version = version_of(elf);
    let Some(interpreter) = version.and_then(|version| describe(elf, version)) else {
        warn_of_unknown(version, writer);
        return;
    };
    let Some(memory) = sys::map_private(size_of::<Interpreter>()) else {
        return;
    };
    let memory = memory.cast::<Interpreter>();
    // SAFETY: the mapping is new, and has room for this.
    unsafe { memory.write(interpreter) };
    if FOUND
        .compare_exchange(core::ptr::null_mut(), memory.as_ptr(), AcqRel, Acquire)
        .is_ok()
    {
        MIN_SIZE.store(LARGE_BLOCK_BYTES, Relaxed);
    }
}

/// Stops reading frames if the interpreter is among these addresses.
pub fn forget_if_in(unloaded: Range<u64>) {
    if current().is_some_and(|interpreter| interpreter.module == unloaded) {
        give_up();
    }
}

/// Stops reading frames.
pub fn give_up() {
    MIN_SIZE.store(usize::MAX, Relaxed);
    FOUND.store(core::ptr::null_mut(), Release);
}

/// Tells the user that the stacks will have no frames of Python.
#[cold]
#[inline(never)]
pub fn warn_of_unknown(version: Option<(u32, u32)>, writer: &mut ChunkWriter) {
    let mut text = FixedText::<256>::concat(&[b"the frames of this Python"]);
    if let Some((major, minor)) = version {
        text.push_format(format_args!(" {major}.{minor}"));
    }
    text.push(
        b" cannot be read, so its objects are named by native code; those of CPython 3.9 to 3.14 \
          can, unless it is built free-threaded",
    );
    writer.log(&RareEvent::Warning {
        text: text.bytes(),
        loses_data: false,
    });
}

/// # Safety
/// `F` must be the type of the C function called `name`.
unsafe fn function<F: Copy>(elf: LoadedElf, name: &str) -> Option<F> {
    let address = elf.address_of(elf.exported(name)?);
    // SAFETY: the caller vouches for the type.
    Some(unsafe { core::mem::transmute_copy(&address) })
}

fn version_of(elf: LoadedElf) -> Option<(u32, u32)> {
    if let Some(symbol) = elf.exported("Py_Version") {
        // SAFETY: the symbol is a constant of this size, with a byte for each part of the version.
        let number = unsafe { (elf.address_of(symbol) as *const u32).read() };
        return Some((number >> 24, (number >> 16) & 0xff));
    }
    // SAFETY: every CPython has this function, which may be called before it has started.
    let text = unsafe {
        let version: unsafe extern "C" fn() -> *const c_char = function(elf, "Py_GetVersion")?;
        CStr::from_ptr(version())
    };
    let mut parts = text.to_str().ok()?.split('.');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

fn describe(elf: LoadedElf, version: (u32, u32)) -> Option<Interpreter> {
    let layout = match version {
        (3, 9) => &PYTHON_3_9,
        (3, 10) => &PYTHON_3_10,
        (3, 11) => &PYTHON_3_11,
        (3, 12) => &PYTHON_3_12,
        (3, 13) => &PYTHON_3_13,
        (3, 14) => &PYTHON_3_14,
        _ => return None,
    };
    let code_type = elf.exported("PyCode_Type")?;
    if code_type.st_size.get(NativeEndian) <= BASIC_SIZE_OFFSET {
        return None;
    }
    // SAFETY: the word is inside that variable.
    let code_bytes =
        unsafe { ((elf.address_of(code_type) + BASIC_SIZE_OFFSET) as *const u64).read() };
    if code_bytes != layout.code_bytes {
        return None;
    }

    let evaluator = elf.exported("_PyEval_EvalFrameDefault")?;
    let start = elf.address_of(evaluator);
    // SAFETY: these are the functions' prototypes in all those versions.
    unsafe {
        Some(Interpreter {
            layout,
            module: elf.extent(),
            evaluator: start..start.saturating_add(evaluator.st_size.get(NativeEndian)),
            this_thread: function(elf, "PyGILState_GetThisThreadState")?,
            is_finalizing: function(elf, "Py_IsFinalizing")
                .or(function(elf, "_Py_IsFinalizing"))?,
            line_at: function(elf, "PyCode_Addr2Line")?,
        })
    }
}
