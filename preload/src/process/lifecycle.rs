//! Logs the process's forks, its execs and its exit.
//!
//! Each fork and each exec begins a new *image*, which is the log's word for a process between two
//! such events.

use super::image::{self, NO_IMAGE, ProcessImage};
use super::{last_words, late_crashes, signal_handler, thread_state, threads};
use crate::log::{file, folder, handshake};
use crate::runtime::{clock, sys};
use memprof_trace::log::event::RareEvent;
use memprof_trace::log::header::HeaderField;

/// The number of the image that created the recording.
const FIRST_IMAGE: u32 = 1;

/// Reserves the child's number, and logs the moment at which it inherits the heap.
pub extern "C" fn before_fork() {
    let child = image::reserve_number().unwrap_or(NO_IMAGE);
    thread_state::current().child_image.set(child);
    threads::log_event(&RareEvent::Forking { child });
}

/// Begins the image of a child that has just been forked.
pub extern "C" fn after_fork_in_child() {
    let Some(process) = image::current() else {
        return;
    };
    // Another fork handler has called a hook first, which has begun the image.
    if process.is_this_process() {
        return;
    }

    let thread = thread_state::current();
    process.reset_after_fork();
    thread.reset(NO_IMAGE);

    let number = match thread.child_image.replace(NO_IMAGE) {
        NO_IMAGE => image::reserve_number(),
        reserved => Some(reserved),
    };
    if let Some(number) = number {
        threads::begin_child(number);
    }
}

/// Logs that the process is about to try an exec.
pub fn before_exec() {
    let Some(header) = file::header() else {
        return;
    };
    // The recorder, the process that reads the log, leaves once nobody has the log mapped. That
    // can be so for a moment during an exec, so these two fields tell it to wait.
    header.set(HeaderField::LatestExec, clock::time().0);
    header.increment(HeaderField::ExecsPending);

    if image::current().is_some_and(ProcessImage::is_this_process) {
        threads::log_event(&RareEvent::Exec);
        if handshake::is_flush_wanted(header) {
            handshake::flush(header);
        }
    }
}

/// Logs the process's exit. Other threads and later destructors may still allocate, so logging goes
/// on afterwards.
pub fn before_exit() {
    let Some(process) = image::current() else {
        return;
    };
    let Some(header) = file::header() else {
        return;
    };
    if !process.is_this_process() || !process.begin_exit() {
        return;
    }

    // A flush waits for the recorder to catch up. In a container the recorder dies with the first
    // process, so that one always waits. The others wait only if the recorder has asked them to.
    let has_last_words = last_words::are_ours(header);
    let waits = process.number() == Some(FIRST_IMAGE)
        || has_last_words
        || handshake::is_flush_wanted(header);
    if waits {
        late_crashes::hold_back();
    }

    threads::with_stream(|stream| {
        threads::log_name(stream, thread_state::current().tid());
        signal_handler::warn_if_displaced(stream);
        stream.log(&RareEvent::Exit(sys::cpu_usage()));
    });
    header.note_time(clock::point());

    if waits {
        handshake::flush(header);
    }
    if has_last_words {
        last_words::say(header);
        last_words::see_recording_closed(header);
    }
    folder::trim_if_unattended();
}
