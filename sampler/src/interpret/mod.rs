//! Turns the kernel's records, live or from a file and in time order, into the recording's.

mod attached;
mod samples;

use crate::code::{Files, ProcessCode};
use crate::decode::tracepoint::Format;
use crate::decode::{Layout, PerfRecord, ibs};
use crate::event_specs::Role;
use crate::procfs::{self, Mapping};
use memprof_trace::balancing::Tracepoint;
use memprof_trace::sample::{KernelRecord, Note};
use memprof_trace::{Address, Pid, Tid, Time};
use rangemap::{RangeMap, RangeSet};
use rustc_hash::{FxHashMap, FxHashSet};

/// How long to go without reading a process's maps again, however many addresses fall outside them.
const MAPS_INTERVAL_NS: u64 = 50_000_000;

/// What a sample's event says about it.
#[derive(Clone, Copy, Debug)]
pub struct Meaning {
    pub role: Role,
    pub layout: Layout,
    /// For samples that do not carry their own.
    pub period: u64,
    pub system_wide: bool,
}

#[derive(Clone, Default)]
struct Process {
    code: ProcessCode,
    mapped: RangeSet<u64>,
    /// Only when attached: each nameless mapping, with its start to keep it apart from its neighbours, and whether it is a guard.
    anonymous: RangeMap<u64, (u64, bool)>,
    threads: FxHashSet<Tid>,
    /// When `/proc` was last read, and what it said.
    maps_read: Option<Time>,
    listed: FxHashSet<Mapping>,
    code_generation: u64,
}

#[derive(Default)]
pub struct Interpreter {
    pub records: Vec<(Time, KernelRecord)>,
    pub thread_pointers: FxHashMap<Tid, Address>,
    /// The processes are running on this machine now, so `/proc` speaks of them.
    is_live: bool,
    pub is_attached: bool,
    /// Events belong to CPUs, so any process may turn up.
    pub meets_strangers: bool,
    pub formats: Vec<(Tracepoint, Format)>,
    /// The fault that each thread is in, and its address.
    fault_starts: FxHashMap<Tid, (Time, u64)>,
    now: Time,
    has_erratum_1293: bool,
    was_throttled: bool,
    files: Files,
    processes: FxHashMap<Pid, Process>,
}

impl Interpreter {
    pub fn live() -> Interpreter {
        Interpreter {
            is_live: true,
            ..Interpreter::default()
        }
    }

    pub fn expect_ibs(&mut self, cpuinfo: &str) {
        self.has_erratum_1293 = ibs::has_erratum_1293(cpuinfo);
    }

    fn process(&mut self, pid: Pid) -> &mut Process {
        let process = self.processes.entry(pid).or_default();
        process.code.pid = self.is_live.then_some(pid);
        process
    }

    /// Starts following a process whose creation the kernel will not report.
    pub fn adopt(&mut self, time: Time, pid: Pid, threads: &[Tid], read_maps: bool) {
        self.process(pid).threads.extend(threads);
        if read_maps {
            self.read_maps(time, pid);
        }
    }

    pub fn forget(&mut self, time: Time, pid: Pid) {
        self.processes.remove(&pid);
        self.records.push((time, KernelRecord::Gone(pid)));
    }

    fn read_maps(&mut self, time: Time, pid: Pid) {
        let listed = procfs::mappings(pid);
        let process = self.process(pid);
        process.maps_read = Some(time);
        let known = std::mem::replace(&mut process.listed, listed.iter().cloned().collect());
        listed
            .iter()
            .filter(|mapping| !known.contains(mapping))
            .for_each(|mapping| self.map(time, pid, mapping, &[]));
    }

    fn map(&mut self, time: Time, pid: Pid, mapping: &Mapping, build_id: &[u8]) {
        self.process(pid).mapped.insert(mapping.range.clone());
        self.track_anonymous(pid, mapping);
        let module = self
            .processes
            .get_mut(&pid)
            .and_then(|process| process.code.map(mapping, &mut self.files));
        let (start, length) = (
            Address(mapping.range.start),
            mapping.range.end - mapping.range.start,
        );
        self.records.push((
            time,
            KernelRecord::Mapping {
                pid,
                start,
                length,
                name: mapping.name.clone(),
            },
        ));
        let is_same_build = |module: &memprof_trace::sample::LoadedModule| {
            build_id.is_empty() || build_id.starts_with(&module.module.build_id)
        };
        self.records.extend(
            module
                .filter(is_same_build)
                .map(|module| (time, KernelRecord::Module(pid, module))),
        );
    }

    /// The kernel does not report `mremap`, and the signal source gets no reports at all.
    fn ensure_mapped(&mut self, time: Time, pid: Pid, address: u64) {
        let (is_live, process) = (self.is_live, self.process(pid));
        if is_live
            && !process.mapped.contains(&address)
            && process
                .maps_read
                .is_none_or(|read| time.since(read) > MAPS_INTERVAL_NS)
        {
            self.read_maps(time, pid);
        }
    }

    pub fn perf_record(&mut self, time: Time, meaning: Meaning, record: PerfRecord) {
        self.now = time;
        if self.meets_strangers && !self.admit(&record) {
            return;
        }
        let record = match record {
            PerfRecord::Sample(sample) => {
                // A task that is exiting has pid -1.
                let is_ours = if meaning.system_wide {
                    self.processes.contains_key(&sample.task.pid)
                } else {
                    sample.task.pid.0 != u32::MAX
                };
                let Some(record) = is_ours.then(|| self.sample(time, meaning, &sample)).flatten() else { return };
                record
            }
            PerfRecord::Mapping { pid, mapping, build_id } => return self.map(time, pid, &mapping, &build_id),
            PerfRecord::Name { pid, name, is_exec: true, .. } => {
                self.processes
                    .insert(pid, Process { threads: [Tid(pid.0)].into_iter().collect(), ..Process::default() });
                self.records.push((time, KernelRecord::Exec { pid, name }));
                let Some(arguments) = self.is_live.then(|| procfs::command(pid)).flatten() else { return };
                KernelRecord::Command { pid, arguments }
            }
            PerfRecord::Name { pid, tid, name, .. } => {
                self.process(pid).threads.insert(tid);
                KernelRecord::ThreadName { pid, tid, name }
            }
            PerfRecord::Spawn { parent, pid, tid } => {
                if pid != parent {
                    let child = Process { threads: FxHashSet::default(), ..self.process(parent).clone() };
                    self.processes.insert(pid, child);
                }
                self.process(pid).threads.insert(tid);
                KernelRecord::Spawn { parent, pid, tid }
            }
            PerfRecord::Exit { pid, tid } => {
                self.thread_pointers.remove(&tid);
                self.fault_starts.remove(&tid);
                let threads = &mut self.process(pid).threads;
                // A lost record can hide a thread, and the log of a process that is taken for gone is reused.
                if threads.remove(&tid) && threads.is_empty() && !self.is_live {
                    self.forget(time, pid);
                }
                return;
            }
            PerfRecord::Lost(count) => KernelRecord::Note(Note::LostSamples(count)),
            PerfRecord::Throttled if std::mem::replace(&mut self.was_throttled, true) => return,
            PerfRecord::Throttled => KernelRecord::Note(Note::Warning(
                "the kernel throttled sampling, so busy periods have too few samples; lower the rate with -F".into(),
            )),
        };
        self.records.push((time, record));
    }

    /// Processes whose every known thread has exited.
    pub fn probably_gone(&self) -> Vec<Pid> {
        self.processes
            .iter()
            .filter(|(_, process)| process.threads.is_empty())
            .map(|(&pid, _)| pid)
            .collect()
    }
}
