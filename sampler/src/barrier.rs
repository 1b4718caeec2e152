//! Finds out why the library could not be in a program that has just started.
//!
//! The program may have changed any of these facts by the time that they are read. So the answer
//! is told to the user only if the library really never turns up.

use crate::{sys, sysfs};
use memprof_trace::Pid;
use memprof_trace::sample::Barrier;

const ROOT: u32 = 0;

/// Returns the first obstacle that the library would meet, if any can be seen.
pub fn find(pid: Pid) -> Option<Barrier> {
    // A process's kernel-made facts are missing while its exec is under way, and once it has ended.
    let facts = std::fs::read(format!("/proc/{pid}/auxv")).unwrap_or_default();
    if fact(&facts, libc::AT_SECURE).is_some_and(|is_secure| is_secure != 0) {
        return Some(Barrier::Privileged);
    }
    // This is the address of the loader, which a static program has none of.
    if fact(&facts, libc::AT_BASE) == Some(0) {
        return Some(Barrier::Static);
    }

    // Unlike those facts, this can be read of any user's process.
    let status = sysfs::text(format!("/proc/{pid}/status"))?;
    let user: u32 = sysfs::number_after(&status, "\nUid:")?;
    if user != ROOT && user != sys::process::user_id() {
        return Some(Barrier::OtherUser(user));
    }

    let environment = sysfs::text(format!("/proc/{pid}/environ"))?;
    let mut variables = environment.split('\0');
    let preloads = variables.find_map(|variable| variable.strip_prefix("LD_PRELOAD="));
    let has_library = preloads.is_some_and(|list| list.contains("libmemprof"));
    // A process that ends meanwhile seems to have an empty environment.
    let is_alive = crate::procfs::command(pid).is_some();
    (!has_library && is_alive).then_some(Barrier::NotPreloaded)
}

/// Looks a value up in the pairs of words that the kernel gives a new program.
fn fact(pairs: &[u8], wanted: u64) -> Option<u64> {
    let (words, _) = pairs.as_chunks();
    let (pairs, _) = words.as_chunks();
    let [_, value] = pairs
        .iter()
        .find(|[key, _]| u64::from_ne_bytes(*key) == wanted)?;
    Some(u64::from_ne_bytes(*value))
}
