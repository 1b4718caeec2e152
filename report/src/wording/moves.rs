//! Words the section on threads and pages that changed place.

use super::names;
use crate::section::Section;
use crate::units::{self, count};
use memprof_analysis::kernel::moves::PageMoves;
use memprof_profile::{Profile, Thread};
use memprof_trace::sample::Source;
use std::cmp::Reverse;

/// The table of threads has this many rows.
const THREADS_LISTED: usize = 5;
/// The moves of an object's pages are given for this many pairs of nodes.
const ROUTES_NAMED: usize = 3;

/// Returns the section, unless nothing was seen to move.
pub fn section(profile: &Profile) -> Option<Section> {
    let mut section = Section::new("Moves");
    add_threads(profile, &mut section);
    add_objects(profile, &mut section);
    if section.parts.is_empty() {
        return None;
    }
    let mut runs = profile.runs.iter();
    section.text(if runs.all(|run| run.setup.source == Source::Import) {
        "These are lower bounds: a thread is seen only at each sample."
    } else {
        "These are lower bounds: a thread is seen at each sample, and some of the sampled pages \
         four times a second."
    });
    Some(section)
}

/// Says between which nodes an object's pages moved, and how often.
pub fn routes(moves: PageMoves) -> String {
    let mut routes = Vec::new();
    for route in moves.routes {
        routes.push(format!(
            "{} from node {} to {}",
            count(route.moves),
            route.from,
            route.to
        ));
    }
    let mut text = units::listed(&routes, ROUTES_NAMED);
    if moves.is_back_and_forth() {
        text += "; back and forth";
    }
    text
}

fn add_threads(profile: &Profile, section: &mut Section) {
    let mut threads: Vec<&Thread> = profile
        .threads
        .iter()
        .filter(|thread| thread.cpu_moves > 0)
        .collect();
    threads.sort_by_key(|thread| Reverse((thread.node_moves, thread.cpu_moves)));

    let headings = ["between CPUs", "between nodes", "thread"];
    section.long_table(
        THREADS_LISTED,
        headings,
        threads.into_iter().map(thread_row),
    );
}

fn thread_row(thread: &Thread) -> [String; 3] {
    [
        count(thread.cpu_moves),
        count(thread.node_moves),
        names::thread(thread),
    ]
}

fn add_objects(profile: &Profile, section: &mut Section) {
    let mut moved = Vec::new();
    for index in 0..profile.objects.len() {
        if let Some(moves) = PageMoves::of(profile, index) {
            moved.push((profile.title_of(index), moves));
        }
    }
    moved.sort_by_key(|(_, moves)| Reverse(moves.moves));

    let headings = [
        "page moves",
        "promoted",
        "demoted",
        "back and forth",
        "object",
    ];
    section.table(
        headings,
        moved
            .into_iter()
            .map(|(name, moves)| object_row(&name, moves)),
    );
}

fn object_row(name: &str, moves: PageMoves) -> [String; 5] {
    let back_and_forth = if moves.is_back_and_forth() {
        "yes"
    } else {
        "no"
    };
    [
        count(moves.moves),
        count(moves.promotions),
        count(moves.demotions),
        back_and_forth.to_owned(),
        format!("{name}: {}", routes(moves)),
    ]
}
