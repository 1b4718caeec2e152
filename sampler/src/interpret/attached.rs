//! What must be found out about a process that was running before we came, and has no library to tell us.

use super::Interpreter;
use crate::decode::PerfRecord;
use crate::procfs::{self, Mapping};
use memprof_trace::sample::{KernelRecord, THREAD_STACK};
use memprof_trace::{Address, Pid, Tid, Time};

const LARGEST_GUARD_BYTES: u64 = 1 << 20;

impl Interpreter {
    pub fn introduce(&mut self, time: Time, pid: Pid, threads: &[Tid]) {
        self.records.extend(
            procfs::command(pid).map(|arguments| (time, KernelRecord::Command { pid, arguments })),
        );
        let name = |&tid: &Tid| {
            Some((
                time,
                KernelRecord::ThreadName {
                    pid,
                    tid,
                    name: procfs::thread_name(pid, tid)?,
                },
            ))
        };
        self.records.extend(threads.iter().filter_map(name));
        self.adopt(time, pid, threads, true);
    }

    /// Whether a whole CPU's record is of use. A process counts from its exec or its first sample.
    pub(super) fn admit(&mut self, record: &PerfRecord) -> bool {
        match record {
            PerfRecord::Sample(sample) => {
                let pid = sample.task.pid;
                // The idle task, one that is exiting, and ourselves.
                let is_wanted = ![0, u32::MAX, std::process::id()].contains(&pid.0);
                if is_wanted && !self.processes.contains_key(&pid) {
                    self.introduce(self.now, pid, &procfs::threads(pid));
                }
                is_wanted
            }
            PerfRecord::Name { is_exec: true, .. }
            | PerfRecord::Lost(_)
            | PerfRecord::Throttled => true,
            PerfRecord::Mapping { pid, .. }
            | PerfRecord::Name { pid, .. }
            | PerfRecord::Exit { pid, .. }
            | PerfRecord::Spawn { parent: pid, .. } => self.processes.contains_key(pid),
        }
    }

    pub(super) fn track_anonymous(&mut self, pid: Pid, mapping: &Mapping) {
        match self.is_attached.then(|| &mut self.process(pid).anonymous) {
            Some(anonymous) if mapping.name.is_empty() => anonymous.insert(
                mapping.range.clone(),
                (mapping.range.start, mapping.is_guard),
            ),
            Some(anonymous) => anonymous.remove(mapping.range.clone()),
            None => {}
        }
    }

    /// A mapping that holds a stack pointer and has a guard below it is a thread's stack, and not a heap with a coroutine's.
    pub(super) fn notice_stack(&mut self, pid: Pid, stack_pointer: u64) -> Option<()> {
        let anonymous = &mut self.process(pid).anonymous;
        let range = anonymous.get_key_value(&stack_pointer)?.0.clone();
        anonymous
            .get_key_value(&range.start.checked_sub(1)?)
            .filter(|(guard, (_, is_guard))| {
                *is_guard && guard.end - guard.start <= LARGEST_GUARD_BYTES
            })?;
        anonymous.remove(range.clone());
        let mapping = KernelRecord::Mapping {
            pid,
            start: Address(range.start),
            length: range.end - range.start,
            name: THREAD_STACK.into(),
        };
        self.records.push((self.now, mapping));
        Some(())
    }
}
