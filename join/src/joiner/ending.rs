//! The last record of a process, and the warnings about what could not be seen of it.

use super::catalog::Catalog;
use super::process::ProcessState;
use memprof_trace::Time;
use memprof_trace::joined::{JoinedRecord, ProcessEnd};
use memprof_trace::sample::file_name;

/// Why the join stops following a process.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// It began to run another program.
    Replaced,
    /// It no longer exists.
    Gone,
    /// The join itself is stopping, and the process may live on.
    Unknown,
}

impl ProcessState {
    /// Makes the record of this process's end.
    pub fn end(self, now: Time, ending: Ending, catalog: &mut Catalog) {
        self.warn_if_heap_went_unseen(now, catalog);
        // A process has an image number if the preloaded library is in it. The library logs the CPU
        // usage at an ordinary exit, so without a usage the process ended in some other way.
        let exited_unseen = self.image.is_some() && self.usage.is_none() && ending == Ending::Gone;
        if exited_unseen {
            self.warn_of_unseen_exit(now, catalog);
        }
        catalog.output.push(JoinedRecord::ProcessEnd(ProcessEnd {
            process: self.id,
            end: now,
            tracked: self.image.is_some() && !self.program.has_own_allocator,
            command: self.program.command,
            executable: self.program.executable,
            usage: self.usage,
            peak_time: self.ledger.heap_snapshot().peak_time,
            peak: self.ledger.peak(),
        }));
    }

    fn name(&self) -> &str {
        match self.program.command.first() {
            Some(path) => file_name(path),
            None => "a process",
        }
    }

    fn warn_if_heap_went_unseen(&self, now: Time, catalog: &mut Catalog) {
        let cause = if self.program.has_own_allocator {
            "has its own malloc, in the executable or preloaded before libmemprof.so"
        } else if self.image.is_none() && self.began_with_exec {
            "ran without the library (it is static, setuid, or was started without LD_PRELOAD)"
        } else {
            return;
        };
        let name = self.name();
        let text = format!("{name} {cause}, so its objects are only mappings, stacks and statics");
        catalog.warn(now, text);
    }

    fn warn_of_unseen_exit(&self, now: Time, catalog: &mut Catalog) {
        let name = self.name();
        // Had the new program loaded the library, this process would have ended as `Replaced`.
        if self.tried_exec {
            let text = format!(
                "{name} became a program that is static, setuid, or lacks LD_PRELOAD, \
                 and nothing after that was recorded"
            );
            catalog.report_loss(now, text);
        } else {
            let text = format!(
                "{name} was killed, crashed, or exited behind the C library's back; \
                 every call that had returned was recorded"
            );
            catalog.warn(now, text);
        }
    }
}
