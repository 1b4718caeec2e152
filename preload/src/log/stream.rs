//! A series of chunks with one writer at a time. A process pools its streams, so ended threads leave nothing behind.

use super::file;
use crate::stack::Stacks;
use crate::sys::{self, PAGE};
use crate::{clock, process};
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};
use memprof_trace::log::codec::{COMMON_ROOM, EventCodec, RARE_ROOM};
use memprof_trace::log::event::{RareEvent, StackSlot};
use memprof_trace::log::header::HeaderField;
use memprof_trace::log::{CHUNK_BYTES, CHUNK_HEADER_BYTES, SEALED, chunk_label};
use memprof_trace::{Address, Tid};
use memprof_unwind::FrameRegisters;

/// Lives in memory that a fork zeroes. All zeros is a closed stream, which writes nothing.
#[repr(C)]
pub struct Stream {
    writer: Writer,
    image: u32,
    tid: Tid,
    lent: AtomicBool,
    next_in_pool: *mut Stream,
    /// What a thread that is being created needs to know; `pthread_create` has nowhere else to put it.
    pub launch: crate::hooks::threads::Launch,
    stacks: Stacks,
}

pub struct Writer {
    chunk: *mut u8,
    /// How much of the chunk has disk space.
    reserved: usize,
    previous: EventCodec,
    id: u32,
    next_sequence: u32,
    /// Later events refer to earlier ones, so after one is lost the stream only counts the rest.
    out_of_space: bool,
}

impl Stream {
    pub fn acquire(image: u32, tid: Tid) -> Option<NonNull<Stream>> {
        let header = file::header()?;
        let Some(mut stream) = Self::reuse()
            .or_else(|| Self::create(header.increment(HeaderField::LastStream) as u32, image))
        else {
            header.increment(HeaderField::LostEvents);
            return None;
        };
        // SAFETY: setting `lent` made it ours alone.
        unsafe { stream.as_mut() }.set_writer(tid);
        Some(stream)
    }

    /// A stream that writes nothing, for a process that is placed but not recorded.
    pub fn acquire_closed() -> Option<NonNull<Stream>> {
        Self::reuse().or_else(|| Self::create(0, 0))
    }

    pub fn with_closed(work: impl FnOnce(&mut Stream)) {
        if let Some(mut stream) = Self::acquire_closed() {
            // SAFETY: setting `lent` made it ours alone.
            let stream = unsafe { stream.as_mut() };
            work(stream);
            stream.release();
        }
    }

    fn reuse() -> Option<NonNull<Stream>> {
        let mut candidate = process::current()?.streams.load(Acquire);
        // SAFETY: streams are never unmapped, and these two fields are the only ones that others may read.
        unsafe {
            while !candidate.is_null()
                && ((*candidate).lent.load(Relaxed) || (*candidate).lent.swap(true, Acquire))
            {
                candidate = (*candidate).next_in_pool;
            }
        }
        NonNull::new(candidate)
    }

    fn create(id: u32, image: u32) -> Option<NonNull<Stream>> {
        let pool = &process::current()?.streams;
        let mut memory = sys::map_wiped_on_fork(size_of::<Stream>())?.cast::<Stream>();
        // SAFETY: the memory is new, and zero is valid for every field.
        let stream = unsafe { memory.as_mut() };
        (stream.writer.id, stream.image) = (id, image);
        stream.lent.store(true, Relaxed);
        _ = pool.fetch_update(AcqRel, Acquire, |first| {
            stream.next_in_pool = first;
            Some(&raw mut *stream)
        });
        Some(memory)
    }

    pub fn release(&mut self) {
        self.lent.store(false, Release);
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.writer.id != 0
    }

    pub fn set_writer(&mut self, tid: Tid) {
        if core::mem::replace(&mut self.tid, tid) != tid {
            self.rare(&RareEvent::Writer {
                image: self.image,
                tid,
            });
        }
    }

    /// The slot of the stack that starts at `frame`, whose `ip` is a return address.
    #[inline(always)]
    pub fn stack(&mut self, frame: FrameRegisters) -> StackSlot {
        self.stacks.slot(frame, &mut self.writer)
    }

    pub fn frames(&mut self, frame: FrameRegisters) -> &[u64] {
        self.stacks.frames(frame, &mut self.writer)
    }

    /// The return addresses above an interrupted instruction.
    pub fn callers(&mut self, interrupted: FrameRegisters, out: &mut [u64]) {
        self.stacks.callers(interrupted, out, &mut self.writer);
    }

    /// Does nothing, and returns false, unless the stack is a known one and the chunk has room.
    #[inline(always)]
    pub fn try_allocate(&mut self, address: Address, size: u64, frame: FrameRegisters) -> bool {
        let Some(stack) = self.stacks.recall(frame) else {
            return false;
        };
        let room = self.writer.room(COMMON_ROOM);
        room.map(|room| {
            self.writer.fill(room, |previous, out| {
                Some(previous.encode_allocate(out, clock::ticks(), address, size, stack))
            })
        })
        .is_some()
    }

    #[inline(always)]
    pub fn try_free(&mut self, address: Address) -> bool {
        let room = self.writer.room(COMMON_ROOM);
        room.map(|room| {
            self.writer.fill(room, |previous, out| {
                Some(previous.encode_free(out, clock::ticks(), address))
            })
        })
        .is_some()
    }

    pub fn allocate(&mut self, address: Address, size: u64, stack: StackSlot) {
        self.writer.append::<COMMON_ROOM>(|previous, out| {
            Some(previous.encode_allocate(out, clock::ticks(), address, size, stack))
        });
    }

    pub fn free(&mut self, address: Address) {
        self.writer.append::<COMMON_ROOM>(|previous, out| {
            Some(previous.encode_free(out, clock::ticks(), address))
        });
    }

    pub fn rare(&mut self, event: &RareEvent) {
        self.writer.rare(event);
    }

    pub fn writer(&mut self) -> &mut Writer {
        &mut self.writer
    }
}

/// # Safety
/// `chunk` must be a chunk of the log whose first page is reserved.
unsafe fn chunk_header(chunk: *mut u8) -> &'static [AtomicU64; 2] {
    // SAFETY: chunks are page-aligned, and the log is never unmapped.
    unsafe { &*chunk.cast() }
}

impl Writer {
    #[inline(never)]
    pub fn rare(&mut self, event: &RareEvent) {
        self.append::<RARE_ROOM>(|previous, out| previous.encode_rare(out, clock::ticks(), event));
    }

    fn append<const ROOM: usize>(
        &mut self,
        encode: impl FnOnce(&mut EventCodec, &mut [u8; ROOM]) -> Option<usize>,
    ) {
        if let Some(room) = self.room(ROOM).or_else(|| self.make_room(ROOM)) {
            self.fill(room, encode);
        }
    }

    /// Publishes the event by raising the chunk's count, so a reader never sees half of one.
    #[inline(always)]
    fn fill<const ROOM: usize>(
        &mut self,
        (chunk, used): (*mut u8, usize),
        encode: impl FnOnce(&mut EventCodec, &mut [u8; ROOM]) -> Option<usize>,
    ) {
        // SAFETY: `room` has checked that these bytes are reserved, and only this stream writes them.
        let (out, [_, count]) = unsafe { (&mut *chunk.add(used).cast(), chunk_header(chunk)) };
        if let Some(length) = encode(&mut self.previous, out) {
            count.store((used + length) as u64, Release);
        }
    }

    /// The chunk is read once: a signal handler that forks zeroes this struct under us.
    #[inline(always)]
    fn room(&self, bytes: usize) -> Option<(*mut u8, usize)> {
        let chunk = NonNull::new(self.chunk)?.as_ptr();
        // SAFETY: `next_chunk` reserved the first page.
        let used = unsafe { chunk_header(chunk) }[1].load(Relaxed) as u32 as usize;
        (used + bytes <= self.reserved).then_some((chunk, used))
    }

    #[cold]
    fn make_room(&mut self, bytes: usize) -> Option<(*mut u8, usize)> {
        while self.id != 0 && !self.out_of_space {
            self.out_of_space = self.reserve_more().is_none();
            if let Some(room) = self.room(bytes) {
                return Some(room);
            }
        }
        self.reserved = 0;
        file::header()?.increment(HeaderField::LostEvents);
        None
    }

    fn reserve_more(&mut self) -> Option<()> {
        if self.chunk.is_null() || self.reserved == CHUNK_BYTES {
            return self.next_chunk();
        }
        let more = self.reserved.min(CHUNK_BYTES - self.reserved);
        file::reserve(self.chunk as usize + self.reserved, more).ok()?;
        self.reserved += more;
        Some(())
    }

    fn next_chunk(&mut self) -> Option<()> {
        let header = file::header()?;
        let chunk = file::chunk_address(header.take_chunk()?)?;
        // Most streams never outgrow a page or two.
        let reserved = if self.next_sequence == 0 {
            2 * PAGE
        } else {
            CHUNK_BYTES
        };
        file::reserve(chunk, reserved).ok()?;
        let full = core::mem::replace(&mut self.chunk, chunk as *mut u8);
        // SAFETY: the first page of each is reserved.
        unsafe {
            let [label, count] = chunk_header(self.chunk);
            count.store(CHUNK_HEADER_BYTES as u64, Relaxed);
            label.store(chunk_label(self.id, self.next_sequence), Release);
            if !full.is_null() {
                chunk_header(full)[1].fetch_or(SEALED, Release);
                file::leave_chunk(full as usize);
            }
        }
        (self.reserved, self.next_sequence) = (reserved, self.next_sequence.wrapping_add(1));
        header.note_time(clock::point());
        Some(())
    }
}
