//! What each process and thread of a recording was called in the end.
//!
//! A filter goes by those last names, which a recording gives only after the samples. So when a
//! filter has such a name in it, the recording is read once beforehand for this
//! survey.

use memprof_trace::joined::JoinedRecord;
use memprof_trace::{ProcessId, ThreadId};
use rustc_hash::FxHashMap;

/// The last names of a recording's tasks, by the recording's own ids.
#[derive(Default)]
pub struct TaskSurvey {
    commands: FxHashMap<ProcessId, Vec<String>>,
    thread_names: FxHashMap<ThreadId, String>,
}

impl TaskSurvey {
    /// Takes in the recording's next record.
    pub fn observe(&mut self, record: &JoinedRecord) {
        match record {
            JoinedRecord::ProcessEnd(end) => {
                self.commands.insert(end.process, end.command.clone());
            }
            JoinedRecord::ThreadName(thread, name) => {
                self.thread_names.insert(*thread, name.clone());
            }
            _ => {}
        }
    }

    /// Returns a process's program and arguments, or nothing if they are not known.
    pub fn command(&self, process: ProcessId) -> &[String] {
        self.commands.get(&process).map_or(&[], Vec::as_slice)
    }

    /// Returns a thread's name, which is empty if it had none.
    pub fn thread_name(&self, thread: ThreadId) -> &str {
        self.thread_names.get(&thread).map_or("", String::as_str)
    }
}
