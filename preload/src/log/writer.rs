//! Appends events to the log.
//!
//! The log is divided into *chunks*. A *stream* is a numbered series of chunks that has one writer
//! at a time, so appending needs no lock. Each event is encoded relative to those before it in its
//! stream. Allocations and frees have short forms, and every other event is called *rare*.

use super::file;
use crate::runtime::arch::PAGE_BYTES;
use crate::runtime::clock;
use core::ptr::NonNull;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Relaxed, Release};
use memprof_trace::Address;
use memprof_trace::log::codec::{COMMON_ROOM, EventCodec, RARE_ROOM};
use memprof_trace::log::event::{RareEvent, StackSlot};
use memprof_trace::log::header::{HeaderField, LogHeader};
use memprof_trace::log::{CHUNK_BYTES, CHUNK_HEADER_BYTES, LossCause, SEALED, chunk_label};

/// How much disk space a stream starts with. Most never outgrow it.
const FIRST_RESERVATION_BYTES: usize = 2 * PAGE_BYTES;

/// The writing end of one stream. All zeros is a *closed* one, which writes nothing.
pub struct ChunkWriter {
    chunk: Option<MappedChunk>,
    /// How much of the chunk has disk space.
    reserved_bytes: usize,
    codec: EventCodec,
    /// The stream's number, counted from 1.
    stream: u32,
    /// How many chunks the stream has had.
    chunk_count: u32,
    /// Later events refer to earlier ones, so after one is lost the stream only counts the rest.
    has_failed: bool,
}

impl ChunkWriter {
    /// Makes a closed writer the writer of a new stream, whose number must not be 0.
    pub fn open(&mut self, stream: u32) {
        self.stream = stream;
    }

    /// Returns whether it has been opened.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.stream != 0
    }

    /// Logs an allocation if that needs no system call, and returns whether it did.
    #[inline(always)]
    pub fn try_log_allocation(&mut self, address: Address, size: u64, stack: StackSlot) -> bool {
        let Some(room) = self.room() else {
            return false;
        };
        self.put_allocation(room, address, size, stack);
        true
    }

    /// Logs a free if that needs no system call, and returns whether it did.
    #[inline(always)]
    pub fn try_log_free(&mut self, address: Address) -> bool {
        let Some(room) = self.room() else {
            return false;
        };
        self.put_free(room, address);
        true
    }

    /// Logs an allocation, or counts it as lost.
    pub fn log_allocation(&mut self, address: Address, size: u64, stack: StackSlot) {
        if let Some(room) = self.room().or_else(|| self.make_room()) {
            self.put_allocation(room, address, size, stack);
        }
    }

    /// Logs a free, or counts it as lost.
    pub fn log_free(&mut self, address: Address) {
        if let Some(room) = self.room().or_else(|| self.make_room()) {
            self.put_free(room, address);
        }
    }

    /// Logs any other event, or counts it as lost.
    #[inline(never)]
    pub fn log(&mut self, event: &RareEvent) {
        let Some(mut room) = self.room::<RARE_ROOM>().or_else(|| self.make_room()) else {
            return;
        };
        // Every text in an event comes from a buffer that is small enough, so it always fits.
        if let Some(length) = self.codec.encode_rare(room.bytes(), clock::ticks(), event) {
            room.publish(length);
        }
    }

    #[inline(always)]
    fn put_allocation(
        &mut self,
        mut room: EventRoom<COMMON_ROOM>,
        address: Address,
        size: u64,
        stack: StackSlot,
    ) {
        let now = clock::ticks();
        let length = self
            .codec
            .encode_allocate(room.bytes(), now, address, size, stack);
        room.publish(length);
    }

    #[inline(always)]
    fn put_free(&mut self, mut room: EventRoom<COMMON_ROOM>, address: Address) {
        let now = clock::ticks();
        let length = self.codec.encode_free(room.bytes(), now, address);
        room.publish(length);
    }

    /// Returns the next `BYTES` bytes of the chunk, if they have disk space.
    #[inline(always)]
    fn room<const BYTES: usize>(&self) -> Option<EventRoom<BYTES>> {
        // The chunk is read only once: a signal handler that forks zeroes this struct under us.
        let chunk = self.chunk?;
        let used_bytes = chunk.used_bytes();
        if used_bytes + BYTES > self.reserved_bytes {
            return None;
        }
        Some(EventRoom { chunk, used_bytes })
    }

    /// Gets more disk space until there is room. If there is none, it counts an event as lost.
    #[cold]
    fn make_room<const BYTES: usize>(&mut self) -> Option<EventRoom<BYTES>> {
        let header = file::header()?;
        while self.is_open() && !self.has_failed {
            if let Err(cause) = self.grow(header) {
                self.has_failed = true;
                header.note_loss_cause(cause);
            }
            if let Some(room) = self.room() {
                return Some(room);
            }
        }

        // This keeps a smaller event from slipping into what is left.
        self.reserved_bytes = 0;
        header.increment(HeaderField::LostEvents);
        None
    }

    /// Doubles the chunk's disk space or, once it has all of it, moves to a new chunk.
    #[inline(always)]
    fn grow(&mut self, header: LogHeader) -> Result<(), LossCause> {
        let Some(chunk) = self.chunk else {
            return self.start_chunk(header);
        };
        if self.reserved_bytes == CHUNK_BYTES {
            return self.start_chunk(header);
        }

        let more = self.reserved_bytes.min(CHUNK_BYTES - self.reserved_bytes);
        file::reserve_for_events(chunk.address() + self.reserved_bytes, more)?;
        self.reserved_bytes += more;
        Ok(())
    }

    #[inline(always)]
    fn start_chunk(&mut self, header: LogHeader) -> Result<(), LossCause> {
        let address = file::enter_chunk(header.take_chunk().ok_or(LossCause::LogFull)?)?;
        let reserved_bytes = if self.chunk_count == 0 {
            FIRST_RESERVATION_BYTES
        } else {
            CHUNK_BYTES
        };
        file::reserve_for_events(address, reserved_bytes)?;

        let start = NonNull::new(address as *mut SharedChunkHeader);
        let chunk = MappedChunk(start.ok_or(LossCause::NoAddressSpace)?);
        let full_chunk = self.chunk.replace(chunk);
        chunk.begin(chunk_label(self.stream, self.chunk_count));
        if let Some(full_chunk) = full_chunk {
            full_chunk.seal();
        }

        self.reserved_bytes = reserved_bytes;
        self.chunk_count = self.chunk_count.wrapping_add(1);
        header.note_time(clock::point());
        Ok(())
    }
}

/// The start of a chunk, which the recorder reads while we write.
#[repr(C)]
struct SharedChunkHeader {
    /// Which stream the chunk belongs to, and its place there.
    label: AtomicU64,
    /// The low half is how many bytes are in use. [`SEALED`] is set above it once it is full.
    used: AtomicU64,
}

const _: () = assert!(size_of::<SharedChunkHeader>() == CHUNK_HEADER_BYTES);

/// A chunk of the log whose first page has disk space.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct MappedChunk(NonNull<SharedChunkHeader>);

impl MappedChunk {
    fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    #[inline(always)]
    fn header(self) -> &'static SharedChunkHeader {
        // SAFETY: chunks are page-aligned, the first page exists, and only `seal` unmaps one.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    fn used_bytes(self) -> usize {
        self.header().used.load(Relaxed) as u32 as usize
    }

    /// Empties the chunk, and then shows it to the recorder by giving it its label.
    fn begin(self, label: u64) {
        self.header().used.store(CHUNK_HEADER_BYTES as u64, Relaxed);
        self.header().label.store(label, Release);
    }

    /// Tells the recorder that nothing more will be added.
    fn seal(self) {
        self.header().used.fetch_or(SEALED, Release);
        // SAFETY: its writer has moved on to another chunk.
        unsafe { file::leave_chunk(self.address()) };
    }
}

/// `BYTES` bytes with disk space, just after the events in a chunk.
struct EventRoom<const BYTES: usize> {
    chunk: MappedChunk,
    used_bytes: usize,
}

impl<const BYTES: usize> EventRoom<BYTES> {
    #[inline(always)]
    fn bytes(&mut self) -> &mut [u8; BYTES] {
        // SAFETY: these bytes are inside the chunk and have disk space, and only one writer has it.
        unsafe { self.chunk.0.byte_add(self.used_bytes).cast().as_mut() }
    }

    /// Shows the event to readers by raising the chunk's count, so that none ever sees half of it.
    #[inline(always)]
    fn publish(self, length: usize) {
        let used_bytes = self.used_bytes + length;
        self.chunk.header().used.store(used_bytes as u64, Release);
    }
}
