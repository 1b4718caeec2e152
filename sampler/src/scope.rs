//! Whose events to open.

use crate::procfs;
use crate::sys::perf::{Start, Who};
use memprof_trace::topology::Topology;
use memprof_trace::{CpuId, Pid, Tid};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub enum Scope {
    /// A process that we started or that started us, and all its descendants.
    Program {
        pid: Pid,
        from_exec: bool,
    },
    /// With the threads and children that they go on to create.
    Processes(Vec<Pid>),
    Threads(Vec<Tid>),
    Cgroup(PathBuf),
    /// Whatever runs there. An empty list is every CPU.
    Cpus(Vec<CpuId>),
}

/// A scope as it stands at one moment.
#[derive(Clone)]
pub struct Subjects {
    pub who: Vec<Who>,
    pub cpus: Vec<CpuId>,
    pub start: Start,
    /// Whose mappings to hear of, and on which CPUs: a thread uses those that others make, and that it makes elsewhere.
    pub mappers: (Vec<Who>, Vec<CpuId>),
}

impl Subjects {
    pub fn threads(&self) -> impl Iterator<Item = Tid> {
        self.who.iter().filter_map(|who| {
            if let Who::Thread { tid, .. } = who {
                Some(*tid)
            } else {
                None
            }
        })
    }

    /// Whether events belong to CPUs, and so meet processes that nobody has announced.
    pub fn are_cpus(&self) -> bool {
        self.threads().next().is_none()
    }
}

impl Scope {
    /// `None` unless it was running before we came.
    pub fn attached(&self) -> Option<String> {
        let list = |noun: &str, numbers: Vec<u32>| {
            format!(
                "{noun} {}",
                numbers
                    .iter()
                    .map(u32::to_string)
                    .collect::<Vec<_>>()
                    .join(",")
            )
        };
        Some(match self {
            Scope::Program { .. } => return None,
            Scope::Processes(pids) => list("pid", pids.iter().map(|pid| pid.0).collect()),
            Scope::Threads(tids) => list("tid", tids.iter().map(|tid| tid.0).collect()),
            Scope::Cgroup(path) => format!("cgroup {}", path.display()),
            Scope::Cpus(cpus) if cpus.is_empty() => "every CPU".into(),
            Scope::Cpus(cpus) => list("CPU", cpus.iter().map(|cpu| cpu.0).collect()),
        })
    }

    pub fn subjects(&self, topology: &Topology) -> Result<Subjects, String> {
        let online: Vec<CpuId> = topology.cpu_nodes().map(|(cpu, _)| cpu).collect();
        let mut cpus = online.clone();
        let threads_of = |&pid: &Pid| match procfs::process_of(Tid(pid.0)) {
            Some(process) if process != pid => Err(format!(
                "{pid} is a thread of process {process}; pass -p {process}, or -t {pid}"
            )),
            Some(_) if !procfs::is_gone(pid) => Ok(procfs::threads(pid)
                .into_iter()
                .map(|tid| Who::Thread {
                    tid,
                    inherits: true,
                })
                .collect()),
            _ => Err(format!(
                "there is no process {pid}; for one in a container, give its pid as seen from here"
            )),
        };
        let thread = |&tid: &Tid| {
            procfs::process_of(tid)
                .map(|_| Who::Thread {
                    tid,
                    inherits: false,
                })
                .ok_or(format!("there is no thread {tid}; `ps -L` lists them"))
        };
        let who = match self {
            Scope::Program { pid, .. } => threads_of(pid)?,
            Scope::Processes(pids) => pids
                .iter()
                .map(threads_of)
                .collect::<Result<Vec<Vec<_>>, _>>()?
                .concat(),
            Scope::Threads(tids) => tids.iter().map(thread).collect::<Result<_, _>>()?,
            Scope::Cgroup(path) => {
                let missing = || {
                    format!(
                        "there is no cgroup {}; /proc/PID/cgroup names a process's",
                        path.display()
                    )
                };
                vec![Who::Cgroup(Arc::new(
                    procfs::open_cgroup(path).ok_or_else(missing)?,
                ))]
            }
            Scope::Cpus(wanted) => {
                if let Some(absent) = wanted.iter().find(|cpu| !cpus.contains(cpu)) {
                    return Err(format!(
                        "CPU {absent} is not online; `memprof doctor` lists each node's CPUs"
                    ));
                }
                cpus.retain(|cpu| wanted.is_empty() || wanted.contains(cpu));
                vec![Who::Everyone]
            }
        };
        let mappers = match self {
            Scope::Threads(tids) => {
                let processes: std::collections::BTreeSet<Pid> = tids
                    .iter()
                    .filter_map(|&tid| procfs::process_of(tid))
                    .collect();
                processes
                    .iter()
                    .map(threads_of)
                    .collect::<Result<Vec<Vec<_>>, _>>()?
                    .concat()
            }
            _ => who.clone(),
        };
        Ok(Subjects {
            mappers: (mappers, online),
            who,
            cpus,
            start: if matches!(
                self,
                Scope::Program {
                    from_exec: true,
                    ..
                }
            ) {
                Start::AtExec
            } else {
                Start::Now
            },
        })
    }
}
