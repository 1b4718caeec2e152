//! Decides what to do when the kernel refuses an event: try a lesser form of it, or say what would
//! help.

use super::spec::{EventSpec, Role, SampleRate};
use crate::decode::field::{DATA_PAGE_SIZE, WEIGHT, WEIGHT_STRUCT};
use crate::sysfs;
use libc::{
    EACCES, EBUSY, EINVAL, EMFILE, ENFILE, ENODATA, ENODEV, ENOENT, ENOSPC, ENOSYS, EOPNOTSUPP,
    EPERM, ESRCH,
};
use std::io;
use std::path::Path;

/// The config of `mem-loads-aux`, the event that must lead the group of sampled loads on newer
/// Intel CPUs. A kernel may demand that leader, with `ENODATA`, without naming it in sysfs.
const AUX_CONFIG: u64 = 0x8203;

// These are the highest values of `kernel.perf_event_paranoid` that allow each kind of event.
const PARANOID_FOR_TRACEPOINTS: i32 = -1;
const PARANOID_FOR_WHOLE_CPUS: i32 = 0;
const PARANOID_FOR_KERNEL_MODE: i32 = 1;
const PARANOID_FOR_USER_MODE: i32 = 2;

/// The settings that decide which events may be opened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Permissions {
    /// The value of `kernel.perf_event_paranoid`. The higher it is, the less is allowed.
    pub paranoid: Option<i32>,
    /// The most samples that an event may take in a second.
    pub max_sample_rate: Option<u64>,
    /// Whether this process's system calls are filtered, as they are in most containers.
    pub has_seccomp_filter: bool,
}

impl Permissions {
    /// Reads the settings from a tree that holds `proc/`.
    pub fn read(root: &Path) -> Permissions {
        let settings = root.join("proc/sys/kernel");
        let status = sysfs::text(root.join("proc/self/status"));
        Permissions {
            paranoid: sysfs::number(settings.join("perf_event_paranoid")),
            max_sample_rate: sysfs::number(settings.join("perf_event_max_sample_rate")),
            has_seccomp_filter: status.is_some_and(|status| status.contains("Seccomp:\t2")),
        }
    }
}

/// Returns the number of a system call's error, or 0 for an error of another kind.
pub fn errno_of(error: &io::Error) -> i32 {
    error.raw_os_error().unwrap_or(0)
}

/// Returns the next form to try of an event that was refused with `errno`.
///
/// Each form gives something up, so the series ends.
pub fn retry(spec: &EventSpec, errno: i32, permissions: Permissions) -> Option<EventSpec> {
    // The kernel lowers its limit by itself when handlers are slow.
    if errno == EINVAL
        && let SampleRate::PerSecond(rate) = spec.rate
        && let Some(limit) = permissions.max_sample_rate
        && rate > limit
    {
        return Some(EventSpec {
            rate: SampleRate::PerSecond(limit),
            ..spec.clone()
        });
    }

    let mut next = spec.clone();
    match errno {
        ENODATA if spec.role == Role::Load && spec.leader_config.is_none() => {
            next.leader_config = Some(AUX_CONFIG);
        }
        EACCES | EPERM if spec.role.is_fault() && !spec.user_only => next.user_only = true,
        // This field came in Linux 5.11.
        EINVAL if spec.layout.has(DATA_PAGE_SIZE) => next.layout.fields &= !DATA_PAGE_SIZE,
        // This field came in Linux 5.12.
        EINVAL if spec.layout.has(WEIGHT_STRUCT) => {
            next.layout.fields &= !WEIGHT_STRUCT;
            next.layout.fields |= WEIGHT;
        }
        EINVAL | EOPNOTSUPP if spec.precise > 1 => next.precise -= 1,
        // IBS can follow a task only from Linux 6.2.
        EINVAL if spec.role == Role::Ibs && !spec.system_wide => next.system_wide = true,
        _ => return None,
    }
    Some(next)
}

/// Returns a message with the cause of a refusal, and the command that would remove it.
pub fn explain(spec: &EventSpec, errno: i32, permissions: Permissions) -> String {
    let cause = match errno {
        EACCES | EPERM => explain_denial(spec, errno, permissions),
        _ => match known_cause(errno) {
            Some(cause) => cause.into(),
            None => format!(
                "{}; please report this with the output of `memprof doctor`",
                io::Error::from_raw_os_error(errno)
            ),
        },
    };
    format!("{} did not open: {cause}", spec.name)
}

fn explain_denial(spec: &EventSpec, errno: i32, permissions: Permissions) -> String {
    if errno == EPERM && permissions.has_seccomp_filter {
        return "a seccomp filter forbids perf_event_open, as Docker's does; \
                start the container with `--cap-add PERFMON`"
            .into();
    }

    let needed = highest_paranoid_for(spec);
    match permissions.paranoid {
        Some(level) if level > needed => format!(
            "kernel.perf_event_paranoid is {level}; \
             run `sudo sysctl kernel.perf_event_paranoid={needed}`"
        ),
        _ => "a security policy forbids perf_event_open, or the process is another user's; \
              run as root"
            .into(),
    }
}

fn highest_paranoid_for(spec: &EventSpec) -> i32 {
    if matches!(spec.role, Role::Tracepoint(_)) {
        PARANOID_FOR_TRACEPOINTS
    } else if spec.system_wide {
        PARANOID_FOR_WHOLE_CPUS
    } else if spec.user_only {
        PARANOID_FOR_USER_MODE
    } else {
        PARANOID_FOR_KERNEL_MODE
    }
}

fn known_cause(errno: i32) -> Option<&'static str> {
    let cause = match errno {
        ENOSYS => "this kernel or sandbox has no perf events; use a kernel with CONFIG_PERF_EVENTS",
        ENOENT | ENODEV => "the kernel does not have this event on this CPU; use another source",
        EOPNOTSUPP => {
            "the PMU cannot sample precisely, as in most virtual machines; use bare metal"
        }
        ENODATA => {
            "the kernel did not accept mem-loads-aux as the group's leader; use the timer source"
        }
        EMFILE | ENFILE => {
            "each thread needs several descriptors for each CPU; raise the hard limit, `ulimit -Hn`"
        }
        ENOSPC => "the CPU's debug registers are in use; detach the debugger",
        EBUSY => "another program has the PMU to itself; stop that profiler",
        ESRCH => "the process has already ended",
        _ => return None,
    };
    Some(cause)
}
