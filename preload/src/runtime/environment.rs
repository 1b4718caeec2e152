//! Reads and changes the environment without `getenv` and `setenv`: shells replace those, and
//! `setenv` allocates.
//!
//! It is only for start-up, before the program can change the environment or start a thread.

use super::permanent_list::PermanentList;
use core::ffi::{CStr, c_char};
use core::ptr::null_mut;

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// Returns libc's null-terminated list of `NAME=value` strings, or null until libc is ready.
pub fn list() -> *mut *mut c_char {
    // SAFETY: it is a plain read of libc's variable.
    unsafe { environ }
}

/// Returns the value of a variable. An empty value counts as unset.
pub fn bytes(name: &str) -> Option<&'static [u8]> {
    let value = entries().find_map(|entry| value_of(entry, name))?;
    (!value.is_empty()).then_some(value)
}

/// Returns the value of a variable, unless it is empty or is not UTF-8.
pub fn text(name: &str) -> Option<&'static str> {
    core::str::from_utf8(bytes(name)?).ok()
}

/// Gives the process a copy of its environment in which `name` is `value`.
///
/// If there is no memory for that, the environment stays as it is.
pub fn set(name: &str, value: &[u8]) {
    let Some(new_entry) = make_entry(name, value) else {
        return;
    };
    // Two more places are for the new entry and the null.
    let Some(mut new_list) = PermanentList::with_capacity(entries().count() + 2) else {
        return;
    };

    for entry in entries() {
        if value_of(entry, name).is_none() {
            new_list.push(entry);
        }
    }
    new_list.push(new_entry);
    new_list.push(null_mut());

    // SAFETY: the list is never freed. Constructors run before the program's threads, so nothing
    // else is changing `environ`.
    unsafe { environ = new_list.into_slice().as_mut_ptr() };
}

/// Hides a variable from a program that is about to be executed, by spoiling its name.
///
/// # Safety
/// It is only for a forked child, because it edits the environment's strings in place.
pub unsafe fn hide(name: &str) {
    for entry in entries() {
        if value_of(entry, name).is_some() {
            // SAFETY: the entry has at least this byte, and is the child's own copy.
            unsafe { entry.write(b'_' as c_char) };
        }
    }
}

/// Returns each `NAME=value` string.
fn entries() -> impl Iterator<Item = *mut c_char> {
    let list = list();
    (0..).map_while(move |index| {
        if list.is_null() {
            return None;
        }
        // SAFETY: the list ends with a null entry, where the iteration stops.
        let entry = unsafe { *list.add(index) };
        (!entry.is_null()).then_some(entry)
    })
}

/// Returns the value in `entry`, if that is for the variable called `name`.
fn value_of(entry: *mut c_char, name: &str) -> Option<&'static [u8]> {
    // SAFETY: entries are C strings, and we use them only before the program can change them.
    let entry = unsafe { CStr::from_ptr(entry) }.to_bytes();
    entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

/// Returns the C string `name=value`, in memory that is never freed.
fn make_entry(name: &str, value: &[u8]) -> Option<*mut c_char> {
    let parts = [name.as_bytes(), b"=", value, b"\0"];
    let length = parts.iter().map(|part| part.len()).sum();

    let mut entry = PermanentList::with_capacity(length)?;
    for &byte in parts.into_iter().flatten() {
        entry.push(byte as c_char);
    }
    Some(entry.into_slice().as_mut_ptr())
}
