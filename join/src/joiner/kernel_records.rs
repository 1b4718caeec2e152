//! What each record that the recorder got from the kernel does to the join.

use super::attribution::Attribution;
use super::catalog::Catalog;
use super::ending::Ending;
use super::ranges::span;
use super::segments::NewView;
use super::space::AddressSpace;
use super::state::Joiner;
use memprof_trace::backing::{Backing, NamedAs, SYSTEM_V_LABEL};
use memprof_trace::joined::{JoinedRecord, OriginKind};
use memprof_trace::sample::{Barrier, KernelRecord, Note, THREAD_STACK, Task};
use memprof_trace::{CpuId, OriginId, Pid, Tid, Time};
use std::ops::Range;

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
            KernelRecord::ThreadGone(pid, tid) => {
                if self.by_pid.contains_key(&pid) {
                    let now = self.now;
                    let (process, catalog) = self.process_or_new(pid);
                    process.end_thread(tid, now, catalog);
                }
            }
            KernelRecord::Gone(pid) => self.end_process(pid, Ending::Gone),
            KernelRecord::Mapping {
                pid,
                start,
                length,
                name,
                backing,
            } => self.add_mapping(pid, span(start.0, length), &name, backing),
            KernelRecord::Census(census) => self.add_census(&census),
            KernelRecord::Surroundings(pid, surroundings) => {
                if let Some(&process) = self.by_pid.get(&pid) {
                    let record = JoinedRecord::Surroundings(process, surroundings);
                    self.catalog.output.push(record);
                }
            }
            KernelRecord::Barred(pid, barrier) => {
                let (process, _) = self.process_or_new(pid);
                process.barrier = Some(barrier);
                process.began_with_exec = true;
                // A process with no command line is not listed.
                if barrier == Barrier::OwnRecording {
                    process.program.command.clear();
                }
            }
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
        match &note {
            Note::Setup(setup) => self.settings.learn(setup),
            Note::Paused(false) => {
                self.settings.resumed_at = self.now;
                // A capture begins here, and must be able to leave out all the totals before it.
                self.flush(self.now);
            }
            _ => {}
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
        process.threads.forget(tid);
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
        let shared_views = parent.space.shared_views.clone();
        let program = parent.program.clone();

        let (child, _) = self.process_or_new(child);
        child.space.modules = modules;
        child.space.kernel_mappings = kernel_mappings;
        child.space.shared_views = shared_views;
        child.program.command = program.command;
        child.program.executable = program.executable;
    }

    fn exec(&mut self, pid: Pid, name: String) {
        self.end_process(pid, Ending::Replaced);
        self.name_thread(pid, Tid(pid.0), name);
        // A program that was attached to or imported is not expected to have the library.
        let should_have_library = !self.settings.is_attached && !self.settings.is_imported;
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
        process.name_thread(tid, name, now, catalog);
    }

    fn set_affinity(&mut self, task: Task, cpus: Vec<CpuId>) {
        let now = self.now;
        let (process, catalog) = self.process_or_new(task.pid);
        let thread = process.thread(task.tid, now, catalog);
        catalog.output.push(JoinedRecord::Affinity(thread, cpus));
    }

    /// `name` is the kernel's for the mapping.
    fn add_mapping(&mut self, pid: Pid, range: Range<u64>, name: &str, backing: Option<Backing>) {
        let is_attached = self.settings.is_attached;
        let (process, catalog) = self.process_or_new(pid);
        let space = &mut process.space;
        let origin =
            if is_attached && name.is_empty() && range.end - range.start >= OWN_OBJECT_BYTES {
                own_origin(space, &range, catalog)
            } else {
                origin_by_name(name, backing, catalog)
            };

        // An arena is memory that the allocator has mapped in order to hand it out as blocks.
        let may_be_arena = name.is_empty() || name == "[heap]" || name.starts_with("[anon:");
        space.add_kernel_mapping(range.clone(), origin, may_be_arena);

        // The kernel also reports each change to the protection of a mapping that the library
        // knows.
        if space.mappings.get(range.start).is_none() {
            space.shared_views.remove(range.clone());
        }
        // Where there is a library, it reports the same mapping next, with the call that made it.
        if let Some(backing) = backing
            && process.image.is_none()
        {
            let added = catalog.segments.add_view(NewView {
                range: range.clone(),
                backing,
                path: name,
                process: process.id,
                origin,
                made_by: None,
            });
            space.shared_views.insert(range, added.view);
        }
    }
}

/// The kernel joins a new anonymous mapping to its neighbour, and reports the two as one. That is
/// still the same object.
fn own_origin(space: &AddressSpace, range: &Range<u64>, catalog: &mut Catalog) -> OriginId {
    let earlier = space.kernel_mappings.overlapping(range.clone());
    let swallowed = earlier.filter(|(part, mapping)| {
        let is_within = range.start <= part.start && part.end <= range.end;
        is_within && mapping.may_be_arena && part.end - part.start >= OWN_OBJECT_BYTES
    });
    if let Some((_, largest)) = swallowed.max_by_key(|(part, _)| part.end - part.start) {
        return largest.origin;
    }
    let label = format!("anonymous mapping at {:#x}", range.start);
    catalog.origin_without_stack(OriginKind::Anonymous, &label)
}

/// Mappings that get the same origin, which here is a kind and a label, are reported as one object.
fn origin_by_name(name: &str, backing: Option<Backing>, catalog: &mut Catalog) -> OriginId {
    let (kind, label) = match (name, NamedAs::of(name)) {
        (THREAD_STACK, _) => (OriginKind::Stack, THREAD_STACK),
        ("[stack]", _) => (OriginKind::Stack, ""),
        (_, NamedAs::SystemV) if backing.is_some() => (OriginKind::SystemV, SYSTEM_V_LABEL),
        (_, NamedAs::Anonymous) if backing.is_some() => {
            (OriginKind::SharedAnonymous, "anonymous shared memory")
        }
        (_, NamedAs::Anonymous) => (OriginKind::Anonymous, name),
        (_, NamedAs::File | NamedAs::SystemV) => (OriginKind::File, name),
    };
    catalog.origin_without_stack(kind, label)
}
