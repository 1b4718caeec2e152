//! Reads and sets a thread's *affinity*: the CPUs on which it may run.

use crate::sys::bit_mask;
use crate::sys::errno::check;
use memprof_trace::{CpuId, Tid};
use std::io;

/// The most CPUs that a kernel can be built for. The C library's own set holds only 1,024.
const MAX_CPUS: usize = 8192;
const MASK_WORDS: usize = MAX_CPUS / u64::BITS as usize;
const CALLING_THREAD: u32 = 0;

/// Returns the CPUs on which a thread may run, or `None` if it has ended. A `tid` of 0 means the
/// calling thread.
pub fn affinity(tid: Tid) -> Option<Vec<CpuId>> {
    let mut mask = [0_u64; MASK_WORDS];
    let room = size_of_val(&mask);
    // SAFETY: the kernel writes at most the mask's size.
    let result =
        unsafe { libc::syscall(libc::SYS_sched_getaffinity, tid.0, room, mask.as_mut_ptr()) };
    let bytes_written = check(result)
        .inspect_err(|error| log::debug!("cannot read the CPUs of thread {tid}: {error}"))
        .ok()?;

    let cpus = (0..bytes_written as u32 * u8::BITS)
        .filter(|&cpu| bit_mask::contains(&mask, cpu as usize))
        .map(CpuId);
    Some(cpus.collect())
}

/// Returns those of the `online` CPUs that this process's cpuset allows. The kernel has a thread
/// that asks for them all get just those.
pub fn widest_affinity(online: &[CpuId]) -> Option<Vec<CpuId>> {
    let own = affinity(Tid(CALLING_THREAD))?;
    if own.len() == online.len() {
        return Some(own);
    }
    set_affinity(online).ok()?;
    let widest = affinity(Tid(CALLING_THREAD));
    if let Err(error) = set_affinity(&own) {
        log::warn!("cannot go back to this thread's own CPUs: {error}");
    }
    widest
}

/// Returns the calling thread's id, and the CPU that it is on.
pub fn this_thread() -> (Tid, CpuId) {
    // SAFETY: the call has no arguments, and cannot fail.
    let tid = unsafe { libc::syscall(libc::SYS_gettid) };
    // SAFETY: the call has no arguments.
    let cpu = unsafe { libc::sched_getcpu() };
    (Tid(tid as u32), CpuId(cpu.max(0) as u32))
}

/// Keeps the calling thread on these CPUs. It does not allocate.
pub fn set_affinity(cpus: &[CpuId]) -> io::Result<()> {
    set_affinity_of(Tid(CALLING_THREAD), cpus)
}

/// Keeps any thread on these CPUs. It does not allocate.
pub fn set_affinity_of(tid: Tid, cpus: &[CpuId]) -> io::Result<()> {
    let mut mask = [0_u64; MASK_WORDS];
    for cpu in cpus {
        bit_mask::insert(&mut mask, cpu.0 as usize);
    }

    // SAFETY: the kernel only reads the mask.
    check(unsafe {
        libc::syscall(
            libc::SYS_sched_setaffinity,
            tid.0,
            size_of_val(&mask),
            mask.as_ptr(),
        )
    })?;
    Ok(())
}
