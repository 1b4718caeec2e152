//! Words the first two lines of a report, which say what was run.

use crate::report::Report;
use crate::units::{self, counted};
use memprof_analysis::counting::count_distinct;
use memprof_profile::Profile;

/// Returns the command line of the first process that the report lists. A process is not listed if
/// the filter leaves it out, or if it only forked and went on to exec.
pub fn title(profile: &Profile) -> String {
    match profile.processes.iter().find(|process| process.is_listed) {
        Some(process) => process.command.join(" "),
        None => "no process".to_owned(),
    }
}

/// Says how long the run was, and how many processes, threads, nodes and samples it had.
pub fn headline(report: &Report) -> String {
    let profile = report.profile;

    // A process and its main thread are in the profile again after an exec, and count only once.
    let processes = profile.processes.iter().filter(|process| process.is_listed);
    let process_count = count_distinct(processes.map(|process| (process.run, process.pid)));
    let threads = profile
        .thread_ids()
        .filter(|&id| profile.process_of(id).is_listed);
    let run_and_tid = |id| (profile.process_of(id).run, profile.thread(id).tid);
    let thread_count = count_distinct(threads.map(run_and_tid));

    // Once the rate has been lowered, each sample counts for several.
    let estimated = match profile.weights.lowered_at {
        Some(_) => "an estimated ",
        None => "",
    };
    let mut text = format!(
        "{}, {}, {}, {}; {estimated}{} from source {}",
        units::seconds(profile.duration.0),
        counted(process_count, "process"),
        counted(thread_count, "thread"),
        counted(report.analysis.measured.nodes, "memory node"),
        counted(report.sample_count() as usize, "sample"),
        report.source_name(),
    );
    if report.has_hardware_samples() {
        text += &format!("; shares are of {}", report.measured_accesses());
    }
    if report.is_filtered() {
        text += &format!("; filtered by {}", report.filter_flags.join(" "));
    }
    text
}

/// Names a run by its recordings and its command.
pub fn run_name(profile: &Profile) -> String {
    let folders = profile.folders.iter();
    let folders: Vec<String> = folders.map(|path| path.display().to_string()).collect();
    format!("{} ({})", units::listed(&folders, 1), title(profile))
}
