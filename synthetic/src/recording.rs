//! Feeds a synthetic run through the real join, and stores the result as a finished recording.
//!
//! The join finds the block that held each sample's address at the sample's time. It takes the
//! kernel's records, and the log of allocations that the preloaded library writes in a real run.

use crate::code;
use crate::memory::PAGE_SIZE;
use crate::player::play;
use crate::scenario::Scenario;
use crate::start_up::RunSink;
use crate::truth::Truth;
use memprof_join::{Joiner, ProgramState};
use memprof_trace::folder::{JOINED, LIFETIMES, SYMBOLS};
use memprof_trace::frames::FrameWriter;
use memprof_trace::joined::JoinedBatch;
use memprof_trace::log::event::LogEvent;
use memprof_trace::log::header::{HEADER_WORDS, LogHeader, NewLog, Stage};
use memprof_trace::machine::Machine;
use memprof_trace::sample::KernelRecord;
use memprof_trace::{ClockPoint, RecordingError, Result, Ticks, Time};
use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicU64;

/// The run starts at this time of the made-up kernel's clock, which is a day after its boot.
const START: Time = Time(86_400_000_000_000);
/// The joiner's output is stored this often, as the recorder does after each of its batches.
const BATCH_NS: u64 = 15_000_000;
/// A stream is a part of the log that one thread at a time writes. All of the library's events are
/// the main thread's here, so one stream is enough.
const STREAM: u32 = 1;

/// Writes the recording of a scenario into the new folder `path`, and returns what happened in it.
pub fn write_recording(scenario: &Scenario, path: &Path) -> Result<Truth> {
    fs::create_dir(path).map_err(RecordingError::io(path))?;
    let min_size = 0;
    let mut store = JoiningStore {
        joiner: Joiner::new(START, min_size, PAGE_SIZE),
        joined: FrameWriter::create(&path.join(JOINED))?,
        stored_at: START,
        outcome: Ok(()),
    };
    let truth = play(scenario, START, &mut store);
    store.finish()?;

    let mut symbols = FrameWriter::create(&path.join(SYMBOLS))?;
    symbols.append(&code::symbols(scenario))?;
    symbols.finish()?;
    write_log_header(&path.join(LIFETIMES))?;
    Ok(truth)
}

struct JoiningStore {
    joiner: Joiner,
    joined: FrameWriter<JoinedBatch>,
    stored_at: Time,
    /// This holds the first failure, after which nothing more is written.
    outcome: Result<()>,
}

impl RunSink for JoiningStore {
    fn log_event(&mut self, time: Time, event: LogEvent) {
        self.joiner.add_log_event(STREAM, time, event);
    }

    fn kernel_record(&mut self, time: Time, record: KernelRecord) {
        self.joiner.add_kernel_record(time, record);
        if time.since(self.stored_at) >= BATCH_NS {
            self.stored_at = time;
            self.store();
        }
    }
}

impl JoiningStore {
    fn store(&mut self) {
        self.joiner.release_confirmed_samples();
        let records = self.joiner.take_output();
        if self.outcome.is_ok() {
            self.outcome = self.joined.append(&JoinedBatch { records });
        }
    }

    fn finish(mut self) -> Result<()> {
        self.joiner.finish(ProgramState::Ended);
        self.store();
        self.outcome?;
        self.joined.finish()
    }
}

/// Writes a log that is only a header, as a finished recording's is. Its stage, `Folded`, tells
/// readers that the file of joined records holds everything.
fn write_log_header(path: &Path) -> Result<()> {
    let words = [const { AtomicU64::new(0) }; HEADER_WORDS];
    let header = LogHeader(&words);
    header.initialise(&NewLog {
        bytes: 0,
        uses_tsc: false,
        now: ClockPoint {
            ticks: Ticks(START.0),
            time: START,
        },
        min_size: 0,
        pid_namespace: 0,
        machine: Machine {
            page_size: PAGE_SIZE,
            ..Machine::default()
        },
    });
    header.set_stage(Stage::Folded);
    let bytes = words.map(|word| word.into_inner().to_le_bytes());
    fs::write(path, bytes.as_flattened()).map_err(RecordingError::io(path))
}
