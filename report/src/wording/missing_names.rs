//! Says what would give a name to code that has none.

use crate::units::percent;
use memprof_analysis::counting::{Frequencies, saturating_sum, share};
use memprof_profile::{BareModule, Profile};
use memprof_trace::sample::file_name;

/// Code is worth a word if it has, or has allocated what has, this share of the samples.
const NOTABLE_SHARE: f64 = 0.1;

/// Each runtime that generates code: how a file of it is called, and what makes it write a map.
const MAP_SWITCHES: [(&str, &str); 4] = [
    (
        "libjvm",
        "run Java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit",
    ),
    ("node", "run Node with --perf-basic-prof"),
    ("libnode", "run Node with --perf-basic-prof"),
    ("libcoreclr", "run .NET with DOTNET_PerfMapEnabled=1"),
];

/// Returns a sentence for each important part of the program that lacks names.
pub fn notes(profile: &Profile) -> Vec<String> {
    let mut notes = Vec::from_iter(generated_code(profile));

    // A run that has no samples is about bytes.
    let mut by_module = Frequencies::default();
    let mut all: u64 = 0;
    for object in &profile.objects {
        let weight = match profile.total.samples {
            0 => object.allocated.map_or(0, |allocated| allocated.bytes),
            _ => object.tally().samples,
        };
        all = all.saturating_add(weight);
        if let Some(site) = object.site.filter(|_| weight > 0) {
            by_module.add(profile.stacks.frame(site).module.as_str(), weight);
        }
    }
    for (name, weight) in by_module.by_frequency() {
        let mut bare = profile.runs.iter().flat_map(|run| &run.bare_modules);
        if share(weight, all) >= NOTABLE_SHARE
            && let Some(module) = bare.find(|module| is_called(profile, module, name))
        {
            notes.push(bare_module(module, name));
        }
    }
    notes
}

/// An executable goes by the name of the link through which it was run.
fn is_called(profile: &Profile, module: &BareModule, name: &str) -> bool {
    let own_name = file_name(&module.path);
    own_name == name
        || profile.processes.iter().any(|process| {
            process.executable.as_deref() == Some(own_name)
                && process.program.as_deref() == Some(name)
        })
}

fn bare_module(module: &BareModule, name: &str) -> String {
    let lack = if module.is_stripped {
        "is stripped, so its objects are named for the nearest function that has a name"
    } else {
        "has no debug information, so its objects have no lines, variables or types"
    };
    let remedy = match &module.debug_package {
        Some(package) => {
            format!("Install the package {package}, or set DEBUGINFOD_URLS, and report again")
        }
        None => String::from(
            "Build it with -g; or, if it is from a package, install that package's -dbgsym or \
             -debuginfo, or set DEBUGINFOD_URLS, and report again",
        ),
    };
    format!("{name} {lack}. {remedy}.")
}

fn generated_code(profile: &Profile) -> Option<String> {
    let unnamed = profile.samples.iter().filter(|sample| {
        let innermost = profile.stacks.frames(sample.stack).next();
        innermost.is_some_and(|frame| frame.is_generated() && frame.source.function.is_none())
    });
    let weight = saturating_sum(unnamed.map(|sample| sample.weight));
    let unnamed_share = share(weight, profile.total.samples);
    if unnamed_share < NOTABLE_SHARE {
        return None;
    }

    let is_loaded = |start: &str| {
        let mut modules = profile.runs.iter().flat_map(|run| &run.modules);
        modules.any(|module| module.starts_with(start))
    };
    let remedy = match MAP_SWITCHES.iter().find(|(file, _)| is_loaded(file)) {
        Some((_, switch)) => switch,
        None => "have the program write /tmp/perf-PID.map, as it would for perf",
    };
    Some(format!(
        "{} of the accesses were made by generated code that has no names. To name it, {remedy}.",
        percent(unnamed_share)
    ))
}
