//! Finds the threads that use the same pages, and puts them on the same node.
//!
//! Two samples that are neighbours in one block *link* their threads. Seats are exchanged so that
//! more links stay within a node, which leaves each node with as many threads as it had. Half of
//! the links choose the exchanges, and the other half must confirm them, because threads that all
//! share everything also have teams by chance.

use super::seats::Seats;
use crate::traffic::{Access, NodeView, Post, by_block};
use memprof_trace::{NodeId, ProcessId, ThreadId};
use rustc_hash::FxHashMap;

/// Other seats must keep this share of the links on one node, beyond those that the old ones did.
const LEAST_GAIN: f64 = 0.03;
/// They must also do so by this many standard errors.
const CLEARLY: f64 = 3.0;
/// The exchanges settle well within this many passes over the threads.
const MAX_PASSES: usize = 8;

/// The positions of two posts whose threads are linked.
type Link = [usize; 2];

/// The pairs of threads that were sampled next to each other in one block.
pub struct Links {
    of_objects: Vec<ObjectLinks>,
}

#[derive(Default)]
struct ObjectLinks {
    /// These were next to each other by address.
    by_address: Vec<[ThreadId; 2]>,
    /// These were next to each other in time, as threads that take a turn together are.
    in_time: Vec<[ThreadId; 2]>,
}

impl Links {
    /// Links the free threads by their accesses after set-up that no cache served.
    pub fn new(view: &NodeView) -> Links {
        let is_telling = |access: &&Access| {
            !access.is_set_up && !access.is_cached && view.is_free(access.sample.thread)
        };
        let mut of_objects = Vec::new();
        for of_object in view.by_object() {
            let mut links = ObjectLinks::default();
            for block in by_block(of_object) {
                let mut accesses: Vec<&Access> = block.iter().filter(is_telling).collect();
                links.in_time.extend(pairs(&accesses));
                accesses.sort_by_key(|access| access.sample.address);
                links.by_address.extend(pairs(&accesses));
            }
            of_objects.push(links);
        }
        Links { of_objects }
    }

    /// Tells whether some object's links clearly stay within a node more under one set of seats.
    pub fn clearly_prefer(&self, these: &Seats, others: &Seats) -> bool {
        self.of_objects.iter().any(|links| {
            keeps_more_together(links.by_address.iter(), these, others)
                || keeps_more_together(links.in_time.iter(), these, others)
        })
    }

    /// Exchanges seats among the free threads of each crew, if that clearly helps, and clearly
    /// splits the users of no object.
    pub fn seat_teams_together(&self, view: &NodeView, seats: &mut Seats) {
        let links = self.of_objects.iter().flat_map(|links| &links.by_address);
        let mut choosing: FxHashMap<ProcessId, Vec<[ThreadId; 2]>> = FxHashMap::default();
        for link in links.clone().step_by(2) {
            choosing
                .entry(view.crew.leader_of(view.profile.thread(link[0]).process))
                .or_default()
                .push(*link);
        }

        let mut exchanged = seats.clone();
        for (process, links) in choosing {
            let mut seated: Vec<&Post> = view
                .crew
                .posts
                .get(&process)
                .into_iter()
                .flatten()
                .collect();
            seated.retain(|post| seats.of(post.threads[0]).is_some());
            let nodes = seated.iter().filter_map(|post| seats.of(post.threads[0]));
            for (post, node) in seated
                .iter()
                .zip(exchange(nodes.collect(), &between_posts(&seated, &links)))
            {
                exchanged.seat_post(post, node);
            }
        }

        let confirming = links.skip(1).step_by(2);
        if keeps_more_together(confirming, &exchanged, seats)
            && !self.clearly_prefer(seats, &exchanged)
        {
            *seats = exchanged;
        }
    }
}

/// Returns the threads of pairs of neighbours in a list. No access is in two pairs.
fn pairs(accesses: &[&Access]) -> impl Iterator<Item = [ThreadId; 2]> {
    let (pairs, _) = accesses.as_chunks::<2>();
    let threads = pairs
        .iter()
        .map(|pair| pair.map(|access| access.sample.thread));
    threads.filter(|[first, second]| first != second)
}

fn keeps_more_together<'a>(
    links: impl Iterator<Item = &'a [ThreadId; 2]>,
    these: &Seats,
    others: &Seats,
) -> bool {
    let mut count = 0.0;
    let mut gained = 0.0;
    let mut lost = 0.0;
    for &[first, second] in links {
        let is_together = |seats: &Seats| seats.of(first) == seats.of(second);
        count += 1.0;
        match (is_together(these), is_together(others)) {
            (true, false) => gained += 1.0,
            (false, true) => lost += 1.0,
            _ => {}
        }
    }
    let by_chance = CLEARLY * f64::sqrt(gained + lost);
    gained - lost > by_chance.max(LEAST_GAIN * count)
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
