//! Threads and pages that changed place. Both are seen by sampling, so every count is a lower bound.

use crate::Report;
use crate::section::Section;
use crate::units::count;
use memprof_profile::{ObjectIndex, Profile, Thread};
use memprof_trace::NodeId;
use memprof_trace::topology::NodeKind;
use serde::Serialize;
use std::collections::BTreeMap;

/// Moves between CPUs, and between nodes.
pub fn of_thread(thread: &Thread) -> [u64; 2] {
    [thread.cpu_moves, thread.node_moves]
}

#[derive(Serialize)]
struct Route {
    from: NodeId,
    to: NodeId,
    moves: u64,
}

#[derive(Default, Serialize)]
pub struct PageMoves {
    pub moves: u64,
    /// Moves back to the node that a page had last left.
    returns: u64,
    back_and_forth: bool,
    promotions: u64,
    demotions: u64,
    routes: Vec<Route>,
}

pub fn of_objects(profile: &Profile) -> BTreeMap<ObjectIndex, PageMoves> {
    let kind = |id| {
        profile
            .runs
            .first()
            .and_then(|run| run.setup.topology.node(id))
            .map(|node| node.kind)
    };
    let is_slow = |id| {
        matches!(
            kind(id),
            Some(NodeKind::Cxl | NodeKind::Pmem | NodeKind::MemoryOnly)
        )
    };
    let mut objects: BTreeMap<_, PageMoves> = BTreeMap::new();
    for (index, object) in profile.objects.iter().enumerate() {
        let moves = &object.details().page_moves;
        for route in &moves.routes {
            let total = objects.entry(index).or_default();
            total.moves += route.moves;
            total.returns = moves.returns;
            total.back_and_forth = total.returns > 1 && total.returns * 10 >= total.moves;
            total.promotions += route.moves * u64::from(is_slow(route.from) && !is_slow(route.to));
            total.demotions += route.moves * u64::from(is_slow(route.to) && !is_slow(route.from));
            total.routes.push(Route {
                from: route.from,
                to: route.to,
                moves: route.moves,
            });
        }
    }
    objects
}

impl PageMoves {
    pub fn describe(&self) -> String {
        let routes: Vec<String> = self
            .routes
            .iter()
            .map(|route| {
                format!(
                    "{} from node {} to {}",
                    count(route.moves),
                    route.from,
                    route.to
                )
            })
            .collect();
        format!(
            "{}{}",
            crate::units::listed(&routes, 3),
            if self.back_and_forth {
                "; back and forth"
            } else {
                ""
            }
        )
    }
}

pub fn section(report: &Report) -> Option<Section> {
    let (profile, mut section) = (report.profile, Section::new("Moves"));
    let mut threads: Vec<_> = profile
        .threads
        .iter()
        .map(|thread| (of_thread(thread), thread))
        .filter(|([cpus, _], _)| *cpus > 0)
        .collect();
    threads.sort_by_key(|([cpus, nodes], _)| std::cmp::Reverse((*nodes, *cpus)));
    let row = |([cpus, nodes], thread): &([u64; 2], &Thread)| {
        [
            count(*cpus),
            count(*nodes),
            format!("{} {}", thread.tid, thread.name),
        ]
    };
    section.long_table(
        5,
        ["between CPUs", "between nodes", "thread"],
        threads.iter().map(row),
    );

    let mut objects = Vec::from_iter(&report.page_moves);
    objects.sort_by_key(|(_, moves)| std::cmp::Reverse(moves.moves));
    let row = |(index, moves): &(&ObjectIndex, &PageMoves)| {
        let pattern = if moves.back_and_forth { "yes" } else { "no" };
        [
            count(moves.moves),
            count(moves.promotions),
            count(moves.demotions),
            pattern.into(),
            format!("{}: {}", profile.objects[**index].name, moves.describe()),
        ]
    };
    section.table(
        [
            "page moves",
            "promoted",
            "demoted",
            "back and forth",
            "object",
        ],
        objects.iter().map(row),
    );
    section.parts.first()?;
    section.text(
        "These are lower bounds: a thread is seen at each sample, and some of the sampled pages four times a second.",
    );
    Some(section)
}
