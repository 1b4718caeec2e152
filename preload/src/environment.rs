//! The process's environment, without `getenv` and `setenv`: shells replace them, and `setenv` allocates.

use crate::sys;
use core::ffi::{CStr, c_char};

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// Null until libc has been initialised.
pub fn pointer() -> *mut *mut c_char {
    // SAFETY: a plain read of libc's variable.
    unsafe { environ }
}

pub fn entries() -> impl Iterator<Item = *mut c_char> {
    let list = pointer();
    (0..).map_while(move |index| {
        if list.is_null() {
            return None;
        }
        // SAFETY: the list ends with a null entry, where the iteration stops.
        let entry = unsafe { *list.add(index) };
        (!entry.is_null()).then_some(entry)
    })
}

pub fn value_of(entry: *mut c_char, name: &str) -> Option<&'static [u8]> {
    // SAFETY: entries are C strings, and we use them only during start-up, before the program can change them.
    unsafe { CStr::from_ptr(entry) }
        .to_bytes()
        .strip_prefix(name.as_bytes())?
        .strip_prefix(b"=")
}

/// An empty value counts as unset.
pub fn bytes(name: &str) -> Option<&'static [u8]> {
    entries()
        .find_map(|entry| value_of(entry, name))
        .filter(|value| !value.is_empty())
}

pub fn text(name: &str) -> Option<&'static str> {
    core::str::from_utf8(bytes(name)?).ok()
}

/// Gives the process a copy of its environment in which `name` is `value`.
pub fn set(name: &str, value: &[u8]) {
    let list_bytes = (entries().count() + 2) * size_of::<usize>();
    let Some(memory) = sys::map_private(list_bytes + name.len() + value.len() + 2) else {
        return;
    };
    let list = memory.as_ptr().cast::<*mut c_char>();
    // SAFETY: the zeroed mapping holds the list with one more entry and its null, then the new string and its NUL.
    // Constructors run before the program's threads, so nothing else is changing `environ`.
    unsafe {
        let added = memory.as_ptr().add(list_bytes);
        for (index, byte) in name
            .bytes()
            .chain([b'='])
            .chain(value.iter().copied())
            .enumerate()
        {
            added.add(index).write(byte);
        }
        let kept = entries().filter(|&entry| value_of(entry, name).is_none());
        for (index, entry) in kept.chain([added.cast()]).enumerate() {
            list.add(index).write(entry);
        }
        environ = list;
    }
}
