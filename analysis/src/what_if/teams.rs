//! Moves threads that use the same pages onto the same node, by exchanging their seats.
//!
//! An exchange leaves each node with as many threads as it had. Two samples that are neighbours in
//! one block *link* their threads. Half of the links choose the exchanges, and the other half must
//! confirm them, because threads that all share everything also have teams by chance.

use super::seats::Seats;
use crate::counting::{Proportion, share};
use crate::traffic::{Access, NodeView, Post, by_block};
use memprof_trace::{NodeId, ThreadId};
use rustc_hash::FxHashMap;

/// New seats must keep this share of the links on one node, beyond those that the old ones did.
const LEAST_GAIN: f64 = 0.25;
/// The exchanges settle well within this many passes over the threads.
const MAX_PASSES: usize = 8;

/// The positions of two posts whose threads used neighbouring addresses.
type Link = [usize; 2];

/// Exchanges seats among the free threads of each process, where that clearly helps.
pub fn seat_teams_together(view: &NodeView, seats: &mut Seats) {
    let mut links_by_process: FxHashMap<_, Vec<[ThreadId; 2]>> = FxHashMap::default();
    for block in by_block(&view.accesses) {
        let links = links_by_process.entry(block[0].block.process).or_default();
        links.extend(linked_threads(block));
    }

    for (process, posts) in &view.crew.posts {
        let seated: Vec<&Post> = posts
            .iter()
            .filter(|post| seats.of(post.threads[0]).is_some())
            .collect();
        let links = between_posts(
            &seated,
            &links_by_process.remove(process).unwrap_or_default(),
        );
        let old_nodes: Vec<NodeId> = seated
            .iter()
            .filter_map(|post| seats.of(post.threads[0]))
            .collect();

        let choosing: Vec<Link> = links.iter().copied().step_by(2).collect();
        let confirming: Vec<Link> = links.iter().copied().skip(1).step_by(2).collect();
        let new_nodes = exchange(old_nodes.clone(), &choosing);

        let old_share = share(
            count_within_a_node(&old_nodes, &confirming),
            confirming.len() as u64,
        );
        let kept_together = count_within_a_node(&new_nodes, &confirming);
        let new_share = Proportion::exact(kept_together, confirming.len() as u64);
        if new_share.interval().low >= old_share + LEAST_GAIN {
            for (post, node) in seated.into_iter().zip(new_nodes) {
                seats.seat_post(post, node);
            }
        }
    }
}

/// Returns the threads of pairs of neighbouring samples. No sample is in two pairs.
fn linked_threads(block: &[Access]) -> Vec<[ThreadId; 2]> {
    let mut steady: Vec<&Access> = block
        .iter()
        .filter(|access| !access.is_set_up && !access.is_cached)
        .collect();
    steady.sort_by_key(|access| access.sample.address);
    let (pairs, _) = steady.as_chunks::<2>();
    pairs
        .iter()
        .map(|pair| pair.map(|access| access.sample.thread))
        .collect()
}

fn between_posts(posts: &[&Post], links: &[[ThreadId; 2]]) -> Vec<Link> {
    let mut positions = FxHashMap::default();
    for (position, post) in posts.iter().enumerate() {
        positions.extend(post.threads.iter().map(|&thread| (thread, position)));
    }
    let mut between = Vec::new();
    for [first, second] in links {
        if let Some(&first) = positions.get(first)
            && let Some(&second) = positions.get(second)
            && first != second
        {
            between.push([first, second]);
        }
    }
    between
}

fn count_within_a_node(nodes: &[NodeId], links: &[Link]) -> u64 {
    let within = links
        .iter()
        .filter(|&&[first, second]| nodes[first] == nodes[second]);
    within.count() as u64
}

/// Makes each post's best exchange in turn, until none helps. `nodes` has the seat of each post.
fn exchange(mut nodes: Vec<NodeId>, links: &[Link]) -> Vec<NodeId> {
    let mut table = LinkTable::new(&nodes, links);
    for _ in 0..MAX_PASSES {
        let mut has_changed = false;
        for post in 0..nodes.len() {
            if let Some(partner) = table.best_partner(post, &nodes) {
                table.note_move(post, nodes[post], nodes[partner]);
                table.note_move(partner, nodes[partner], nodes[post]);
                nodes.swap(post, partner);
                has_changed = true;
            }
        }
        if !has_changed {
            break;
        }
    }
    nodes
}

/// Counts of each post's links.
struct LinkTable {
    /// These are by the post at the other end.
    to_posts: Vec<FxHashMap<usize, i64>>,
    /// These are by that post's node.
    to_nodes: Vec<FxHashMap<NodeId, i64>>,
}

impl LinkTable {
    fn new(nodes: &[NodeId], links: &[Link]) -> LinkTable {
        let mut table = LinkTable {
            to_posts: vec![FxHashMap::default(); nodes.len()],
            to_nodes: vec![FxHashMap::default(); nodes.len()],
        };
        for &[first, second] in links {
            for (from, to) in [(first, second), (second, first)] {
                *table.to_posts[from].entry(to).or_default() += 1;
                *table.to_nodes[from].entry(nodes[to]).or_default() += 1;
            }
        }
        table
    }

    /// Returns how many more of a post's links would stay within a node if it alone moved.
    fn gain_of_move(&self, post: usize, from: NodeId, to: NodeId) -> i64 {
        let links_to = |node| self.to_nodes[post].get(&node).copied().unwrap_or(0);
        links_to(to) - links_to(from)
    }

    fn best_partner(&self, post: usize, nodes: &[NodeId]) -> Option<usize> {
        let mut best = None;
        let mut best_gain = 0;
        for (partner, &node) in nodes.iter().enumerate() {
            let own_gain = self.gain_of_move(post, nodes[post], node);
            if own_gain <= 0 {
                continue;
            }
            // The links between the two still cross nodes after the exchange.
            let mutual = self.to_posts[post].get(&partner).copied().unwrap_or(0);
            let gain = own_gain + self.gain_of_move(partner, node, nodes[post]) - 2 * mutual;
            if gain > best_gain {
                best = Some(partner);
                best_gain = gain;
            }
        }
        best
    }

    fn note_move(&mut self, post: usize, from: NodeId, to: NodeId) {
        for (&neighbour, &count) in &self.to_posts[post] {
            *self.to_nodes[neighbour].entry(from).or_default() -= count;
            *self.to_nodes[neighbour].entry(to).or_default() += count;
        }
    }
}
