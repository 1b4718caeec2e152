//! Finds the things other than a first touch that decide where a page goes: the page cache, a
//! cpuset, a memory policy, or a node that is full.
//!
//! Each is blamed only where it was seen to be in force, and would have put the page where it is.
//! An access's `user` is the node of its thread, and its `home` is the node of its page.

use crate::traffic::{Access, NodeView};
use memprof_profile::{Profile, Run};
use memprof_trace::NodeId;
use memprof_trace::policy::{NodeFill, NodePolicy, PolicyMode};

/// A node is full if less than one part in this many of it is free. The kernel keeps some in
/// reserve.
const FREE_PARTS_OF_A_FULL_NODE: u64 = 8;

/// What kept a page from lying with its user.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Constraint {
    /// It is a file's, and no recorded fault brought it into memory.
    PageCache,
    /// The process's cpuset allows it memory only on these nodes.
    Cpuset(Vec<NodeId>),
    /// Its mapping has this policy.
    MappingPolicy(NodePolicy),
    /// The thread that touched it has this policy.
    ThreadPolicy(NodePolicy),
    /// It was touched from this node, which had no room.
    FullNode(NodeId),
}

/// Returns what placed the page of an access that is not local, if it was one of those.
pub fn find_constraint(view: &NodeView, access: &Access) -> Option<Constraint> {
    let profile = view.profile;
    // An imagined machine has no cpuset, no policy and no full node.
    if view.assumption.is_some() {
        return access
            .was_cached_before(profile)
            .then_some(Constraint::PageCache);
    }

    let user = access.user?;
    let home = access.home?;
    let touch = access.sample.first_touch;
    let toucher = touch.map_or(access.sample.thread, |touch| touch.thread);
    if let Some(surroundings) = &profile.process_of(toucher).surroundings
        && surroundings.allows(home)
        && !surroundings.allows(user)
    {
        return Some(Constraint::Cpuset(surroundings.allowed_nodes.clone()));
    }

    if access.was_cached_before(profile) {
        return Some(Constraint::PageCache);
    }

    let decides = |policy: &NodePolicy| {
        let leaves_no_choice =
            policy.mode == PolicyMode::Interleave || !policy.nodes.contains(&user);
        leaves_no_choice && policy.nodes.contains(&home)
    };
    match (
        policy_of_mapping(profile, access),
        &profile.thread(toucher).policy,
    ) {
        (Some(policy), _) if decides(policy) => {
            return Some(Constraint::MappingPolicy(policy.clone()));
        }
        (None, Some(policy)) if decides(policy) => {
            return Some(Constraint::ThreadPolicy(policy.clone()));
        }
        _ => {}
    }

    let run = profile.run_of(toucher);
    let wanted = run.setup.topology.node(touch?.node?)?.local_memory?;
    (wanted != home && fill_if_full(run, wanted).is_some()).then_some(Constraint::FullNode(wanted))
}

/// Returns how full a node was, if it had no room and passed requests on to others during the run.
pub fn fill_if_full(run: &Run, node: NodeId) -> Option<NodeFill> {
    let fill = run.node_fills.iter().find(|fill| fill.node == node)?;
    let memory_bytes = run.setup.topology.node(node)?.memory_bytes?;
    let is_full = fill.overflows > 0 && fill.free_bytes < memory_bytes / FREE_PARTS_OF_A_FULL_NODE;
    is_full.then_some(*fill)
}

fn policy_of_mapping<'a>(profile: &'a Profile, access: &Access) -> Option<&'a NodePolicy> {
    let resident = profile.objects[access.block.object].resident.as_ref()?;
    resident.policy.as_ref()
}
