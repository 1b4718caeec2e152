//! The log's first page: settings, the list of free chunks, and the handshakes between the profiled
//! processes and the recorder. All of them map it, so every word is atomic.
//!
//! The rest of the log is handed out in chunks. A stream is a series of chunks that one thread at a
//! time writes, and a chunk's label, its first word, names its stream. The raw files are this log
//! and `samples`, from which the recorder makes `joined`: the samples with their objects.

use super::layout::{CHUNK_BYTES, FIRST_CHUNK};
use super::loss::{LossCause, LostEvents};
use crate::machine::{Architecture, BootId, Machine, PageSize};
use crate::version::FORMAT_VERSION;
use crate::{ClockPoint, RecordingError, Result, Ticks, Time};
use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

/// The header's size in 64-bit words.
pub const HEADER_WORDS: usize = 512;
/// The longest message that the header holds.
pub const MESSAGE_BYTES: usize = (MESSAGE_WORDS.end - MESSAGE_WORDS.start) * 8;

const MAGIC: u64 = u64::from_le_bytes(*b"memprof\0");
const MESSAGE_WORDS: Range<usize> = 32..120;
/// These words have one bit for each chunk, which is set while the chunk is free for reuse.
const FREE_CHUNK_WORDS: Range<usize> = 128..HEADER_WORDS;

/// The header's first words, in order. A word that a release did not know is 0 in its logs.
#[derive(Clone, Copy)]
pub enum HeaderField {
    /// The bytes `memprof\0`, which are written last.
    Magic,
    /// The format's version.
    Version,
    /// How many chunks the file has room for.
    CapacityChunks,
    /// The first chunk that has never been used.
    NextChunk,
    /// This is 1 if ticks come from the time-stamp counter, and 0 if they are nanoseconds.
    UsesTsc,
    /// The library's clock when the log was created.
    OriginTicks,
    /// The kernel's clock at that moment.
    OriginTime,
    /// The library's clock at a recent moment.
    LatestTicks,
    /// The kernel's clock at that moment.
    LatestTime,
    /// The number that the newest stream took.
    LastStream,
    /// The number that the newest image took. An image is one process between two execs.
    LastImage,
    /// How many events could not be logged.
    LostEvents,
    /// Blocks smaller than this are not logged.
    MinSize,
    /// The inode of the pid namespace in which the log was created.
    PidNamespace,
    /// How far the recording has come, as a [`Stage`].
    Stage,
    /// When the recorder's listening thread last woke, which it does ten times a second. It shows
    /// that the recorder is alive and not stopped, and not that it is keeping up.
    Heartbeat,
    /// The nanoseconds of CPU time between signal samples, or 0 for none.
    SignalPeriod,
    /// How many slots of the signal ring have been claimed.
    SignalsWritten,
    /// How many of them the recorder has taken.
    SignalsRead,
    /// How many signal samples were dropped.
    SignalsLost,
    /// A process raises this before it exits or execs, and waits for `FlushesDone` to catch up.
    FlushesWanted,
    /// The value of `FlushesWanted` up to which the recorder has drained its samples.
    FlushesDone,
    /// How many execs are under way. During one, a process does not have the log mapped, and the
    /// recorder must not take it to have ended.
    ExecsPending,
    /// When the latest exec began.
    LatestExec,
    /// This is 1 if the recorder asks for pages' nodes, which it can do only while a process lives.
    WantsFlushes,
    /// This is 1 while accesses and faults are not to be sampled.
    Paused,
    /// The size of a page in bytes.
    PageSize,
    /// The instruction set, by the number that ELF files use for it.
    Architecture,
    /// The high half of the kernel's boot id.
    BootIdHigh,
    /// The low half of the kernel's boot id.
    BootIdLow,
    /// This is 1 once the recorder is known to add no more to `joined`, and to reuse no more of the
    /// log. A live view must then join the raw files itself.
    KeepsRawFiles,
    /// This is 1 while the working set is to be measured.
    WatchesWorkingSet,
    /// Why the first of `LostEvents` was lost, as a [`LossCause`].
    LossCause = MESSAGE_WORDS.end as isize,
    /// If this is not 0, the recorder is far behind, and smaller blocks are no longer to be logged.
    RaisedMinSize,
    /// This is 1 once the message says what the recording lacks.
    MessageTellsLoss,
    /// The process that tells the user of any loss as it exits, or 0 if `memprof record` does.
    TellingPid,
    /// The time up to which the recorder has joined.
    JoinedUntil,
    /// A number for the creator's launch, or 0. A process of another launch must not join.
    Launch,
    /// The pid of a process that is exiting and waits for the recording to be closed, until the
    /// recorder has done that or has declined.
    Leaving,
}

const _: () = assert!((HeaderField::WatchesWorkingSet as usize) < MESSAGE_WORDS.start);
const _: () = assert!((HeaderField::Leaving as usize) < FREE_CHUNK_WORDS.start);

/// Only the chunks below this one are ever reused, since the header has no bits for more.
pub const REUSABLE_CHUNKS: u64 = (FREE_CHUNK_WORDS.end - FREE_CHUNK_WORDS.start) as u64 * 64;

/// How far a recording has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The log exists, and the recorder is starting.
    Starting,
    /// No recorder came, and the header's message says why.
    LifetimesOnly,
    /// The recorder is at work.
    Recording,
    /// Every process has gone, and the recorder is writing the rest.
    Finishing,
    /// The recorder is done, and a reader must join the raw files itself.
    Finished,
    /// The recorder is done, and `joined` holds everything.
    Folded,
}

/// What the creator of a log decides.
pub struct NewLog {
    /// The size of the sparse file.
    pub bytes: u64,
    /// Ticks come from the time-stamp counter.
    pub uses_tsc: bool,
    /// The moment from which the recording's times count.
    pub now: ClockPoint,
    /// Blocks smaller than this are not to be logged.
    pub min_size: u64,
    /// The inode of the creator's pid namespace.
    pub pid_namespace: u64,
    /// The machine that is being recorded.
    pub machine: Machine,
}

/// A view of a header's words. Apart from [`Self::message`], nothing here allocates or blocks.
#[derive(Clone, Copy)]
pub struct LogHeader<'a>(pub &'a [AtomicU64; HEADER_WORDS]);

impl<'a> LogHeader<'a> {
    /// Fills in the header of a new log.
    pub fn initialise(self, log: &NewLog) {
        self.set(HeaderField::Version, FORMAT_VERSION.into());
        self.set(HeaderField::CapacityChunks, log.bytes / CHUNK_BYTES as u64);
        self.set(HeaderField::NextChunk, FIRST_CHUNK);
        self.set(HeaderField::UsesTsc, log.uses_tsc.into());
        self.set(HeaderField::OriginTicks, log.now.ticks.0);
        self.set(HeaderField::OriginTime, log.now.time.0);
        self.set(HeaderField::MinSize, log.min_size);
        self.set(HeaderField::PidNamespace, log.pid_namespace);
        self.set_machine(log.machine);
        self.note_time(log.now);
        self.set(HeaderField::Magic, MAGIC);
    }

    /// Returns a field's word, for operations that have no method here.
    #[inline]
    pub fn word(self, field: HeaderField) -> &'a AtomicU64 {
        &self.0[field as usize]
    }

    /// Reads a field.
    pub fn get(self, field: HeaderField) -> u64 {
        self.word(field).load(Acquire)
    }

    /// Writes a field.
    pub fn set(self, field: HeaderField, value: u64) {
        self.word(field).store(value, Release);
    }

    /// Adds one to a field, and returns the new value.
    pub fn increment(self, field: HeaderField) -> u64 {
        self.word(field).fetch_add(1, AcqRel).wrapping_add(1)
    }

    /// Tells whether the header has been filled in, as far as this host can see.
    pub fn is_written(self) -> bool {
        self.get(HeaderField::Magic) == MAGIC
    }

    /// Returns a copy of the header as it is stored.
    pub fn to_bytes(self) -> [[u8; 8]; HEADER_WORDS] {
        self.0
            .each_ref()
            .map(|word| word.load(Acquire).to_le_bytes())
    }

    /// Tells whether this build may write to the log.
    pub fn is_this_version(self) -> bool {
        self.is_written() && self.get(HeaderField::Version) == u64::from(FORMAT_VERSION)
    }

    /// Returns how far the recording has come.
    pub fn stage(self) -> Stage {
        match self.get(HeaderField::Stage) {
            0 => Stage::Starting,
            1 => Stage::LifetimesOnly,
            2 => Stage::Recording,
            3 => Stage::Finishing,
            4 => Stage::Finished,
            5 => Stage::Folded,
            // A damaged word reads as the stage that promises the least.
            _ => Stage::Recording,
        }
    }

    /// Says how far the recording has come.
    pub fn set_stage(self, stage: Stage) {
        self.set(HeaderField::Stage, stage as u64);
    }

    /// Returns the machine that was recorded. Format 1 does not say, and ran only on the default.
    pub fn machine(self) -> Machine {
        let page_size = PageSize::from_bytes(self.get(HeaderField::PageSize));
        let architecture = match self.get(HeaderField::Architecture) {
            0 => Architecture::default(),
            number => Architecture(number as u16),
        };
        let boot_id = u128::from(self.get(HeaderField::BootIdHigh)) << 64
            | u128::from(self.get(HeaderField::BootIdLow));
        Machine {
            page_size: page_size.unwrap_or_default(),
            architecture,
            boot_id: (boot_id != 0).then_some(BootId(boot_id)),
        }
    }

    fn set_machine(self, machine: Machine) {
        let boot_id = machine.boot_id.map_or(0, |id| id.0);
        self.set(HeaderField::PageSize, machine.page_size.bytes());
        self.set(HeaderField::Architecture, machine.architecture.0.into());
        self.set(HeaderField::BootIdHigh, (boot_id >> 64) as u64);
        self.set(HeaderField::BootIdLow, boot_id as u64);
    }

    /// Returns the moment at which the log was created.
    pub fn origin(self) -> ClockPoint {
        ClockPoint {
            ticks: Ticks(self.get(HeaderField::OriginTicks)),
            time: Time(self.get(HeaderField::OriginTime)),
        }
    }

    /// Returns the latest moment that [`Self::note_time`] was given.
    pub fn latest(self) -> ClockPoint {
        ClockPoint {
            ticks: Ticks(self.get(HeaderField::LatestTicks)),
            time: Time(self.get(HeaderField::LatestTime)),
        }
    }

    /// Keeps a late moment, which gives the rate of ticks even if no recorder ever runs.
    pub fn note_time(self, now: ClockPoint) {
        self.word(HeaderField::LatestTicks)
            .fetch_max(now.ticks.0, AcqRel);
        self.word(HeaderField::LatestTime)
            .fetch_max(now.time.0, AcqRel);
    }

    /// Claims the lowest free chunk, so that a log whose chunks are reused stays in a few warm
    /// pages. Returns `None` if the log is full.
    pub fn take_chunk(self) -> Option<u64> {
        let without_lowest_bit = |bits: u64| (bits != 0).then(|| bits & (bits - 1));
        for (index, word) in self.0[FREE_CHUNK_WORDS].iter().enumerate() {
            if let Ok(bits) = word.fetch_update(AcqRel, Acquire, without_lowest_bit) {
                return Some(index as u64 * 64 + u64::from(bits.trailing_zeros()));
            }
        }
        let capacity = self.get(HeaderField::CapacityChunks);
        self.word(HeaderField::NextChunk)
            .fetch_update(AcqRel, Acquire, |next| (next < capacity).then(|| next + 1))
            .ok()
    }

    /// Offers a chunk, whose label must be 0, for reuse, if it is one of the [`REUSABLE_CHUNKS`].
    pub fn give_chunk(self, chunk: u64) {
        if let Some(word) = self.free_chunk_word(chunk) {
            word.fetch_or(1 << (chunk % 64), AcqRel);
        }
    }

    /// Takes back the offer of a chunk. Returns false if a writer has claimed it.
    pub fn withdraw_chunk(self, chunk: u64) -> bool {
        let bit = 1 << (chunk % 64);
        self.free_chunk_word(chunk)
            .is_some_and(|word| word.fetch_and(!bit, AcqRel) & bit != 0)
    }

    /// Says why events cannot be logged, unless a cause is known already.
    pub fn note_loss_cause(self, cause: LossCause) {
        if self.get(HeaderField::LossCause) == 0 {
            self.set(HeaderField::LossCause, cause as u64);
        }
    }

    /// Returns how many events could not be logged and why, if there were any.
    pub fn lost_events(self) -> Option<LostEvents> {
        let count = self.get(HeaderField::LostEvents);
        let cause = LossCause::from_word(self.get(HeaderField::LossCause));
        (count > 0).then_some(LostEvents { count, cause })
    }

    /// Tells whether a chunk has been offered for reuse and not yet taken.
    pub fn chunk_is_free(self, chunk: u64) -> bool {
        self.free_chunk_word(chunk)
            .is_some_and(|word| word.load(Acquire) & (1 << (chunk % 64)) != 0)
    }

    fn free_chunk_word(self, chunk: u64) -> Option<&'a AtomicU64> {
        self.0[FREE_CHUNK_WORDS].get(chunk as usize / 64)
    }

    /// Leaves words for the user, from a recorder that has no terminal or from a library that has
    /// no recorder. A message longer than [`MESSAGE_BYTES`] is cut.
    pub fn set_message(self, message: &[u8]) {
        let mut bytes = message.iter().copied();
        for word in &self.0[MESSAGE_WORDS] {
            let eight_bytes = std::array::from_fn(|_| bytes.next().unwrap_or(0));
            word.store(u64::from_le_bytes(eight_bytes), Release);
        }
    }

    /// Returns the bytes of the message.
    pub fn message_bytes(self) -> impl Iterator<Item = u8> + 'a {
        self.0[MESSAGE_WORDS]
            .iter()
            .flat_map(|word| word.load(Acquire).to_le_bytes())
            .take_while(|&byte| byte != 0)
    }

    /// Returns the message, which is empty if there is none.
    pub fn message(self) -> String {
        let bytes: Vec<u8> = self.message_bytes().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// A header as it was when it was read, for a reader that does not map the log.
pub struct HeaderCopy(Box<[AtomicU64; HEADER_WORDS]>);

impl HeaderCopy {
    /// Reads the header of the log at `path`.
    pub fn open(path: &Path) -> Result<HeaderCopy> {
        let file = File::open(path).map_err(RecordingError::io(path))?;
        HeaderCopy::read(&file, path)
    }

    /// Reads the header of an open log, and checks that this build can read the rest.
    pub fn read(file: &File, path: &Path) -> Result<HeaderCopy> {
        let mut words = [[0; 8]; HEADER_WORDS];
        match file.read_exact_at(words.as_flattened_mut(), 0) {
            Ok(()) => {}
            Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => {
                return Err(RecordingError::damaged(path, "it ends inside its header"));
            }
            Err(cause) => return Err(RecordingError::io(path)(cause)),
        }
        let words = words.map(|word| AtomicU64::new(u64::from_le_bytes(word)));
        let copy = HeaderCopy(Box::new(words));

        if !copy.view().is_written() {
            let what = "it does not start as a memprof log does";
            return Err(RecordingError::damaged(path, what));
        }
        let version = copy.view().get(HeaderField::Version);
        if version > FORMAT_VERSION.into() {
            let path = path.to_owned();
            return Err(RecordingError::Newer { path, version });
        }
        Ok(copy)
    }

    /// Returns a view through which its fields can be read.
    pub fn view(&self) -> LogHeader<'_> {
        LogHeader(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_machine_reads_back_and_is_the_default_in_format_1() {
        let words = [const { AtomicU64::new(0) }; HEADER_WORDS];
        let header = LogHeader(&words);
        assert_eq!(header.machine(), Machine::default());

        let machine = Machine {
            page_size: PageSize::from_bytes(64 << 10).unwrap(),
            architecture: Architecture(183),
            boot_id: Some(BootId(7 << 100 | 9)),
        };
        header.set_machine(machine);
        assert_eq!(header.machine(), machine);
    }
}
