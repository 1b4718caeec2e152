//! The arguments of `memprof record`, and the name that they give the recording.

use crate::attach::{AttachFlags, TARGET};
use crate::output::tell;
use crate::sampling::SamplingFlags;
use crate::settings;
use clap::ValueHint;
use memprof_recorder::LiveRecording;
use memprof_sampler::procfs;
use memprof_settings::{self as variables, OutputName};
use memprof_trace::Pid;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The arguments of `memprof record`.
#[derive(clap::Args)]
pub struct RecordArguments {
    /// The recording's folder; %p is the pid, %h the host and %r the MPI rank
    /// [default: memprof.<program>.<pid>]
    #[arg(short, long, env = variables::OUTPUT, value_name = "DIR")]
    pub(super) output: Option<String>,

    /// Track only blocks of at least this size, such as 4096, 4k or 1MiB
    #[arg(long, env = variables::MIN_SIZE)]
    #[arg(value_name = "SIZE", default_value = "0", value_parser = settings::size)]
    pub(super) min_size: u64,

    #[command(flatten)]
    pub(super) sampling: SamplingFlags,

    /// Apply a placement plan, as `memreport --plan` writes it
    #[arg(long, env = variables::PLAN, value_name = "FILE")]
    pub(super) plan: Option<PathBuf>,

    /// Print nothing unless there is a problem
    #[arg(short, long)]
    pub(super) quiet: bool,

    /// The program and its arguments
    #[arg(required_unless_present = TARGET, conflicts_with = TARGET, trailing_var_arg = true)]
    #[arg(value_name = "PROGRAM", value_hint = ValueHint::CommandWithArguments)]
    pub(super) command: Vec<OsString>,

    #[command(flatten)]
    pub(super) attach: AttachFlags,
}

impl RecordArguments {
    /// Returns the name of the folder in which to record process `pid`, which runs `program`.
    pub(super) fn folder_name(&self, program: &str, pid: Pid) -> PathBuf {
        let rank = variables::RANK_VARIABLES
            .iter()
            .find_map(|name| std::env::var(name).ok());
        let facts = OutputName {
            program,
            pid: pid.0,
            host: &procfs::host_name(),
            rank: rank.as_deref(),
        };
        let pattern = self.output.as_deref().filter(|pattern| !pattern.is_empty());

        let mut name = String::new();
        facts
            .write(pattern, &mut name)
            .expect("a string takes any text");
        name.into()
    }

    /// Tells the user how things are going, unless `--quiet` was given.
    pub(super) fn tell_progress(&self, message: String) {
        if !self.quiet {
            tell(message);
        }
    }

    /// Tells the user what the finished recording lacks, and unless `--quiet` was given, how to read
    /// it.
    pub(super) fn tell_recorded(&self, folder: &Path, recording: &LiveRecording) {
        tell_recorders_message(recording);
        let name = folder.display();
        self.tell_progress(if recording.is_known_incomplete() {
            format!("`memreport {name}` reads what there is")
        } else {
            format!("recorded {name}; read it with `memreport {name}`")
        });
    }
}

/// The recorder has no terminal, and leaves in the header what must not wait for a report.
pub(super) fn tell_recorders_message(recording: &LiveRecording) {
    for line in recording.header().message().lines() {
        tell(line);
    }
}
