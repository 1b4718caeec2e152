//! The recorder's second thread, which joins as the run goes and closes the recording.

use memprof_recorder::Folding;
use memprof_sampler::ProgramFacts;
use memprof_sampler::sys::SharedLog;
use memprof_trace::folder::{CHECKPOINTS, Folder, PLAN, SAMPLES};
use memprof_trace::log::header::{HeaderField, Stage};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

pub fn fold(
    mut folding: Folding,
    batches: Receiver<()>,
    tell_sampler: mpsc::Sender<ProgramFacts>,
    folder: &Folder,
    log: &SharedLog,
) {
    for () in batches {
        while folding.step(|chunk| log.recycle(chunk)).unwrap_or(false) {
            _ = tell_sampler.send(ProgramFacts {
                pids: folding.live_pids(),
                thread_pointers: folding.take_thread_pointers(),
            });
        }
    }
    // If the sampler has failed, the program is still running, and cutting the log would give it SIGBUS.
    if log.header().stage() == Stage::Finishing && !log.is_deleted() {
        let is_folded = folding.finish().unwrap_or(false);
        close(folder, log, is_folded);
    }
    // Readers wait for the lock that this holds, and `record` for the stage.
    folding.release();
    log.wake(HeaderField::Stage);
}

fn close(folder: &Folder, log: &SharedLog, is_folded: bool) {
    const READER_WAIT: Duration = Duration::from_millis(20);
    let no_readers = (0..3000).find_map(|_| {
        folder
            .try_exclude_readers()
            .ok_or_else(|| std::thread::sleep(READER_WAIT))
            .ok()
    });
    let is_folded = is_folded && no_readers.is_some();
    _ = std::fs::remove_file(folder.file(PLAN));
    log.header().set_stage(if is_folded {
        Stage::Folded
    } else {
        Stage::Finished
    });
    _ = log.trim(!is_folded);
    if is_folded {
        [SAMPLES]
            .iter()
            .chain(&CHECKPOINTS)
            .for_each(|name| _ = std::fs::remove_file(folder.file(name)));
    }
}
