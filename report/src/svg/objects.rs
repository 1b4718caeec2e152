//! Draws a bar for each of the most costly objects. A bar is as long as the object's exact count of
//! samples, and is coloured by where their memory was. Sizes are in pixels.

use super::canvas::{Canvas, DrawResult, FONT, TITLE_FONT, TITLE_TOP, draw_legend, stacked_bar};
use crate::{Report, printable, units};
use memprof_profile::ObjectIndex;
use plotters::prelude::*;

const MOST_OBJECTS: usize = 15;
const MOST_NAME_CHARACTERS: usize = 56;

const TITLE_LEFT: i32 = 340;
const FIRST_ROW_TOP: i32 = 50;
const ROW_HEIGHT: i32 = 28;
const NAME_LEFT: i32 = 10;
/// A row's text starts this far below the top of its bar.
const TEXT_DROP: i32 = 4;

const BAR_LEFT: i32 = 380;
const BAR_HEIGHT: i32 = 20;
const LONGEST_BAR: u64 = 540;
const BAR_TO_COUNT: i32 = 6;

/// Draws the chart, with the most costly object at the top.
pub fn draw(report: &Report, canvas: &Canvas) -> DrawResult {
    let ranking = report.ranking.iter().copied();
    let sampled = ranking.filter(|&index| report.tally(index).samples > 0);
    let objects: Vec<ObjectIndex> = sampled.clone().take(MOST_OBJECTS).collect();
    let counts = objects.iter().map(|&index| report.tally(index).samples);
    let most_samples = counts.max().unwrap_or(1);

    let title = format!(
        "Samples of the most costly objects ({} of {})",
        objects.len(),
        units::count(sampled.count() as u64)
    );
    canvas.draw(&Text::new(title, (TITLE_LEFT, TITLE_TOP), TITLE_FONT))?;
    for (row, object) in (0..).zip(objects) {
        let top = FIRST_ROW_TOP + row * ROW_HEIGHT;
        draw_row(canvas, report, object, top, most_samples)?;
    }
    draw_legend(canvas)
}

/// Draws an object's name, bar and count. A bar of `most_samples` would fill the row.
fn draw_row(
    canvas: &Canvas,
    report: &Report,
    object: ObjectIndex,
    top: i32,
    most_samples: u64,
) -> DrawResult {
    let x_of = |samples: u64| BAR_LEFT + (samples * LONGEST_BAR / most_samples) as i32;
    let text_top = top + TEXT_DROP;
    let tally = report.tally(object);

    let whole_name = printable(&report.profile.title_of(object));
    let name: String = whole_name.chars().take(MOST_NAME_CHARACTERS).collect();
    canvas.draw(&Text::new(name, (NAME_LEFT, text_top), FONT))?;

    for part in stacked_bar(tally.places) {
        let corners = [(x_of(part.start), top), (x_of(part.end), top + BAR_HEIGHT)];
        canvas.draw(&Rectangle::new(corners, part.colour.filled()))?;
    }

    let count = units::count(tally.samples);
    let count_left = x_of(tally.samples) + BAR_TO_COUNT;
    canvas.draw(&Text::new(count, (count_left, text_top), FONT))
}
