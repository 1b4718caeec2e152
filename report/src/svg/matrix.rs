//! Draws a grid with a row for each node that has CPUs and a column for each that has memory. A
//! cell shows the share of all samples that went from its row to its column. Sizes are in pixels.

use super::canvas::{Canvas, DrawResult, FONT, PLACE_COLOURS, TITLE_FONT, TITLE_TOP};
use crate::{Report, units};
use memprof_trace::topology::Node;
use plotters::prelude::*;

const TITLE: &str = "Samples from each node's CPUs to each node's memory";
const TITLE_LEFT: i32 = 260;
const COLUMN_LABEL_TOP: i32 = 60;
const ROW_LABEL_LEFT: i32 = 20;

const GRID_LEFT: i32 = 150;
const GRID_TOP: i32 = 80;
const GRID_WIDTH: i32 = 840;
const GRID_HEIGHT: i32 = 400;

const WIDEST_CELL: i32 = 160;
const TALLEST_CELL: i32 = 80;
const CELL_GAP: i32 = 2;
const TEXT_INDENT: i32 = 6;
const TEXT_HEIGHT: i32 = 14;

/// A cell with no samples has this opacity, so that its colour can still be seen.
const LEAST_OPACITY: f64 = 0.08;
/// A cell with all the samples has this much more.
const OPACITY_RANGE: f64 = 0.6;

/// Draws the grid for the nodes of the first recording's machine.
pub fn draw(report: &Report, canvas: &Canvas) -> DrawResult {
    let Some(run) = report.profile.runs.first() else {
        return Ok(());
    };
    let topology = &run.setup.topology;
    let nodes = topology.nodes.iter();
    let rows: Vec<&Node> = nodes.filter(|node| !node.cpus.is_empty()).collect();
    let columns: Vec<&Node> = topology.memory_nodes().collect();
    let width = (GRID_WIDTH / columns.len().max(1) as i32).min(WIDEST_CELL);
    let height = (GRID_HEIGHT / rows.len().max(1) as i32).min(TALLEST_CELL);

    let matrix = report.node_matrix();
    let all_samples = matrix.values().sum();

    canvas.draw(&Text::new(TITLE, (TITLE_LEFT, TITLE_TOP), TITLE_FONT))?;
    for (column, memory) in (0..).zip(&columns) {
        let left = GRID_LEFT + column * width;
        let text_left = left + TEXT_INDENT;
        let label = format!("{} ({})", memory.id, memory.kind.name());
        canvas.draw(&Text::new(label, (text_left, COLUMN_LABEL_TOP), FONT))?;

        for (row, cpus) in (0..).zip(&rows) {
            let top = GRID_TOP + row * height;
            let text_top = top + height / 2 - TEXT_HEIGHT / 2;
            let samples = matrix.get(&(cpus.id, memory.id)).copied().unwrap_or(0);
            let share = units::share(samples, all_samples);

            let locality = topology.locality(Some(cpus.id), Some(memory.id));
            // The colours are in the order of the localities: local, remote, tiered and so on.
            let fill = PLACE_COLOURS[locality as usize].mix(LEAST_OPACITY + OPACITY_RANGE * share);
            let far_corner = (left + width - CELL_GAP, top + height - CELL_GAP);
            canvas.draw(&Rectangle::new([(left, top), far_corner], fill.filled()))?;
            let percent = units::percent(share);
            canvas.draw(&Text::new(percent, (text_left, text_top), FONT))?;

            if column == 0 {
                let label = format!("CPUs of node {}", cpus.id);
                canvas.draw(&Text::new(label, (ROW_LABEL_LEFT, text_top), FONT))?;
            }
        }
    }
    Ok(())
}
