//! Builds paths and messages in fixed buffers, since a hook cannot allocate a `String`.

use super::sys;
use core::ffi::CStr;
use core::fmt::{self, Write};

/// The size of a buffer for a path. It is less than the kernel allows, to spare the stack.
pub const PATH_BYTES: usize = 1024;

/// A text that is long enough for a path.
pub type PathText = FixedText<PATH_BYTES>;
/// A text that is long enough for a message to the user.
pub type MessageText = FixedText<1024>;

/// Up to `N - 1` bytes, always followed by a NUL. What does not fit is left out.
#[derive(Clone)]
pub struct FixedText<const N: usize> {
    bytes: [u8; N],
    length: usize,
    is_truncated: bool,
}

impl<const N: usize> FixedText<N> {
    /// Returns an empty text.
    pub const fn new() -> Self {
        FixedText {
            bytes: [0; N],
            length: 0,
            is_truncated: false,
        }
    }

    /// Returns `parts`, one after another.
    pub fn concat(parts: &[&[u8]]) -> Self {
        let mut text = Self::new();
        for part in parts {
            text.push(part);
        }
        text
    }

    /// Returns what `format!` would, given `format_args!`.
    pub fn format(arguments: fmt::Arguments) -> Self {
        let mut text = Self::new();
        text.push_format(arguments);
        text
    }

    /// Returns `path`, with the current folder before it unless it is absolute.
    pub fn absolute(path: &[u8]) -> Self {
        let mut text = Self::new();
        if !path.starts_with(b"/") {
            match sys::current_folder(&mut text.bytes) {
                Ok(length) => text.length = length,
                Err(_) => text.is_truncated = true,
            }
            text.push(b"/");
        }
        text.push(path);
        text
    }

    /// Appends as much of `part` as fits.
    pub fn push(&mut self, part: &[u8]) {
        let room = self.bytes.get_mut(self.length..N - 1).unwrap_or_default();
        self.is_truncated |= part.len() > room.len();
        self.length += part.len().min(room.len());
        for (to, from) in room.iter_mut().zip(part) {
            *to = *from;
        }
    }

    /// Appends as much of a formatted text as fits.
    pub fn push_format(&mut self, arguments: fmt::Arguments) {
        // Our `write_str` never fails.
        _ = self.write_fmt(arguments);
    }

    /// Returns whether some of the text is missing.
    pub fn is_truncated(&self) -> bool {
        self.is_truncated
    }

    /// Returns the text without its NUL.
    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    /// Returns the text as system calls take it.
    pub fn c_str(&self) -> &CStr {
        // The last byte of the buffer is always a NUL, so this cannot fail.
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

impl<const N: usize> Write for FixedText<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

/// Bytes that are not UTF-8 are left out.
impl<const N: usize> fmt::Display for FixedText<N> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.bytes().utf8_chunks() {
            formatter.write_str(chunk.valid())?;
        }
        Ok(())
    }
}

/// Tells the user of a problem, on standard error. The library prints nothing when all is well.
pub fn warn(message: fmt::Arguments) {
    let line = MessageText::format(format_args!("memprof: {message}\n"));
    sys::write_to_stderr(line.bytes());
}
