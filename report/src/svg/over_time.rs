//! Draws the charts that have a bar for each of the equal parts, or bins, that a run is divided
//! into: one of its samples, and one of its heap.

use super::canvas::{
    BLUE, BarPart, Canvas, DrawResult, FONT, LONGEST_AXIS, TITLE_FONT, draw_legend, stacked_bar,
};
use crate::series::TIME_BINS;
use crate::{Report, units};
use plotters::prelude::*;

/// The contents of a chart over time.
struct TimeChart {
    title: &'static str,
    /// This makes the labels of the vertical axis.
    format_value: fn(u64) -> String,
    /// The parts of each bin's bar, from the bottom up.
    bars: Vec<Vec<BarPart>>,
}

/// Draws the samples in each bin, coloured by where their memory was.
pub fn draw_samples(report: &Report, canvas: &Canvas) -> DrawResult {
    // Only the samples that the profile kept have a time.
    let title = if report.profile.is_thinned() {
        "Samples over time (estimated)"
    } else {
        "Samples over time"
    };
    let bins = report.places_over_time(report.profile.samples.iter());
    let chart = TimeChart {
        title,
        format_value: units::count,
        bars: bins.into_iter().map(stacked_bar).collect(),
    };
    chart.draw(report, canvas)?;
    draw_legend(canvas)
}

/// Draws the most heap bytes that were alive in each bin.
pub fn draw_heap(report: &Report, canvas: &Canvas) -> DrawResult {
    let mut bars = Vec::new();
    for bytes in report.heap_over_time() {
        bars.push(vec![BarPart {
            start: 0,
            end: bytes,
            colour: BLUE,
        }]);
    }
    let chart = TimeChart {
        title: "Live heap bytes",
        format_value: units::bytes,
        bars,
    };
    chart.draw(report, canvas)
}

impl TimeChart {
    fn draw(&self, report: &Report, canvas: &Canvas) -> DrawResult {
        let run_seconds = report.profile.duration.0.max(1) as f64 / 1e9;
        let tallest = self.bars.iter().flatten().map(|part| part.end).max();
        let axis_top = tallest.unwrap_or(0).clamp(1, LONGEST_AXIS);

        let mut chart = ChartBuilder::on(canvas)
            .caption(self.title, TITLE_FONT)
            .margin(10)
            .margin_bottom(30)
            .x_label_area_size(40)
            .y_label_area_size(80)
            .build_cartesian_2d(0.0..run_seconds, 0..axis_top)?;
        chart
            .configure_mesh()
            .disable_mesh()
            .x_desc("seconds")
            .label_style(FONT)
            .y_label_formatter(&|value| (self.format_value)(*value))
            .draw()?;

        let start_of = |bin: usize| run_seconds * bin as f64 / TIME_BINS as f64;
        let mut rectangles = Vec::new();
        for (bin, bar) in self.bars.iter().enumerate() {
            for part in bar {
                let bottom_left = (start_of(bin), part.start);
                let top_right = (start_of(bin + 1), part.end.min(axis_top));
                let fill = part.colour.filled();
                rectangles.push(Rectangle::new([bottom_left, top_right], fill));
            }
        }
        chart.draw_series(rectangles)?;
        Ok(())
    }
}
