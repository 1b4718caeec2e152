//! The command line of `memreport`.
//!
//! The comments on [`MemreportArguments`] and on its fields are the text of `--help`.

use super::filters::FilterArguments;
use crate::output::LOG_HELP;
use crate::settings::size;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Parser};
use memprof_profile::LoadOptions;
use memprof_report::flame::Metric;
use memprof_report::plan::{Capacities, TierRequest};
use memprof_report::{Gate, HugePageSetting, ImaginedMachine, Prediction, filter_flags};
use memprof_trace::NodeId;
use std::path::PathBuf;

/// Clap waives `requires = "json"` when a flag that excludes `--json` is given, so a flag that is
/// only for JSON has to refuse these as well.
const FORMATS_BUT_JSON: [&str; 7] = ["html", "csv", "folded", "svg", "pprof", "plan", "object"];

/// Reports which objects a recorded program reached on the wrong NUMA node or memory tier, and what
/// to do about it.
#[derive(Parser)]
#[command(name = "memreport", version, group = ArgGroup::new("format"), after_help = LOG_HELP)]
pub struct MemreportArguments {
    /// Recordings, which are merged by site [default: the newest in the current folder, or the
    /// newest MPI job]
    #[arg(value_name = "DIR")]
    pub(super) recordings: Vec<PathBuf>,
    /// Write one self-contained page, memreport.html
    #[arg(long, group = "format")]
    html: bool,
    /// Print JSON
    #[arg(long, group = "format")]
    json: bool,
    /// Print the objects as CSV
    #[arg(long, group = "format")]
    csv: bool,
    /// Print folded stacks, for flame graph tools
    #[arg(long, group = "format")]
    folded: bool,
    /// Write charts and flame graphs into memreport-svg/
    #[arg(long, group = "format")]
    svg: bool,
    /// Write memreport.pb.gz, for pprof
    #[arg(long, group = "format")]
    pprof: bool,
    /// Write a placement plan, memprof-plan.toml, for `memprof run --plan`
    #[arg(long, group = "format")]
    plan: bool,
    /// Tell one object's story, given its id or part of its name
    #[arg(long, group = "format", value_name = "NAME")]
    object: Option<String>,
    /// Where the output goes instead; - is standard output
    #[arg(short, long, value_name = "PATH")]
    pub(super) output: Option<PathBuf>,
    /// What --folded counts
    #[arg(long, requires = "folded", default_value = "accesses", value_parser = metric_parser())]
    pub(super) metric: Metric,
    /// Add the evidence, and all the sections that the short summary leaves out
    #[arg(short, long)]
    pub(super) verbose: bool,
    /// How many objects the summary lists [default: 5, or up to 15 with --verbose or --diff]
    #[arg(long, value_name = "N")]
    pub(super) top: Option<usize>,
    /// Leave the text of the program's source out of the page
    #[arg(long, requires = "html")]
    pub(super) no_source: bool,
    /// How many objects --json lists, the most costly first [default: all]
    #[arg(long, value_name = "N", requires = "json", conflicts_with_all = FORMATS_BUT_JSON)]
    pub(super) limit: Option<usize>,
    /// Add a placement predicted for N nodes, or `off`
    #[arg(long, value_name = "N", value_parser = parse_prediction)]
    predict: Option<Prediction>,
    /// The setting for transparent huge pages on the machine that --predict is for [default: pages
    /// keep the sizes that were recorded]
    #[arg(long, value_name = "SETTING", requires = "predict", value_parser = huge_pages_parser())]
    huge_pages: Option<HugePageSetting>,
    /// Predict which objects keep DRAM if there is only this much: a size, several with commas, or
    /// `sweep`
    #[arg(long, value_name = "SIZE", value_parser = parse_capacities)]
    pub(super) fast_capacity: Option<Capacities>,
    /// Where a plan puts the rest [default: the recorded machine's slow tiers]
    #[arg(long, value_name = "NODE", value_delimiter = ',')]
    #[arg(requires_all = ["fast_capacity", "plan"])]
    slow_nodes: Vec<u16>,
    /// Show each object's change since this recording; repeat it for the ranks of a job
    #[arg(long, value_name = "BEFORE", conflicts_with_all = ["csv", "pprof", "plan", "object"])]
    pub(super) diff: Vec<PathBuf>,
    /// Exit with 3 if a share is exceeded: remote=20%, tiered=5% or non-local=25%
    #[arg(long, value_name = "WHAT=PERCENT")]
    pub(super) fail_above: Vec<Gate>,
    /// Name sites for this function's callers, as for malloc's
    #[arg(long, value_name = "FUNCTION", value_delimiter = ',')]
    alloc_fn: Vec<String>,
    #[command(flatten)]
    filters: FilterArguments,
}

/// What `memreport` writes.
#[derive(Clone, Copy)]
pub enum ReportFormat<'a> {
    /// It is the summary for the terminal.
    Summary,
    /// It is all that is known of the object that has this id, or this in its name.
    Story(&'a str),
    /// It is a self-contained page.
    Html,
    /// It is one JSON document.
    Json,
    /// It is a table of the objects.
    Csv,
    /// It is folded stacks, for flame graph tools.
    Folded,
    /// It is a folder of pictures.
    Svg,
    /// It is a file for pprof.
    Pprof,
    /// It is a placement plan for `memprof run`.
    Plan,
}

impl MemreportArguments {
    /// Returns what is wrong with flags that are each valid, but make no sense together.
    pub(super) fn mistake(&self) -> Option<&'static str> {
        if self.filters.leaves_no_time() {
            return Some("--from must be earlier than --to");
        }
        if self.plan && self.fast_capacity.is_some() && self.tier_request().is_none() {
            return Some("a plan is for one --fast-capacity; sweep without --plan to choose it");
        }
        if self.huge_pages.is_some() && matches!(self.predict, Some(Prediction::Off)) {
            return Some("--huge-pages describes the machine of a prediction; pass --predict 2");
        }
        None
    }

    /// Returns the format that was asked for. Clap lets at most one of their flags through.
    pub(super) fn format(&self) -> ReportFormat<'_> {
        if self.html {
            ReportFormat::Html
        } else if self.json {
            ReportFormat::Json
        } else if self.csv {
            ReportFormat::Csv
        } else if self.folded {
            ReportFormat::Folded
        } else if self.svg {
            ReportFormat::Svg
        } else if self.pprof {
            ReportFormat::Pprof
        } else if self.plan {
            ReportFormat::Plan
        } else if let Some(name) = &self.object {
            ReportFormat::Story(name)
        } else {
            ReportFormat::Summary
        }
    }

    /// Returns the prediction that was asked for, or refused, if either was.
    pub(super) fn prediction(&self) -> Option<Prediction> {
        let mut prediction = self.predict?;
        if let Prediction::For(machine) = &mut prediction {
            machine.huge_pages = self.huge_pages.unwrap_or_default();
        }
        Some(prediction)
    }

    /// Returns what these arguments ask of the loading of a profile.
    pub fn options(&self) -> LoadOptions {
        LoadOptions {
            seeks_better_names: true,
            filter: self.filters.filter(),
            allocation_functions: self.alloc_fn.clone(),
            for_planning: self.plan || self.fast_capacity.is_some(),
            ..LoadOptions::default()
        }
    }

    /// Returns the arguments that would choose and shape the same report in another format.
    pub(super) fn shaping_arguments(&self) -> Vec<String> {
        let mut words = filter_flags(&self.filters.filter());
        match self.predict {
            Some(Prediction::For(machine)) => words.push(format!("--predict={}", machine.nodes)),
            Some(Prediction::Off) => words.push("--predict=off".into()),
            Some(Prediction::IfOneNode) | None => {}
        }
        match self.huge_pages {
            Some(HugePageSetting::Always) => words.push("--huge-pages=always".into()),
            Some(HugePageSetting::Never) => words.push("--huge-pages=never".into()),
            Some(HugePageSetting::AsRecorded) | None => {}
        }
        for function in &self.alloc_fn {
            words.push(format!("--alloc-fn={function}"));
        }

        let paths = self
            .recordings
            .iter()
            .map(|path| path.display().to_string());
        if paths.clone().any(|path| path.starts_with('-')) {
            words.push("--".into());
        }
        words.extend(paths);
        words
    }

    /// Returns how much DRAM a plan may fill and where the rest goes, if one size was given.
    pub(super) fn tier_request(&self) -> Option<TierRequest> {
        let Some(Capacities::Given(sizes)) = &self.fast_capacity else {
            return None;
        };
        let [capacity] = sizes[..] else {
            return None;
        };
        Some(TierRequest {
            capacity,
            slow_nodes: self.slow_nodes.iter().copied().map(NodeId).collect(),
        })
    }
}

/// Returns a parser that knows the metrics' names, so that `--help` can list them.
fn metric_parser() -> impl TypedValueParser<Value = Metric> {
    PossibleValuesParser::new(Metric::ALL.map(Metric::name)).try_map(|name| {
        let metric = Metric::ALL.into_iter().find(|metric| metric.name() == name);
        metric.ok_or("there is no such metric")
    })
}

/// Takes the kernel's own words. Under `madvise` a program gets no huge pages unless it asks.
fn huge_pages_parser() -> impl TypedValueParser<Value = HugePageSetting> {
    PossibleValuesParser::new(["always", "madvise", "never"]).map(|word| match word.as_str() {
        "always" => HugePageSetting::Always,
        _ => HugePageSetting::Never,
    })
}

fn parse_prediction(text: &str) -> Result<Prediction, &'static str> {
    if text == "off" {
        return Ok(Prediction::Off);
    }
    match text.parse() {
        Ok(nodes @ 2..=64) => Ok(Prediction::For(ImaginedMachine {
            nodes,
            huge_pages: HugePageSetting::AsRecorded,
        })),
        _ => Err("give a number of nodes from 2 to 64, or `off`"),
    }
}

fn parse_capacities(text: &str) -> Result<Capacities, String> {
    if text.trim().eq_ignore_ascii_case("sweep") {
        return Ok(Capacities::Sweep);
    }

    let mut sizes = Vec::new();
    for part in text.split(',') {
        match size(part) {
            Ok(bytes) => sizes.push(bytes),
            Err(remedy) => return Err(format!("{remedy}, several with commas, or `sweep`")),
        }
    }
    sizes.sort_unstable();
    Ok(Capacities::Given(sizes))
}
