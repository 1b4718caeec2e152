//! The last record of a process, and the warnings about what could not be seen of it.

use super::catalog::Catalog;
use super::process::ProcessState;
use super::ranges::span;
use memprof_trace::joined::{JoinedRecord, ProcessEnd};
use memprof_trace::sample::{Barrier, file_name};
use memprof_trace::snapshot::LiveBlock;
use memprof_trace::{OriginId, Time};
use std::ops::Range;

/// Why the join stops following a process.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// It began to run another program.
    Replaced,
    /// It no longer exists.
    Gone,
    /// It no longer exists, and the log has lost events, among which its exit may be.
    GoneUnlogged,
    /// The join itself is stopping, and the process may live on.
    Unknown,
}

impl ProcessState {
    /// Makes the record of this process's end.
    pub fn end(self, now: Time, ending: Ending, catalog: &mut Catalog) {
        self.warn_if_heap_went_unseen(now, catalog);
        if ending == Ending::Unknown && self.image.is_some() {
            catalog
                .output
                .push(JoinedRecord::LiveBlocks(self.id, self.live_blocks()));
        }
        // A process has an image number if the preloaded library is in it. The library logs the CPU
        // usage at an ordinary exit, so without a usage the process ended in some other way.
        let exited_unseen = self.image.is_some() && self.usage.is_none() && ending == Ending::Gone;
        if exited_unseen {
            self.warn_of_unseen_exit(now, catalog);
        }
        catalog.output.push(JoinedRecord::ProcessEnd(ProcessEnd {
            process: self.id,
            end: now,
            tracked: self.has_its_blocks_seen(),
            lives_on: ending == Ending::Unknown,
            command: self.program.command,
            executable: self.program.executable,
            usage: self.usage,
            peak_time: self.ledger.heap_snapshot().peak_time,
            peak: self.ledger.peak(),
        }));
    }

    fn live_blocks(&self) -> Vec<(OriginId, Range<u64>)> {
        let space = &self.space;
        let on_heap = space
            .heap
            .iter()
            .map(|block| (span(block.start, block.size), block));
        let others = space.mappings.iter().chain(space.overlays.iter());
        let mut blocks: Vec<(Range<u64>, LiveBlock)> = on_heap
            .chain(others.map(|(range, &block)| (range.clone(), block)))
            .filter(|(_, block)| block.size >= space.page_size.bytes())
            .collect();
        blocks.sort_by_key(|(range, block)| (block.born, range.start));

        let with_origin = |(range, block)| Some((self.ledger.instance(block)?.origin, range));
        blocks.into_iter().filter_map(with_origin).collect()
    }

    fn name(&self) -> &str {
        match self.program.command.first() {
            Some(path) => file_name(path),
            None => "a process",
        }
    }

    fn warn_if_heap_went_unseen(&self, now: Time, catalog: &mut Catalog) {
        let name = self.name();
        let consequence = "so its objects are only mappings, stacks and statics";
        if self.program.has_own_allocator {
            let cause = "has its own malloc, in the executable or preloaded before libmemprof.so";
            catalog.warn(now, format!("{name} {cause}, {consequence}"));
            return;
        }
        if self.image.is_some() || !self.began_with_exec {
            return;
        }

        let Some(cause) = describe(self.barrier) else {
            return;
        };
        let mut text = format!("{name} ran without the library ({cause}), {consequence}");
        if let Some(remedy) = self.barrier.and_then(remedy) {
            text += "; ";
            text += remedy;
        }
        if let Some(Barrier::OtherUser(_)) = self.barrier {
            catalog.other_user_warning.get_or_insert(text.clone());
        }
        catalog.warn(now, text);
    }

    fn warn_of_unseen_exit(&self, now: Time, catalog: &mut Catalog) {
        let name = self.name();
        // Had the new program loaded the library, this process would have ended as `Replaced`.
        if self.tried_exec {
            let text = format!(
                "{name} became a program that is static or setuid, runs as another user, or lacks \
                 LD_PRELOAD, and nothing after that was recorded"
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

/// Returns `None` if nothing is missing on account of it.
fn describe(barrier: Option<Barrier>) -> Option<String> {
    let cause = match barrier {
        Some(Barrier::OtherUser(user)) => {
            format!("it runs as user {user}, who may not open another user's recording")
        }
        Some(Barrier::Privileged) => {
            "it is setuid or has capabilities, and so ignores LD_PRELOAD".into()
        }
        Some(Barrier::Static) => "it is static".into(),
        Some(Barrier::NotPreloaded) => "it was started without LD_PRELOAD".into(),
        Some(Barrier::OwnRecording) => return None,
        None => String::from(
            "the reason was not seen: it may be static or setuid, run as another user, or lack \
             LD_PRELOAD",
        ),
    };
    Some(cause)
}

fn remedy(barrier: Barrier) -> Option<&'static str> {
    match barrier {
        Barrier::OtherUser(_) => Some(
            "change user first, as in `runuser -u USER -- memprof record -o DIR -- PROGRAM`, with \
             a DIR that this user can write",
        ),
        Barrier::NotPreloaded => Some("put `memprof record` after whatever clears the environment"),
        Barrier::Privileged | Barrier::Static | Barrier::OwnRecording => None,
    }
}
