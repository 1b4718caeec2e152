//! A NUL-terminated string in a fixed buffer.

use crate::sys;
use core::ffi::CStr;
use core::fmt::{self, Write};

pub type Path = Text<1024>;

#[derive(Clone)]
pub struct Text<const N: usize> {
    bytes: [u8; N],
    length: usize,
    pub overflowed: bool,
}

impl<const N: usize> Text<N> {
    pub const fn new() -> Self {
        Text {
            bytes: [0; N],
            length: 0,
            overflowed: false,
        }
    }

    pub fn of(parts: &[&[u8]]) -> Self {
        let mut text = Self::new();
        parts.iter().for_each(|part| text.push(part));
        text
    }

    pub fn format(arguments: fmt::Arguments) -> Self {
        let mut text = Self::new();
        _ = text.write_fmt(arguments);
        text
    }

    /// `path`, below the current folder unless it is absolute.
    pub fn absolute(path: &[u8]) -> Self {
        let mut text = Self::new();
        if !path.starts_with(b"/") {
            // SAFETY: the kernel writes at most N bytes, and counts the NUL in its result.
            let written =
                unsafe { sys::call(libc::SYS_getcwd, [text.bytes.as_mut_ptr() as usize, N]) };
            text.length = written.unwrap_or(1).saturating_sub(1);
            text.overflowed = written.is_err();
            text.push(b"/");
        }
        text.push(path);
        text
    }

    pub fn push(&mut self, part: &[u8]) {
        let room = self.bytes.get_mut(self.length..N - 1).unwrap_or_default();
        self.overflowed |= part.len() > room.len();
        self.length += room
            .iter_mut()
            .zip(part)
            .map(|(to, from)| *to = *from)
            .count();
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    pub fn c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

impl<const N: usize> Write for Text<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

impl<const N: usize> fmt::Display for Text<N> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.bytes()
            .utf8_chunks()
            .try_for_each(|chunk| formatter.write_str(chunk.valid()))
    }
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Tells the user of a problem. The library prints nothing when all is well.
pub fn warn(message: fmt::Arguments) {
    sys::write_to_stderr(Path::format(format_args!("memprof: {message}\n")).bytes());
}
