//! What the recorder's records do to the join.

use super::Joiner;
use super::process::Ending;
use super::space::{KernelMapping, span};
use memprof_trace::joined::{JoinedRecord, OriginKind};
use memprof_trace::sample::{KernelRecord, Note, THREAD_STACK};
use memprof_trace::{Pid, StackId, Tid, Time};

/// With no allocation stacks to go by, a mapping of this size is an object by itself.
const NAMED_MAPPING_BYTES: u64 = 1 << 20;

impl Joiner {
    pub fn record(&mut self, time: Time, record: KernelRecord) {
        self.advance(time);
        let (now, machine) = (self.now, self.machine);
        match record {
            KernelRecord::Note(note) => {
                if let Note::Setup(setup) = &note {
                    (self.machine.numa_balancing, self.machine.huge_pages) =
                        (setup.numa_balancing, setup.huge_pages);
                    self.machine.is_attached = setup.attached.is_some();
                }
                self.catalog.output.push(JoinedRecord::Note(now, note));
            }
            KernelRecord::Access(task, access) => self
                .with_process(task.pid, |process, catalog| {
                    process.access(now, task, &access, machine, catalog)
                }),
            KernelRecord::Fault(task, fault) => self.with_process(task.pid, |process, catalog| {
                process.fault(now, task, &fault, machine, catalog)
            }),
            KernelRecord::Balancing(task, event) => self
                .with_process(task.pid, |process, catalog| {
                    process.balancing(now, task, event, machine, catalog)
                }),
            KernelRecord::PageMove(pid, moved) if self.by_pid.contains_key(&pid) => self
                .with_process(pid, |process, catalog| {
                    process.page_move(now, moved, machine, catalog)
                }),
            KernelRecord::PageMove(..) => {}
            KernelRecord::Spawn { parent, pid, tid } => self.spawn(parent, pid, tid),
            KernelRecord::Exec { pid, name } => {
                self.end_process(pid, Ending::Replaced);
                self.with_process(pid, |process, catalog| {
                    let thread = process.thread(Tid(pid.0), now, catalog);
                    catalog
                        .output
                        .push(JoinedRecord::ThreadName(thread, name.clone()));
                    (process.command, process.began_with_exec) = (vec![name], !machine.is_attached);
                });
            }
            KernelRecord::Command { pid, arguments } => {
                self.with_process(pid, |process, _| process.command = arguments)
            }
            KernelRecord::ThreadName { pid, tid, name } => {
                self.with_process(pid, |process, catalog| {
                    if process.command.is_empty() && tid.0 == pid.0 {
                        process.command.push(name.clone());
                    }
                    let thread = process.thread(tid, now, catalog);
                    catalog.output.push(JoinedRecord::ThreadName(thread, name));
                })
            }
            KernelRecord::Affinity(task, cpus) => {
                self.with_process(task.pid, |process, catalog| {
                    let thread = process.thread(task.tid, now, catalog);
                    catalog.output.push(JoinedRecord::Affinity(thread, cpus));
                })
            }
            KernelRecord::Gone(pid) => self.end_process(pid, Ending::Gone),
            KernelRecord::Mapping {
                pid,
                start,
                length,
                name,
            } => self.with_process(pid, |process, catalog| {
                let by_address = format!("anonymous mapping at {:#x}", start.0);
                let (kind, label) = match name.as_str() {
                    THREAD_STACK => (OriginKind::Stack, THREAD_STACK),
                    "" if machine.is_attached && length >= NAMED_MAPPING_BYTES => {
                        (OriginKind::Anonymous, by_address.as_str())
                    }
                    "[stack]" => (OriginKind::Stack, ""),
                    path if path.starts_with('/') && !path.starts_with("/dev/zero") => {
                        (OriginKind::File, path)
                    }
                    other => (OriginKind::Anonymous, other),
                };
                let may_be_arena =
                    name.is_empty() || name == "[heap]" || name.starts_with("[anon:");
                let (origin, range) = (
                    catalog.origin(kind, StackId::default(), label),
                    span(start.0, length),
                );
                process.space.kernel_mappings.insert(
                    range.clone(),
                    KernelMapping {
                        origin,
                        start: range.start,
                        end: range.end,
                        may_be_arena,
                    },
                );
            }),
            KernelRecord::Module(pid, loaded) => self.with_process(pid, |process, catalog| {
                let id = process.space.load(loaded, catalog);
                process.executable.get_or_insert(id);
            }),
        }
    }

    fn spawn(&mut self, parent: Pid, pid: Pid, tid: Tid) {
        let now = self.now;
        if pid != parent {
            self.end_process(pid, Ending::Gone);
            // The heap comes with the library's own word of the fork. A vfork child never gets one.
            let layout = self.process_of(self.by_pid.get(&parent)).map(|parent| {
                (
                    parent.space.modules.clone(),
                    parent.space.kernel_mappings.clone(),
                    parent.command.clone(),
                    parent.executable,
                )
            });
            if let Some(layout) = layout {
                self.with_process(pid, |child, _| {
                    (
                        child.space.modules,
                        child.space.kernel_mappings,
                        child.command,
                        child.executable,
                    ) = layout
                });
            }
        }
        self.with_process(pid, |process, catalog| {
            process.threads.remove(&tid);
            process.thread(tid, now, catalog);
        });
    }
}
