//! Writes a finished report in the format that `memreport` was asked for, to the place for it.

use super::arguments::{MemreportArguments, ReportFormat};
use crate::output::{free_name, say, terminal_style, to_file};
use anyhow::{Context, Error, Result};
use memprof_report::html::SourceText;
use memprof_report::text::SummaryOptions;
use memprof_report::{Report, csv, flame, html, json, plan, pprof, svg, text, thinning, units};
use std::fs;
use std::io::{self, Write};
use std::path::Path;

const STDOUT: &str = "-";
const MATCHES_NAMED: usize = 3;
const ESTIMATED_STACKS: &str = "these counts are estimated: the run is long, so the accessing \
                                stack was kept only for a random part of its samples";

/// Writes the report, and says on stderr which files that made.
pub fn write(arguments: &MemreportArguments, report: &Report) -> Result<()> {
    let format = arguments.format();
    let path = match &arguments.output {
        Some(path) => path,
        None => Path::new(default_path(format)),
    };
    let goes_to_stdout = arguments.output.is_none();
    let style = terminal_style(goes_to_stdout);

    if !has_room_for_warnings(format) {
        for warning in &report.profile.warnings {
            say("memreport", warning);
        }
    }
    if let Some(notice) = notice_of_estimates(arguments, report) {
        say("memreport", notice);
    }

    match format {
        ReportFormat::Summary => {
            let options = SummaryOptions {
                top: arguments.top,
                is_verbose: arguments.verbose,
            };
            write_file(path, |out| text::write_summary(report, options, style, out))
        }
        ReportFormat::Story(name) => {
            let object = report.find_object(name).map_err(Error::msg)?;
            write_file(path, |out| text::write_story(report, object, style, out))?;
            mention_other_matches(name, &report.other_matches(name, object));
            Ok(())
        }
        ReportFormat::Html => {
            let source = if arguments.no_source {
                SourceText::None
            } else {
                SourceText::FromFiles
            };
            write_file(path, |out| html::write(report, source, out))
        }
        ReportFormat::Json => write_file(path, |out| json::write(report, out)),
        ReportFormat::Csv => write_file(path, |out| csv::write(report, out)),
        ReportFormat::Pprof => write_file(path, |out| pprof::write(report, out)),
        ReportFormat::Folded => write_file(path, |out| {
            flame::write_folded(report, arguments.metric, out)
        }),
        ReportFormat::Svg => write_pictures(report, path),
        ReportFormat::Plan => write_plan(arguments, report, path),
    }
}

fn mention_other_matches(name: &str, titles: &[String]) {
    if !titles.is_empty() {
        let others = units::listed(titles, MATCHES_NAMED);
        say(
            "memreport",
            format_args!("`{name}` is also in the name of {others}"),
        );
    }
}

fn default_path(format: ReportFormat) -> &'static str {
    match format {
        ReportFormat::Summary
        | ReportFormat::Story(_)
        | ReportFormat::Json
        | ReportFormat::Csv
        | ReportFormat::Folded => STDOUT,
        ReportFormat::Html => "memreport.html",
        ReportFormat::Pprof => "memreport.pb.gz",
        ReportFormat::Svg => "memreport-svg",
        ReportFormat::Plan => "memprof-plan.toml",
    }
}

/// Tells whether a format has a place of its own to say what is missing from a recording.
fn has_room_for_warnings(format: ReportFormat) -> bool {
    matches!(
        format,
        ReportFormat::Summary | ReportFormat::Story(_) | ReportFormat::Html | ReportFormat::Json
    )
}

/// Says which figures are estimated from a part of a long run's samples, if the format has some and
/// has no place of its own to say so.
fn notice_of_estimates(arguments: &MemreportArguments, report: &Report) -> Option<String> {
    match arguments.format() {
        ReportFormat::Csv | ReportFormat::Plan => thinning(report.profile),
        // A diff chooses its own metric, which is always exact.
        ReportFormat::Folded if report.diff.is_none() => {
            let is_estimated = arguments.metric.is_estimated(report.profile);
            is_estimated.then(|| ESTIMATED_STACKS.to_owned())
        }
        _ => None,
    }
}

fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    to_file(path, write)?;
    if path != Path::new(STDOUT) {
        say("memreport", format_args!("wrote {}", path.display()));
    }
    Ok(())
}

fn write_pictures(report: &Report, folder: &Path) -> Result<()> {
    let shown = folder.display();
    fs::create_dir_all(folder)
        .with_context(|| format!("cannot make the folder {shown}; name another with -o"))?;

    let pictures = svg::render(report)?;
    for picture in &pictures {
        let path = folder.join(&picture.file_name);
        to_file(&path, |out| out.write_all(picture.svg.as_bytes()))?;
    }

    let count = pictures.len();
    say("memreport", format!("wrote {count} pictures into {shown}"));
    Ok(())
}

fn write_plan(arguments: &MemreportArguments, report: &Report, path: &Path) -> Result<()> {
    let plan = plan::make(report, arguments.tier_request().as_ref()).map_err(Error::msg)?;
    for remark in &plan.remarks {
        say("memreport", remark);
    }
    keep_earlier_plan(path, &plan.text)?;
    write_file(path, |out| out.write_all(plan.text.as_bytes()))
}

/// Renames a different plan that is already at `path`, because the user may have edited it.
fn keep_earlier_plan(path: &Path, new_text: &str) -> Result<()> {
    let metadata = path.symlink_metadata();
    let has_plan = metadata.is_ok_and(|file| file.is_file() && file.len() > 0);
    let differs = has_plan && fs::read(path).is_ok_and(|old| old != new_text.as_bytes());
    if !differs {
        return Ok(());
    }

    let new_path = free_name(path);
    let kept = new_path.display();
    fs::rename(path, &new_path).with_context(|| {
        format!("cannot keep the earlier plan as {kept}; name another place with -o")
    })?;
    say("memreport", format_args!("kept the earlier plan as {kept}"));
    Ok(())
}
