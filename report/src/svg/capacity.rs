//! Draws the chart of `--fast-capacity`: the share of accesses that is predicted to stay in DRAM,
//! against how much DRAM the program has.

use super::canvas::{BLUE, Canvas, DrawResult, FONT, LONGEST_AXIS, TITLE_FONT};
use crate::{Report, units};
use plotters::prelude::*;

/// Draws a line through the predicted capacities for each way of moving memory. That for objects
/// leaves out any capacity that is too small even for what cannot move to a slow tier.
pub fn draw(report: &Report, canvas: &Canvas) -> DrawResult {
    let Some(tiering) = &report.tiering else {
        return Ok(());
    };
    let mut by_object = Vec::new();
    let mut by_page = Vec::new();
    let mut most_bytes = 1;
    for point in &tiering.points {
        let bytes = point.fast_capacity.min(LONGEST_AXIS);
        most_bytes = most_bytes.max(bytes);
        by_page.push((bytes, point.by_page.predicted_fast_share));
        if point.fits {
            by_object.push((bytes, point.predicted_fast_share));
        }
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

    for (name, colour, line) in [("by object", BLUE, by_object), ("by page", RED, by_page)] {
        let stroke = colour.filled().stroke_width(2);
        chart
            .draw_series(LineSeries::new(line, stroke).point_size(3))?
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], stroke));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font(FONT)
        .draw()?;
    Ok(())
}
