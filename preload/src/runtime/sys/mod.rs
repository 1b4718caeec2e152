//! System calls that are made directly, so that they neither set `errno` nor come back through our
//! own hooks.

mod errors;
mod file_facts;
mod files;
mod memory;
mod numa;
mod signals;
mod tasks;

pub use errors::{Errno, call, errno, fail_as_libc, keeping_errno, set_errno};
pub use file_facts::{
    FileIdentity, identity_of_descriptor, identity_of_path, is_file_in_memory, tells_cached_pages,
};
pub use files::{
    MappedFile, RawFile, current_folder, detach_descriptors, is_executable, make_private_folder,
    read_file, read_link, remove_file, remove_folder, truncate, write_to_stderr,
};
pub use memory::{
    advise, are_huge_pages_disabled, find_resident, is_readable, machine_memory_bytes, map_private,
    map_wiped_on_fork, populate, protect, shared_segment_bytes, unmap, write_from_kernel,
};
pub use numa::{
    CpuMask, ExistingPages, NodeMask, allowed_cpus, current_node, find_nodes, memory_policy_at,
    move_pages, node_of_page, set_allowed_cpus, set_memory_policy,
};
pub use signals::{
    ALL_SIGNALS, alternate_stack, replace_signal_mask, set_alternate_stack, set_signal_action,
    signal_handler,
};
pub use tasks::{
    adopts_orphans, cpu_usage, pid, sleep, soft_limit, thread_name, tid, tid_of, wait_for_change,
    wake_waiters,
};
