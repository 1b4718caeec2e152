//! The flame graphs of the whole run.

use super::code::{CodeTable, shortened};
use super::positions::Positions;
use crate::flame::{BOXES_ON_A_PAGE, FlameSubject, Metric, PrunedTree, Tree};
use crate::report::Report;
use serde::Serialize;

/// The graph of one metric.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FlameData {
    name: &'static str,
    title: String,
    unit: &'static str,
    boxes: FlameBoxes,
}

/// The widest boxes of a graph. The root is first, and a parent comes before its children.
#[derive(Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct FlameBoxes {
    /// Each name that a box has, once.
    texts: Vec<String>,
    /// No box that was left out is wider than this. It is 0 if none was.
    widest_left_out: u64,
    /// This list and the others have an entry for each box.
    parents: Vec<usize>,
    names: Vec<usize>,
    totals: Vec<u64>,
    /// The frame that a box leads to. The list is empty if the graph is of another run.
    lines: Vec<Option<u32>>,
    /// The object that a box leads to. The list is empty then too.
    objects: Vec<Option<usize>>,
}

/// Lists the graphs that have anything in them.
pub fn list(report: &Report, positions: &Positions, code: &mut CodeTable) -> Vec<FlameData> {
    let mut list = Vec::new();
    for metric in Metric::ALL {
        let tree = Tree::new(report, metric).pruned(BOXES_ON_A_PAGE);
        if tree.nodes[0].total > 0 {
            list.push(FlameData {
                name: metric.name(),
                title: metric.title_for(report.profile),
                unit: metric.unit(),
                boxes: FlameBoxes::linked(&tree, report, positions, code),
            });
        }
    }
    list
}

impl FlameBoxes {
    /// Describes a tree whose boxes lead nowhere.
    pub fn unlinked(tree: &PrunedTree) -> FlameBoxes {
        let nodes = || tree.nodes.iter();
        FlameBoxes {
            texts: tree.names.iter().map(|name| shortened(name)).collect(),
            widest_left_out: tree.widest_left_out,
            parents: nodes().map(|node| node.parent).collect(),
            names: nodes().map(|node| node.name).collect(),
            totals: nodes().map(|node| node.total).collect(),
            ..FlameBoxes::default()
        }
    }

    /// Describes a tree of `report`, with what each box leads to.
    pub fn linked(
        tree: &PrunedTree,
        report: &Report,
        positions: &Positions,
        code: &mut CodeTable,
    ) -> FlameBoxes {
        let mut boxes = FlameBoxes::unlinked(tree);
        for node in &tree.nodes {
            let (line, object) = match node.subject {
                Some(FlameSubject::Line(frame)) => (Some(frame), None),
                Some(FlameSubject::Object(index)) => (
                    report.profile.objects[index].site,
                    positions.of_object(index),
                ),
                None => (None, None),
            };
            boxes.lines.push(line.map(|frame| code.frame(frame)));
            boxes.objects.push(object);
        }
        boxes
    }
}
