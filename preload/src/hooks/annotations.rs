//! The functions behind `memprof.h`.

use super::mappings::log_map;
use crate::{arch, thread};
use core::ffi::{c_char, c_void};
use memprof_trace::Address;
use memprof_trace::log::event::{MapKind, RareEvent};

const MAX_NAME_BYTES: usize = 255;

/// The name itself if it is short enough, or else its start and an ellipsis, in `buffer`.
fn bounded(name: *const c_char, buffer: &mut [u8; MAX_NAME_BYTES + 3]) -> &[u8] {
    // SAFETY: the header requires a C string or null, and no byte past its NUL is read.
    let bytes = (0..=MAX_NAME_BYTES)
        .map_while(|index| (!name.is_null()).then(|| unsafe { *name.add(index) } as u8));
    let length = buffer
        .iter_mut()
        .zip(bytes.take_while(|&byte| byte != 0))
        .map(|(to, from)| *to = from)
        .count();
    if length <= MAX_NAME_BYTES {
        return &buffer[..length];
    }
    buffer[MAX_NAME_BYTES..].copy_from_slice(b"...");
    buffer
}

#[unsafe(no_mangle)]
extern "C" fn memprof_v1_name_range(start: *mut c_void, size: usize, name: *const c_char) {
    log_map(
        start,
        size as u64,
        MapKind::Named,
        bounded(name, &mut [0; _]),
    );
}

#[unsafe(no_mangle)]
extern "C" fn memprof_v1_pool_alloc(pool: *const c_char, object: *mut c_void, size: usize) {
    thread::local().with_stream(|stream| {
        let (address, stack) = (Address(object as u64), stream.stack(arch::current_frame()));
        stream.rare(&RareEvent::PoolAllocate {
            address,
            size: size as u64,
            pool: bounded(pool, &mut [0; _]),
            stack,
        });
    });
}

#[unsafe(no_mangle)]
extern "C" fn memprof_v1_pool_free(object: *mut c_void) {
    thread::local().log(RareEvent::PoolFree {
        address: Address(object as u64),
    });
}

#[unsafe(no_mangle)]
extern "C" fn memprof_v1_phase(name: *const c_char) {
    thread::local().log(RareEvent::Phase {
        name: bounded(name, &mut [0; _]),
    });
}
