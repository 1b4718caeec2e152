//! Decides whose events to open: a program that we started, or processes, threads, a cgroup or CPUs
//! that were running before we came.

use crate::job::JobPlace;
use crate::sys::perf::{EventStart, EventSubject};
use crate::{procfs, sys};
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
    /// How many CPUs the machine has.
    pub online_cpus: usize,
    /// Its place in a parallel job.
    pub job: JobPlace,
    /// Whether its threads are observed through events on whole CPUs, whose other records are
    /// dropped.
    pub is_picked_from_cpus: bool,
}

impl ResolvedScope {
    /// Returns the scope that is one thread, while it is on one CPU.
    pub fn of_one_thread(tid: Tid, cpu: CpuId, online_cpus: usize) -> ResolvedScope {
        let subjects = vec![EventSubject::Thread {
            tid,
            inherits: false,
        }];
        ResolvedScope {
            mapping_subjects: subjects.clone(),
            subjects,
            cpus: vec![cpu],
            start: EventStart::Now,
            mapping_cpus: vec![cpu],
            online_cpus,
            job: JobPlace::default(),
            is_picked_from_cpus: false,
        }
    }

    /// Returns the same scope on other CPUs, at a moment when it has these threads.
    pub fn on_other_cpus(&self, cpus: &[CpuId], threads: &[Tid]) -> ResolvedScope {
        let mut part = ResolvedScope {
            cpus: cpus.to_vec(),
            mapping_cpus: cpus.to_vec(),
            start: EventStart::Now,
            ..self.clone()
        };
        if self.has_whole_processes() {
            part.subjects = threads.iter().copied().map(with_descendants).collect();
            part.mapping_subjects = part.subjects.clone();
        }
        part
    }

    /// Returns how many recordings the job that this is part of makes on this host.
    pub fn ranks_on_host(&self) -> usize {
        self.job.ranks_on_host(self.online_cpus)
    }

    /// Tells whether the ranks on this host are so many that they must have CPUs in common.
    pub fn shares_cpus_with_ranks(&self) -> bool {
        self.ranks_on_host() * self.cpus.len() > self.online_cpus
    }

    /// Returns the threads on which events are opened.
    pub fn threads(&self) -> impl Iterator<Item = Tid> {
        self.subjects.iter().filter_map(EventSubject::tid)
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

    /// Returns its place in a parallel job. Our environment says nothing of what was running before
    /// we came.
    pub(crate) fn job(&self) -> JobPlace {
        match self {
            Scope::Program { .. } => JobPlace::from_environment(),
            _ => JobPlace::default(),
        }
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
            Scope::Cpus(_) | Scope::Cgroup(_) => online_cpus.clone(),
            _ => cpus_of(&subjects, &online_cpus),
        };
        let job = self.job();
        let mapping_cpus = match self {
            // A ring on every CPU for each rank would take gigabytes.
            _ if job.ranks_on_host(online_cpus.len()) > 1 => cpus.clone(),
            // A thread can move itself within its cpuset before anyone has noticed.
            Scope::Program { .. } => cpus_in_own_cpuset(&online_cpus),
            _ => online_cpus.clone(),
        };
        let start = match self {
            Scope::Program { from_exec, .. } if *from_exec => EventStart::AtExec,
            _ => EventStart::Now,
        };

        Ok(ResolvedScope {
            subjects,
            mapping_cpus: BTreeSet::from_iter(mapping_cpus.iter().chain(&cpus).copied())
                .into_iter()
                .collect(),
            cpus,
            start,
            mapping_subjects,
            online_cpus: online_cpus.len(),
            job,
            is_picked_from_cpus: false,
        })
    }
}

/// Returns the CPUs on which any of some threads may run now.
fn cpus_of(threads: &[EventSubject], online: &[CpuId]) -> Vec<CpuId> {
    let tids = threads.iter().filter_map(EventSubject::tid);
    let allowed = tids.filter_map(sys::process::affinity).flatten();
    online_among(allowed.collect(), online)
}

fn cpus_in_own_cpuset(online: &[CpuId]) -> Vec<CpuId> {
    let allowed = sys::process::widest_affinity(online).unwrap_or_default();
    online_among(allowed.into_iter().collect(), online)
}

/// If the kernel has not said which CPUs are allowed, any may be.
fn online_among(allowed: BTreeSet<CpuId>, online: &[CpuId]) -> Vec<CpuId> {
    let mut cpus = online.to_vec();
    cpus.retain(|cpu| allowed.is_empty() || allowed.contains(cpu));
    cpus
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
        subjects.extend(procfs::threads(pid).into_iter().map(with_descendants));
    }
    Ok(subjects)
}

fn with_descendants(tid: Tid) -> EventSubject {
    EventSubject::Thread {
        tid,
        inherits: true,
    }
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
