//! What to do when the kernel refuses an event: try a lesser form of it, or say what would help.

use super::{EventSpec, Rate, Role};
use crate::decode::field::{DATA_PAGE_SIZE, WEIGHT, WEIGHT_STRUCT};
use crate::sysfs;
use std::path::Path;

/// `mem-loads-aux`, for a kernel that demands it without naming it.
const AUX_CONFIG: u64 = 0x8203;

/// The settings that decide what may be opened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Permissions {
    pub paranoid: Option<i32>,
    pub max_sample_rate: Option<u64>,
    pub has_seccomp_filter: bool,
}

impl Permissions {
    pub fn read(root: &Path) -> Permissions {
        Permissions {
            paranoid: sysfs::number(root.join("proc/sys/kernel/perf_event_paranoid")),
            max_sample_rate: sysfs::number(root.join("proc/sys/kernel/perf_event_max_sample_rate")),
            has_seccomp_filter: sysfs::text(root.join("proc/self/status"))
                .is_some_and(|status| status.contains("Seccomp:\t2")),
        }
    }
}

/// The next form to try. Each gives something up, so the series ends.
pub fn retry(spec: &EventSpec, errno: i32, permissions: Permissions) -> Option<EventSpec> {
    let mut next = spec.clone();
    match (errno, spec.rate, permissions.max_sample_rate) {
        (libc::ENODATA, ..) if spec.role == Role::Load && spec.leader_config.is_none() => {
            next.leader_config = Some(AUX_CONFIG)
        }
        // The kernel lowers its limit by itself when handlers are slow.
        (libc::EINVAL, Rate::PerSecond(rate), Some(limit)) if rate > limit => {
            next.rate = Rate::PerSecond(limit)
        }
        (libc::EACCES | libc::EPERM, ..) if spec.role.is_fault() && !spec.user_only => {
            next.user_only = true
        }
        // Before Linux 5.11.
        (libc::EINVAL, ..) if spec.layout.fields & DATA_PAGE_SIZE != 0 => {
            next.layout.fields ^= DATA_PAGE_SIZE
        }
        // Before Linux 5.12.
        (libc::EINVAL, ..) if spec.layout.fields & WEIGHT_STRUCT != 0 => {
            next.layout.fields ^= WEIGHT_STRUCT | WEIGHT
        }
        (libc::EINVAL | libc::EOPNOTSUPP, ..) if spec.precise > 1 => next.precise -= 1,
        // Before Linux 6.2.
        (libc::EINVAL, ..) if spec.role == Role::Ibs && !spec.system_wide => {
            next.system_wide = true
        }
        _ => return None,
    }
    Some(next)
}

/// The cause, and the command that would remove it.
pub fn explain(spec: &EventSpec, errno: i32, permissions: Permissions) -> String {
    let needed = match spec.role {
        Role::Tracepoint(_) => -1,
        _ if spec.system_wide => 0,
        _ => 1 + i32::from(spec.user_only),
    };
    let cause = match (errno, permissions.paranoid) {
        (libc::EPERM, _) if permissions.has_seccomp_filter => {
            "a seccomp filter forbids perf_event_open, as Docker's does; start the container with `--cap-add PERFMON`"
                .into()
        }
        (libc::EACCES | libc::EPERM, Some(level)) if level > needed => {
            format!("kernel.perf_event_paranoid is {level}; run `sudo sysctl kernel.perf_event_paranoid={needed}`")
        }
        (libc::EACCES | libc::EPERM, _) => {
            "a security policy forbids perf_event_open, or the process is another user's; run as root".into()
        }
        (libc::ENOSYS, _) => "this kernel or sandbox has no perf events; use a kernel with CONFIG_PERF_EVENTS".into(),
        (libc::ENOENT | libc::ENODEV, _) => {
            "the kernel does not have this event on this CPU; use another source".into()
        }
        (libc::EOPNOTSUPP, _) => "the PMU cannot sample precisely, as in most virtual machines; use bare metal".into(),
        (libc::ENODATA, _) => {
            "the kernel did not accept mem-loads-aux as the group's leader; use the timer source".into()
        }
        (libc::EMFILE | libc::ENFILE, _) => {
            "each thread needs several descriptors for each CPU; raise the hard limit, `ulimit -Hn`".into()
        }
        (libc::ENOSPC, _) => "the CPU's debug registers are in use; detach the debugger".into(),
        (libc::EBUSY, _) => "another program has the PMU to itself; stop that profiler".into(),
        (libc::ESRCH, _) => "the process has already ended".into(),
        _ => format!(
            "{}; please report this with the output of `memprof doctor`",
            std::io::Error::from_raw_os_error(errno)
        ),
    };
    format!("{} did not open: {cause}", spec.name)
}
