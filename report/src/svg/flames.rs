//! Draws flame graphs as SVG, by handing folded stacks to the inferno library.
//!
//! A folded stack is a line `outer;inner weight`. With two weights, inferno makes each frame as
//! wide as its second, and colours it by the change from its first.

use super::canvas::Picture;
use crate::flame::{Metric, Tree};
use crate::{Diff, Report};
use inferno::flamegraph::{self, Options};
use std::io;

/// A graph has at most this many frames.
const MOST_FRAMES: usize = 20_000;

/// Returns the flame graph of a metric, unless the report has none of it.
pub fn of_metric(report: &Report, metric: Metric) -> io::Result<Option<Picture>> {
    let lines = Tree::new(report, metric).pruned(MOST_FRAMES).folded();
    let options = options(metric.title_for(report.profile), metric);
    draw(metric.name(), options, &lines)
}

/// Returns the earlier recording's graph, coloured by what changed. Only this one shows the stacks
/// that have vanished.
pub fn before_change(diff: &Diff) -> io::Result<Option<Picture>> {
    let mut swapped = Vec::new();
    for (path, weights) in &diff.stacks {
        swapped.push(format!("{path} {} {}", weights.after, weights.before));
    }
    let mut options = diff_options(diff, "before");
    options.negate_differentials = true;
    draw("diff-before", options, &swapped)
}

/// Returns the later recording's graph, coloured by what changed.
pub fn after_change(diff: &Diff) -> io::Result<Option<Picture>> {
    let lines: Vec<String> = diff.folded().collect();
    draw("diff-after", diff_options(diff, "after"), &lines)
}

fn diff_options(diff: &Diff, side: &str) -> Options<'static> {
    let title = format!("{} {side}; red grew and blue shrank", diff.metric.title());
    options(title, diff.metric)
}

fn options(title: String, metric: Metric) -> Options<'static> {
    let mut options = Options::default();
    options.title = title;
    options.count_name = metric.unit().into();
    options.deterministic = true;
    options
}

/// Returns the picture `flame-name.svg`, unless no frame would have any width.
fn draw(name: &str, mut options: Options, lines: &[String]) -> io::Result<Option<Picture>> {
    if lines.iter().all(|line| line.ends_with(" 0")) {
        return Ok(None);
    }

    let mut svg = Vec::new();
    let lines = lines.iter().map(String::as_str);
    flamegraph::from_lines(&mut options, lines, &mut svg).map_err(io::Error::other)?;
    Ok(Some(Picture {
        file_name: format!("flame-{name}.svg"),
        svg: String::from_utf8_lossy(&svg).into_owned(),
    }))
}
