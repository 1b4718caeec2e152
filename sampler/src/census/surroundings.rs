//! Reads a process's memory policies, its cpuset and its service from `/proc`.

use crate::proc_stat::{ProcStat, StatField};
use crate::{ProcessMapping, procfs, sysfs};
use memprof_trace::policy::{NodePolicy, PolicyMode, Surroundings};
use memprof_trace::sample::MappingCensus;
use memprof_trace::{NodeId, Pid, Tid};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};

/// The kernel walks the pages of each mapping that it describes, and stops once it has this much.
const FIRST_LINE_BYTES: usize = 64;

const INIT: Pid = Pid(1);

/// The process has been forked, and has not called exec since.
const PF_FORKNOEXEC: u64 = 0x40;

/// Returns all but the policies, or `None` if the process has gone.
pub fn of_process(pid: Pid) -> Option<Surroundings> {
    let cgroups = sysfs::text(format!("/proc/{pid}/cgroup")).unwrap_or_default();
    Some(Surroundings {
        start_ticks: ProcStat::of(pid)?.get(StatField::StartTime)?,
        allowed_nodes: procfs::allowed_nodes(pid),
        service: service_in(&cgroups).filter(|_| was_started_by_init(pid) == Some(true)),
        thread_policies: Vec::new(),
    })
}

/// Returns every policy that a process's threads and mappings have.
pub fn policies_of(pid: Pid) -> Vec<NodePolicy> {
    let policies = MappingPolicies::read(pid, &procfs::mappings(pid));
    let of_threads = policies.of_threads.into_iter().map(|(_, policy)| policy);
    of_threads
        .chain(policies.of_mappings.into_values())
        .collect()
}

/// Only the system's own services count. A user's terminal is often inside one of the user's.
fn service_in(cgroups: &str) -> Option<String> {
    let (_, below) = cgroups.split_once(":/system.slice/")?;
    let mut parts = below.lines().next()?.split('/');
    parts
        .find(|part| part.ends_with(".service"))
        .map(String::from)
}

/// Tells whether a process is a unit's own program, or a fork of that. The settings of a unit such
/// as cron's would affect all its other jobs too.
fn was_started_by_init(pid: Pid) -> Option<bool> {
    let stat = ProcStat::of(pid)?;
    let parent = Pid(stat.get(StatField::Parent)?);
    if parent == INIT {
        return Some(true);
    }
    let is_a_fork = stat.get::<u64>(StatField::Flags)? & PF_FORKNOEXEC != 0;
    if is_a_fork || procfs::thread_name(parent, Tid(parent.0))? == "memprof" {
        return was_started_by_init(parent);
    }
    Some(false)
}

/// The policies of one process.
pub struct MappingPolicies {
    /// These are the ones that mappings have of their own, by each mapping's start.
    of_mappings: FxHashMap<u64, NodePolicy>,
    /// These are the ones that threads have.
    pub of_threads: Vec<(Tid, NodePolicy)>,
}

impl MappingPolicies {
    /// Reads them from `numa_maps`, which shows the thread's policy for a mapping that has none.
    pub fn read(pid: Pid, mappings: &[ProcessMapping]) -> MappingPolicies {
        let numa_maps = sysfs::text(format!("/proc/{pid}/numa_maps")).unwrap_or_default();
        // Nobody gives a policy to the last mapping, which is the main stack or the kernel's own.
        let of_main_thread = numa_maps.lines().next_back().and_then(parse_policy);
        let of_main_thread = of_main_thread.map(|(_, policy)| policy);

        let mut of_mappings: FxHashMap<u64, NodePolicy> =
            numa_maps.lines().filter_map(parse_policy).collect();
        of_mappings.retain(|_, policy| Some(&*policy) != of_main_thread.as_ref());

        // The first mapping is usually the executable's headers. A heap would be slow to describe.
        let first_is_telling = mappings.first().is_some_and(|first| {
            !first.is_writable && first.inode != 0 && !of_mappings.contains_key(&first.range.start)
        });
        let mut of_threads = Vec::new();
        for tid in procfs::threads(pid) {
            let policy = if first_is_telling {
                policy_of_thread(pid, tid)
            } else {
                of_main_thread.clone()
            };
            of_threads.extend(policy.map(|policy| (tid, policy)));
        }
        MappingPolicies {
            of_mappings,
            of_threads,
        }
    }

    /// Gives each mapping its own policy, if it has one.
    pub fn add_to(&self, mappings: &mut [MappingCensus]) {
        for mapping in mappings {
            mapping.policy = self.of_mappings.get(&mapping.range.start).cloned();
        }
    }
}

fn policy_of_thread(pid: Pid, tid: Tid) -> Option<NodePolicy> {
    let file = File::open(format!("/proc/{pid}/task/{tid}/numa_maps")).ok()?;
    let mut lines = BufReader::with_capacity(FIRST_LINE_BYTES, file).lines();
    let (_, policy) = parse_policy(&lines.next()?.ok()?)?;
    Some(policy)
}

/// Reads the start and the policy from a line such as `7f00 bind=static:0-1 anon=3 N0=3`.
fn parse_policy(line: &str) -> Option<(u64, NodePolicy)> {
    let (start, rest) = line.split_once(' ')?;
    let mode = if rest.starts_with("bind") {
        PolicyMode::Bind
    } else if rest.starts_with("prefer") {
        PolicyMode::Prefer
    } else if rest.starts_with("interleave") || rest.starts_with("weighted interleave") {
        PolicyMode::Interleave
    } else {
        return None;
    };

    let (_, after_mode) = rest.split_once(':')?;
    let ids = sysfs::parse_list(after_mode.split(' ').next()?);
    let nodes = ids.into_iter().map(|id| NodeId(id as u16)).collect();
    Some((
        u64::from_str_radix(start, 16).ok()?,
        NodePolicy { mode, nodes },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_policy_is_read() {
        let cases = [
            ("bind:1 anon=3 N1=3", PolicyMode::Bind, &[1][..]),
            ("bind=static|balancing:0,2", PolicyMode::Bind, &[0, 2]),
            ("prefer (many):0-1 file=/a:b", PolicyMode::Prefer, &[0, 1]),
            (
                "weighted interleave:0-2",
                PolicyMode::Interleave,
                &[0, 1, 2],
            ),
        ];
        for (text, mode, ids) in cases {
            let nodes = ids.iter().copied().map(NodeId).collect();
            let expected = (0x7f00, NodePolicy { mode, nodes });
            assert_eq!(parse_policy(&format!("7f00 {text}")), Some(expected));
        }
        assert_eq!(parse_policy("7f00 default file=/bind:1"), None);
        assert_eq!(parse_policy("7f00 local anon=1"), None);
    }

    #[test]
    fn only_a_system_service_is_named() {
        let nested = "0::/system.slice/system-postgresql.slice/postgresql@15-main.service";
        assert_eq!(service_in(nested).unwrap(), "postgresql@15-main.service");
        assert_eq!(
            service_in("0::/user.slice/user@1000.service/app.slice/a.service"),
            None
        );
        assert_eq!(service_in("0::/system.slice/docker-12ab.scope"), None);
    }
}
