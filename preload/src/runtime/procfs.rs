//! Reads facts about this process and this machine from `/proc`, which may not be mounted.

use super::sys::{self, RawFile};
use super::text::{PATH_BYTES, PathText};
use core::ffi::{CStr, c_char};
use core::ops::ControlFlow;
use memprof_trace::machine::BootId;
use std::sync::OnceLock;

/// The link that leads to the program's executable, even after that has been deleted.
const EXECUTABLE_LINK: &CStr = c"/proc/self/exe";
/// The size of a buffer for [`host_name`]: the longest name, and a newline.
pub const HOST_NAME_BYTES: usize = 65;

/// Returns the program's path if it was started by naming it to the loader, as in `ld.so ./app`.
/// The kernel then takes the loader for the executable.
fn path_given_to_loader() -> Option<&'static PathText> {
    /// It is first asked for during start-up, which one thread runs, so nothing ever waits on it.
    static PATH: OnceLock<Option<PathText>> = OnceLock::new();

    let find = || {
        // SAFETY: the call has no preconditions.
        let has_separate_loader = unsafe { libc::getauxval(libc::AT_BASE) } != 0;
        let invoked = invoked_path().filter(|_| !has_separate_loader)?;
        Some(PathText::absolute(invoked.to_bytes()))
    };
    PATH.get_or_init(find).as_ref()
}

fn invoked_path() -> Option<&'static CStr> {
    // SAFETY: the call has no preconditions.
    let invoked = unsafe { libc::getauxval(libc::AT_EXECFN) } as *const c_char;
    // SAFETY: the kernel or the loader has put a C string there, and never frees it.
    (!invoked.is_null()).then(|| unsafe { CStr::from_ptr(invoked) })
}

/// Returns a path by which the program's executable can be opened.
pub fn executable() -> &'static CStr {
    path_given_to_loader().map_or(EXECUTABLE_LINK, PathText::c_str)
}

/// Returns the path of the program's executable, perhaps in `buffer`. It is empty if not known.
pub fn executable_path(buffer: &mut [u8]) -> &[u8] {
    match path_given_to_loader() {
        Some(path) => path.bytes(),
        None => sys::read_link(EXECUTABLE_LINK, buffer),
    }
}

/// Returns the last part of [`executable_path`].
pub fn executable_name(buffer: &mut [u8]) -> &[u8] {
    file_name(executable_path(buffer))
}

/// Returns the name of the link by which the program was invoked, or else that of its executable.
pub fn program_name(buffer: &mut [u8]) -> &[u8] {
    // A script is not its interpreter, and the links in /proc say nothing of a program.
    let is_telling = |path: &&CStr| {
        let bytes = path.to_bytes();
        is_executable_itself(path)
            && !bytes.starts_with(b"/proc/")
            && !bytes.starts_with(b"/dev/fd/")
    };
    match invoked_path().filter(is_telling) {
        Some(path) => file_name(path.to_bytes()),
        None => executable_name(buffer),
    }
}

/// Returns whether the program has this name: its executable's, that by which it was invoked, or
/// that of a link beside the executable.
// It is kept out of line so that its callers' frames hold no paths.
#[inline(never)]
pub fn program_is_called(name: &[u8]) -> bool {
    let mut buffer = [0; PATH_BYTES];
    if program_name(&mut buffer) == name {
        return true;
    }
    let path = executable_path(&mut buffer);
    let folder = path.strip_suffix(file_name(path)).unwrap_or_default();
    file_name(path) == name || is_executable_itself(PathText::concat(&[folder, name]).c_str())
}

fn is_executable_itself(path: &CStr) -> bool {
    let executable = sys::identity_of_path(executable());
    executable.is_ok() && sys::identity_of_path(path) == executable
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Returns as much of the program's arguments as fits in `buffer`, each followed by a NUL.
pub fn command_line(buffer: &mut [u8]) -> &[u8] {
    sys::read_file(c"/proc/self/cmdline", buffer)
}

/// Returns the machine's name, in `buffer`. It is empty if it is not known.
pub fn host_name(buffer: &mut [u8; HOST_NAME_BYTES]) -> &[u8] {
    sys::read_file(c"/proc/sys/kernel/hostname", buffer).trim_ascii()
}

/// Returns the number that identifies this process's pid namespace, or 0 if it is not known.
pub fn pid_namespace() -> u64 {
    let mut buffer = [0; 32];
    // The link reads like `pid:[4026531836]`.
    let link = sys::read_link(c"/proc/self/ns/pid", &mut buffer);

    let mut number = 0u64;
    for digit in link.iter().filter(|byte| byte.is_ascii_digit()) {
        number = number
            .wrapping_mul(10)
            .wrapping_add(u64::from(digit - b'0'));
    }
    number
}

/// Returns the number that the kernel drew when the machine booted.
pub fn boot_id() -> Option<BootId> {
    let mut buffer = [0; 40];
    BootId::parse(sys::read_file(BootId::PATH, &mut buffer))
}

/// Returns how many mappings the kernel lets a process have.
pub fn max_map_count() -> usize {
    const KERNELS_DEFAULT: usize = 65_530;

    let mut buffer = [0; 16];
    let bytes = sys::read_file(c"/proc/sys/vm/max_map_count", &mut buffer).trim_ascii();
    let text = core::str::from_utf8(bytes).unwrap_or_default();
    text.parse().unwrap_or(KERNELS_DEFAULT)
}

/// Returns how many mappings this process has.
pub fn mapping_count() -> Option<usize> {
    let mut count = 0;
    visit_mappings(&mut |_| {
        count += 1;
        ControlFlow::Continue(())
    })?;
    Some(count)
}

/// Returns whether the mapping at `address` is private and writable.
pub fn copies_on_write(address: usize) -> Option<bool> {
    let mut answer = None;
    visit_mappings(&mut |line| match end_and_permissions(line) {
        Some((end, permissions)) if address < end => {
            answer = Some(matches!(permissions, [_, b'w', _, b'p']));
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    })?;
    answer
}

/// Shows `visit` the start of each line of this process's list of mappings, lowest address first.
/// Returns `None` if the list cannot be read.
// It is kept out of line so that its callers' frames hold no buffer.
#[inline(never)]
fn visit_mappings(visit: &mut dyn FnMut(&[u8]) -> ControlFlow<()>) -> Option<()> {
    let file = RawFile::open(c"/proc/self/maps", libc::O_RDONLY).ok()?;
    let mut buffer = [0; 512];
    // This has room for a line's addresses and permissions.
    let mut head = [0; 40];
    let mut column = 0;
    loop {
        let length = file.read(&mut buffer).ok()?;
        if length == 0 {
            return Some(());
        }
        for &byte in buffer.get(..length)? {
            if let Some(slot) = head.get_mut(column) {
                *slot = byte;
            }
            column += 1;
            if byte == b'\n' {
                column = 0;
                if visit(&head).is_break() {
                    return Some(());
                }
            }
        }
    }
}

/// The line starts like `7f00000-7f10000 rw-p`.
fn end_and_permissions(line: &[u8]) -> Option<(usize, &[u8])> {
    let mut words = line.split(|&byte| byte == b' ');
    let (_, end) = core::str::from_utf8(words.next()?).ok()?.split_once('-')?;
    Some((usize::from_str_radix(end, 16).ok()?, words.next()?))
}

/// Returns whether the kernel refuses to promise more memory than it has.
pub fn is_overcommit_strict() -> bool {
    let mut buffer = [0; 4];
    sys::read_file(c"/proc/sys/vm/overcommit_memory", &mut buffer).trim_ascii() == b"2"
}
