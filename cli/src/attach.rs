//! What the commands that attach to something already running have in common: the flags that choose
//! it, and knowing when to leave.

use crate::settings;
use clap::error::ErrorKind;
use clap::{ArgGroup, Args, value_parser};
use memprof_sampler::sys::process;
use memprof_sampler::{Scope, procfs};
use memprof_trace::folder::{Folder, LIFETIMES};
use memprof_trace::sample::file_name;
use memprof_trace::{CpuId, Pid, Tid};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The name of the group of flags that choose what to attach to. At most one of them may be given.
pub const TARGET: &str = "target";

/// The flags that choose something that is already running.
#[derive(Args)]
#[command(group = ArgGroup::new(TARGET), next_help_heading = "Attaching")]
pub struct AttachFlags {
    /// These processes, with the threads and children that they go on to create
    #[arg(short, long, group = TARGET)]
    #[arg(value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    pid: Vec<u32>,

    /// Only these threads
    #[arg(short, long, group = TARGET)]
    #[arg(value_delimiter = ',', value_parser = value_parser!(u32).range(1..))]
    tid: Vec<u32>,

    /// Everything in this cgroup: its folder, or its name in /proc/PID/cgroup
    #[arg(long, group = TARGET, value_name = "PATH")]
    cgroup: Option<PathBuf>,

    /// Whatever runs on these CPUs, such as 0-3,8
    #[arg(short = 'C', long, group = TARGET, value_name = "CPUS", value_parser = cpu_list)]
    cpus: Option<CpuListFlag>,

    /// Whatever runs on any CPU
    #[arg(short, long, group = TARGET)]
    all: bool,

    /// Stop after this long, such as 10s [default: at Ctrl-C, or when it ends]
    #[arg(long, value_name = "TIME", value_parser = settings::duration)]
    pub duration: Option<Duration>,
}

/// The value of `--cpus`. Clap would take a bare `Vec` for a flag that has several values.
#[derive(Clone)]
struct CpuListFlag(Vec<CpuId>);

fn cpu_list(text: &str) -> Result<CpuListFlag, String> {
    // The parts are read one by one, because the sampler's reader skips any that makes no sense.
    let mut cpus = Vec::new();
    for part in text.split(',') {
        let numbers = memprof_sampler::parse_list(part);
        if numbers.is_empty() {
            return Err("give a list such as 0-3,8".into());
        }
        cpus.extend(numbers.into_iter().map(CpuId));
    }
    Ok(CpuListFlag(cpus))
}

impl AttachFlags {
    /// Returns what the user chose to attach to, if anything.
    pub fn scope(&self) -> Option<Scope> {
        if !self.pid.is_empty() {
            return Some(Scope::Processes(distinct(&self.pid).map(Pid).collect()));
        }
        if !self.tid.is_empty() {
            return Some(Scope::Threads(distinct(&self.tid).map(Tid).collect()));
        }
        if let Some(path) = &self.cgroup {
            return Some(Scope::Cgroup(path.clone()));
        }
        if let Some(CpuListFlag(cpus)) = &self.cpus {
            return Some(Scope::Cpus(cpus.clone()));
        }
        if self.all {
            // An empty list stands for every CPU.
            return Some(Scope::Cpus(Vec::new()));
        }
        None
    }

    /// Exits with a usage error if there is a time limit. A program that memprof starts is never
    /// cut short.
    pub fn refuse_duration(&self) {
        if self.duration.is_some() {
            let message = "--duration is for attaching; \
                to limit a program, run `timeout 10s PROGRAM` under memprof\n";
            clap::Error::raw(ErrorKind::ArgumentConflict, message).exit();
        }
    }

    /// Returns the recording that the chosen process is already making, if just one was chosen.
    pub fn own_recording(&self) -> Option<Folder> {
        match self.pid[..] {
            [pid] => recording_of(Pid(pid)),
            _ => None,
        }
    }
}

fn distinct(ids: &[u32]) -> impl Iterator<Item = u32> {
    BTreeSet::from_iter(ids.iter().copied()).into_iter()
}

/// Returns the recording that a process is making. A recording is a folder, and each recorded
/// process maps the log of allocations in it, so the process's mappings give the folder away.
pub fn recording_of(pid: Pid) -> Option<Folder> {
    for mapping in procfs::mappings(pid) {
        let path = &mapping.name;
        if file_name(path) != LIFETIMES {
            continue;
        }
        // The process may be in a container, whose paths are not ours.
        let through_its_root = format!("/proc/{pid}/root{path}");
        for path in [path, &through_its_root] {
            if let Ok(folder) = Folder::of_log(Path::new(path))
                && folder.recorder_is_running()
            {
                return Some(folder);
            }
        }
    }
    None
}

/// Readies this process to sample, and to leave tidily at Ctrl-C. Call it before opening any event.
pub fn prepare() {
    process::prepare_to_record();
    process::catch_interrupts();
}

/// The moment to leave, which is at Ctrl-C or when a time limit has passed.
pub struct Deadline {
    started: Instant,
    limit: Option<Duration>,
}

impl Deadline {
    /// Starts the clock. With no limit, only Ctrl-C counts.
    pub fn after(limit: Option<Duration>) -> Deadline {
        Deadline {
            started: Instant::now(),
            limit,
        }
    }

    /// Returns whether it is time to leave.
    pub fn has_come(&self) -> bool {
        process::was_interrupted()
            || self
                .limit
                .is_some_and(|limit| self.started.elapsed() >= limit)
    }
}
