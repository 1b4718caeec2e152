//! The log's first page: settings, chunk allocation, and the handshakes between programs and the recorder.

use super::{CHUNK_BYTES, FIRST_CHUNK};
use crate::{ClockPoint, FORMAT_VERSION, RecordingError, Result, Ticks, Time};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

pub const HEADER_WORDS: usize = 512;
const MAGIC: u64 = u64::from_le_bytes(*b"memprof\0");
const MESSAGE: std::ops::Range<usize> = 32..128;
const FREE_CHUNKS: std::ops::Range<usize> = 128..HEADER_WORDS;
pub const MESSAGE_BYTES: usize = (MESSAGE.end - MESSAGE.start) * 8;

/// The header's 64-bit words, in order.
#[derive(Clone, Copy)]
pub enum HeaderField {
    Magic,
    Version,
    CapacityChunks,
    /// The first chunk that has never been used.
    NextChunk,
    /// 1 if ticks come from the time-stamp counter, 0 if they are nanoseconds.
    UsesTsc,
    OriginTicks,
    OriginTime,
    LatestTicks,
    LatestTime,
    LastStream,
    LastImage,
    LostEvents,
    MinSize,
    PidNamespace,
    /// A [`Stage`].
    Stage,
    /// The time of the recorder's latest round.
    Heartbeat,
    /// Nanoseconds of CPU time between signal samples; 0 for none.
    SignalPeriod,
    SignalsWritten,
    SignalsRead,
    SignalsLost,
    /// A program raises this before it exits or execs, and waits for `FlushesDone` to catch up.
    FlushesWanted,
    FlushesDone,
    /// A process maps nothing during an exec, so the recorder stays on for a moment after one starts.
    ExecsPending,
    LatestExec,
    /// 1 if the recorder asks for page nodes, which it can do only while a process lives.
    WantsFlushes,
    /// 1 while accesses and faults are not to be sampled.
    Paused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Starting,
    /// No recorder came; the message says why.
    LifetimesOnly,
    Recording,
    /// Every process has gone, and the recorder is writing the rest.
    Finishing,
    Finished,
    /// Finished, and `joined` holds everything.
    Folded,
}

#[derive(Clone, Copy)]
pub struct LogHeader<'a>(pub &'a [AtomicU64; HEADER_WORDS]);

/// What the creator of a log decides.
pub struct NewLog {
    pub bytes: u64,
    pub uses_tsc: bool,
    pub now: ClockPoint,
    pub min_size: u64,
    pub pid_namespace: u64,
    pub machine: crate::machine::Machine,
}

impl<'a> LogHeader<'a> {
    pub fn initialise(self, log: &NewLog) {
        self.set(HeaderField::Version, FORMAT_VERSION.into());
        self.set(HeaderField::CapacityChunks, log.bytes / CHUNK_BYTES as u64);
        self.set(HeaderField::NextChunk, FIRST_CHUNK);
        self.set(HeaderField::UsesTsc, log.uses_tsc.into());
        self.set(HeaderField::OriginTicks, log.now.ticks.0);
        self.set(HeaderField::OriginTime, log.now.time.0);
        self.set(HeaderField::MinSize, log.min_size);
        self.set(HeaderField::PidNamespace, log.pid_namespace);
        self.note_time(log.now);
        self.set(HeaderField::Magic, MAGIC);
    }

    #[inline]
    pub fn word(self, field: HeaderField) -> &'a AtomicU64 {
        &self.0[field as usize]
    }

    pub fn get(self, field: HeaderField) -> u64 {
        self.word(field).load(Acquire)
    }

    pub fn set(self, field: HeaderField, value: u64) {
        self.word(field).store(value, Release);
    }

    /// Adds one and returns the new value.
    pub fn increment(self, field: HeaderField) -> u64 {
        self.word(field).fetch_add(1, AcqRel).wrapping_add(1)
    }

    pub fn is_this_version(self) -> bool {
        self.get(HeaderField::Magic) == MAGIC
            && self.get(HeaderField::Version) == u64::from(FORMAT_VERSION)
    }

    pub fn stage(self) -> Stage {
        use Stage::*;
        let stages = [
            Starting,
            LifetimesOnly,
            Recording,
            Finishing,
            Finished,
            Folded,
        ];
        stages
            .get(self.get(HeaderField::Stage) as usize)
            .copied()
            .unwrap_or(Recording)
    }

    pub fn set_stage(self, stage: Stage) {
        self.set(HeaderField::Stage, stage as u64);
    }

    pub fn origin(self) -> ClockPoint {
        ClockPoint {
            ticks: Ticks(self.get(HeaderField::OriginTicks)),
            time: Time(self.get(HeaderField::OriginTime)),
        }
    }

    pub fn latest(self) -> ClockPoint {
        ClockPoint {
            ticks: Ticks(self.get(HeaderField::LatestTicks)),
            time: Time(self.get(HeaderField::LatestTime)),
        }
    }

    /// Keeps a late clock point, which gives the tick rate even if no recorder ever runs.
    pub fn note_time(self, now: ClockPoint) {
        self.word(HeaderField::LatestTicks)
            .fetch_max(now.ticks.0, AcqRel);
        self.word(HeaderField::LatestTime)
            .fetch_max(now.time.0, AcqRel);
    }

    /// Claims the lowest free chunk, so that a log which is being folded stays in a few warm pages.
    pub fn take_chunk(self) -> Option<u64> {
        for (index, word) in self.0[FREE_CHUNKS].iter().enumerate() {
            if let Ok(bits) = word.fetch_update(AcqRel, Acquire, |bits| {
                (bits != 0).then(|| bits & (bits - 1))
            }) {
                return Some(index as u64 * 64 + u64::from(bits.trailing_zeros()));
            }
        }
        let capacity = self.get(HeaderField::CapacityChunks);
        self.word(HeaderField::NextChunk)
            .fetch_update(AcqRel, Acquire, |next| (next < capacity).then(|| next + 1))
            .ok()
    }

    /// Offers a chunk, whose label must be 0, for reuse. Only the first 3 GiB of the log are reused.
    pub fn give_chunk(self, chunk: u64) {
        if let Some(word) = self.0[FREE_CHUNKS].get(chunk as usize / 64) {
            word.fetch_or(1 << (chunk % 64), AcqRel);
        }
    }

    pub fn chunk_is_free(self, chunk: u64) -> bool {
        self.0[FREE_CHUNKS]
            .get(chunk as usize / 64)
            .is_some_and(|word| word.load(Acquire) >> (chunk % 64) & 1 == 1)
    }

    /// Leaves words for the user, from a recorder that has no terminal or a library that has no recorder.
    pub fn set_message(self, message: &[u8]) {
        for (index, word) in self.0[MESSAGE].iter().enumerate() {
            let bytes =
                std::array::from_fn(|byte| message.get(index * 8 + byte).copied().unwrap_or(0));
            word.store(u64::from_le_bytes(bytes), Release);
        }
    }

    pub fn message_bytes(self) -> impl Iterator<Item = u8> + 'a {
        self.0[MESSAGE]
            .iter()
            .flat_map(|word| word.load(Acquire).to_le_bytes())
            .take_while(|&byte| byte != 0)
    }

    pub fn message(self) -> String {
        String::from_utf8_lossy(&self.message_bytes().collect::<Vec<_>>()).into_owned()
    }
}

/// A header as it was when it was read.
pub struct HeaderCopy(Box<[AtomicU64; HEADER_WORDS]>);

impl HeaderCopy {
    pub fn read(file: &File, path: &Path) -> Result<HeaderCopy> {
        let mut bytes = [0; HEADER_WORDS * 8];
        file.read_exact_at(&mut bytes, 0)
            .map_err(|_| RecordingError::damaged(path, "it ends inside its header"))?;
        let (words, _) = bytes.as_chunks();
        let copy = HeaderCopy(Box::new(std::array::from_fn(|index| {
            u64::from_le_bytes(words[index]).into()
        })));
        let version = copy.view().get(HeaderField::Version);
        if copy.view().get(HeaderField::Magic) != MAGIC {
            return Err(RecordingError::damaged(
                path,
                "it does not start as a memprof log does",
            ));
        }
        if version > FORMAT_VERSION.into() {
            return Err(RecordingError::Newer {
                path: path.to_owned(),
                version,
            });
        }
        Ok(copy)
    }

    pub fn open(path: &Path) -> Result<HeaderCopy> {
        HeaderCopy::read(&File::open(path).map_err(RecordingError::io(path))?, path)
    }

    pub fn view(&self) -> LogHeader<'_> {
        LogHeader(&self.0)
    }
}
