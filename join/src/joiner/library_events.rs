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
use memprof_trace::log::StreamTurn;
use memprof_trace::log::event::{FOREIGN_PID, LogEvent, RareEvent};
use memprof_trace::{Pid, Time};

/// A turn is a run of one stream's events with no other stream's between them. One of this few
/// events would gain nothing from the tight loop in `add_heap_events`.
const SHORT_TURN: usize = 2;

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

    /// Takes in all the events that one stream has before any other stream's next.
    pub(crate) fn add_turn(&mut self, stream: u32, turn: &mut StreamTurn, clock: ClockLine) {
        let mut taken = 0;
        while let Some((ticks, event)) = turn.next() {
            self.add_log_event(stream, clock.time(ticks), event);
            taken += 1;
            if taken > SHORT_TURN {
                self.add_heap_events(stream, turn, clock);
            }
        }
    }

    /// This is the join's inner loop. It takes allocations and frees up to the interval's end, and
    /// looks up their writer only once.
    fn add_heap_events(&mut self, stream: u32, turn: &mut StreamTurn, clock: ClockLine) {
        let limit = clock.ticks(Time(self.interval.end.0.saturating_sub(1)));
        let Some(mut writer) = self.writer(stream) else {
            return;
        };
        // A local copy of the turn stays in registers.
        let mut rest = *turn;
        while let Some((ticks, event)) = rest.next_common(limit) {
            writer.now = writer.now.max(clock.time(ticks));
            writer.heap_event(event);
        }
        self.now = writer.now;
        *turn = rest;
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
                if let RareEvent::ThreadStart { thread_pointer, .. } = other
                    && let Some(stream) = self.streams.get(&stream)
                {
                    self.thread_pointers.push((stream.tid, thread_pointer));
                }
                if let Some(mut writer) = self.writer(stream) {
                    writer.rare_event(other);
                }
            }
        }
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
            inheritance: parent.process.copy_for_child(),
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
                .map(ProcessState::copy_for_child),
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
