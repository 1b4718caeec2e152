//! Logs the ranges of addresses that the program maps, unmaps or gives a name.
//!
//! Only a range that the program itself maps can set the recording going. An allocator that is
//! still setting itself up is no place to start it from.

use crate::process::{image, threads};
use crate::runtime::{arch, this_thread};
use crate::startup::begin::ensure_started;
use core::ffi::c_void;
use memprof_trace::Address;
use memprof_trace::backing::Backing;
use memprof_trace::log::event::{MapKind, RareEvent};

/// Logs a new range with the calling thread's stack, from which readers drop our own frames. The
/// event goes to the thread's *stream*, its way into the log, where a *slot* names the stack.
///
/// What the allocator maps is logged as its *arena* instead, so that no byte counts twice.
#[inline(never)]
pub fn log_map(
    start: *mut c_void,
    length: usize,
    kind: MapKind,
    label: &[u8],
    backing: Option<Backing>,
) {
    let start = Address(start as u64);
    let length = length as u64;

    if this_thread::is_in_allocator() {
        log_if_started(&RareEvent::Map {
            start,
            length,
            kind: MapKind::Arena,
            label: b"",
            stack: None,
            backing: None,
        });
        return;
    }

    ensure_started();
    threads::with_stream(|stream| {
        let stack = Some(stream.slot_for_memory(arch::current_frame(), length));
        stream.log(&RareEvent::Map {
            start,
            length,
            kind,
            label,
            stack,
            backing,
        });
    });
}

/// Logs the end of a range. A length of 0 stands for the whole mapping that starts there.
pub fn log_unmap(start: *mut c_void, length: usize) {
    log_if_started(&RareEvent::Unmap {
        start: Address(start as u64),
        length: length as u64,
    });
}

/// Logs that the call failed, so that what this thread last logged as unmapped is still there.
pub fn log_failed_unmap() {
    log_if_started(&RareEvent::Undo);
}

fn log_if_started(event: &RareEvent) {
    // The process has an `image`, its state for logging, only once start-up has made one.
    if image::current().is_some() {
        threads::log_event(event);
    }
}
