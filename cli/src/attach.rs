//! The flags that choose something that is already running.

use crate::settings;
use clap::{ArgGroup, Args};
use memprof_sampler::Scope;
use memprof_sampler::sys::{self, process};
use memprof_trace::folder::{Folder, LIFETIMES};
use memprof_trace::{CpuId, Pid, Tid};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
#[command(group = ArgGroup::new("target"), next_help_heading = "Attaching")]
pub struct Attach {
    /// These processes, with the threads and children that they go on to create
    #[arg(short, long, group = "target", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(short, long, group = "target", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    tid: Vec<u32>,
    /// Everything in this cgroup: its folder, or its name in /proc/PID/cgroup
    #[arg(long, group = "target", value_name = "PATH")]
    cgroup: Option<PathBuf>,
    /// Whatever runs on these CPUs, such as 0-3,8
    #[arg(short = 'C', long, group = "target", value_name = "CPUS", value_parser = cpus)]
    cpus: Option<Cpus>,
    /// Whatever runs on any CPU
    #[arg(short, long, group = "target")]
    all: bool,
    /// Stop after this long, such as 10s [default: at Ctrl-C, or when it ends]
    #[arg(long, value_name = "TIME", value_parser = settings::duration)]
    pub duration: Option<Duration>,
}

#[derive(Clone)]
struct Cpus(Vec<CpuId>);

fn cpus(text: &str) -> Result<Cpus, String> {
    let parts: Vec<Vec<u32>> = text.split(',').map(memprof_sampler::parse_list).collect();
    if parts.iter().any(Vec::is_empty) {
        Err("give a list such as 0-3,8".into())
    } else {
        Ok(Cpus(parts.concat().into_iter().map(CpuId).collect()))
    }
}

impl Attach {
    pub fn scope(&self) -> Option<Scope> {
        let distinct = |ids: &[u32]| BTreeSet::from_iter(ids.iter().copied()).into_iter();
        match self {
            Attach { pid, .. } if !pid.is_empty() => {
                Some(Scope::Processes(distinct(pid).map(Pid).collect()))
            }
            Attach { tid, .. } if !tid.is_empty() => {
                Some(Scope::Threads(distinct(tid).map(Tid).collect()))
            }
            Attach {
                cgroup: Some(path), ..
            } => Some(Scope::Cgroup(path.clone())),
            Attach {
                cpus: Some(Cpus(cpus)),
                ..
            } => Some(Scope::Cpus(cpus.clone())),
            Attach { all, .. } => all.then(|| Scope::Cpus(Vec::new())),
        }
    }

    /// Ends with a usage error if there is a time limit. A program that we start is never cut short.
    pub fn refuse_duration(&self) {
        if self.duration.is_some() {
            clap::Error::raw(
                clap::error::ErrorKind::ArgumentConflict,
                "--duration is for attaching; to limit a program, run `timeout 10s PROGRAM` under memprof\n",
            )
            .exit();
        }
    }

    /// The recording that the one chosen process is already making.
    pub fn own_recording(&self) -> Option<Folder> {
        if let [pid] = self.pid[..] {
            recording_of(Pid(pid))
        } else {
            None
        }
    }
}

pub fn recording_of(pid: Pid) -> Option<Folder> {
    let mappings = memprof_sampler::procfs::mappings(pid);
    let folders = mappings
        .iter()
        .filter_map(|mapping| mapping.name.strip_suffix(LIFETIMES)?.strip_suffix('/'));
    let paths = folders.flat_map(|folder| [folder.to_owned(), format!("/proc/{pid}/root{folder}")]);
    paths
        .filter_map(|path| Folder::open(path.as_ref()).ok())
        .find(Folder::recorder_is_running)
}

/// Says whether it is time to leave: at Ctrl-C, or once `duration` has passed from now.
pub fn stopwatch(duration: Option<Duration>) -> impl Fn() -> bool {
    let start = sys::now();
    move || {
        process::was_interrupted()
            || duration
                .is_some_and(|duration| u128::from(sys::now().since(start)) >= duration.as_nanos())
    }
}

/// Call before opening any event.
pub fn prepare() {
    process::prepare_to_record();
    process::catch_interrupts();
}
