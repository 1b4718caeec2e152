//! Draws the chart of `--fast-capacity`: the share of accesses that is predicted to stay in DRAM,
//! against how much DRAM the program has.

use super::canvas::{BLUE, Canvas, DrawResult, FONT, LONGEST_AXIS, TITLE_FONT};
use crate::{Report, units};
use plotters::prelude::*;

/// Draws a line through the predicted capacities, leaving out any that is too small even for the
/// blocks that cannot move to a slow tier.
pub fn draw(report: &Report, canvas: &Canvas) -> DrawResult {
    let Some(tiering) = &report.tiering else {
        return Ok(());
    };
    let mut line = Vec::new();
    let mut most_bytes = 1;
    for point in tiering.points.iter().filter(|point| point.fits) {
        let bytes = point.fast_capacity.min(LONGEST_AXIS);
        most_bytes = most_bytes.max(bytes);
        line.push((bytes, point.predicted_fast_share));
    }

    let mut chart = ChartBuilder::on(canvas)
        .caption("Accesses predicted to stay in DRAM", TITLE_FONT)
        .margin(20)
        .x_label_area_size(40)
        .y_label_area_size(60)
        .build_cartesian_2d(0..most_bytes, 0.0..1.0)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .x_desc("DRAM")
        .label_style(FONT)
        .x_label_formatter(&|bytes| units::bytes(*bytes))
        .y_label_formatter(&|share| units::percent(*share))
        .draw()?;

    let stroke = BLUE.filled().stroke_width(2);
    chart.draw_series(LineSeries::new(line, stroke).point_size(3))?;
    Ok(())
}
