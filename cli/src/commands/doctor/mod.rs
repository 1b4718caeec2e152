//! `memprof doctor` shows what this machine has, what works on it, and what would fix the rest.

mod examination;
mod print;

use super::self_test;
use crate::output::{print_json, to_stdout};
use anyhow::{Result, ensure};
use examination::Examination;
use std::path::PathBuf;

/// The arguments of `memprof doctor`.
#[derive(clap::Args)]
pub struct DoctorArguments {
    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Describe the machine whose sys/ and proc/ are in this folder. Nothing is opened
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,

    /// Profile a built-in workload whose answers are known, through the best source
    #[arg(long, conflicts_with_all = ["json", "root"])]
    self_test: bool,

    /// Also write raw samples and the PMUs' description, with nothing personal, for a bug report
    #[arg(long, value_name = "FILE", requires = "self_test")]
    save: Option<PathBuf>,

    /// Check how the samples in a file from --save are decoded. This machine is not examined
    #[arg(long, value_name = "FILE", exclusive = true)]
    replay: Option<PathBuf>,
}

/// Runs the command.
pub fn run(arguments: &DoctorArguments) -> Result<()> {
    if let Some(path) = &arguments.replay {
        return self_test::replay(path);
    }
    let examination = match &arguments.root {
        Some(root) => {
            ensure!(
                root.join("sys/devices/system").is_dir(),
                "{} has no sys/devices/system; name the folder that holds sys/ and proc/",
                root.display()
            );
            Examination::of_snapshot(root)
        }
        None => Examination::of_this_machine(),
    };

    if arguments.json {
        print_json(&print::json(&examination))?;
    } else {
        to_stdout(|out| print::write_text(&examination, out))?;
    }

    if arguments.self_test {
        self_test::run(arguments.save.as_deref())?;
    }
    Ok(())
}
