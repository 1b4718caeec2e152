//! Chooses a node, its *seat*, for each working thread that is free to move between nodes.
//!
//! No placement holds while its threads wander, so candidates are scored as if they were pinned.
//! Threads that follow one another fill one *post*, and share a seat.

use super::teams::Links;
use crate::counting::{Frequencies, share};
use crate::traffic::{NodeView, Post};
use memprof_trace::{CpuId, NodeId, ThreadId};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Seats in order of creation are given up if they would make this much more of the traffic remote.
const TOLERATED_LOSS: f64 = 0.05;

/// The node of each thread that has been given one.
#[derive(Clone, Debug, Default)]
pub struct Seats {
    by_thread: Vec<Option<NodeId>>,
}

impl Seats {
    /// Seats the free workers, and each free main thread. Pinned threads stay where they are.
    pub fn choose(view: &NodeView) -> Seats {
        let mut by_habit = Seats::default();
        let mut in_order = Seats::default();
        for posts in view.crew.posts.values() {
            let (free, pinned): (Vec<&Post>, Vec<&Post>) =
                posts.iter().partition(|post| view.is_free(post.threads[0]));
            let mut nodes = match view.assumption {
                Some(_) => free
                    .iter()
                    .filter_map(|post| view.usual_node(post.threads[0]))
                    .collect(),
                None => usual_nodes_with_room(view, &free, &pinned),
            };
            by_habit.seat_posts(&free, &nodes);
            // Neighbours in order of creation tend to work on neighbouring parts, so this order
            // cuts an array into the fewest.
            nodes.sort_unstable();
            in_order.seat_posts(&free, &nodes);
        }

        let links = Links::new(view);
        let loss = in_order.remote_share(view) - by_habit.remote_share(view);
        let is_habit_better = loss > TOLERATED_LOSS || links.clearly_prefer(&by_habit, &in_order);
        let mut seats = if is_habit_better { by_habit } else { in_order };
        links.seat_teams_together(view, &mut seats);
        seats.seat_main_threads(view);
        seats
    }

    /// Returns these seats with every working thread, pinned or not, moved to one node.
    pub fn gathered_on(&self, view: &NodeView, node: NodeId) -> Seats {
        let mut gathered = self.clone();
        for seat in gathered.by_thread.iter_mut().flatten() {
            *seat = node;
        }
        for post in view.crew.posts.values().flatten() {
            gathered.seat_post(post, node);
        }
        gathered
    }

    /// Returns a thread's seat, if it has one.
    pub fn of(&self, thread: ThreadId) -> Option<NodeId> {
        *self.by_thread.get(thread.index())?
    }

    /// Returns each thread that has a seat, with that seat.
    pub fn iter(&self) -> impl Iterator<Item = (ThreadId, NodeId)> {
        let seats = self.by_thread.iter().enumerate();
        seats.filter_map(|(index, &seat)| Some((ThreadId::at(index), seat?)))
    }

    /// Gives all the threads of a post one seat.
    pub fn seat_post(&mut self, post: &Post, node: NodeId) {
        for &thread in &post.threads {
            self.seat(thread, node);
        }
    }

    /// Gives a thread a seat.
    pub fn seat(&mut self, thread: ThreadId, node: NodeId) {
        let length = self.by_thread.len().max(thread.index() + 1);
        self.by_thread.resize(length, None);
        self.by_thread[thread.index()] = Some(node);
    }

    fn seat_posts(&mut self, posts: &[&Post], nodes: &[NodeId]) {
        for (post, &node) in posts.iter().zip(nodes) {
            self.seat_post(post, node);
        }
    }

    /// A main thread that does little needs no CPU of its own, but it places many pages.
    fn seat_main_threads(&mut self, view: &NodeView) {
        for thread in view.profile.thread_ids() {
            if view.profile.is_main_thread(thread)
                && view.is_free(thread)
                && self.of(thread).is_none()
                && let Some(node) = view.usual_node(thread)
            {
                self.seat(thread, node);
            }
        }
    }

    /// Returns the share of the accesses that would be remote with these seats, if the pages only
    /// followed the threads that touch them first.
    fn remote_share(&self, view: &NodeView) -> f64 {
        let mut remote_weight = 0;
        for access in view.accesses.iter().filter(|access| !access.is_cached) {
            let user = self.of(access.sample.thread).or(access.user);
            let toucher_seat = access.placed_by.and_then(|thread| self.of(thread));
            if user != toucher_seat.or(access.home) {
                remote_weight += access.sample.weight;
            }
        }
        share(remote_weight, view.profile.total.samples)
    }
}

/// Returns a node for each of one process's free posts: the one that it ran on most, as far as that
/// has room. The list is empty if no node can be given.
fn usual_nodes_with_room(view: &NodeView, free: &[&Post], pinned: &[&Post]) -> Vec<NodeId> {
    let mut stays = Vec::new();
    let mut presence = BTreeMap::new();
    for (position, post) in free.iter().enumerate() {
        let of_threads = post.threads.iter();
        let visited: Frequencies<NodeId> = of_threads
            .flat_map(|&thread| view.nodes_visited(thread).by_value())
            .collect();
        let all_samples = visited.total_weight();
        for (node, samples) in visited.by_value() {
            let part_of_its_time = share(samples, all_samples);
            stays.push((Reverse((part_of_its_time * 100.0) as u8), position, node));
            *presence.entry(node).or_default() += part_of_its_time;
        }
    }
    stays.sort_unstable();

    let mut room = quotas(view, free, pinned, &presence);
    let mut nodes = vec![None; free.len()];
    for (_, position, node) in stays {
        if nodes[position].is_none()
            && let Some(index) = room.iter().position(|&seat| seat == node)
        {
            nodes[position] = Some(room.swap_remove(index));
        }
    }
    let seated = nodes.into_iter().map(|node| node.or_else(|| room.pop()));
    seated.collect::<Option<_>>().unwrap_or_default()
}

/// How full one node is while seats are being dealt.
struct NodeRoom {
    node: NodeId,
    cpus: usize,
    taken: usize,
    /// How many more of the free posts would be here if they were spread as they were in the run.
    due: f64,
}

/// Returns the node of each of as many seats as there are free posts. The posts stay spread as the
/// scheduler spread them, but no node gets more than its CPUs while another has one to spare.
/// `presence` is how many were on each node, on average.
fn quotas(
    view: &NodeView,
    free: &[&Post],
    pinned: &[&Post],
    presence: &BTreeMap<NodeId, f64>,
) -> Vec<NodeId> {
    let mut rooms = Vec::new();
    for (node, cpus) in usable_cpus(view, free) {
        let is_here = |post: &&&Post| view.usual_node(post.threads[0]) == Some(node);

        rooms.push(NodeRoom {
            node,
            cpus,
            taken: pinned.iter().filter(is_here).count(),
            due: presence.get(&node).copied().unwrap_or(0.0),
        });
    }

    let fullness = |room: &NodeRoom| ((room.taken + 1) as f64 / room.cpus as f64).max(1.0);
    let mut seats = Vec::new();
    while seats.len() < free.len()
        && let Some(room) = rooms.iter_mut().min_by(|left, right| {
            let by_fullness = fullness(left).total_cmp(&fullness(right));
            by_fullness.then(right.due.total_cmp(&left.due))
        })
    {
        room.taken += 1;
        room.due -= 1.0;
        seats.push(room.node);
    }
    seats
}

/// Counts the CPUs that some posts may use, by the node whose memory is local to them.
pub fn usable_cpus(view: &NodeView, posts: &[&Post]) -> BTreeMap<NodeId, usize> {
    let mut counts = BTreeMap::new();
    let Some(first) = posts.first() else {
        return counts;
    };
    let threads = posts
        .iter()
        .map(|post| view.profile.thread(post.threads[0]));
    let allowed: BTreeSet<&CpuId> = threads.flat_map(|thread| &thread.allowed_cpus).collect();

    for node in &view.profile.setup_of(first.threads[0]).topology.nodes {
        // If no thread's affinity was seen, any CPU may have been allowed.
        let is_usable = |cpu: &&CpuId| allowed.is_empty() || allowed.contains(cpu);
        let cpus = node.cpus.iter().filter(is_usable).count();
        if cpus > 0
            && let Some(memory) = node.local_memory
        {
            *counts.entry(memory).or_default() += cpus;
        }
    }
    counts
}
