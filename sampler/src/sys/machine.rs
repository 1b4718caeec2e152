//! Finds the facts that give meaning to this machine's addresses, times and pids.

use crate::sysfs;
use memprof_trace::arch::ARCHITECTURE;
use memprof_trace::machine::{BootId, Machine, PageSize};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

/// Returns the size of this machine's ordinary pages.
pub fn page_size() -> PageSize {
    // SAFETY: the call takes no pointer, and reads a value that the kernel gave at exec.
    let bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    PageSize::from_bytes(bytes as u64).expect("Linux has pages of 4 to 256 KiB")
}

/// Returns what a recording stores about the machine that made it.
pub fn describe() -> Machine {
    Machine {
        page_size: page_size(),
        architecture: ARCHITECTURE,
        boot_id: boot_id(),
    }
}

/// Returns the number that the kernel drew when it booted.
pub fn boot_id() -> Option<BootId> {
    let text = sysfs::text(OsStr::from_bytes(BootId::PATH.to_bytes()))?;
    BootId::parse(text.as_bytes())
}

/// Returns the number of this process's pid namespace, or 0 if the kernel does not say.
pub fn pid_namespace() -> u64 {
    let link = match std::fs::read_link("/proc/self/ns/pid") {
        Ok(link) => link,
        Err(error) => {
            log::info!("cannot tell which pid namespace this is: {error}");
            return 0;
        }
    };

    // The link reads as `pid:[4026531836]`.
    let link = link.to_string_lossy();
    let digits = link.trim_matches(|c: char| !c.is_ascii_digit());
    digits.parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_description_has_this_boots_id() {
        let text = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap();
        let machine = describe();
        assert!(machine.boot_id.is_some());
        assert_eq!(machine.boot_id, BootId::parse(&text));
    }
}
