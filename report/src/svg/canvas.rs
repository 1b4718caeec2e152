//! What the SVG charts share: their size, fonts and colours, and bars that are split by where the
//! samples' memory was. All positions are in pixels from the top left corner.

use crate::Report;
use memprof_profile::Places;
use plotters::coord::Shift;
use plotters::prelude::*;
use std::io;

const WIDTH: u32 = 1000;
const HEIGHT: u32 = 500;

const LEGEND_LEFT: i32 = 300;
const LEGEND_TOP: i32 = 482;
const LEGEND_ENTRY_WIDTH: i32 = 90;
const SWATCH_SIZE: i32 = 12;
const SWATCH_TO_NAME: i32 = 4;

/// The font of labels.
pub const FONT: (&str, u32) = ("sans-serif", 14);
/// The font of titles.
pub const TITLE_FONT: (&str, u32) = ("sans-serif", 20);
/// The distance from the top of a chart to a title that is placed by hand.
pub const TITLE_TOP: i32 = 10;
/// An axis ends here at the latest, so that a huge value cannot overflow in the plotting library.
pub const LONGEST_AXIS: u64 = 1 << 60;

/// The colour of a chart that has only one.
pub const BLUE: RGBColor = RGBColor(0, 114, 178);
/// The colours of local, remote, tiered, cached and unknown samples, from Okabe and Ito's palette.
pub const PLACE_COLOURS: [RGBColor; 5] = [
    BLUE,
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(0, 158, 115),
    RGBColor(150, 150, 150),
];

/// The surface that a chart is drawn on.
pub type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
/// The outcome of drawing on a canvas.
pub type DrawResult = Result<(), DrawingAreaErrorKind<io::Error>>;

/// A finished chart or flame graph.
pub struct Picture {
    /// The name to save it under, with its ending.
    pub file_name: String,
    /// The contents of the file.
    pub svg: String,
}

/// One stretch of a bar, in the units of its chart.
pub struct BarPart {
    /// Where it starts.
    pub start: u64,
    /// Where it ends.
    pub end: u64,
    /// What it is filled with.
    pub colour: RGBColor,
}

/// Lets `draw` draw on a white canvas, and returns the result as the picture `name.svg`.
pub fn chart(
    name: &str,
    report: &Report,
    draw: fn(&Report, &Canvas) -> DrawResult,
) -> io::Result<Picture> {
    let mut svg = String::new();
    {
        let canvas = SVGBackend::with_string(&mut svg, (WIDTH, HEIGHT)).into_drawing_area();
        canvas.fill(&WHITE).map_err(io::Error::other)?;
        draw(report, &canvas).map_err(io::Error::other)?;
        canvas.present().map_err(io::Error::other)?;
    }
    Ok(Picture {
        file_name: format!("{name}.svg"),
        svg,
    })
}

/// Returns the parts of a bar that has the counts of `places` end to end.
pub fn stacked_bar(places: Places) -> Vec<BarPart> {
    let mut parts = Vec::new();
    let mut start = 0;
    for (count, colour) in places.counts().into_iter().zip(PLACE_COLOURS) {
        if count > 0 {
            let end = start + count;
            parts.push(BarPart { start, end, colour });
            start = end;
        }
    }
    parts
}

/// Draws what each colour of a stacked bar means, along the bottom of a chart.
pub fn draw_legend(canvas: &Canvas) -> DrawResult {
    let mut left = LEGEND_LEFT;
    for (name, colour) in Places::NAMES.into_iter().zip(PLACE_COLOURS) {
        let right = left + SWATCH_SIZE;
        let corners = [(left, LEGEND_TOP), (right, LEGEND_TOP + SWATCH_SIZE)];
        canvas.draw(&Rectangle::new(corners, colour.filled()))?;
        canvas.draw(&Text::new(name, (right + SWATCH_TO_NAME, LEGEND_TOP), FONT))?;
        left += LEGEND_ENTRY_WIDTH;
    }
    Ok(())
}
