//! What each record that the recorder got from the kernel does to the join.

use super::attribution::Attribution;
use super::ending::Ending;
use super::ranges::span;
use super::state::Joiner;
use memprof_trace::joined::{JoinedRecord, OriginKind};
use memprof_trace::sample::{KernelRecord, Note, THREAD_STACK, Task};
use memprof_trace::{Address, CpuId, Pid, Tid, Time};

/// A program that was attached to has no allocation stacks to tell its mappings apart. There, an
/// anonymous mapping of at least this size is an object by itself, and smaller ones share one.
const OWN_OBJECT_BYTES: u64 = 1 << 20;

impl Joiner {
    /// Takes in one record. Every event of the log that is earlier must have been added.
    pub fn add_kernel_record(&mut self, time: Time, record: KernelRecord) {
        self.advance_to(time);
        match record {
            KernelRecord::Note(note) => self.note(note),
            KernelRecord::Access(task, access) => self.attribution(task.pid).access(task, &access),
            KernelRecord::Fault(task, fault) => self.attribution(task.pid).fault(task, &fault),
            KernelRecord::Balancing(task, event) => {
                self.attribution(task.pid).balancing(task, event);
            }
            KernelRecord::PageMove(pid, moved) => {
                // The recorder looks at pages on its own, and may do so just after a process ends.
                if self.by_pid.contains_key(&pid) {
                    self.attribution(pid).page_move(moved);
                }
            }
            KernelRecord::Spawn { parent, pid, tid } => self.spawn(parent, pid, tid),
            KernelRecord::Exec { pid, name } => self.exec(pid, name),
            KernelRecord::Command { pid, arguments } => {
                let (process, _) = self.process_or_new(pid);
                process.program.command = arguments;
            }
            KernelRecord::ThreadName { pid, tid, name } => self.name_thread(pid, tid, name),
            KernelRecord::Affinity(task, cpus) => self.set_affinity(task, cpus),
            KernelRecord::Gone(pid) => self.end_process(pid, Ending::Gone),
            KernelRecord::Mapping {
                pid,
                start,
                length,
                name,
            } => self.add_mapping(pid, start, length, &name),
            KernelRecord::Module(pid, loaded) => {
                let (process, catalog) = self.process_or_new(pid);
                process.load_module(loaded, catalog);
            }
        }
    }

    fn attribution(&mut self, pid: Pid) -> Attribution<'_> {
        let settings = self.settings;
        let now = self.now;
        let (process, catalog) = self.process_or_new(pid);
        Attribution {
            process,
            catalog,
            settings,
            now,
        }
    }

    fn note(&mut self, note: Note) {
        if let Note::Setup(setup) = &note {
            self.settings.learn(setup);
        }
        self.catalog.output.push(JoinedRecord::Note(self.now, note));
    }

    fn spawn(&mut self, parent: Pid, pid: Pid, tid: Tid) {
        if pid != parent {
            // Whatever had this pid before has gone.
            self.end_process(pid, Ending::Gone);
            self.copy_layout(parent, pid);
        }
        let now = self.now;
        let (process, catalog) = self.process_or_new(pid);
        // The same goes for the tid.
        process.threads.remove(&tid);
        process.thread(tid, now, catalog);
    }

    /// Gives a new process its parent's program and mappings. The heap is copied only when the
    /// preloaded library logs the fork, which it never does for the child of a vfork.
    fn copy_layout(&mut self, parent: Pid, child: Pid) {
        let Some(parent) = self.process_with_pid(parent) else {
            return;
        };
        let modules = parent.space.modules.clone();
        let kernel_mappings = parent.space.kernel_mappings.clone();
        let program = parent.program.clone();

        let (child, _) = self.process_or_new(child);
        child.space.modules = modules;
        child.space.kernel_mappings = kernel_mappings;
        child.program.command = program.command;
        child.program.executable = program.executable;
    }

    fn exec(&mut self, pid: Pid, name: String) {
        self.end_process(pid, Ending::Replaced);
        self.name_thread(pid, Tid(pid.0), name);
        // A program that was attached to is not expected to have the library.
        let should_have_library = !self.settings.is_attached;
        let (process, _) = self.process_or_new(pid);
        process.began_with_exec = should_have_library;
    }

    fn name_thread(&mut self, pid: Pid, tid: Tid, name: String) {
        let now = self.now;
        let (process, catalog) = self.process_or_new(pid);
        // The main thread's name stands for the command until that is known.
        if process.program.command.is_empty() && tid.0 == pid.0 {
            process.program.command.push(name.clone());
        }
        let thread = process.thread(tid, now, catalog);
        catalog.output.push(JoinedRecord::ThreadName(thread, name));
    }

    fn set_affinity(&mut self, task: Task, cpus: Vec<CpuId>) {
        let now = self.now;
        let (process, catalog) = self.process_or_new(task.pid);
        let thread = process.thread(task.tid, now, catalog);
        catalog.output.push(JoinedRecord::Affinity(thread, cpus));
    }

    /// `name` is the kernel's for the mapping. Mappings that get the same origin, which here is a
    /// kind and a label, are reported as one object.
    fn add_mapping(&mut self, pid: Pid, start: Address, length: u64, name: &str) {
        let is_own_object = self.settings.is_attached && length >= OWN_OBJECT_BYTES;
        let (process, catalog) = self.process_or_new(pid);
        let origin = match name {
            THREAD_STACK => catalog.origin_without_stack(OriginKind::Stack, THREAD_STACK),
            "[stack]" => catalog.origin_without_stack(OriginKind::Stack, ""),
            "" if is_own_object => {
                let label = format!("anonymous mapping at {:#x}", start.0);
                catalog.origin_without_stack(OriginKind::Anonymous, &label)
            }
            path if path.starts_with('/') && !path.starts_with("/dev/zero") => {
                catalog.origin_without_stack(OriginKind::File, path)
            }
            other => catalog.origin_without_stack(OriginKind::Anonymous, other),
        };
        // An arena is memory that the allocator has mapped in order to hand it out as blocks.
        let may_be_arena = name.is_empty() || name == "[heap]" || name.starts_with("[anon:");
        process
            .space
            .add_kernel_mapping(span(start.0, length), origin, may_be_arena);
    }
}
