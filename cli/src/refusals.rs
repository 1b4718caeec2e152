//! Explains why the kernel has refused to place memory. A cause is named only if it is really
//! there.

use crate::machine::Cpuset;
use memprof_sampler::procfs;
use memprof_trace::NodeId;
use std::io::{self, ErrorKind};

/// Words a refusal of a policy for some nodes, in this process or in one that it has started.
pub fn of_policy(error: &io::Error, nodes: &[NodeId]) -> String {
    if error.kind() == ErrorKind::PermissionDenied && procfs::has_seccomp_filter() {
        return format!(
            "{error}; a seccomp filter is in force, so in Docker, pass --cap-add SYS_NICE"
        );
    }
    match Cpuset::of_this_process().why_not(nodes) {
        Some(reason) => format!("{error}; {reason}"),
        None => error.to_string(),
    }
}

/// Words a refusal to find or to move another process's pages.
pub fn of_moving(error: &io::Error) -> String {
    let can_ask_of_itself = memprof_sampler::sys::memory::page_nodes(0, &[]).is_ok();
    match error.kind() {
        ErrorKind::PermissionDenied if can_ask_of_itself => {
            format!("{error}; run this as the process's own user, or as root")
        }
        ErrorKind::PermissionDenied if procfs::has_seccomp_filter() => {
            format!(
                "{error}; a seccomp filter forbids move_pages, so run this outside the container"
            )
        }
        _ => error.to_string(),
    }
}
