//! Decides how large the *rings* are: the buffers, one for each CPU, into which the kernel writes
//! perf records.
//!
//! They count as locked memory. The kernel charges them first to an *allowance* that all of a
//! user's processes share, and the rest to the process's own limit. So a recording must leave some
//! of the allowance to the others.

use crate::{sys, sysfs};

/// The rings of one recording take at most this much. It is 256 MiB and their control pages.
const RECORDING_BYTES: u64 = 260 << 20;
/// Those of all the ranks on a host take at most this much.
const HOST_BYTES: u64 = 896 << 20;
/// A recording that finds half of the allowance taken asks for one part in this many.
const LATECOMERS: u64 = 14;
/// The last size that is tried has room for a few samples with short stacks.
const LAST_RESORT_BYTES: u64 = 16 << 10;
const SMALLEST_PAGES: u64 = 2;
const USUAL_ALLOWANCE_KIB: u64 = 516;
const CAP_IPC_LOCK: u32 = 14;

/// How large each ring should be, if the limits allow it.
#[derive(Clone, Copy, PartialEq)]
pub enum RingSize {
    /// It is enough for one thread's samples, which then have no stacks.
    Small,
    /// It is enough for samples of accesses, and for page faults without their stacks.
    Ordinary,
    /// It is enough for every fault's stack, of which a thread can write two gigabytes a second.
    Large,
}

impl RingSize {
    fn bytes(self) -> u64 {
        match self {
            RingSize::Small => 32 << 10,
            RingSize::Ordinary => 4 << 20,
            RingSize::Large => 64 << 20,
        }
    }
}

/// What limits the rings of one recording.
#[derive(Debug)]
pub struct RingLimits {
    ranks_on_host: u64,
    page_bytes: u64,
    allowance_bytes: u64,
    own_bytes: u64,
}

impl RingLimits {
    /// Reads the limits of this process, which is one of so many ranks on a host of so many CPUs.
    pub fn read(ranks_on_host: usize, online_cpus: usize) -> RingLimits {
        let allowance_kib = sysfs::number("/proc/sys/kernel/perf_event_mlock_kb");
        RingLimits {
            ranks_on_host: ranks_on_host as u64,
            page_bytes: sys::page_size().bytes(),
            allowance_bytes: allowance_kib.unwrap_or(USUAL_ALLOWANCE_KIB)
                * 1024
                * online_cpus as u64,
            own_bytes: if is_exempt() {
                u64::MAX
            } else {
                sys::process::locked_memory_limit()
            },
        }
    }

    /// Returns the sizes to try for each of `rings` rings, from the largest.
    pub fn sizes(&self, wanted: RingSize, rings: usize) -> Vec<usize> {
        let fair_bytes = RECORDING_BYTES.min(HOST_BYTES / self.ranks_on_host);
        let with_part_of_allowance = |parts: u64| {
            // Two rings of 256 KiB are to count as half of an allowance of 1,032 KiB.
            let control_bytes = rings as u64 * self.page_bytes / 2;
            let allowed = self.allowance_bytes / parts / self.ranks_on_host + control_bytes;
            let in_all = fair_bytes.min(self.own_bytes.saturating_add(allowed));
            self.largest_within(in_all / rings.max(1) as u64)
        };

        let first = with_part_of_allowance(2).min(wanted.bytes());
        let later = [
            with_part_of_allowance(LATECOMERS),
            self.largest_within(self.own_bytes / rings.max(1) as u64),
            self.largest_within(LAST_RESORT_BYTES + self.page_bytes),
        ];
        let mut sizes = vec![first as usize];
        sizes.extend(later.map(|bytes| bytes.min(first) as usize));
        sizes.sort_unstable_by(|left, right| right.cmp(left));
        sizes.dedup();
        sizes
    }

    /// A ring is one page of control fields, and a power of two of data.
    fn largest_within(&self, bytes: u64) -> u64 {
        let pages = (bytes / self.page_bytes).saturating_sub(1);
        self.page_bytes << pages.max(SMALLEST_PAGES).ilog2()
    }
}

fn is_exempt() -> bool {
    let status = sysfs::text("/proc/self/status").unwrap_or_default();
    let digits: String = sysfs::number_after(&status, "\nCapEff:").unwrap_or_default();
    let capabilities = u64::from_str_radix(&digits, 16).unwrap_or(0);
    // A capability counts only outside user namespaces, where every id is mapped.
    let user_ids = sysfs::text("/proc/self/uid_map");
    let is_honoured = user_ids.is_none_or(|ids| ids.ends_with(&u32::MAX.to_string()));

    (capabilities & 1 << CAP_IPC_LOCK != 0 && is_honoured)
        || sysfs::number("/proc/sys/kernel/perf_event_paranoid") == Some(-1)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: u64 = 4096;

    fn limits(ranks_on_host: u64, cpus: u64, own_bytes: u64) -> RingLimits {
        RingLimits {
            ranks_on_host,
            page_bytes: PAGE,
            allowance_bytes: USUAL_ALLOWANCE_KIB * 1024 * cpus,
            own_bytes,
        }
    }

    #[test]
    fn the_ranks_of_a_host_lock_under_a_gibibyte_whether_bound_or_not() {
        for (ranks, cpus, rings) in [
            (128, 512, 4),
            (128, 512, 512),
            (112, 224, 224),
            (2, 512, 512),
        ] {
            let bytes = limits(ranks, cpus, u64::MAX).sizes(RingSize::Large, rings)[0] as u64;
            assert!(ranks * rings as u64 * (bytes + PAGE) < 1 << 30);
        }
    }

    #[test]
    fn with_the_allowance_gone_the_own_limit_is_still_used() {
        let sizes = limits(4, 2, 8 << 20).sizes(RingSize::Ordinary, 2);
        assert_eq!(sizes[..2], [4 << 20, 2 << 20]);
    }

    #[test]
    fn eight_recordings_with_no_limit_of_their_own_fit_in_the_allowance() {
        for cpus in [2, 16, 224] {
            let limits = limits(1, cpus, 0);
            let sizes = limits.sizes(RingSize::Ordinary, cpus as usize);
            assert_eq!(sizes[..3], [256 << 10, 32 << 10, 16 << 10]);

            let locked = |bytes: usize| cpus * (bytes as u64 + PAGE);
            assert!(locked(sizes[0]) + 7 * locked(sizes[1]) <= limits.allowance_bytes);
        }
    }
}
