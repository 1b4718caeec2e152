//! Takes the library's events into the join, and handles those that create or identify a process.
//! Every other event goes to a [`StreamWriter`].
//!
//! A stream is a part of the log that one thread at a time writes. An image is one process between
//! two execs, under the number that the library gave it.

use super::ending::Ending;
use super::process::ProcessState;
use super::state::{AnnouncedFork, Joiner};
use super::stream::StreamAuthor;
use super::stream_writer::StreamWriter;
use crate::clock::ClockLine;
use memprof_trace::log::event::{FOREIGN_PID, HeapEvent, LogEvent, RareEvent};
use memprof_trace::log::{LogSlice, SliceEvent};
use memprof_trace::{Address, Pid, Time};
use std::hint::black_box;

/// The CPU has some dozens of loads under way at once.
const EVENTS_IN_A_GROUP: usize = 64;

impl Joiner {
    /// Takes in one event of the log's stream `stream`.
    pub fn add_log_event(&mut self, stream: u32, time: Time, event: LogEvent) {
        self.advance_to(time);
        match event {
            LogEvent::Common(event) => {
                if let Some(mut writer) = self.writer(stream) {
                    writer.heap_event(event);
                }
            }
            LogEvent::Rare(event) => self.rare_event(stream, event),
        }
    }

    /// Takes in some consecutive events of `slice`.
    pub(crate) fn add_log_events(
        &mut self,
        slice: &LogSlice,
        events: &[SliceEvent],
        clock: ClockLine,
    ) {
        for group in events.chunks(EVENTS_IN_A_GROUP) {
            if group[0].stream != group[group.len() - 1].stream {
                self.fetch_freed_blocks(group);
            }
            self.add_group(slice, group, clock);
        }
    }

    /// Brings the blocks that are about to be freed into the cache. Each of many threads has its
    /// blocks elsewhere, and only in a loop this simple does the CPU wait for several at once.
    fn fetch_freed_blocks(&self, events: &[SliceEvent]) {
        let mut addresses = [(0, Address(0)); EVENTS_IN_A_GROUP];
        let mut count = 0;
        for event in events {
            if let Some(HeapEvent::Free { address }) = event.common() {
                addresses[count] = (event.stream, address);
                count += 1;
            }
        }
        for (stream, address) in &addresses[..count] {
            if let Some(author) = self.streams.get(stream).and_then(|stream| stream.author)
                && let Some(Some(process)) = self.processes.get(author.process.index())
            {
                black_box(process.space.heap.site_of(address.0));
            }
        }
    }

    fn add_group(&mut self, slice: &LogSlice, mut events: &[SliceEvent], clock: ClockLine) {
        while let [first, rest @ ..] = events {
            let taken = self.add_heap_events(events, clock);
            if taken > 0 {
                events = &events[taken..];
            } else {
                self.add_log_event(first.stream, clock.time(first.ticks), slice.decode(first));
                events = rest;
            }
        }
    }

    /// This is the join's inner loop. It takes allocations and frees for as long as they are of one
    /// stream and nothing else is due, and returns how many there were.
    #[inline(always)]
    fn add_heap_events(&mut self, events: &[SliceEvent], clock: ClockLine) -> usize {
        let stream = events[0].stream;
        let deadline = self.deadline;
        if events[0].common().is_none() {
            return 0;
        }
        let Some(mut writer) = self.writer(stream) else {
            return 0;
        };

        let mut taken = 0;
        for event in events {
            let time = clock.time(event.ticks);
            match event.common() {
                Some(common) if event.stream == stream && time < deadline => {
                    writer.now = writer.now.max(time);
                    writer.heap_event(common);
                }
                _ => break,
            }
            taken += 1;
        }
        self.now = writer.now;
        taken
    }

    /// Returns `None` if the stream's process has ended, or has not been announced.
    #[inline(always)]
    fn writer(&mut self, stream_id: u32) -> Option<StreamWriter<'_>> {
        let stream = self.streams.get_mut(&stream_id)?;
        if stream.author.is_none() {
            let id = *self.by_image.get(&stream.image)?;
            let process = self.processes.get_mut(id.index())?.as_mut()?;
            stream.author = Some(StreamAuthor {
                process: id,
                thread: process.thread(stream.tid, self.now, &mut self.catalog),
            });
        }
        let author = stream.author?;
        Some(StreamWriter {
            stream_id,
            stream,
            process: self.processes.get_mut(author.process.index())?.as_mut()?,
            thread: author.thread,
            catalog: &mut self.catalog,
            now: self.now,
        })
    }

    #[inline(never)]
    fn rare_event(&mut self, stream: u32, event: RareEvent) {
        match event {
            RareEvent::Writer { image, tid } => {
                let stream = self.streams.entry(stream).or_default();
                stream.image = image;
                stream.tid = tid;
                stream.author = None;
            }
            RareEvent::Start { pid, command } => self.start_program(stream, pid, command),
            RareEvent::Forking { child } => self.announce_fork(stream, child),
            RareEvent::Forked { pid, parent } => self.start_child(stream, pid, parent),
            other => {
                if let RareEvent::MinSizeRaised(min_size) = other {
                    self.report_raised_min_size(min_size);
                }
                if let RareEvent::ThreadStart { thread_pointer, .. } = other
                    && let Some(stream) = self.streams.get(&stream)
                {
                    self.thread_pointers.push((stream.tid, thread_pointer));
                }
                if let Some(mut writer) = self.writer(stream) {
                    writer.rare_event(other);
                    if other == RareEvent::ThreadEnd
                        && writer.process.ledger.has_many_sites_to_give_up()
                    {
                        self.give_up_sites();
                    }
                }
            }
        }
    }

    fn report_raised_min_size(&mut self, min_size: u64) {
        let text = format!(
            "the program allocated faster than the recorder could follow, so blocks under \
             {min_size} bytes were dropped part-way, and count as freed then; \
             record with --min-size {min_size}"
        );
        self.catalog.report_loss(self.now, text);
    }

    /// `command` has a NUL after each argument.
    fn start_program(&mut self, stream: u32, pid: Pid, command: &[u8]) {
        let Some(process) = self.begin_image(stream, pid) else {
            return;
        };
        let command = String::from_utf8_lossy(command.strip_suffix(b"\0").unwrap_or(command));
        process.program.command = command.split('\0').map(str::to_owned).collect();
        // The library's own list of modules follows, and starts with the executable.
        process.program.executable = None;
    }

    fn announce_fork(&mut self, stream: u32, child_image: u32) {
        let Some(parent) = self.writer(stream) else {
            return;
        };
        let fork = AnnouncedFork {
            time: parent.now,
            inheritance: parent.process.inheritance(),
        };
        self.forks.insert(child_image, fork);
    }

    fn start_child(&mut self, stream: u32, pid: Pid, parent_image: u32) {
        let Some(image) = self.streams.get(&stream).map(|stream| stream.image) else {
            return;
        };
        // A raw `clone` is not announced, so its child gets the parent's memory as it is by now.
        let inheritance = match self.forks.remove(&image) {
            Some(fork) => Some(fork.inheritance),
            None => self
                .process_with_image(parent_image)
                .map(ProcessState::inheritance),
        };
        if let Some(child) = self.begin_image(stream, pid)
            && let Some(inheritance) = inheritance
        {
            child.inherit(inheritance);
        }
    }

    /// Ties the image that writes `stream` to the process with this pid, and returns that process.
    fn begin_image(&mut self, stream: u32, pid: Pid) -> Option<&mut ProcessState> {
        let image = self.streams.get(&stream)?.image;
        // If the pid already has an image, the process has called exec or the pid has been reused.
        let earlier = self.process_with_pid(pid);
        if earlier.is_some_and(|process| process.image.is_some()) {
            self.end_process(pid, Ending::Replaced);
        }
        if pid.0 & FOREIGN_PID != 0 {
            let text = "a process is in a pid namespace of its own, so its accesses are not \
                        joined to its allocations; record from inside it";
            self.catalog.report_loss(self.now, text.into());
        }

        let (process, _) = self.process_or_new(pid);
        process.image = Some(image);
        let id = process.id;
        self.by_image.insert(image, id);
        self.processes[id.index()].as_deref_mut()
    }
}
