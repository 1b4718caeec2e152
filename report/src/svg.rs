//! `--svg`: pictures to put in a slide or a bug report.

use crate::flame::{Metric, Tree};
use crate::series::TIME_BINS;
use crate::tally::Places;
use crate::{Report, printable, units};
use plotters::coord::Shift;
use plotters::prelude::*;
use std::io;

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Chart = fn(&Report, &Canvas) -> Drawn;
type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;

/// From Okabe and Ito's palette, in the order of [`Places::NAMES`].
const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(0, 158, 115),
    RGBColor(150, 150, 150),
];
const FONT: (&str, u32) = ("sans-serif", 14);
const TITLE_FONT: (&str, u32) = ("sans-serif", 20);
const TOP_OBJECTS: usize = 15;
const FLAME_NODES: usize = 20_000;

/// Each picture that has something to show, with its file name.
pub fn render(report: &Report) -> io::Result<Vec<(String, String)>> {
    let mut pictures = Vec::new();
    let has_samples = report.total.samples > 0;
    let charts: [(&str, bool, Chart); 5] = [
        ("objects", has_samples, objects),
        ("accesses-over-time", has_samples, accesses),
        ("node-matrix", has_samples, matrix),
        ("fast-capacity", report.tiering.is_some(), fast_capacity),
        ("heap", !report.profile.heap.is_empty(), heap),
    ];
    for (name, _, draw) in charts.into_iter().filter(|(_, has_data, _)| *has_data) {
        let mut text = String::new();
        let canvas = SVGBackend::with_string(&mut text, (1000, 500)).into_drawing_area();
        canvas
            .fill(&WHITE)
            .and_then(|()| draw(report, &canvas))
            .and_then(|()| canvas.present())
            .map_err(io::Error::other)?;
        drop(canvas);
        pictures.push((format!("{name}.svg"), text));
    }
    for metric in Metric::ALL {
        let lines = Tree::new(report, metric)
            .pruned(FLAME_NODES)
            .folded()
            .collect();
        pictures.extend(flame(metric.name(), metric.title(), metric, false, lines)?);
    }
    if let Some(diff) = &report.diff {
        // A frame is as wide as its second count, so what has vanished shows only when they are swapped.
        let swapped = diff
            .stacks
            .iter()
            .map(|(path, [before, after])| format!("{path} {after} {before}"))
            .collect();
        let title = |side| format!("{} {side}; red grew and blue shrank", diff.metric.title());
        pictures.extend(flame(
            "diff-before",
            &title("before"),
            diff.metric,
            true,
            swapped,
        )?);
        pictures.extend(flame(
            "diff-after",
            &title("after"),
            diff.metric,
            false,
            diff.folded().collect(),
        )?);
    }
    Ok(pictures)
}

fn flame(
    name: &str,
    title: &str,
    metric: Metric,
    is_swapped: bool,
    lines: Vec<String>,
) -> io::Result<Option<(String, String)>> {
    if lines.iter().all(|line| line.ends_with(" 0")) {
        return Ok(None);
    }
    let (mut options, mut bytes) = (inferno::flamegraph::Options::default(), Vec::new());
    (options.title, options.count_name) = (title.into(), metric.unit().into());
    (options.deterministic, options.negate_differentials) = (true, is_swapped);
    inferno::flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut bytes)
        .map_err(io::Error::other)?;
    Ok(Some((
        format!("flame-{name}.svg"),
        String::from_utf8_lossy(&bytes).into_owned(),
    )))
}

fn fast_capacity(report: &Report, canvas: &Canvas) -> Drawn {
    let points = report
        .tiering
        .iter()
        .flat_map(|tiering| &tiering.points)
        .filter(|point| point.fits)
        .map(|point| (point.fast_capacity.min(1 << 60), point.predicted_fast_share));
    let mut builder = ChartBuilder::on(canvas);
    builder
        .caption("Accesses predicted to stay in DRAM", TITLE_FONT)
        .margin(20)
        .x_label_area_size(40)
        .y_label_area_size(60);
    let mut chart = builder.build_cartesian_2d(
        0..points
            .clone()
            .map(|(bytes, _)| bytes)
            .max()
            .unwrap_or(0)
            .max(1),
        0.0..1.0,
    )?;
    chart
        .configure_mesh()
        .disable_mesh()
        .x_desc("DRAM")
        .label_style(FONT)
        .x_label_formatter(&|bytes| units::bytes(*bytes))
        .y_label_formatter(&|share| units::percent(*share))
        .draw()?;
    chart
        .draw_series(LineSeries::new(points, COLOURS[0].filled().stroke_width(2)).point_size(3))
        .map(drop)
}

fn legend(canvas: &Canvas) -> Drawn {
    (0..)
        .zip(Places::NAMES.iter().zip(COLOURS))
        .try_for_each(|(position, (name, colour))| {
            let left = 300 + 90 * position;
            canvas.draw(&Rectangle::new(
                [(left, 482), (left + 12, 494)],
                colour.filled(),
            ))?;
            canvas.draw(&Text::new(*name, (left + 16, 482), FONT))
        })
}

/// Where each part of a stacked bar starts and ends, with its colour.
fn stacked(places: Places) -> impl Iterator<Item = (u64, u64, RGBColor)> {
    let parts = places
        .counts()
        .into_iter()
        .zip(COLOURS)
        .filter(|(count, _)| *count > 0);
    parts.scan(0, |end, (count, colour)| {
        Some((std::mem::replace(end, *end + count), *end, colour))
    })
}

fn objects(report: &Report, canvas: &Canvas) -> Drawn {
    let top: Vec<_> = report
        .ranking
        .iter()
        .copied()
        .filter(|&index| report.tally(index).samples > 0)
        .take(TOP_OBJECTS)
        .collect();
    let most = top
        .iter()
        .map(|&index| report.tally(index).samples)
        .max()
        .unwrap_or(1);
    canvas.draw(&Text::new(
        "Samples of the most costly objects",
        (340, 10),
        TITLE_FONT,
    ))?;
    for (row, &index) in (0..).zip(&top) {
        let (y, x) = (50 + row * 28, |count: u64| {
            380 + (count * 540 / most) as i32
        });
        canvas.draw(&Text::new(
            printable(&report.profile.objects[index].name)
                .chars()
                .take(56)
                .collect::<String>(),
            (10, y + 4),
            FONT,
        ))?;
        stacked(report.tally(index).places).try_for_each(|(start, end, colour)| {
            canvas.draw(&Rectangle::new(
                [(x(start), y), (x(end), y + 20)],
                colour.filled(),
            ))
        })?;
        canvas.draw(&Text::new(
            units::count(report.tally(index).samples),
            (x(report.tally(index).samples) + 6, y + 4),
            FONT,
        ))?;
    }
    legend(canvas)
}

/// Draws bars over the run: each is a bin, a bottom, a top and a colour.
fn over_time(
    report: &Report,
    canvas: &Canvas,
    title: &str,
    label: fn(u64) -> String,
    bars: Vec<(usize, (u64, u64, RGBColor))>,
) -> Drawn {
    let (seconds, most) = (
        report.profile.duration.0.max(1) as f64 / 1e9,
        bars.iter()
            .map(|(_, bar)| bar.1)
            .max()
            .unwrap_or(0)
            .clamp(1, 1 << 60),
    );
    let mut builder = ChartBuilder::on(canvas);
    builder
        .caption(title, TITLE_FONT)
        .margin(10)
        .margin_bottom(30)
        .x_label_area_size(40)
        .y_label_area_size(80);
    let mut chart = builder.build_cartesian_2d(0.0..seconds, 0..most)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .x_desc("seconds")
        .label_style(FONT)
        .y_label_formatter(&|value| label(*value))
        .draw()?;
    let time = |bin: usize| seconds * bin as f64 / TIME_BINS as f64;
    chart
        .draw_series(bars.into_iter().map(|(bin, (bottom, top, colour))| {
            Rectangle::new(
                [(time(bin), bottom), (time(bin + 1), top.min(most))],
                colour.filled(),
            )
        }))
        .map(drop)
}

fn accesses(report: &Report, canvas: &Canvas) -> Drawn {
    let bins = report
        .places_over_time(report.profile.samples.iter())
        .into_iter()
        .enumerate();
    over_time(
        report,
        canvas,
        "Samples over time",
        units::count,
        bins.flat_map(|(bin, places)| stacked(places).map(move |bar| (bin, bar)))
            .collect(),
    )?;
    legend(canvas)
}

fn heap(report: &Report, canvas: &Canvas) -> Drawn {
    over_time(
        report,
        canvas,
        "Live heap bytes",
        units::bytes,
        report
            .heap_over_time()
            .into_iter()
            .map(|bytes| (0, bytes, COLOURS[0]))
            .enumerate()
            .collect(),
    )
}

fn matrix(report: &Report, canvas: &Canvas) -> Drawn {
    let (cells, Some(run)) = (report.node_matrix(), report.profile.runs.first()) else {
        return Ok(());
    };
    let (rows, columns): (Vec<_>, Vec<_>) = (
        run.setup
            .topology
            .nodes
            .iter()
            .filter(|node| !node.cpus.is_empty())
            .collect(),
        run.setup.topology.memory_nodes().collect(),
    );
    let (width, height, all) = (
        (840 / columns.len().max(1) as i32).min(160),
        (400 / rows.len().max(1) as i32).min(80),
        cells.values().sum(),
    );
    canvas.draw(&Text::new(
        "Samples from each node's CPUs to each node's memory",
        (260, 10),
        TITLE_FONT,
    ))?;
    for (column, memory) in (0..).zip(&columns) {
        let x = 150 + column * width;
        canvas.draw(&Text::new(
            format!("{} ({})", memory.id, memory.kind.name()),
            (x + 6, 60),
            FONT,
        ))?;
        for (row, cpus) in (0..).zip(&rows) {
            let (y, share) = (
                80 + row * height,
                units::share(cells.get(&(cpus.id, memory.id)).copied().unwrap_or(0), all),
            );
            let colour =
                COLOURS[run.setup.topology.locality(Some(cpus.id), Some(memory.id)) as usize];
            canvas.draw(&Rectangle::new(
                [(x, y), (x + width - 2, y + height - 2)],
                colour.mix(0.08 + 0.6 * share).filled(),
            ))?;
            canvas.draw(&Text::new(
                units::percent(share),
                (x + 6, y + height / 2 - 7),
                FONT,
            ))?;
            (column == 0)
                .then(|| {
                    canvas.draw(&Text::new(
                        format!("CPUs of node {}", cpus.id),
                        (20, y + height / 2 - 7),
                        FONT,
                    ))
                })
                .transpose()?;
        }
    }
    Ok(())
}
