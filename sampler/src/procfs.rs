//! Reads what `/proc` says of a process and of the kernel's settings.
//!
//! A process can end at any moment, so each question about one has an empty answer for that case.

use crate::mapping::ProcessMapping;
use crate::proc_stat::{ProcStat, StatField};
use crate::{sys, sysfs};
use memprof_trace::{NodeId, Pid, Tid};
use rangemap::RangeMap;
use std::fs::File;
use std::path::Path;

/// The places where cgroups are mounted. Version 1 has a hierarchy for perf events alone.
const CGROUP_ROOTS: [&str; 3] = [
    "/sys/fs/cgroup/perf_event",
    "/sys/fs/cgroup",
    "/sys/fs/cgroup/unified",
];

/// Returns a process's mappings, in the order of their addresses.
pub fn mappings(pid: Pid) -> Vec<ProcessMapping> {
    let text = sysfs::text(format!("/proc/{pid}/maps")).unwrap_or_default();
    text.lines().filter_map(parse_mapping).collect()
}

/// Reads a line such as `1000-3000 r-xp 00002000 fe:00 77  /usr/lib/libc.so.6`.
fn parse_mapping(line: &str) -> Option<ProcessMapping> {
    // The last of the six fields is a path, which may hold spaces.
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let protection = fields.next()?;
    let file_offset = fields.next()?;
    let (major, minor) = fields.next()?.split_once(':')?;
    let inode = fields.next()?;
    let name = fields.next().unwrap_or("");

    Some(ProcessMapping {
        range: parse_hex(start)?..parse_hex(end)?,
        file_offset: parse_hex(file_offset)?,
        device: libc::makedev(parse_hex(major)? as u32, parse_hex(minor)? as u32),
        inode: inode.parse().ok()?,
        is_writable: protection.contains('w'),
        is_shared: protection.ends_with('s'),
        is_code: protection.contains('x'),
        is_guard: protection.starts_with("---"),
        name: name.trim().into(),
    })
}

fn parse_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// Returns the addresses of each mapping whose resident pages all lie on one node, with that node.
pub(crate) fn single_node_mappings(pid: Pid) -> RangeMap<u64, NodeId> {
    let numa_maps = sysfs::text(format!("/proc/{pid}/numa_maps")).unwrap_or_default();
    // `numa_maps` gives only the start of each mapping.
    let mappings = mappings(pid);

    let mut nodes = RangeMap::new();
    for (start, node) in numa_maps.lines().filter_map(parse_single_node) {
        if let Ok(index) = mappings.binary_search_by_key(&start, |mapping| mapping.range.start) {
            nodes.insert(mappings[index].range.clone(), node);
        }
    }
    nodes
}

/// Returns the start and the node of a mapping, from a line such as `7f00 default anon=3 N2=3` that
/// counts pages on only one node.
fn parse_single_node(line: &str) -> Option<(u64, NodeId)> {
    let mut fields = line.split(' ');
    let start = parse_hex(fields.next()?)?;

    let mut nodes = fields.filter_map(parse_node_of_page_count);
    let node = nodes.next()?;
    if nodes.next().is_some() {
        return None;
    }
    Some((start, node))
}

/// Returns the node of a field such as `N2=3`.
fn parse_node_of_page_count(field: &str) -> Option<NodeId> {
    let (node, _pages) = field.strip_prefix('N')?.split_once('=')?;
    node.parse().ok().map(NodeId)
}

/// Returns a process's threads, in the order of their ids.
pub fn threads(pid: Pid) -> Vec<Tid> {
    let ids = sysfs::numbered(format!("/proc/{pid}/task"), "");
    ids.into_iter().map(Tid).collect()
}

/// Returns the process to which a thread belongs.
pub fn process_of(tid: Tid) -> Option<Pid> {
    let status = sysfs::text(format!("/proc/{tid}/status"))?;
    sysfs::number_after(&status, "\nTgid:").map(Pid)
}

/// Returns the nodes on which a process's cpuset lets it have memory, or none if that is not known.
pub fn allowed_nodes(pid: Pid) -> Vec<NodeId> {
    let status = sysfs::text(format!("/proc/{pid}/status")).unwrap_or_default();
    let list: String = sysfs::number_after(&status, "\nMems_allowed_list:").unwrap_or_default();
    let ids = sysfs::parse_list(&list).into_iter();
    ids.map(|id| NodeId(id as u16)).collect()
}

/// Returns whether a seccomp filter, such as a container's, limits this process's system calls.
pub fn has_seccomp_filter() -> bool {
    let status = sysfs::text("/proc/self/status").unwrap_or_default();
    sysfs::number_after(&status, "\nSeccomp:") == Some(libc::SECCOMP_MODE_FILTER)
}

/// Returns the first two numbers of the kernel's version.
pub fn kernel_version() -> Option<(u32, u32)> {
    let release = sysfs::text("/proc/sys/kernel/osrelease")?;
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// Returns the name of one of a process's threads.
pub fn thread_name(pid: Pid, tid: Tid) -> Option<String> {
    sysfs::text(format!("/proc/{pid}/task/{tid}/comm"))
}

/// Opens a cgroup's folder, given either that folder or a name as in `/proc/PID/cgroup`.
pub(crate) fn open_cgroup(path: &Path) -> Option<File> {
    let relative = path.strip_prefix("/").unwrap_or(path);
    let mut candidates = vec![path.to_owned()];
    for root in CGROUP_ROOTS {
        candidates.push(Path::new(root).join(relative));
    }

    let folder = candidates
        .iter()
        .find(|folder| folder.join("cgroup.procs").exists())?;
    File::open(folder)
        .inspect_err(|error| log::warn!("cannot open {}: {error}", folder.display()))
        .ok()
}

/// The page faults of a process, with those of the children that it has waited for.
#[derive(Clone, Copy, Default)]
pub(crate) struct ProcessFaults {
    /// The number of faults that needed no input from a device.
    pub minor: u64,
    /// The number of faults that waited for a device.
    pub major: u64,
}

/// Returns the faults that a process has taken so far.
pub(crate) fn faults(pid: Pid) -> Option<ProcessFaults> {
    let stat = ProcStat::of(pid)?;
    let count = |field| stat.get::<u64>(field);
    Some(ProcessFaults {
        minor: count(StatField::MinorFaults)? + count(StatField::ChildrenMinorFaults)?,
        major: count(StatField::MajorFaults)? + count(StatField::ChildrenMajorFaults)?,
    })
}

/// Returns a process's command line. A zombie or a thread of the kernel has none.
pub fn command(pid: Pid) -> Option<Vec<String>> {
    let text = sysfs::text(format!("/proc/{pid}/cmdline"))?;
    if text.is_empty() {
        return None;
    }
    Some(text.split('\0').map(String::from).collect())
}

/// Returns whether a process has ended. A zombie has, unless only its main thread has ended.
pub fn is_gone(pid: Pid) -> bool {
    let Some(stat) = ProcStat::of(pid) else {
        return !sys::process::exists(pid);
    };
    let is_zombie_or_dead = matches!(stat.get(StatField::State), Some('Z' | 'X'));
    let has_no_other_thread = matches!(stat.get::<u32>(StatField::Threads), Some(0 | 1));
    is_zombie_or_dead && has_no_other_thread
}

/// Returns whether a signal or a debugger has stopped a process.
pub fn is_stopped(pid: Pid) -> bool {
    let state = ProcStat::of(pid).and_then(|stat| stat.get(StatField::State));
    matches!(state, Some('T' | 't'))
}

/// Returns this machine's name, which is empty if the kernel does not say.
pub fn host_name() -> String {
    sysfs::text("/proc/sys/kernel/hostname").unwrap_or_default()
}

/// Returns whether the kernel's automatic NUMA balancing is switched on, in any of its modes.
pub fn numa_balancing_is_on() -> bool {
    sysfs::number::<u32>("/proc/sys/kernel/numa_balancing").is_some_and(|mode| mode != 0)
}

/// Returns whether the kernel may give a process transparent huge pages.
pub fn huge_pages_are_possible() -> bool {
    sysfs::text("/sys/kernel/mm/transparent_hugepage/enabled")
        .is_some_and(|modes| !modes.contains("[never]"))
}

/// Returns the sum of a node's free memory and the file cache that it could drop.
pub fn available_bytes(node: NodeId) -> Option<u64> {
    // A kernel without NUMA support has only the file for the whole machine.
    let text = sysfs::text(format!("/sys/devices/system/node/node{node}/meminfo"))
        .or_else(|| sysfs::text("/proc/meminfo"))?;
    let free_kib: u64 = sysfs::number_after(&text, "MemFree:")?;
    let cache_kib: u64 = sysfs::number_after(&text, "Inactive(file):")?;
    Some((free_kib + cache_kib) * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_keeps_the_spaces_in_its_path() {
        let mapping =
            parse_mapping("1000-3000 r-xp 00002000 fe:00 77        /opt/my app/lib.so").unwrap();
        let expected = ProcessMapping {
            device: libc::makedev(0xfe, 0),
            is_writable: false,
            is_shared: false,
            range: 0x1000..0x3000,
            file_offset: 0x2000,
            inode: 77,
            is_code: true,
            is_guard: false,
            name: "/opt/my app/lib.so".into(),
        };
        assert_eq!(mapping, expected);
    }

    #[test]
    fn only_a_mapping_on_one_node_gets_that_node() {
        assert_eq!(
            parse_single_node("7f00 prefer (many):1-2 anon=3 N2=3 kernelpagesize_kB=4"),
            Some((0x7f00, NodeId(2)))
        );
        assert_eq!(parse_single_node("7f00 default anon=3 N0=1 N1=2"), None);
        assert_eq!(parse_single_node("7f00 default"), None);
    }
}
