//! What `/proc` says of a process and of the kernel's settings.

use crate::sysfs;
use memprof_trace::{NodeId, Pid, Tid};
use std::fs::File;
use std::ops::Range;
use std::path::Path;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mapping {
    pub range: Range<u64>,
    pub file_offset: u64,
    pub inode: u64,
    pub is_code: bool,
    /// It can be neither read, written nor run.
    pub is_guard: bool,
    pub name: String,
}

pub fn mappings(pid: Pid) -> Vec<Mapping> {
    sysfs::text(format!("/proc/{pid}/maps"))
        .unwrap_or_default()
        .lines()
        .filter_map(parse_mapping)
        .collect()
}

fn parse_mapping(line: &str) -> Option<Mapping> {
    let mut fields = line.splitn(6, ' ');
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = fields.next()?.split_once('-')?;
    let (protection, file_offset) = (fields.next()?, hex(fields.next()?)?);
    let inode = fields.nth(1)?.parse().ok()?;
    Some(Mapping {
        range: hex(start)?..hex(end)?,
        file_offset,
        inode,
        is_code: protection.contains('x'),
        is_guard: protection.starts_with("---"),
        name: fields.next().unwrap_or("").trim().into(),
    })
}

/// The mappings whose resident pages all lie on one node.
pub fn single_node_mappings(pid: Pid) -> Vec<(Range<u64>, NodeId)> {
    let text = sysfs::text(format!("/proc/{pid}/numa_maps")).unwrap_or_default();
    let mappings = mappings(pid);
    let range = |start| {
        Some(
            mappings[mappings
                .binary_search_by_key(&start, |mapping| mapping.range.start)
                .ok()?]
            .range
            .clone(),
        )
    };
    text.lines()
        .filter_map(parse_single_node)
        .filter_map(|(start, node)| Some((range(start)?, node)))
        .collect()
}

fn parse_single_node(line: &str) -> Option<(u64, NodeId)> {
    let start = u64::from_str_radix(line.split(' ').next()?, 16).ok()?;
    let mut nodes = line
        .split(' ')
        .filter_map(|field| field.strip_prefix('N')?.split_once('=')?.0.parse().ok());
    nodes
        .next()
        .filter(|_| nodes.next().is_none())
        .map(|node| (start, NodeId(node)))
}

pub fn threads(pid: Pid) -> Vec<Tid> {
    sysfs::numbered(format!("/proc/{pid}/task"), "")
        .into_iter()
        .map(Tid)
        .collect()
}

pub fn process_of(tid: Tid) -> Option<Pid> {
    sysfs::text(format!("/proc/{tid}/status"))?
        .split_once("\nTgid:")?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()
        .map(Pid)
}

pub fn thread_name(pid: Pid, tid: Tid) -> Option<String> {
    sysfs::text(format!("/proc/{pid}/task/{tid}/comm"))
}

/// The folder itself, or a name as in `/proc/PID/cgroup`. Version 1 has a hierarchy for perf events alone.
pub fn open_cgroup(path: &Path) -> Option<File> {
    let below = |root: &str| Path::new(root).join(path.strip_prefix("/").unwrap_or(path));
    let roots = [
        "/sys/fs/cgroup/perf_event",
        "/sys/fs/cgroup",
        "/sys/fs/cgroup/unified",
    ];
    File::open(
        [path.to_owned()]
            .into_iter()
            .chain(roots.map(below))
            .find(|folder| folder.join("cgroup.procs").exists())?,
    )
    .ok()
}

/// The minor and major faults of a process, with those of the children that it has waited for.
pub fn faults(pid: Pid) -> Option<[u64; 2]> {
    let stat = sysfs::text(format!("/proc/{pid}/stat"))?;
    let field = |index: usize| {
        stat.rsplit(')')
            .next()?
            .split_whitespace()
            .nth(index)?
            .parse::<u64>()
            .ok()
    };
    Some([field(7)? + field(8)?, field(9)? + field(10)?])
}

pub fn command(pid: Pid) -> Option<Vec<String>> {
    sysfs::text(format!("/proc/{pid}/cmdline"))
        .filter(|text| !text.is_empty())
        .map(|text| text.split('\0').map(Into::into).collect())
}

/// A zombie has gone, unless it is only the main thread that has ended.
pub fn is_gone(pid: Pid) -> bool {
    let Some(stat) = sysfs::text(format!("/proc/{pid}/stat")) else {
        return !crate::sys::process::exists(pid);
    };
    let fields: Vec<&str> = stat
        .rsplit(')')
        .next()
        .unwrap_or("")
        .split_whitespace()
        .collect();
    matches!(
        (fields.first(), fields.get(17)),
        (Some(&("Z" | "X")), Some(&("0" | "1")))
    )
}

pub fn host_name() -> String {
    sysfs::text("/proc/sys/kernel/hostname").unwrap_or_default()
}

pub fn pid_namespace() -> u64 {
    let link = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    link.to_string_lossy()
        .trim_matches(|c: char| !c.is_ascii_digit())
        .parse()
        .unwrap_or(0)
}

pub fn numa_balancing_is_on() -> bool {
    sysfs::number::<u32>("/proc/sys/kernel/numa_balancing").is_some_and(|mode| mode != 0)
}

pub fn huge_pages_are_possible() -> bool {
    sysfs::text("/sys/kernel/mm/transparent_hugepage/enabled")
        .is_some_and(|modes| !modes.contains("[never]"))
}

/// A node's free memory, and the file cache that it could drop.
pub fn available_bytes(node: NodeId) -> Option<u64> {
    let text = sysfs::text(format!("/sys/devices/system/node/node{node}/meminfo"))
        .or_else(|| sysfs::text("/proc/meminfo"))?;
    let kilobytes = |name| {
        text.split_once(name)?
            .1
            .split_whitespace()
            .next()?
            .parse::<u64>()
            .ok()
    };
    Some((kilobytes("MemFree:")? + kilobytes("Inactive(file):")?) << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_keeps_the_spaces_in_its_path() {
        let mapping =
            parse_mapping("1000-3000 r-xp 00002000 fe:00 77        /opt/my app/lib.so").unwrap();
        let expected = Mapping {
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
