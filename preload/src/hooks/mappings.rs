//! The hooks for mmap and its family, for shared memory segments and for the program break.
//!
//! A range is logged as unmapped before the real call, because after it another thread may be given
//! the same addresses.
//!
//! A *plan* may *place* a mapping, by giving its pages NUMA memory policies. Several
//! policies cut a mapping into pieces that `mremap` refuses, so they are taken off before that call
//! and put back after it, whether or not it succeeds.

use super::mapping_events::{log_failed_unmap, log_map, log_unmap};
use crate::placement::mapped_memory::MappedMemory;
use crate::placement::{mappings as placed_mappings, retention, rules};
use crate::runtime::arch::{self, round_up_to_page};
use crate::runtime::next::{BRK, MMAP, MREMAP, MUNMAP, SBRK, SHMAT, SHMDT, forward};
use crate::runtime::text::FixedText;
use crate::runtime::{sys, this_thread};
use crate::stack::modules;
use core::ffi::{c_int, c_void};
use core::ops::Range;
use libc::{MAP_FAILED, off_t};
use memprof_trace::backing::{Backing, SYSTEM_V_LABEL};
use memprof_trace::log::event::MapKind;

const NEW_SHARED_MEMORY: Backing = Backing {
    device: Backing::NAMELESS,
    inode: 0,
    offset: 0,
};

#[unsafe(no_mangle)]
extern "C" fn mmap(
    hint: *mut c_void,
    length: usize,
    protection: c_int,
    flags: c_int,
    descriptor: c_int,
    offset: off_t,
) -> *mut c_void {
    if flags & libc::MAP_FIXED != 0 {
        placed_mappings::before_unmap(pages_from(hint, length));
    }

    let arguments = [
        hint as usize,
        length,
        protection as usize,
        flags as usize,
        descriptor as usize,
        offset as usize,
    ];
    let start = call_with_retry(MAP_FAILED, move || {
        forward!(
            MMAP(hint, length, protection, flags, descriptor, offset),
            else call_directly(libc::SYS_mmap, arguments) as *mut c_void
        )
    });
    if start == MAP_FAILED || (flags & libc::MAP_FIXED != 0 && is_in_module(start)) {
        return start;
    }

    if flags & libc::MAP_ANONYMOUS != 0 {
        let backing = (flags & libc::MAP_SHARED != 0).then_some(NEW_SHARED_MEMORY);
        let length = round_up_to_page(length);
        log_map(start, length, MapKind::Anonymous, b"", backing);
        place(start, length, MappedMemory::Anonymous(flags));
    } else {
        // Writing to a private mapping of a file makes a copy.
        let is_sharable = flags & libc::MAP_SHARED != 0 || protection & libc::PROT_WRITE == 0;
        let offset = is_sharable.then_some(offset as u64);
        log_and_place_file(start, round_up_to_page(length), descriptor, offset);
    }
    start
}

#[unsafe(no_mangle)]
extern "C" fn mmap64(
    hint: *mut c_void,
    length: usize,
    protection: c_int,
    flags: c_int,
    descriptor: c_int,
    offset: off_t,
) -> *mut c_void {
    mmap(hint, length, protection, flags, descriptor, offset)
}

#[unsafe(no_mangle)]
extern "C" fn munmap(start: *mut c_void, length: usize) -> c_int {
    if can_be_unmapped(start, length) {
        log_unmap(start, round_up_to_page(length));
        placed_mappings::before_unmap(pages_from(start, length));
    }
    forward!(
        MUNMAP(start, length),
        else call_directly(libc::SYS_munmap, [start as usize, length]) as c_int
    )
}

#[unsafe(no_mangle)]
extern "C" fn mremap(
    old: *mut c_void,
    old_length: usize,
    new_length: usize,
    flags: c_int,
    wanted: *mut c_void,
) -> *mut c_void {
    let unmaps_old = can_be_unmapped(old, old_length) && flags & libc::MREMAP_DONTUNMAP == 0;
    if unmaps_old {
        log_unmap(old, round_up_to_page(old_length));
    }
    let placed = placed_mappings::before_remap(pages_from(old, old_length));
    if flags & libc::MREMAP_FIXED != 0 {
        placed_mappings::before_unmap(pages_from(wanted, new_length));
    }

    let arguments = [
        old as usize,
        old_length,
        new_length,
        flags as usize,
        wanted as usize,
    ];
    let new = call_with_retry(MAP_FAILED, move || {
        forward!(
            MREMAP(old, old_length, new_length, flags, wanted),
            else call_directly(libc::SYS_mremap, arguments) as *mut c_void
        )
    });

    if new == MAP_FAILED {
        if let Some(former) = &placed {
            placed_mappings::after_remap(former, pages_from(old, old_length));
        }
        if unmaps_old {
            log_failed_unmap();
        }
        return MAP_FAILED;
    }

    if let Some(former) = &placed {
        placed_mappings::after_remap(former, pages_from(new, new_length));
    }
    if flags & libc::MREMAP_FIXED != 0 && is_in_module(new) {
        return new;
    }
    // `Remapped` tells readers that this is still the object that was just logged as unmapped.
    let kind = if unmaps_old {
        MapKind::Remapped
    } else {
        MapKind::Anonymous
    };
    log_map(new, round_up_to_page(new_length), kind, b"", None);
    new
}

#[unsafe(no_mangle)]
extern "C" fn shmat(segment: c_int, hint: *mut c_void, flags: c_int) -> *mut c_void {
    let start = call_with_retry(
        MAP_FAILED,
        || forward!(SHMAT(segment, hint, flags), else MAP_FAILED),
    );
    if start != MAP_FAILED {
        // A segment that we may not ask about is logged as empty.
        let bytes = sys::shared_segment_bytes(segment).unwrap_or(0);
        let length = round_up_to_page(bytes);
        let backing = Backing {
            device: Backing::SYSTEM_V,
            inode: segment as u64,
            offset: 0,
        };
        log_map(
            start,
            length,
            MapKind::Anonymous,
            SYSTEM_V_LABEL.as_bytes(),
            Some(backing),
        );
        place(start, length, MappedMemory::SystemV);
    }
    start
}

#[unsafe(no_mangle)]
extern "C" fn shmdt(start: *mut c_void) -> c_int {
    const WHOLE_MAPPING: usize = 0;

    log_unmap(start, WHOLE_MAPPING);
    placed_mappings::before_detach(start as usize);

    let result = forward!(SHMDT(start), else -1);
    if result != 0 {
        log_failed_unmap();
    }
    result
}

#[unsafe(no_mangle)]
extern "C" fn sbrk(change: isize) -> *mut c_void {
    let old = call_with_retry(MAP_FAILED, || forward!(SBRK(change), else MAP_FAILED));
    if old != MAP_FAILED {
        log_break_moved(old, old.wrapping_byte_offset(change));
    }
    old
}

#[unsafe(no_mangle)]
extern "C" fn brk(wanted: *mut c_void) -> c_int {
    let old = forward!(SBRK(0), else MAP_FAILED);
    let result = call_with_retry(-1, || forward!(BRK(wanted), else -1));
    if result == 0 && old != MAP_FAILED {
        let new = forward!(SBRK(0), else old);
        log_break_moved(old, new);
    }
    result
}

/// Calls `real`, which returns `failure` if it fails. If that is for want of memory while a plan is
/// keeping freed blocks, it gives those back and calls again.
#[inline(always)]
fn call_with_retry<T: Copy + PartialEq>(failure: T, real: impl Fn() -> T) -> T {
    let result = real();
    if result != failure || sys::errno() != libc::ENOMEM {
        return result;
    }
    let attempt = move || Some(real()).filter(|&result| result != failure);
    retention::retry_with_nothing_kept(attempt).unwrap_or(failure)
}

/// A program that wants huge pages for its code or its variables maps a copy of them over the
/// original. That is still the module, and no new object.
fn is_in_module(address: *mut c_void) -> bool {
    modules::containing(address as u64).is_some()
}

fn log_break_moved(old: *mut c_void, new: *mut c_void) {
    let distance = new.addr().abs_diff(old.addr());
    if new > old {
        log_map(old, distance, MapKind::Anonymous, b"program break", None);
    } else if new < old {
        log_unmap(new, distance);
    }
}

/// Logs a new mapping of a file, with the file's path as its label, and lets a plan place it.
/// `shared_offset` is where in the file it starts, if other processes can have the same pages.
// It is kept out of line so that the frame of `mmap` holds no path.
#[inline(never)]
fn log_and_place_file(
    start: *mut c_void,
    length: usize,
    descriptor: c_int,
    shared_offset: Option<u64>,
) {
    let link = FixedText::<32>::format(format_args!("/proc/self/fd/{descriptor}"));
    let mut buffer = [0; 512];
    let path = sys::read_link(link.c_str(), &mut buffer);

    // A device may give each process other memory at the same offset.
    let file = sys::identity_of_descriptor(descriptor)
        .ok()
        .filter(|file| file.is_regular);
    let backing = file.zip(shared_offset).map(|(file, offset)| Backing {
        device: file.device,
        inode: file.inode,
        offset,
    });
    log_map(start, length, MapKind::File, path, backing);
    if file.is_some() {
        let memory = MappedMemory::File {
            path,
            descriptor,
            copies_on_write: shared_offset.is_none(),
        };
        place(start, length, memory);
    }
}

/// Lets a plan place a new mapping, unless it is the allocator's.
fn place(start: *mut c_void, length: usize, memory: MappedMemory) {
    if length >= rules::min_mapping_size() && !this_thread::is_in_allocator() {
        placed_mappings::after_map(start as usize, length, memory);
    }
}

/// Returns whether the kernel will agree to unmap this range.
fn can_be_unmapped(start: *mut c_void, length: usize) -> bool {
    let start = start as usize;
    arch::is_page_aligned(start)
        && length != 0
        && start.saturating_add(length) < arch::ADDRESS_LIMIT
}

/// Returns the addresses of the pages that a call with this start and length affects.
fn pages_from(start: *mut c_void, length: usize) -> Range<usize> {
    let start = start as usize;
    start..start.saturating_add(round_up_to_page(length))
}

/// Makes the system call as libc would, for an allocator that maps memory while `dlsym` is still
/// looking for libc's function. It returns -1 on failure.
fn call_directly<const N: usize>(number: i64, arguments: [usize; N]) -> isize {
    // SAFETY: these are the program's arguments for this very call.
    match unsafe { sys::call(number, arguments) } {
        Ok(result) => result as isize,
        Err(error) => sys::fail_as_libc(error) as isize,
    }
}
