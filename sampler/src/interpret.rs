//! Turns the kernel's records, live or from a file and in time order, into the recording's.

use crate::code::{Files, ProcessCode};
use crate::decode::{Layout, Operation, PerfRecord, PerfSample, data_source, ibs};
use crate::plan::Role;
use crate::procfs::{self, Mapping};
use crate::recover::{self, Recovered, Registers};
use memprof_trace::log::TRUNCATED_FRAME;
use memprof_trace::log::signal_ring::SignalSample;
use memprof_trace::sample::{Access, Data, Evidence, Fault, FaultKind, Note, Outcome, Record};
use memprof_trace::{Address, Pid, Tid, Time};
use rangemap::RangeSet;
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
    threads: FxHashSet<Tid>,
    /// When `/proc` was last read, and what it said.
    maps_read: Option<Time>,
    listed: FxHashSet<Mapping>,
    code_generation: u64,
}

#[derive(Default)]
pub struct Interpreter {
    pub records: Vec<(Time, Record)>,
    pub thread_pointers: FxHashMap<Tid, Address>,
    /// The processes are running on this machine now, so `/proc` speaks of them.
    is_live: bool,
    has_erratum_1293: bool,
    was_throttled: bool,
    files: Files,
    processes: FxHashMap<Pid, Process>,
}

impl Interpreter {
    pub fn live() -> Interpreter {
        Interpreter { is_live: true, ..Interpreter::default() }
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
        self.records.push((time, Record::Gone(pid)));
    }

    fn read_maps(&mut self, time: Time, pid: Pid) {
        let listed = procfs::mappings(pid);
        let process = self.process(pid);
        process.maps_read = Some(time);
        let known = std::mem::replace(&mut process.listed, listed.iter().cloned().collect());
        listed.iter().filter(|mapping| !known.contains(mapping)).for_each(|mapping| self.map(time, pid, mapping, &[]));
    }

    fn map(&mut self, time: Time, pid: Pid, mapping: &Mapping, build_id: &[u8]) {
        self.process(pid).mapped.insert(mapping.range.clone());
        let module = self.processes.get_mut(&pid).and_then(|process| process.code.map(mapping, &mut self.files));
        let (start, length) = (Address(mapping.range.start), mapping.range.end - mapping.range.start);
        self.records.push((time, Record::Mapping { pid, start, length, name: mapping.name.clone() }));
        let is_same_build = |module: &memprof_trace::sample::LoadedModule| {
            build_id.is_empty() || build_id.starts_with(&module.module.build_id)
        };
        self.records.extend(module.filter(is_same_build).map(|module| (time, Record::Module(pid, module))));
    }

    /// The kernel does not report `mremap`, and the signal source gets no reports at all.
    fn ensure_mapped(&mut self, time: Time, pid: Pid, address: u64) {
        let (is_live, process) = (self.is_live, self.process(pid));
        if is_live
            && !process.mapped.contains(&address)
            && process.maps_read.is_none_or(|read| time.since(read) > MAPS_INTERVAL_NS)
        {
            self.read_maps(time, pid);
        }
    }

    pub fn perf_record(&mut self, time: Time, meaning: Meaning, record: PerfRecord) {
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
                self.records.push((time, Record::Exec { pid, name }));
                let Some(arguments) = self.is_live.then(|| procfs::command(pid)).flatten() else { return };
                Record::Command { pid, arguments }
            }
            PerfRecord::Name { pid, tid, name, .. } => {
                self.process(pid).threads.insert(tid);
                Record::ThreadName { pid, tid, name }
            }
            PerfRecord::Spawn { parent, pid, tid } => {
                if pid != parent {
                    let child = Process { threads: FxHashSet::default(), ..self.process(parent).clone() };
                    self.processes.insert(pid, child);
                }
                self.process(pid).threads.insert(tid);
                Record::Spawn { parent, pid, tid }
            }
            PerfRecord::Exit { pid, tid } => {
                self.thread_pointers.remove(&tid);
                let threads = &mut self.process(pid).threads;
                // A lost record can hide a thread, and the log of a process that is taken for gone is reused.
                if threads.remove(&tid) && threads.is_empty() && !self.is_live {
                    self.forget(time, pid);
                }
                return;
            }
            PerfRecord::Lost(count) => Record::Note(Note::LostSamples(count)),
            PerfRecord::Throttled if std::mem::replace(&mut self.was_throttled, true) => return,
            PerfRecord::Throttled => Record::Note(Note::Warning(
                "the kernel throttled sampling, so busy periods have too few samples; lower the rate with -F".into(),
            )),
        };
        self.records.push((time, record));
    }

    /// Processes whose every known thread has exited.
    pub fn probably_gone(&self) -> Vec<Pid> {
        self.processes.iter().filter(|(_, process)| process.threads.is_empty()).map(|(&pid, _)| pid).collect()
    }

    fn sample(&mut self, time: Time, meaning: Meaning, sample: &PerfSample) -> Option<Record> {
        let (task, period) = (sample.task, sample.period.unwrap_or(meaning.period));
        if sample.in_kernel && self.is_live {
            return None;
        }
        let ibs = (meaning.role == Role::Ibs).then(|| ibs::decode(&sample.raw, self.has_erratum_1293)).flatten();
        let operation = ibs.map_or_else(
            || data_source::classify(sample.data_source.unwrap_or(0), sample.latency),
            |ibs| ibs.operation,
        );
        // Most of what IBS tags is arithmetic.
        if meaning.role == Role::Ibs && !operation.is_load && !operation.is_store {
            return None;
        }
        let registers = Registers::from_perf(&sample.registers, meaning.layout.user_registers);
        let mut stack = match registers {
            Some(registers) if !sample.stack.is_empty() => {
                self.process(task.pid).code.unwind(registers.frame(), &sample.stack)
            }
            _ => user_call_chain(sample),
        };
        let fault = |kind, stack| Some(Record::Fault(task, Fault { address: Address(sample.address), kind, stack }));
        let (ip, address) = match meaning.role {
            Role::Tasks | Role::Counter => return None,
            Role::MinorFault => return fault(FaultKind::Minor, stack),
            Role::MajorFault => return fault(FaultKind::Major, stack),
            Role::FaultStack => return fault(FaultKind::Stack { period: period as u32 }, stack),
            Role::Timer => {
                let thread_pointer = self.thread_pointers.get(&task.tid).map(|address| address.0);
                let outcome = registers.map_or(Outcome::NoAddress, |registers| {
                    self.recover(time, task.pid, &Registers { thread_pointer, ..registers }, &sample.stack, &mut stack)
                });
                return Some(Record::Access(task, Access { stack, period, outcome }));
            }
            _ => ibs.map_or((sample.ip, sample.address), |ibs| (ibs.ip.unwrap_or(sample.ip), ibs.address.unwrap_or(0))),
        };
        let Operation { is_store, measured, .. } = operation;
        // The registers are from the interrupt, a little after the access. Older kernels call some stores loads.
        stack[0] = ip;
        let write = meaning.role == Role::Store || meaning.role != Role::Load && is_store;
        let data = Data {
            address: Address(address),
            is_exact: true,
            write,
            evidence: Evidence::Hardware(measured),
            placement: None,
        };
        if address != 0 {
            self.ensure_mapped(time, task.pid, address);
        }
        Some(Record::Access(
            task,
            Access { stack, period, outcome: if address == 0 { Outcome::NoAddress } else { Outcome::Data(data) } },
        ))
    }

    pub fn signal_sample(&mut self, sample: &SignalSample) {
        let SignalSample { time, task, period, .. } = *sample;
        let registers = Registers::from_signal(&sample.registers);
        if self.process(task.pid).code_generation != sample.code_generation {
            self.processes.insert(task.pid, Process { code_generation: sample.code_generation, ..Process::default() });
        }
        self.process(task.pid).threads.insert(task.tid);
        self.ensure_mapped(time, task.pid, registers.ip);
        let mut stack: Vec<u64> =
            [registers.ip].into_iter().chain(sample.callers.into_iter().take_while(|&caller| caller != 0)).collect();
        let outcome = self.recover(time, task.pid, &registers, &[], &mut stack);
        self.records.push((time, Record::Access(task, Access { stack, period, outcome })));
    }

    fn recover(&mut self, time: Time, pid: Pid, registers: &Registers, memory: &[u8], stack: &mut [u64]) -> Outcome {
        match recover::recover(registers, memory, &mut self.process(pid).code) {
            Recovered::Access(found) => {
                self.ensure_mapped(time, pid, found.address);
                // The source line to show is the access's, unless running forward has left the function.
                if found.stalled {
                    stack[0] = found.instruction;
                }
                let evidence = if found.stalled { Evidence::Stalled } else { Evidence::Upcoming };
                Outcome::Data(Data {
                    address: Address(found.address),
                    is_exact: found.is_exact,
                    write: found.write,
                    evidence,
                    placement: None,
                })
            }
            Recovered::Waiting => Outcome::Waiting,
            Recovered::Nothing => Outcome::NoAddress,
        }
    }
}

/// The sample's instruction, then the user-mode callers from the kernel's own frame-pointer walk, if it made one.
fn user_call_chain(sample: &PerfSample) -> Vec<u64> {
    const USER_CONTEXT: u64 = -512i64 as u64;
    let user =
        sample.call_chain.iter().skip_while(|&&entry| entry != USER_CONTEXT).skip(if sample.in_kernel { 1 } else { 2 });
    [sample.ip].into_iter().chain(user.copied().filter(|&entry| entry > TRUNCATED_FRAME)).collect()
}
