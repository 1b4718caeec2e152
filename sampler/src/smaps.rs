//! Reads figures of each mapping from `/proc/PID/smaps`. The kernel walks every page for that, so it
//! is slow for a large process.

use crate::{sys, sysfs};
use memprof_trace::Pid;
use std::collections::BTreeMap;

/// The kernel keeps no marks for reserved huge pages, so all of them count as used.
const USED: [&str; 3] = ["Referenced:", "Shared_Hugetlb:", "Private_Hugetlb:"];

/// Returns the bytes of each mapping that the kernel has marked as used, by the mapping's start.
pub(crate) fn used_bytes(pid: Pid) -> BTreeMap<u64, u64> {
    sum_by_mapping(&read(pid), &USED)
}

/// Returns the page size of each mapping of reserved huge pages, by the mapping's start.
pub fn reserved_page_sizes(pid: Pid) -> BTreeMap<u64, u64> {
    let mut sizes = sum_by_mapping(&read(pid), &["KernelPageSize:"]);
    sizes.retain(|_, bytes| *bytes > sys::page_size().bytes());
    sizes
}

fn read(pid: Pid) -> String {
    sysfs::text(format!("/proc/{pid}/smaps")).unwrap_or_default()
}

/// Returns the start of each mapping, with the sum of its sizes that have these labels.
fn sum_by_mapping(smaps: &str, labels: &[&str]) -> BTreeMap<u64, u64> {
    let mut sums = BTreeMap::new();
    let mut mapping_start = 0;
    for line in smaps.lines() {
        if let Some((start, _)) = line.split_once('-')
            && let Ok(start) = u64::from_str_radix(start, 16)
        {
            mapping_start = start;
            continue;
        }
        for label in labels {
            if let Some(kib) = sysfs::number_after::<u64>(line, label) {
                *sums.entry(mapping_start).or_default() += kib * 1024;
            }
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mapping_gets_its_referenced_bytes_and_its_reserved_huge_pages() {
        let smaps = "1000-3000 rw-p 00000000 00:00 0  /a-b Referenced: 99 kB\n\
            Rss: 8 kB\nReferenced: 4 kB\nPrivate_Hugetlb: 0 kB\n\
            200000-400000 rw-p 00000000 00:10 7 /anon_hugepage (deleted)\n\
            Referenced: 0 kB\nPrivate_Hugetlb: 2048 kB";
        assert_eq!(
            sum_by_mapping(smaps, &USED),
            BTreeMap::from([(0x1000, 4096), (0x20_0000, 2 << 20)])
        );
    }
}
