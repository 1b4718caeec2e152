//! Cuts an axis into the pieces that suit some accesses best.
//!
//! An access is a *miss* if its piece's node is not its user. Each cut has a price, in misses, so
//! that a few stray accesses get no piece of their own. The Viterbi algorithm finds the cheapest
//! cuts in one pass.

use super::node_map::{Axis, Piece, Position, equal_parts, node_at};
use memprof_trace::NodeId;

/// An access as the fitting sees it.
#[derive(Clone, Copy)]
pub struct Point {
    /// Where it is.
    pub position: Position,
    /// The position of its user in the list of nodes.
    pub user: u16,
    /// Its weight, on a scale where the mean is 1.
    pub weight: f32,
}

/// What fitting along the axis of time needs to know.
#[derive(Clone, Copy)]
pub struct Timing {
    /// No piece is shorter than this.
    pub shortest_turn_ns: u64,
    /// The points are from this many separate stretches of time, each with turns of its own.
    pub stretches: usize,
}

/// Returns the pieces of every scope that has points. `points` are in order of position, and
/// `nodes` are all of their users.
pub fn fit_pieces(points: &[Point], nodes: &[NodeId], axis: Axis, timing: Timing) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for of_scope in points.chunk_by(|left, right| left.position.scope == right.position.scope) {
        let price = price_of_a_cut(of_scope.len() / timing.stretches);
        let fitted = cheapest_pieces(of_scope, nodes, price);
        pieces.extend(match axis {
            Axis::Offset => even_unless_clearly_not(fitted, of_scope, nodes),
            Axis::Time => without_short_turns(fitted, of_scope, timing.shortest_turn_ns),
            Axis::Undivided | Axis::BlockAddress => fitted,
        });
    }
    pieces
}

/// The more points there are, the longer the runs of strays that chance makes.
fn price_of_a_cut(points: usize) -> f64 {
    (points as f64).ln().max(1.0) / 2.0
}

/// `points` are those of one scope, and there is at least one.
fn cheapest_pieces(points: &[Point], nodes: &[NodeId], price: f64) -> Vec<Piece> {
    // No cut can come between points at one position, so those make one step.
    let steps: Vec<&[Point]> = points
        .chunk_by(|left, right| left.position == right.position)
        .collect();

    // For each node, this is the best score so far of the cuts whose last piece is on that node.
    let mut scores = vec![0.0; nodes.len()];
    let mut leader = 0;
    let mut leaders_before_step = Vec::with_capacity(steps.len());
    let mut is_cut_before_step = Vec::with_capacity(steps.len() * nodes.len());
    for step in &steps {
        let after_a_cut = scores[leader] - price;
        leaders_before_step.push(leader);
        for score in &mut scores {
            is_cut_before_step.push(*score < after_a_cut);
            *score = after_a_cut.max(*score);
        }
        for point in *step {
            let user = usize::from(point.user);
            scores[user] += f64::from(point.weight);
            if scores[user] > scores[leader] {
                leader = user;
            }
        }
    }

    let scope = points[0].position.scope;
    let piece_from = |along, node: usize| Piece {
        start: Position { scope, along },
        node: nodes[node],
    };
    let mut pieces = Vec::new();
    let mut node = leader;
    for step in (1..steps.len()).rev() {
        if is_cut_before_step[step * nodes.len() + node] {
            let before = steps[step - 1][0].position.along;
            let after = steps[step][0].position.along;
            pieces.push(piece_from(before.midpoint(after) + 1, node));
            node = leaders_before_step[step];
        }
    }
    pieces.push(piece_from(0, node));
    pieces.reverse();
    pieces
}

/// Cuts that were fitted always miss a little less than even ones, so each must earn its place.
fn even_unless_clearly_not(fitted: Vec<Piece>, points: &[Point], nodes: &[NodeId]) -> Vec<Piece> {
    if fitted.len() == 1 {
        return fitted;
    }
    let misses = |pieces: &[Piece]| -> f64 {
        let is_miss = |point: &&Point| {
            node_at(pieces, point.position) != Some(nodes[usize::from(point.user)])
        };
        let missed = points.iter().filter(is_miss);
        missed.map(|point| f64::from(point.weight)).sum()
    };

    let order: Vec<NodeId> = fitted.iter().map(|piece| piece.node).collect();
    let even = equal_parts(fitted[0].start.scope, &order);
    let allowance = (fitted.len() - 1) as f64 * price_of_a_cut(points.len());
    if misses(&even) <= misses(&fitted) + allowance {
        even
    } else {
        fitted
    }
}

/// Joins each short piece to the one before it.
fn without_short_turns(fitted: Vec<Piece>, points: &[Point], shortest_ns: u64) -> Vec<Piece> {
    let first_time = points[0].position.along;
    let last_time = points[points.len() - 1].position.along;

    let mut turns: Vec<Piece> = Vec::new();
    for (position, &piece) in fitted.iter().enumerate() {
        let start = piece.start.along.max(first_time);
        let end = fitted
            .get(position + 1)
            .map_or(last_time, |next| next.start.along);
        if end.saturating_sub(start) >= shortest_ns {
            turns.push(piece);
        }
    }
    turns.dedup_by_key(|turn| turn.node);
    match turns.first_mut() {
        Some(first) => first.start.along = 0,
        None => turns.push(fitted[0]),
    }
    turns
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::what_if::WHOLE_BLOCK;

    const NODES: [NodeId; 2] = [NodeId(0), NodeId(1)];
    const POINTS: u64 = 200;

    /// Fits a block that is node 1's from this point on, and in which one point in nine is a stray.
    fn cuts_with_edge_at(edge: u64) -> Vec<f64> {
        let mut points = Vec::new();
        for index in 0..POINTS {
            let is_stray = index % 9 == 4;
            points.push(Point {
                position: Position {
                    scope: 0,
                    along: WHOLE_BLOCK / POINTS * index,
                },
                user: u16::from((index >= edge) != is_stray),
                weight: 1.0,
            });
        }
        let timing = Timing {
            shortest_turn_ns: 0,
            stretches: 1,
        };
        let pieces = fit_pieces(&points, &NODES, Axis::Offset, timing);
        let nodes: Vec<NodeId> = pieces.iter().map(|piece| piece.node).collect();
        assert_eq!(nodes, NODES);
        let starts = pieces.iter().map(|piece| piece.start.along);
        starts
            .map(|start| start as f64 / WHOLE_BLOCK as f64)
            .collect()
    }

    #[test]
    fn a_split_ignores_strays_and_is_even_unless_the_points_say_otherwise() {
        assert_eq!(cuts_with_edge_at(101), [0.0, 0.5]);
        let uneven = cuts_with_edge_at(52);
        assert!((uneven[1] - 0.26).abs() < 0.01, "{uneven:?}");
    }
}
