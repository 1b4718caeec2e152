//! Decides whose events to open: a program that we started, or processes, threads, a cgroup or CPUs
//! that were running before we came.

use crate::procfs;
use crate::sys::perf::{EventStart, EventSubject};
use memprof_trace::topology::Topology;
use memprof_trace::{CpuId, Pid, Tid};
use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What the user has asked to observe.
#[derive(Clone, Debug)]
pub enum Scope {
    /// It is a process that we started or that started us, and all its descendants.
    Program {
        /// The process.
        pid: Pid,
        /// Whether it has yet to exec the program, and nothing before that is to be observed.
        from_exec: bool,
    },
    /// It is these processes, with the threads and children that they go on to create.
    Processes(Vec<Pid>),
    /// It is these threads alone.
    Threads(Vec<Tid>),
    /// It is whatever runs in this cgroup.
    Cgroup(PathBuf),
    /// It is whatever runs on these CPUs. An empty list stands for every CPU.
    Cpus(Vec<CpuId>),
}

/// A scope as it stands at one moment, in the terms in which events are opened.
#[derive(Clone)]
pub(crate) struct ResolvedScope {
    /// Whose work is sampled.
    pub subjects: Vec<EventSubject>,
    /// The CPUs on which it is sampled.
    pub cpus: Vec<CpuId>,
    /// When sampling starts.
    pub start: EventStart,
    /// Whose mappings are reported. A thread also uses those that other threads make.
    pub mapping_subjects: Vec<EventSubject>,
    /// The CPUs on which mappings are reported. A thread also uses those that it makes elsewhere.
    pub mapping_cpus: Vec<CpuId>,
}

impl ResolvedScope {
    /// Returns the threads on which events are opened.
    pub fn threads(&self) -> impl Iterator<Item = Tid> {
        self.subjects.iter().filter_map(|subject| match subject {
            EventSubject::Thread { tid, .. } => Some(*tid),
            EventSubject::Cgroup(_) | EventSubject::Everyone => None,
        })
    }

    /// Returns whether it is all the threads of some processes, and no others.
    pub fn has_whole_processes(&self) -> bool {
        let mut subjects = self.subjects.iter();
        subjects.all(|subject| matches!(subject, EventSubject::Thread { inherits: true, .. }))
    }

    /// Returns whether events are tied to CPUs and not to threads, as they are for a cgroup or for
    /// everyone. Any process may then turn up in their samples.
    pub fn is_per_cpu(&self) -> bool {
        self.threads().next().is_none()
    }
}

impl Scope {
    /// Returns words for what was attached to, or `None` unless it was running before we came.
    pub fn attached(&self) -> Option<String> {
        let description = match self {
            Scope::Program { .. } => return None,
            Scope::Processes(pids) => format!("pid {}", with_commas(pids)),
            Scope::Threads(tids) => format!("tid {}", with_commas(tids)),
            Scope::Cgroup(path) => format!("cgroup {}", path.display()),
            Scope::Cpus(cpus) if cpus.is_empty() => "every CPU".into(),
            Scope::Cpus(cpus) => format!("CPU {}", with_commas(cpus)),
        };
        Some(description)
    }

    /// Lists the threads and CPUs that the scope has now. The error is a message for the user.
    pub(crate) fn resolve(&self, topology: &Topology) -> Result<ResolvedScope, String> {
        // Without a descriptor to spare, nothing in /proc or /sys would seem to exist.
        if let Err(error) = std::fs::File::open("/")
            && matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
        {
            return Err(format!(
                "the recorder has no descriptors left ({error}); raise `ulimit -n`"
            ));
        }
        let online_cpus: Vec<CpuId> = topology.cpu_nodes().map(|(cpu, _)| cpu).collect();

        let subjects = match self {
            Scope::Program { pid, .. } => threads_of_processes([*pid])?,
            Scope::Processes(pids) => threads_of_processes(pids.iter().copied())?,
            Scope::Threads(tids) => single_threads(tids)?,
            Scope::Cgroup(path) => vec![cgroup(path)?],
            Scope::Cpus(_) => vec![EventSubject::Everyone],
        };
        let mapping_subjects = match self {
            Scope::Threads(tids) => threads_of_processes(processes_of(tids))?,
            _ => subjects.clone(),
        };
        let cpus = match self {
            Scope::Cpus(wanted) if !wanted.is_empty() => select_cpus(wanted, &online_cpus)?,
            _ => online_cpus.clone(),
        };
        let start = match self {
            Scope::Program { from_exec, .. } if *from_exec => EventStart::AtExec,
            _ => EventStart::Now,
        };

        Ok(ResolvedScope {
            subjects,
            cpus,
            start,
            mapping_subjects,
            mapping_cpus: online_cpus,
        })
    }
}

fn with_commas(numbers: &[impl Display]) -> String {
    let texts: Vec<String> = numbers.iter().map(ToString::to_string).collect();
    texts.join(",")
}

/// Returns every thread of these processes, each with all that it goes on to create.
fn threads_of_processes(pids: impl IntoIterator<Item = Pid>) -> Result<Vec<EventSubject>, String> {
    let mut subjects = Vec::new();
    for pid in pids {
        check_is_live_process(pid)?;
        for tid in procfs::threads(pid) {
            subjects.push(EventSubject::Thread {
                tid,
                inherits: true,
            });
        }
    }
    Ok(subjects)
}

fn check_is_live_process(pid: Pid) -> Result<(), String> {
    match procfs::process_of(Tid(pid.0)) {
        Some(process) if process != pid => Err(format!(
            "{pid} is a thread of process {process}; pass -p {process}, or -t {pid}"
        )),
        Some(_) if !procfs::is_gone(pid) => Ok(()),
        _ => Err(format!(
            "there is no process {pid}; for one in a container, give its pid as seen from here"
        )),
    }
}

fn single_threads(tids: &[Tid]) -> Result<Vec<EventSubject>, String> {
    let mut subjects = Vec::new();
    for &tid in tids {
        if procfs::process_of(tid).is_none() {
            return Err(format!("there is no thread {tid}; `ps -L` lists them"));
        }
        subjects.push(EventSubject::Thread {
            tid,
            inherits: false,
        });
    }
    Ok(subjects)
}

fn processes_of(tids: &[Tid]) -> BTreeSet<Pid> {
    tids.iter()
        .filter_map(|&tid| procfs::process_of(tid))
        .collect()
}

fn cgroup(path: &Path) -> Result<EventSubject, String> {
    match procfs::open_cgroup(path) {
        Some(folder) => Ok(EventSubject::Cgroup(Arc::new(folder))),
        None => Err(format!(
            "there is no cgroup {}; /proc/PID/cgroup names a process's",
            path.display()
        )),
    }
}

fn select_cpus(wanted: &[CpuId], online: &[CpuId]) -> Result<Vec<CpuId>, String> {
    if let Some(absent) = wanted.iter().find(|cpu| !online.contains(cpu)) {
        return Err(format!(
            "CPU {absent} is not online; `memprof doctor` lists each node's CPUs"
        ));
    }

    // Taking them from the online list drops any that the user named twice.
    let mut cpus = online.to_vec();
    cpus.retain(|cpu| wanted.contains(cpu));
    Ok(cpus)
}
