//! Turns the kernel's records, live or from a file, into the records of a recording. They must come
//! in the order of their times, because a sample is read by the mappings that came before it.
//!
//! A process is *followed* while its threads and mappings are kept here. The *coverage* says whose
//! records these are: those of an imported file, of a program that we started, of threads that we
//! attached to, or of whatever runs on some CPUs or in a cgroup. All but the first are *live*, so
//! `/proc` can be asked about their processes.

mod absent_code;
mod accesses;
mod faults;
mod processes;
mod recorded_apart;
mod sampled_process;
mod skid;
mod thread_stacks;

pub use processes::Coverage;

use crate::decode::tracepoint::TracepointFormat;
use crate::decode::{CpuModel, PerfRecord, PerfReport, PerfSample};
use crate::event_specs::{EventMeaning, Role};
use crate::logging::limited_warn;
use crate::procfs;
use crate::rate::Activity;
use faults::FaultTracker;
use memprof_trace::balancing::Tracepoint;
use memprof_trace::log::signal_ring::SignalSample;
use memprof_trace::sample::{Barrier, KernelRecord, Note, Thinning};
use memprof_trace::{Address, Pid, Tid, Time};
use processes::ProcessTable;
use recorded_apart::RecordedApart;
use rustc_hash::FxHashMap;
use sampled_process::SampledProcess;
use std::path::PathBuf;
use std::time::SystemTime;

const IDLE_TASK: Pid = Pid(0);
/// The kernel gives a task that is exiting the pid -1.
const EXITING_TASK: Pid = Pid(u32::MAX);
const THROTTLED_WARNING: &str = "the kernel throttled sampling, so busy periods have too few \
    samples; lower the rate with -F";

/// Interprets records, and remembers what later ones will need.
pub struct Interpreter {
    /// The records made so far, which the caller takes away.
    pub records: Vec<(Time, KernelRecord)>,
    /// Where each thread's thread-local variables lie, which a perf sample does not say.
    pub thread_pointers: FxHashMap<Tid, Address>,
    /// What has happened since the caller last took this away.
    pub activity: Activity,
    coverage: Coverage,
    own_pid: Pid,
    processes: ProcessTable,
    apart: RecordedApart,
    faults: FaultTracker,
    tracepoints: Vec<KnownTracepoint>,
    /// The kind of CPU that takes the samples, which matters to the decoding of AMD's.
    pub cpu_model: Option<CpuModel>,
    /// The program has yet to exec, so what events on whole CPUs see of it is not its own doing.
    pub awaits_exec: bool,
    was_throttled: bool,
}

struct KnownTracepoint {
    tracepoint: Tracepoint,
    format: TracepointFormat,
}

impl Interpreter {
    /// Starts with no knowledge of any process.
    pub fn new(coverage: Coverage) -> Interpreter {
        Interpreter {
            records: Vec::new(),
            thread_pointers: FxHashMap::default(),
            activity: Activity::default(),
            coverage,
            own_pid: Pid(std::process::id()),
            processes: ProcessTable::new(coverage),
            apart: RecordedApart::default(),
            faults: FaultTracker::default(),
            tracepoints: Vec::new(),
            cpu_model: None,
            awaits_exec: false,
            was_throttled: false,
        }
    }

    /// Says what the kernel calls the preload library's log, which is not the program's memory.
    pub fn set_log_name(&mut self, name: String) {
        self.processes.log_name = Some(name);
    }

    /// Says where the recording is, inside which processes may make their own.
    pub fn set_own_folder(&mut self, folder: PathBuf) {
        self.apart.own_folder = Some(folder);
    }

    /// Says when the file that the records come from was written.
    pub fn distrust_files_newer_than(&mut self, written_at: Option<SystemTime>) {
        self.processes.written_at = written_at;
    }

    /// Says how to read the samples of a tracepoint.
    pub fn add_tracepoint(&mut self, tracepoint: Tracepoint, format: TracepointFormat) {
        self.tracepoints
            .push(KnownTracepoint { tracepoint, format });
    }

    /// Adds a note about the whole run to the records.
    pub fn note(&mut self, time: Time, note: Note) {
        self.records.push((time, KernelRecord::Note(note)));
    }

    /// Starts following a process whose creation the kernel will not report.
    pub fn follow(&mut self, pid: Pid, threads: &[Tid]) {
        self.processes.get(pid).threads.extend(threads);
    }

    /// Records the mappings that a process made before the kernel began to report them.
    pub fn read_mappings(&mut self, time: Time, pid: Pid) {
        self.processes.read_mappings(time, pid, &mut self.records);
    }

    /// Starts following a process that was running before we came, and has no preload library to
    /// describe it. Its command line, thread names and mappings are recorded from `/proc`.
    pub fn introduce(&mut self, time: Time, pid: Pid, threads: &[Tid]) {
        self.record_command(time, pid);
        for &tid in threads {
            if let Some(name) = procfs::thread_name(pid, tid) {
                let record = KernelRecord::ThreadName { pid, tid, name };
                self.records.push((time, record));
            }
        }
        self.follow(pid, threads);
        self.read_mappings(time, pid);
    }

    /// Returns the processes that are being followed, in order.
    pub fn pids(&self) -> Vec<Pid> {
        self.processes.pids()
    }

    /// Returns the threads that have not been seen to end.
    pub fn threads(&self) -> Vec<Tid> {
        self.processes.threads()
    }

    /// Returns the processes whose every known thread has exited.
    pub fn probably_gone(&self) -> Vec<Pid> {
        self.processes.without_threads()
    }

    /// Records that a process has gone, and stops following it.
    pub fn forget(&mut self, time: Time, pid: Pid) {
        self.processes.remove(pid);
        self.records.push((time, KernelRecord::Gone(pid)));
    }

    /// Interprets a sample that the preload library took in its signal handler.
    pub fn signal_sample(&mut self, sample: &SignalSample, thinning: Thinning) {
        let SignalSample { time, task, .. } = *sample;
        self.processes
            .set_code_generation(task.pid, sample.code_generation);
        self.follow(task.pid, &[task.tid]);

        let mut process = SampledProcess {
            pid: task.pid,
            time,
            table: &mut self.processes,
            records: &mut self.records,
        };
        let access = accesses::from_signal(&mut process, sample, thinning);
        process.record(KernelRecord::Access(task, access));
        self.activity.count_sample(thinning);
    }

    /// Interprets one of perf's records. For a sample, `meaning` says what its event samples and
    /// how its fields are laid out.
    pub fn perf_record(&mut self, time: Time, meaning: EventMeaning, record: PerfRecord) {
        if self.coverage == Coverage::WholeCpus && !self.admit(time, &record) {
            return;
        }
        if self.apart.owns(&record) {
            return;
        }
        if meaning.samples_other_processes && !self.is_of_the_scope(&record) {
            return;
        }
        match record {
            PerfRecord::Sample(sample) => self.sample(time, meaning, &sample),
            PerfRecord::Report(report) => self.report(time, report),
        }
    }

    fn report(&mut self, time: Time, report: PerfReport) {
        match report {
            PerfReport::Mapping { pid, mapping, .. }
                if self.coverage == Coverage::OwnProgram
                    && self.apart.begins_by_mapping(pid, &mapping.name) =>
            {
                self.records
                    .push((time, KernelRecord::Barred(pid, Barrier::OwnRecording)));
                self.forget(time, pid);
            }
            PerfReport::Mapping {
                pid,
                mapping,
                build_id,
            } => {
                let records = &mut self.records;
                self.processes.map(time, pid, &mapping, &build_id, records);
            }
            PerfReport::Exec { pid, name } => self.exec(time, pid, name),
            PerfReport::ThreadName { pid, tid, name } => {
                self.follow(pid, &[tid]);
                let record = KernelRecord::ThreadName { pid, tid, name };
                self.records.push((time, record));
            }
            PerfReport::Spawn { parent, pid, tid } => self.spawn(time, parent, pid, tid),
            PerfReport::Exit { pid, tid } => self.exit(time, pid, tid),
            PerfReport::Lost(count) => {
                limited_warn!("the kernel dropped {count} records");
                self.activity.has_lost_records = true;
                self.note(time, Note::LostSamples(count));
            }
            PerfReport::Throttled if self.was_throttled => {}
            PerfReport::Throttled => {
                self.was_throttled = true;
                log::warn!("{THROTTLED_WARNING}");
                self.note(time, Note::Warning(THROTTLED_WARNING.into()));
            }
        }
    }

    /// Returns whether a record from a whole CPU is of use. A process counts from its exec or from
    /// its first sample, at which it is introduced.
    fn admit(&mut self, time: Time, record: &PerfRecord) -> bool {
        match record {
            PerfRecord::Sample(sample) => {
                let pid = sample.task.pid;
                if pid == IDLE_TASK || pid == EXITING_TASK || pid == self.own_pid {
                    return false;
                }
                if !self.processes.contains(pid) {
                    self.introduce(time, pid, &procfs::threads(pid));
                }
                true
            }
            PerfRecord::Report(PerfReport::Exec { .. }) => true,
            PerfRecord::Report(_) => record.pid().is_none_or(|pid| self.processes.contains(pid)),
        }
    }

    /// Returns whether a record from a whole CPU is about one of the processes that were asked for.
    fn is_of_the_scope(&self, record: &PerfRecord) -> bool {
        let is_exec = matches!(record, PerfRecord::Report(PerfReport::Exec { .. }));
        let has_begun = is_exec || !self.awaits_exec;
        record
            .pid()
            .is_none_or(|pid| has_begun && self.processes.contains(pid))
    }

    fn exec(&mut self, time: Time, pid: Pid, name: String) {
        self.awaits_exec = false;
        // An exec ends every other thread, and the one that is left takes the process's id.
        self.processes.remove(pid);
        self.follow(pid, &[Tid(pid.0)]);

        self.records.push((time, KernelRecord::Exec { pid, name }));
        if self.coverage.is_live() {
            self.record_command(time, pid);
        }
        if self.coverage == Coverage::OwnProgram
            && let Some(barrier) = crate::barrier::find(pid)
        {
            self.records
                .push((time, KernelRecord::Barred(pid, barrier)));
        }
    }

    fn record_command(&mut self, time: Time, pid: Pid) {
        match procfs::command(pid) {
            Some(arguments) => {
                let record = KernelRecord::Command { pid, arguments };
                self.records.push((time, record));
            }
            None => log::debug!("process {pid} has no command line, or has ended"),
        }
    }

    fn spawn(&mut self, time: Time, parent: Pid, pid: Pid, tid: Tid) {
        if pid != parent {
            self.processes.fork(parent, pid);
        }
        self.follow(pid, &[tid]);
        let record = KernelRecord::Spawn { parent, pid, tid };
        self.records.push((time, record));
    }

    fn exit(&mut self, time: Time, pid: Pid, tid: Tid) {
        self.thread_pointers.remove(&tid);
        self.faults.forget_thread(tid);

        let threads = &mut self.processes.get(pid).threads;
        let was_known = threads.remove(&tid);
        let was_last = was_known && threads.is_empty();
        self.activity.ended_threads += 1;
        self.records
            .push((time, KernelRecord::ThreadGone(pid, tid)));
        // A live process is forgotten only once the caller has found it gone from `/proc`. A lost
        // record can hide a thread, and a process that is wrongly taken for gone would have its
        // room in the log of allocations reused while it still writes there.
        if was_last && !self.coverage.is_live() {
            self.forget(time, pid);
        }
    }

    fn sample(&mut self, time: Time, meaning: EventMeaning, sample: &PerfSample) {
        let task = sample.task;
        if task.pid == EXITING_TASK {
            return;
        }
        if let Some(module) = self.processes.stand_in_for(task.pid, sample.ip) {
            self.records
                .push((time, KernelRecord::Module(task.pid, module)));
        }

        let mut process = SampledProcess {
            pid: task.pid,
            time,
            table: &mut self.processes,
            records: &mut self.records,
        };
        let access = match meaning.role {
            Role::Tasks | Role::Presence | Role::Counter => return,
            Role::Tracepoint(tracepoint) => {
                self.tracepoint_fired(time, tracepoint, sample);
                return;
            }
            Role::FaultStart | Role::FaultStack | Role::MinorFault | Role::MajorFault => {
                self.faults.interpret(&mut process, meaning, sample);
                return;
            }
            _ if sample.in_kernel && self.coverage.is_live() => return,
            Role::Timer => {
                let thread_pointer = self.thread_pointers.get(&task.tid).copied();
                accesses::from_timer(&mut process, meaning, sample, thread_pointer)
            }
            Role::Watch { .. } => accesses::from_watchpoint(&mut process, meaning, sample),
            Role::Load | Role::Store | Role::Access | Role::Ibs => {
                match accesses::from_hardware(&mut process, meaning, sample, self.cpu_model) {
                    Some(access) => access,
                    None => return,
                }
            }
        };
        process.record(KernelRecord::Access(task, access));
        self.activity.count_sample(meaning.thinning);
    }

    fn tracepoint_fired(&mut self, time: Time, tracepoint: Tracepoint, sample: &PerfSample) {
        let mut known = self.tracepoints.iter();
        let Some(known) = known.find(|known| known.tracepoint == tracepoint) else {
            return;
        };
        match known.format.decode(tracepoint, &sample.raw) {
            Some(balancing) => {
                let record = KernelRecord::Balancing(sample.task, balancing);
                self.records.push((time, record));
            }
            None => limited_warn!("a sample of {} lacks a field", tracepoint.name()),
        }
    }
}
