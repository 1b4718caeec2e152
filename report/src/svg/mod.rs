//! Draws the pictures of `memreport --svg`, which are for putting in a slide or a bug report.

mod canvas;
mod capacity;
mod flames;
mod matrix;
mod objects;
mod over_time;

pub use canvas::Picture;

use crate::Report;
use crate::flame::Metric;
use canvas::chart;
use std::io;

/// Returns each picture that has something to show.
pub fn render(report: &Report) -> io::Result<Vec<Picture>> {
    let mut pictures = Vec::new();
    if report.profile.total.samples > 0 {
        pictures.push(chart("objects", report, objects::draw)?);
        pictures.push(chart(
            "accesses-over-time",
            report,
            over_time::draw_samples,
        )?);
        pictures.push(chart("node-matrix", report, matrix::draw)?);
    }
    if report.tiering.is_some() {
        pictures.push(chart("fast-capacity", report, capacity::draw)?);
    }
    if !report.profile.heap.is_empty() {
        pictures.push(chart("heap", report, over_time::draw_heap)?);
    }

    for metric in Metric::ALL {
        pictures.extend(flames::of_metric(report, metric)?);
    }
    if let Some(diff) = &report.diff {
        pictures.extend(flames::before_change(diff)?);
        pictures.extend(flames::after_change(diff)?);
    }
    Ok(pictures)
}
