//! Fits each candidate placement to some accesses, and scores it on accesses that it has not seen.
//!
//! The accesses are dealt into a few *folds*. Each fold in turn is *held out*: the candidate is
//! fitted to the others, and then gives each access of that fold a node. Its score is the mean
//! excess of the accesses on those nodes.

use super::node_map::{Axis, Layout, NodeMap, Scope, equal_parts, node_at};
use super::pieces::{Point, Timing, fit_pieces};
use super::placement::{Fix, Placement};
use super::replay::WhatIf;
use crate::counting::count_distinct;
use crate::traffic::{Access, shortest_stretch_ns, weight_of};
use memprof_trace::{NodeId, ProcessId};
use std::collections::{BTreeMap, BTreeSet};

const FOLDS: usize = 5;

/// What it is that has one user at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ownership {
    /// Each block has.
    Blocks,
    /// Each part of a block has.
    Parts,
    /// Each stretch of time has.
    Turns,
}

/// A way to place some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Candidate {
    /// It is fitted to the accesses, in pieces.
    Fitted(Scope, Axis),
    /// Each block goes to the node of the thread that allocates it.
    WithAllocator,
    /// Each block is cut into equal parts, one for each working thread in order of creation.
    EqualParts,
    /// Each page stays with the thread that touches it first.
    AsTouched,
}

impl Candidate {
    /// All of a process's blocks go to one node.
    pub const ONE_NODE: Candidate = Candidate::Fitted(Scope::Process, Axis::Undivided);
    /// Each block goes to the node of its own user.
    pub const EACH_BLOCK: Candidate = Candidate::Fitted(Scope::Block, Axis::Undivided);
    /// Each stretch of time has its node.
    pub const TURNS: Candidate = Candidate::Fitted(Scope::Process, Axis::Time);

    /// Every candidate, the simplest first.
    pub const ALL: [Candidate; 10] = [
        Candidate::ONE_NODE,
        Candidate::WithAllocator,
        Candidate::EqualParts,
        Candidate::Fitted(Scope::Process, Axis::Offset),
        Candidate::EACH_BLOCK,
        Candidate::Fitted(Scope::Process, Axis::BlockAddress),
        Candidate::Fitted(Scope::Block, Axis::Offset),
        Candidate::AsTouched,
        Candidate::TURNS,
        Candidate::Fitted(Scope::Block, Axis::Time),
    ];
}

/// A candidate that has been fitted and scored.
#[derive(Clone)]
pub struct ScoredFix {
    /// The placement, fitted to all the accesses.
    pub fix: Fix,
    /// What has one user under it.
    pub ownership: Ownership,
    /// The mean excess of the accesses that it could give a node when they were held out.
    pub excess: f64,
    /// How many those are.
    pub scored: usize,
}

impl ScoredFix {
    /// Keeps only what the score says of the memory. That is all that a part of the run can show.
    pub fn without_placement(self) -> ScoredFix {
        ScoredFix {
            fix: Placement::AsTouched.into(),
            ..self
        }
    }

    /// Tells whether the pages would have to follow their users from node to node.
    pub fn moves_pages(&self) -> bool {
        self.ownership == Ownership::Turns
    }
}

/// The accesses that candidates are tried on.
pub struct Evidence<'e, 'a> {
    what_if: &'e WhatIf<'a>,
    /// These are in time order, and each has a user.
    pub accesses: Vec<&'e Access<'a>>,
    /// The user of each access.
    pub users: Vec<NodeId>,
    /// The different users, in order.
    pub nodes: Vec<NodeId>,
    /// Some process has several of the blocks.
    pub has_several_blocks: bool,
    is_one_object: bool,
    timing: Timing,
}

impl<'e, 'a> Evidence<'e, 'a> {
    /// Leaves out the accesses whose user is not known.
    pub fn new(what_if: &'e WhatIf<'a>, mut accesses: Vec<&'e Access<'a>>) -> Evidence<'e, 'a> {
        accesses.retain(|access| what_if.user(access).is_some());
        accesses.sort_by_key(|access| access.id);
        let users: Vec<NodeId> = accesses
            .iter()
            .filter_map(|access| what_if.user(access))
            .collect();
        let nodes: BTreeSet<NodeId> = users.iter().copied().collect();
        let blocks = count_distinct(accesses.iter().map(|access| access.block_id));
        let processes = count_distinct(accesses.iter().map(|access| access.block.process));
        Evidence {
            what_if,
            users,
            nodes: nodes.into_iter().collect(),
            has_several_blocks: blocks > processes,
            is_one_object: accesses
                .windows(2)
                .all(|pair| pair[0].block.object == pair[1].block.object),
            accesses,
            timing: Timing {
                shortest_turn_ns: shortest_stretch_ns(what_if.view.profile),
                stretches: 1,
            },
        }
    }

    /// Does the same for accesses from the windows of a long run, which have gaps between them.
    pub fn in_windows(what_if: &'e WhatIf<'a>, accesses: &'e [Access<'a>]) -> Evidence<'e, 'a> {
        let mut evidence = Evidence::new(what_if, accesses.iter().collect());
        let is_gap = |pair: &&[&Access]| {
            pair[1].sample.time.since(pair[0].sample.time) >= evidence.timing.shortest_turn_ns
        };
        evidence.timing.stretches += evidence.accesses.windows(2).filter(is_gap).count();
        evidence
    }

    /// Tells whether a candidate could say something that no simpler one does. Pieces for each
    /// block would explain any mixture of objects, and so are tried only on one.
    pub fn is_worth_trying(&self, candidate: Candidate) -> bool {
        match candidate {
            Candidate::Fitted(Scope::Block, Axis::Offset | Axis::Time) => {
                self.has_several_blocks && self.is_one_object
            }
            Candidate::EACH_BLOCK | Candidate::Fitted(_, Axis::BlockAddress) => {
                self.has_several_blocks
            }
            _ => true,
        }
    }

    /// Fits and scores one candidate.
    pub fn score(&self, candidate: Candidate) -> ScoredFix {
        let (placement, held_out_nodes) = match candidate {
            Candidate::Fitted(scope, axis) => self.fit(self.layout(scope, axis)),
            Candidate::WithAllocator => self.without_fitting(Placement::WithAllocator),
            Candidate::EqualParts => self.without_fitting(self.equal_parts()),
            Candidate::AsTouched => self.without_fitting(Placement::AsTouched),
        };

        let mut fix = Fix::from(placement);
        let mut scored = 0;
        let mut scored_weight = 0.0;
        let mut excess = 0.0;
        for ((access, &user), node) in self.accesses.iter().zip(&self.users).zip(held_out_nodes) {
            let Some(node) = node else { continue };
            scored += 1;
            scored_weight += access.weight();
            excess += access.weight() * self.what_if.view.distances.excess(user, node);
            if self.what_if.node_for(&fix.placement, access) != Some(node) {
                fix.held_out.insert(access.id, node);
            }
        }
        ScoredFix {
            fix,
            ownership: self.ownership(candidate),
            excess: excess / scored_weight.max(1.0),
            scored,
        }
    }

    fn ownership(&self, candidate: Candidate) -> Ownership {
        match candidate {
            Candidate::Fitted(_, Axis::Time) => Ownership::Turns,
            Candidate::Fitted(_, Axis::Offset) | Candidate::EqualParts => Ownership::Parts,
            Candidate::Fitted(_, Axis::Undivided | Axis::BlockAddress)
            | Candidate::WithAllocator => Ownership::Blocks,
            Candidate::AsTouched => {
                let accesses = self.accesses.iter();
                let blocks = count_distinct(accesses.clone().map(|access| access.block_id));
                let parts =
                    count_distinct(accesses.map(|access| (access.block_id, access.placed_by)));
                if parts >= 2 * blocks {
                    Ownership::Parts
                } else {
                    Ownership::Blocks
                }
            }
        }
    }

    fn layout(&self, scope: Scope, axis: Axis) -> Layout {
        Layout {
            scope,
            axis,
            page_size: self.what_if.view.profile.page_size(),
        }
    }

    fn without_fitting(&self, placement: Placement) -> (Placement, Vec<Option<NodeId>>) {
        let accesses = self.accesses.iter();
        let nodes = accesses
            .map(|access| self.what_if.node_for(&placement, access))
            .collect();
        (placement, nodes)
    }

    /// This is how OpenMP's static schedule, and most loops that are split by hand, deal out work.
    fn equal_parts(&self) -> Placement {
        let WhatIf { view, seats } = self.what_if;
        let process_of = |thread| view.profile.thread(thread).process;
        let mut is_shared_by_process: BTreeMap<ProcessId, bool> = BTreeMap::new();
        for access in &self.accesses {
            let is_shared = is_shared_by_process
                .entry(access.block.process)
                .or_default();
            *is_shared |= process_of(access.sample.thread) != access.block.process;
        }

        let mut pieces = Vec::new();
        for (process, is_shared) in is_shared_by_process {
            let posts = view.crew.posts_with(process).iter();
            let threads = posts
                .map(|post| post.threads[0])
                .filter(|&thread| is_shared || process_of(thread) == process);
            let nodes: Vec<NodeId> = threads
                .filter_map(|thread| seats.of(thread).or(view.usual_node(thread)))
                .collect();
            pieces.extend(equal_parts(process.0, &nodes));
        }
        let layout = self.layout(Scope::Process, Axis::Offset);
        Placement::Mapped(NodeMap { layout, pieces })
    }

    /// Returns the placement that suits all the accesses, and the node of each when it is held out.
    fn fit(&self, layout: Layout) -> (Placement, Vec<Option<NodeId>>) {
        let points = self.points(layout);
        let folds = deal_into_folds(&points, layout.axis);
        let mut by_position: Vec<usize> = (0..points.len()).collect();
        by_position.sort_by_key(|&index| points[index].position);
        let fit_without = |fold: Option<usize>| {
            let seen = by_position
                .iter()
                .filter(|&&index| Some(folds[index]) != fold);
            let seen: Vec<Point> = seen.map(|&index| points[index]).collect();
            fit_pieces(&seen, &self.nodes, layout.axis, self.timing)
        };

        let pieces_by_fold: Vec<_> = (0..FOLDS).map(|fold| fit_without(Some(fold))).collect();
        let mut held_out_nodes = Vec::with_capacity(points.len());
        for (point, &fold) in points.iter().zip(&folds) {
            held_out_nodes.push(node_at(&pieces_by_fold[fold], point.position));
        }
        let pieces = fit_without(None);
        (
            Placement::Mapped(NodeMap { layout, pieces }),
            held_out_nodes,
        )
    }

    fn points(&self, layout: Layout) -> Vec<Point> {
        let all_weight = weight_of(self.accesses.iter().copied());
        let mean_weight = all_weight.max(1) as f64 / self.accesses.len().max(1) as f64;
        let mut points = Vec::with_capacity(self.accesses.len());
        for (access, user) in self.accesses.iter().zip(&self.users) {
            points.push(Point {
                position: layout.position(access),
                user: self.nodes.partition_point(|node| node < user) as u16,
                weight: (access.weight() / mean_weight) as f32,
            });
        }
        points
    }
}

/// Returns the fold of each point. `points` are in time order.
///
/// A thread's next sample tends to be near its last, whether or not it owns that memory. So a fold
/// is a whole stretch of its scope's time. For turns, neighbours in time are the very evidence, and
/// the points are dealt out one by one.
fn deal_into_folds(points: &[Point], axis: Axis) -> Vec<usize> {
    let mut by_scope: Vec<usize> = (0..points.len()).collect();
    by_scope.sort_by_key(|&index| points[index].position.scope);

    let mut folds = vec![0; points.len()];
    let scope_of = |index: usize| points[index].position.scope;
    for of_scope in by_scope.chunk_by(|&left, &right| scope_of(left) == scope_of(right)) {
        for (rank, &index) in of_scope.iter().enumerate() {
            folds[index] = match axis {
                Axis::Time => rank % FOLDS,
                _ => rank * FOLDS / of_scope.len(),
            };
        }
    }
    folds
}
