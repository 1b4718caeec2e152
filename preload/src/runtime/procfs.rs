//! Reads facts about this process and this machine from `/proc`, which may not be mounted.

use super::sys::{self, RawFile};
use core::ffi::CStr;
use memprof_trace::machine::BootId;

/// The link that leads to the program's executable, even after that has been deleted.
pub const EXECUTABLE_LINK: &CStr = c"/proc/self/exe";
/// The size of a buffer for [`host_name`]: the longest name, and a newline.
pub const HOST_NAME_BYTES: usize = 65;

/// Returns the file name of the program's executable, in `buffer`. It is empty if it is not known.
pub fn program_name(buffer: &mut [u8]) -> &[u8] {
    let path = sys::read_link(EXECUTABLE_LINK, buffer);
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
// It is kept out of line so that its callers' frames hold no buffer.
#[inline(never)]
pub fn mapping_count() -> Option<usize> {
    let file = RawFile::open(c"/proc/self/maps", libc::O_RDONLY).ok()?;
    let mut buffer = [0; 512];
    let mut lines = 0;
    loop {
        let length = file.read(&mut buffer).ok()?;
        if length == 0 {
            return Some(lines);
        }
        let text = buffer.get(..length)?;
        lines += text.iter().filter(|&&byte| byte == b'\n').count();
    }
}

/// Returns whether the kernel refuses to promise more memory than it has.
pub fn is_overcommit_strict() -> bool {
    let mut buffer = [0; 4];
    sys::read_file(c"/proc/sys/vm/overcommit_memory", &mut buffer).trim_ascii() == b"2"
}
