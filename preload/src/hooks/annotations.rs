//! The functions behind `include/memprof.h`, by which a program tells us about its own objects.
//!
//! Each writes an event to the calling thread's *stream*, its way into the log. An event names its
//! call stack by a small number, the stack's *slot*.

use super::mapping_events;
use crate::placement::{named_ranges, rules};
use crate::process::threads;
use crate::runtime::arch;
use crate::startup::begin::ensure_started;
use core::ffi::{c_char, c_void};
use memprof_trace::Address;
use memprof_trace::log::event::{MapKind, RareEvent};

/// The header promises that names are cut after this many bytes.
const MAX_NAME_BYTES: usize = 255;
const ELLIPSIS: &[u8] = b"...";
const NAME_BUFFER_BYTES: usize = MAX_NAME_BYTES + ELLIPSIS.len();

/// Logs a range as an object of its own.
#[unsafe(no_mangle)]
extern "C" fn memprof_v1_name_range(start: *mut c_void, size: usize, name: *const c_char) {
    let mut buffer = [0; NAME_BUFFER_BYTES];
    // SAFETY: the header requires a C string.
    let name = unsafe { copy_name(name, &mut buffer) };
    mapping_events::log_map(start, size, MapKind::Named, name, None);
    if rules::are_in_force() {
        named_ranges::after_naming(start as usize..(start as usize).saturating_add(size), name);
    }
}

/// Logs an object that one of the program's own pools has handed out.
#[unsafe(no_mangle)]
extern "C" fn memprof_v1_pool_alloc(pool: *const c_char, object: *mut c_void, size: usize) {
    ensure_started();
    threads::with_stream(|stream| {
        let stack = stream.stack_slot(arch::current_frame());
        let mut buffer = [0; NAME_BUFFER_BYTES];
        // SAFETY: the header requires a C string.
        let pool = unsafe { copy_name(pool, &mut buffer) };
        stream.log(&RareEvent::PoolAllocate {
            address: Address(object as u64),
            size: size as u64,
            pool,
            stack,
        });
    });
}

/// Logs that such an object is going back to its pool.
#[unsafe(no_mangle)]
extern "C" fn memprof_v1_pool_free(object: *mut c_void) {
    ensure_started();
    let address = Address(object as u64);
    threads::log_event(&RareEvent::PoolFree { address });
}

/// Logs the start of a phase of the run.
#[unsafe(no_mangle)]
extern "C" fn memprof_v1_phase(name: *const c_char) {
    ensure_started();
    let mut buffer = [0; NAME_BUFFER_BYTES];
    // SAFETY: the header requires a C string.
    let name = unsafe { copy_name(name, &mut buffer) };
    threads::log_event(&RareEvent::Phase { name });
}

/// Returns a copy of the name in `buffer` if it is short enough, or else its start and an ellipsis.
///
/// # Safety
/// `name` must be null or a C string.
unsafe fn copy_name(name: *const c_char, buffer: &mut [u8; NAME_BUFFER_BYTES]) -> &[u8] {
    if name.is_null() {
        return &[];
    }

    for index in 0..MAX_NAME_BYTES + 1 {
        // SAFETY: it is a C string, and no byte past its NUL is read.
        let byte = unsafe { *name.add(index) } as u8;
        if byte == 0 {
            return &buffer[..index];
        }
        buffer[index] = byte;
    }

    buffer[MAX_NAME_BYTES..].copy_from_slice(ELLIPSIS);
    buffer
}
