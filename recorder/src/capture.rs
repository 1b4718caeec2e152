//! Copies one stretch of a recording that is being made into a finished recording of its own.
//!
//! Such a *capture* has the samples of that stretch. Of what came before, it has the blocks that
//! were still alive, and the records that number things, since later ones refer to those.

use crate::recording::LiveRecording;
use memprof_join::{ReadOutcome, read_up_to_now};
use memprof_symbols::{RecordingNames, Symbolizer};
use memprof_trace::folder::{Folder, JOINED, SYMBOLS};
use memprof_trace::frames::FrameWriter;
use memprof_trace::joined::{HeapLevel, Interval, JoinedBatch, JoinedRecord, SiteActivity};
use memprof_trace::log::header::Stage;
use memprof_trace::sample::Note;
use memprof_trace::{OriginId, ProcessId, RecordingError, Result, ThreadId, Time};
use std::collections::{BTreeMap, BTreeSet};

/// Fills `capture`, which is empty, with all that `source` has recorded since `capture` was made.
pub fn write_capture(source: &Folder, capture: &LiveRecording) -> Result<()> {
    let _keeps_files_unchanged = source.hold_for_reading();
    let folder = capture.folder();
    let mut joined = FrameWriter::create(&folder.file(JOINED))?;
    let mut cutter = Cutter::new(capture.header().origin().time);
    let mut symbolizer = Symbolizer::default();

    let mut written = Ok(());
    let mut write = |records: Vec<JoinedRecord>| {
        for record in &records {
            symbolizer.observe(record);
            if let JoinedRecord::Note(_, note) = record {
                capture.tell_loss(note);
            }
        }
        if written.is_ok() && !records.is_empty() {
            written = joined.append(&JoinedBatch { records });
        }
    };
    let outcome = read_up_to_now(source, &mut |records| write(cutter.cut(records)))?;
    write(cutter.take_past());
    written?;
    if outcome != ReadOutcome::Whole {
        return Err(RecordingError::damaged(
            &source.file(JOINED),
            "it is cut short",
        ));
    }
    joined.finish()?;

    // The names that were saved earlier come first, because their binaries may be gone by now.
    let mut symbols = FrameWriter::create(&folder.file(SYMBOLS))?;
    for names in RecordingNames::read_saved(source)?
        .into_parts()
        .iter()
        .chain(&symbolizer.resolve())
    {
        symbols.append(names)?;
    }
    symbols.finish()?;

    capture.enter_stage(Stage::Folded);
    let keeps_chunks = false;
    capture
        .shared_log()
        .trim(keeps_chunks)
        .map_err(RecordingError::io(folder.path()))
}

/// Chooses the records of a capture, and sums what came before it.
struct Cutter {
    start: Time,
    /// The process of each thread, by the thread's id.
    processes: Vec<ProcessId>,
    /// These had ended before the start.
    ended: BTreeSet<ProcessId>,
    /// These are the blocks that were alive at the start, as if they had just been allocated.
    alive: BTreeMap<(OriginId, ThreadId), SiteActivity>,
    heap_bytes: BTreeMap<ProcessId, u64>,
    /// This is the phase that the program was in at the start.
    phase: Option<String>,
}

impl Cutter {
    fn new(start: Time) -> Cutter {
        Cutter {
            start,
            processes: Vec::new(),
            ended: BTreeSet::new(),
            alive: BTreeMap::new(),
            heap_bytes: BTreeMap::new(),
            phase: None,
        }
    }

    fn cut(&mut self, records: Vec<JoinedRecord>) -> Vec<JoinedRecord> {
        let mut kept = Vec::new();
        for mut record in records {
            if matches!(&record, JoinedRecord::Interval(interval) if interval.start >= self.start) {
                kept.extend(self.take_past());
            }
            // The capture opens in a pause, so that nobody takes it to have seen memory being
            // filled.
            let is_setup = matches!(record, JoinedRecord::Note(_, Note::Setup(_)));
            if self.keeps(&mut record) {
                kept.push(record);
            }
            if is_setup {
                kept.push(JoinedRecord::Note(self.start, Note::Paused(true)));
            }
        }
        kept
    }

    fn keeps(&mut self, record: &mut JoinedRecord) -> bool {
        match record {
            JoinedRecord::Note(_, Note::Setup(_) | Note::Warning(_) | Note::Incomplete(_)) => true,
            JoinedRecord::Note(time, _)
            | JoinedRecord::Balancing { time, .. }
            | JoinedRecord::LargeFrame { time, .. }
            | JoinedRecord::PageMove { time, .. } => *time >= self.start,
            JoinedRecord::Sample(sample) | JoinedRecord::Spin(sample) => sample.time >= self.start,
            JoinedRecord::Census(census) => census.time >= self.start,
            // The join ends an interval when sampling resumes, so none has faults from both sides.
            JoinedRecord::Interval(interval) if interval.start < self.start => {
                self.add_to_past(interval);
                false
            }
            JoinedRecord::Phase(time, name) if *time < self.start => {
                self.phase = Some(std::mem::take(name));
                false
            }
            JoinedRecord::ProcessEnd(end) if end.end < self.start => {
                // A process with no command line is not listed.
                end.command.clear();
                end.peak.clear();
                self.ended.insert(end.process);
                true
            }
            // They will be out of date by the time that anyone reads the capture.
            JoinedRecord::LiveBlocks(..) => false,
            JoinedRecord::Thread { process, .. } => {
                self.processes.push(*process);
                true
            }
            _ => true,
        }
    }

    fn add_to_past(&mut self, interval: &Interval) {
        for site in &interval.sites {
            let alive = self
                .alive
                .entry((site.origin, site.thread))
                .or_insert(SiteActivity {
                    origin: site.origin,
                    thread: site.thread,
                    ..SiteActivity::default()
                });
            let frees = site.lifetimes.into_iter().fold(0, u64::wrapping_add);
            alive.allocations = alive
                .allocations
                .wrapping_add(site.allocations.wrapping_sub(frees));
            alive.bytes = alive
                .bytes
                .wrapping_add(site.bytes.wrapping_sub(site.freed_bytes));
        }
        for level in &interval.heaps {
            self.heap_bytes.insert(level.process, level.final_bytes);
        }
    }

    /// Returns the records that stand for all that came before the start, the first time only.
    fn take_past(&mut self) -> Vec<JoinedRecord> {
        let is_running = |process: &ProcessId| !self.ended.contains(process);
        let mut sites: Vec<SiteActivity> = std::mem::take(&mut self.alive).into_values().collect();
        sites.retain(|site| {
            site.bytes > 0
                && self
                    .processes
                    .get(site.thread.index())
                    .is_some_and(is_running)
        });

        let mut heaps = Vec::new();
        for (process, bytes) in std::mem::take(&mut self.heap_bytes) {
            heaps.extend(is_running(&process).then_some(HeapLevel {
                process,
                highest_bytes: bytes,
                final_bytes: bytes,
            }));
        }

        let mut records = Vec::from_iter(
            self.phase
                .take()
                .map(|name| JoinedRecord::Phase(self.start, name)),
        );
        if !sites.is_empty() {
            records.push(JoinedRecord::Interval(Interval {
                start: self.start,
                end: self.start,
                sites,
                heaps,
                ..Interval::default()
            }));
        }
        records
    }
}
