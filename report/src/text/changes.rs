//! What would change with less DRAM, and what has changed since another recording.

use super::page::Page;
use crate::diff::{Change, Diff, Side};
use crate::plan::Tiering;
use crate::units::{self, percent};
use std::io;

const BAR_WIDTH: f64 = 40.0;

pub fn tiering(tiering: &Tiering, page: &mut Page) -> io::Result<()> {
    page.heading("How much can live in a slow tier (predicted)")?;
    let rows = tiering.points.iter().map(|point| {
        let bar = match point.fits {
            true => "#".repeat((point.predicted_fast_share * BAR_WIDTH).round() as usize),
            false => "what cannot move needs more".into(),
        };
        vec![
            units::bytes(point.fast_capacity),
            units::bytes(point.slow_bytes),
            percent(point.predicted_fast_share),
            bar,
        ]
    });
    page.table(
        &["DRAM", "slow tier", "accesses in DRAM", ""],
        rows.collect(),
    )?;
    page.paragraph("  ", &tiering.caveat())
}

pub fn diff(diff: &Diff, top: usize, page: &mut Page) -> io::Result<()> {
    diff.warnings
        .iter()
        .try_for_each(|warning| page.paragraph("  ! ", warning))?;
    page.heading("Change")?;
    page.paragraph("  ", &diff.headline())?;
    page.heading("Objects, the greatest change first")?;
    let row = |change: &Change| {
        let both = |text: &dyn Fn(&Side) -> Option<String>| {
            let [before, after] = [&change.before, &change.after]
                .map(|side| side.as_ref().and_then(text).unwrap_or("-".into()));
            if before == after {
                after
            } else {
                format!("{before} -> {after}")
            }
        };
        vec![
            both(&|side| (side.places.known() > 0).then(|| percent(side.places.non_local_share())))
                + if change.significant { " *" } else { "  " },
            both(&|side| Some(units::count(side.samples))),
            both(&|side| side.bytes.map(units::bytes)),
            both(&|side| Some(side.pattern.into())),
            change.name.to_string(),
        ]
    };
    page.table(
        &["not local  ", "samples", "bytes", "pattern", "name"],
        diff.objects.iter().take(top).map(row).collect(),
    )?;
    page.paragraph(
        "  ",
        "* More than sampling explains: the 95% intervals do not overlap.",
    )
}
