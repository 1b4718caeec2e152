//! Numbers modules, stacks, origins and threads, and announces each before its first use.

use memprof_trace::joined::{CodeLocation, JoinedRecord, Origin, OriginKind};
use memprof_trace::sample::{Module, Note};
use memprof_trace::{ModuleId, OriginId, ProcessId, StackId, ThreadId, Tid, Time};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

const MAX_WARNINGS: usize = 100;

#[derive(Default, Serialize, Deserialize)]
pub struct Catalog {
    /// By build id, since one file has many paths.
    modules: FxHashMap<Vec<u8>, ModuleId>,
    stacks: FxHashMap<(StackId, CodeLocation), StackId>,
    origins: FxHashMap<(OriginKind, StackId, String), OriginId>,
    threads: u32,
    warnings: FxHashSet<String>,
    #[serde(skip)]
    pub output: Vec<JoinedRecord>,
}

impl Catalog {
    pub fn module(&mut self, module: Module) -> ModuleId {
        let next = ModuleId::at(self.modules.len());
        let key = if module.build_id.is_empty() {
            module.path.as_bytes()
        } else {
            &module.build_id
        };
        *self.modules.entry(key.to_vec()).or_insert_with(|| {
            self.output.push(JoinedRecord::Module(module));
            next
        })
    }

    pub fn stack(&mut self, caller: StackId, location: CodeLocation) -> StackId {
        let next = StackId::at(self.stacks.len() + 1);
        *self.stacks.entry((caller, location)).or_insert_with(|| {
            self.output.push(JoinedRecord::Stack { caller, location });
            next
        })
    }

    pub fn origin(&mut self, kind: OriginKind, stack: StackId, label: &str) -> OriginId {
        let next = OriginId::at(self.origins.len());
        *self
            .origins
            .entry((kind, stack, label.to_owned()))
            .or_insert_with(|| {
                self.output.push(JoinedRecord::Origin(Origin {
                    kind,
                    stack,
                    label: label.to_owned(),
                }));
                next
            })
    }

    pub fn thread(&mut self, process: ProcessId, tid: Tid, start: Time) -> ThreadId {
        self.output.push(JoinedRecord::Thread {
            process,
            tid,
            start,
        });
        self.threads = self.threads.wrapping_add(1);
        ThreadId(self.threads.wrapping_sub(1))
    }

    /// Each text is passed on once.
    pub fn warn(&mut self, time: Time, text: String, loses_data: bool) {
        if (loses_data || self.warnings.len() < MAX_WARNINGS) && self.warnings.insert(text.clone())
        {
            self.output.push(JoinedRecord::Note(
                time,
                if loses_data {
                    Note::Incomplete(text)
                } else {
                    Note::Warning(text)
                },
            ));
        }
    }
}
