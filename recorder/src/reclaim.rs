//! Gives back the disk space of the raw files, once what was in it has been folded.
//!
//! A chunk of the log is first offered to the program, for which one that still has its pages is
//! the cheapest to fill. Its space goes back only if nobody takes it for a while.

use crate::recording::LiveRecording;
use memprof_trace::folder::{SAMPLES, discard_bytes};
use memprof_trace::log::header::REUSABLE_CHUNKS;
use std::collections::BTreeMap;
use std::fs::File;
use std::time::{Duration, Instant};

/// A chunk keeps its space for this long.
const IDLE_LIMIT: Duration = Duration::from_secs(2);
/// The chunks below this one, which are 16 MiB, always do. Writers take the lowest that is free.
const WARM_CHUNKS: u64 = 128;
/// The program's writes to the log wait while space is given back, so that is done in short runs.
const MOST_CHUNKS_AT_ONCE: usize = 64;
/// The start of `samples` stays, because it says how the recording was made.
const KEPT_SAMPLES_BYTES: u64 = 64 << 10;

/// What has been folded and still takes space.
#[derive(Default)]
pub(crate) struct SpentSpace {
    /// When each chunk was last offered to the program, which may have taken it since.
    offered_at: BTreeMap<u64, Instant>,
    looked_at: Option<Instant>,
    samples_discarded_to: u64,
}

impl SpentSpace {
    /// Returns how much of `samples` lies before `position` and still takes space.
    pub fn samples_bytes_before(&self, position: u64) -> u64 {
        position.saturating_sub(self.samples_discarded_to.max(KEPT_SAMPLES_BYTES))
    }

    /// Gives back the space of `samples` up to `position`.
    pub fn discard_samples(&mut self, recording: &LiveRecording, position: u64) {
        if self.samples_bytes_before(position) == 0 {
            return;
        }
        // A file system frees only whole blocks, so each call covers the earlier ones' ends too.
        let file = File::options()
            .write(true)
            .open(recording.folder().file(SAMPLES));
        if let Err(error) = file.and_then(|file| discard_bytes(&file, KEPT_SAMPLES_BYTES..position))
        {
            log::debug!("the samples' disk space comes back only at the end: {error}");
        }
        self.samples_discarded_to = position;
    }

    /// Offers chunks whose events are no longer needed to the program.
    pub fn recycle(&mut self, recording: &LiveRecording, chunks: Vec<u64>) {
        let now = Instant::now();
        for chunk in chunks {
            recording.shared_log().recycle(chunk);
            if chunk >= WARM_CHUNKS {
                self.offered_at.insert(chunk, now);
            }
        }
    }

    /// Gives back the space of the chunks that the program has not taken for a while.
    pub fn discard_idle_chunks(&mut self, recording: &LiveRecording) {
        if self
            .looked_at
            .is_some_and(|at| at.elapsed() < IDLE_LIMIT / 4)
        {
            return;
        }
        let now = Instant::now();
        self.looked_at = Some(now);

        let header = recording.header();
        let mut idle = Vec::new();
        self.offered_at.retain(|&chunk, &mut offered_at| {
            let is_idle = chunk >= REUSABLE_CHUNKS || now - offered_at >= IDLE_LIMIT;
            // Withdrawing the offer keeps writers off the chunk until it is made again.
            if is_idle && (chunk >= REUSABLE_CHUNKS || header.withdraw_chunk(chunk)) {
                idle.push(chunk);
            }
            !is_idle
        });

        let runs = idle.chunk_by(|&left, &right| left + 1 == right);
        for run in runs.flat_map(|run| run.chunks(MOST_CHUNKS_AT_ONCE)) {
            recording
                .shared_log()
                .discard_chunks(run[0]..run[0] + run.len() as u64);
            for &chunk in run {
                header.give_chunk(chunk);
            }
        }
    }
}
