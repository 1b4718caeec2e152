//! Reads the calling thread's own frames of Python.
//!
//! They cannot change while the thread is in a hook, whether or not it holds the interpreter's
//! lock, and each keeps its code object alive. Only an interpreter that is shutting down frees
//! anything of a thread that still runs, and that is just the thread's state.
//!
//! A patched interpreter might have another layout under the same version. So until some whole
//! stacks have been read, every word is tried before it is read.

use super::hash::mix;
use super::interpreter::{self, FramePosition, Interpreter};
use crate::runtime::sys;
use crate::runtime::text::FixedText;
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// No more frames than this are read, of a recursion that may be thousands deep.
pub const MOST_FRAMES: usize = 128;
/// The layout is trusted once this many stacks have had it.
const STACKS_TO_TRUST: u32 = 16;
/// No more of a name than this is read.
const MOST_CHARACTERS: u64 = 1024;

// These offsets and flags are the same in every version.
const OBJECT_TYPE: u64 = 8;
const TYPE_BASIC_SIZE: u64 = 32;
const TYPE_FLAGS: u64 = 168;
const IS_STRING_TYPE: u64 = 1 << 28;
const STRING_LENGTH: u64 = 16;
const STRING_STATE: u64 = 32;
const STRING_WIDTH_SHIFT: u32 = 2;
const IS_COMPACT: u32 = 1 << 5;
const IS_ASCII: u32 = 1 << 6;
/// From this value on, a frame's owner says that it only marks where C called Python.
const FIRST_MARKER_OWNER: u8 = 3;
/// From 3.14, the lowest bits of a frame's pointer to its code are flags.
const POINTER_FLAGS: u64 = 3;

static STACKS_READ: AtomicU32 = AtomicU32::new(0);
static HAS_MET_NONSENSE: AtomicBool = AtomicBool::new(false);

/// Returns whether the interpreter has just proved to have another layout. It says so only once.
pub fn take_nonsense() -> bool {
    HAS_MET_NONSENSE.load(Relaxed) && HAS_MET_NONSENSE.swap(false, Relaxed)
}

/// One call in Python. It is valid only until the hook returns.
pub struct PythonFrame {
    interpreter: &'static Interpreter,
    code: u64,
    /// The offset of its instruction, which is negative if it has not begun.
    position: i64,
    pub file: PythonText,
    pub function: PythonText,
}

impl PythonFrame {
    /// Returns the number of its line, or 0 if its instruction is on none.
    pub fn line(&self) -> u32 {
        // SAFETY: the code object is alive, and the function only reads its table of lines.
        let line = unsafe { (self.interpreter.line_at)(self.code, self.position as c_int) };
        u32::try_from(line).unwrap_or(0)
    }

    /// Returns a hash that tells it from other calls, and is cheaper than its line. Code objects
    /// come and go, so their addresses alone would not do.
    pub fn quick_hash(&self) -> u64 {
        mix(self.names_hash(), mix(self.code, self.position as u64))
    }

    /// Returns a hash of the names of its file and its function.
    pub fn names_hash(&self) -> u64 {
        self.function.hash(self.file.hash(0))
    }
}

/// The characters of a Python string.
#[derive(Clone, Copy)]
pub struct PythonText {
    bytes: &'static [u8],
    /// The number of bytes in each character.
    width: usize,
}

impl PythonText {
    fn hash(self, seed: u64) -> u64 {
        let (words, rest) = self.bytes.as_chunks();
        let last = rest
            .iter()
            .fold(0, |word, &byte| word << 8 | u64::from(byte));
        let words = words.iter().copied().map(u64::from_ne_bytes);
        words.chain([last]).fold(seed, mix)
    }

    /// Returns as much of it as fits, in UTF-8.
    pub fn to_utf8<const N: usize>(self) -> FixedText<N> {
        let mut text = FixedText::new();
        for bytes in self.bytes.chunks(self.width.max(1)) {
            let number = bytes
                .iter()
                .rev()
                .fold(0, |number, &byte| number << 8 | u32::from(byte));
            let character = char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER);
            text.push(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
        text
    }
}

/// Returns this thread's frames, innermost first. There are none unless it is running Python.
pub fn frames() -> impl Iterator<Item = PythonFrame> {
    let mut walk = interpreter::current().and_then(FrameWalk::start);
    core::iter::from_fn(move || walk.as_mut()?.next()).take(MOST_FRAMES)
}

struct FrameWalk {
    interpreter: &'static Interpreter,
    frame: u64,
    is_trusted: bool,
}

impl FrameWalk {
    fn start(interpreter: &'static Interpreter) -> Option<FrameWalk> {
        // SAFETY: the function only reads a flag.
        let is_finalizing = || unsafe { (interpreter.is_finalizing)() } != 0;
        let mut walk = FrameWalk {
            interpreter,
            // SAFETY: the function only reads a thread-specific value.
            frame: unsafe { (interpreter.this_thread)() },
            is_trusted: STACKS_READ.load(Relaxed) >= STACKS_TO_TRUST,
        };
        for &offset in interpreter.layout.to_frame {
            if walk.frame == 0 || is_finalizing() {
                return None;
            }
            walk.frame = walk.read(walk.frame, offset)?;
        }
        // The state may have been freed just before it was read.
        (walk.frame != 0 && !is_finalizing()).then_some(walk)
    }

    fn next(&mut self) -> Option<PythonFrame> {
        for _ in 0..MOST_FRAMES {
            if self.frame == 0 {
                if !self.is_trusted {
                    STACKS_READ.fetch_add(1, Relaxed);
                }
                return None;
            }
            match self.step() {
                Some(Some(frame)) => return Some(frame),
                Some(None) => {}
                None => break,
            }
        }
        if !self.is_trusted {
            interpreter::give_up();
            HAS_MET_NONSENSE.store(true, Relaxed);
        }
        None
    }

    /// Moves to the caller. Returns the frame that was left unless that is a marker, or `None` if
    /// it makes no sense.
    fn step(&mut self) -> Option<Option<PythonFrame>> {
        let layout = self.interpreter.layout;
        let frame = self.frame;
        self.frame = self.read(frame, layout.frame_caller)?;
        if let Some(owner) = layout.frame_owner
            && self.read::<u8>(frame, owner)? >= FIRST_MARKER_OWNER
        {
            return Some(None);
        }

        let code = self.read::<u64>(frame, layout.frame_code)? & !POINTER_FLAGS;
        let code_type = self.read(code, OBJECT_TYPE)?;
        if self.read::<u64>(code_type, TYPE_BASIC_SIZE)? != layout.code_bytes {
            return None;
        }
        let position = match layout.frame_position {
            FramePosition::Index(offset, unit) => {
                i64::from(self.read::<i32>(frame, offset)?) * unit
            }
            FramePosition::Pointer(offset) => {
                let first = code + layout.code_bytes;
                self.read::<u64>(frame, offset)?.wrapping_sub(first) as i64
            }
        };
        Some(Some(PythonFrame {
            interpreter: self.interpreter,
            code,
            position,
            file: self.text(self.read(code, layout.code_file)?)?,
            function: self.text(self.read(code, layout.code_file + size_of::<u64>() as u64)?)?,
        }))
    }

    fn text(&self, string: u64) -> Option<PythonText> {
        let string_type = self.read(string, OBJECT_TYPE)?;
        if self.read::<u64>(string_type, TYPE_FLAGS)? & IS_STRING_TYPE == 0 {
            return None;
        }
        let state: u32 = self.read(string, STRING_STATE)?;
        // An instance of a subclass keeps its characters elsewhere.
        if state & IS_COMPACT == 0 {
            return Some(PythonText {
                bytes: b"?",
                width: 1,
            });
        }

        let width = u64::from(state >> STRING_WIDTH_SHIFT & 7);
        if !matches!(width, 1 | 2 | 4) {
            return None;
        }
        let characters: u64 = self.read(string, STRING_LENGTH)?;
        let length = characters.min(MOST_CHARACTERS) * width;
        let [if_ascii, otherwise] = self.interpreter.layout.text_start;
        let is_ascii = state & IS_ASCII != 0;
        let start = string + if is_ascii { if_ascii } else { otherwise };

        // A string ends with a zero. What is read of it lies in two pages at most, so trying its
        // two ends is enough.
        self.read::<u8>(start, 0)?;
        self.read::<u8>(start, length)?;
        Some(PythonText {
            // SAFETY: these are the string's characters, which its code object keeps alive.
            bytes: unsafe { core::slice::from_raw_parts(start as *const u8, length as usize) },
            width: width as usize,
        })
    }

    /// Reads a member of one of the interpreter's structs, of eight bytes or less.
    #[inline(always)]
    fn read<T: Copy>(&self, object: u64, offset: u64) -> Option<T> {
        let address = object.wrapping_add(offset);
        let is_aligned = address.is_multiple_of(align_of::<T>() as u64);
        let word = address & !(size_of::<u64>() as u64 - 1);
        if object == 0 || !is_aligned || (!self.is_trusted && !sys::is_readable(word)) {
            return None;
        }
        // SAFETY: the memory has just been tried, or is a live object of a proven layout.
        Some(unsafe { (address as *const T).read_volatile() })
    }
}
