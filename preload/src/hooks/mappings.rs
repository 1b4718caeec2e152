//! mmap, shared memory segments and the program break.

use super::heap::forward;
use crate::next::next_functions;
use crate::text::Text;
use crate::{arch, placement, sys, thread};
use core::ffi::c_void;
use core::ops::Range;
use libc::{MAP_FAILED, c_int, off_t};
use memprof_trace::Address;
use memprof_trace::log::event::{MapKind, RareEvent};

type Memory = *mut c_void;

next_functions! {
    MMAP = c"mmap": fn(Memory, usize, c_int, c_int, c_int, off_t) -> Memory;
    MUNMAP = c"munmap": fn(Memory, usize) -> c_int;
    // It is variadic, but on this ABI a fifth integer argument is passed the same way.
    MREMAP = c"mremap": fn(Memory, usize, usize, c_int, Memory) -> Memory;
    SHMAT = c"shmat": fn(c_int, Memory, c_int) -> Memory;
    SHMDT = c"shmdt": fn(Memory) -> c_int;
    SBRK = c"sbrk": fn(isize) -> Memory;
    BRK = c"brk": fn(Memory) -> c_int;
}

/// Makes the call directly, for an allocator that maps memory while `dlsym` is running.
fn direct<const N: usize>(number: i64, arguments: [usize; N]) -> usize {
    // SAFETY: these are the program's arguments for this very call.
    unsafe { sys::call(number, arguments) }.unwrap_or_else(|error| {
        sys::set_errno(error.0);
        usize::MAX
    })
}

fn whole_pages(length: usize) -> u64 {
    length.checked_next_multiple_of(sys::PAGE).unwrap_or(length) as u64
}

/// Readers drop the frames that are inside this library.
#[inline(never)]
pub fn log_map(start: Memory, length: u64, kind: MapKind, label: &[u8]) {
    let (local, start) = (thread::local(), Address(start as u64));
    if local.in_allocator.get() {
        return log_unless_starting(RareEvent::Map {
            start,
            length,
            kind: MapKind::Arena,
            label: b"",
            stack: None,
        });
    }
    local.with_stream(|stream| {
        let stack = Some(stream.stack(arch::current_frame()));
        stream.rare(&RareEvent::Map {
            start,
            length,
            kind,
            label,
            stack,
        });
    });
}

fn log_and_place(start: Memory, length: u64, label: &[u8]) {
    log_map(start, length, MapKind::Anonymous, label);
    if length as usize >= placement::min_size() && !thread::local().in_allocator.get() {
        placement::mappings::mapped(start as usize, length as usize);
    }
}

fn span(start: Memory, length: usize) -> Range<usize> {
    start as usize..(start as usize).saturating_add(whole_pages(length) as usize)
}

/// An allocator that is still setting itself up is no place to start the recording from.
fn log_unless_starting(event: RareEvent) {
    if crate::process::current().is_some() {
        thread::local().log(event);
    }
}

fn log_unmap(start: Memory, length: u64) {
    log_unless_starting(RareEvent::Unmap {
        start: Address(start as u64),
        length,
    });
}

#[inline(never)]
fn log_file_map(start: Memory, length: u64, descriptor: c_int) {
    let link = Text::<32>::format(format_args!("/proc/self/fd/{descriptor}"));
    log_map(
        start,
        length,
        MapKind::File,
        sys::read_link(link.c_str(), &mut [0; 512]),
    );
}

#[unsafe(no_mangle)]
extern "C" fn mmap(
    hint: Memory,
    length: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: off_t,
) -> Memory {
    let arguments = [
        hint as usize,
        length,
        protection as usize,
        flags as usize,
        file as usize,
        offset as usize,
    ];
    if flags & libc::MAP_FIXED != 0 {
        placement::mappings::unmapping(span(hint, length));
    }
    let start = forward!(
        MMAP(hint, length, protection, flags, file, offset),
        direct(libc::SYS_mmap, arguments) as Memory
    );
    match (start == MAP_FAILED, flags & libc::MAP_ANONYMOUS != 0) {
        (true, _) => {}
        (false, true) => log_and_place(start, whole_pages(length), b""),
        (false, false) => log_file_map(start, whole_pages(length), file),
    }
    start
}

#[unsafe(no_mangle)]
extern "C" fn mmap64(
    hint: Memory,
    length: usize,
    protection: c_int,
    flags: c_int,
    file: c_int,
    offset: off_t,
) -> Memory {
    mmap(hint, length, protection, flags, file, offset)
}

/// Whether the kernel will accept the range. It has to be logged first, before another thread can be given it.
fn is_unmappable(start: Memory, length: usize) -> bool {
    (start as usize).is_multiple_of(sys::PAGE)
        && length != 0
        && (start as usize).saturating_add(length) < 1 << 56
}

#[unsafe(no_mangle)]
extern "C" fn munmap(start: Memory, length: usize) -> c_int {
    if is_unmappable(start, length) {
        log_unmap(start, whole_pages(length));
        placement::mappings::unmapping(span(start, length));
    }
    forward!(
        MUNMAP(start, length),
        direct(libc::SYS_munmap, [start as usize, length]) as c_int
    )
}

#[unsafe(no_mangle)]
extern "C" fn mremap(
    old: Memory,
    old_length: usize,
    length: usize,
    flags: c_int,
    wanted: Memory,
) -> Memory {
    let vacates = is_unmappable(old, old_length) && flags & libc::MREMAP_DONTUNMAP == 0;
    if vacates {
        log_unmap(old, whole_pages(old_length));
    }
    let arguments = [
        old as usize,
        old_length,
        length,
        flags as usize,
        wanted as usize,
    ];
    let placed = placement::mappings::remapping(span(old, old_length));
    if flags & libc::MREMAP_FIXED != 0 {
        placement::mappings::unmapping(span(wanted, length));
    }
    let new = forward!(
        MREMAP(old, old_length, length, flags, wanted),
        direct(libc::SYS_mremap, arguments) as Memory
    );
    if let Some(former) = placed {
        placement::mappings::place(
            former.rule,
            if new == MAP_FAILED {
                span(old, old_length)
            } else {
                span(new, length)
            },
            Some(&former),
        );
    }
    match (new == MAP_FAILED, vacates) {
        (false, true) => log_map(new, whole_pages(length), MapKind::Remapped, b""),
        (false, false) => log_map(new, whole_pages(length), MapKind::Anonymous, b""),
        (true, true) => log_unless_starting(RareEvent::Undo),
        (true, false) => {}
    }
    new
}

#[unsafe(no_mangle)]
extern "C" fn shmat(segment: c_int, hint: Memory, flags: c_int) -> Memory {
    let start = forward!(SHMAT(segment, hint, flags), MAP_FAILED);
    if start != MAP_FAILED {
        // SAFETY: zero is valid for the struct, and the kernel writes one.
        let bytes = unsafe {
            let mut status: libc::shmid_ds = core::mem::zeroed();
            _ = sys::call(
                libc::SYS_shmctl,
                [
                    segment as usize,
                    libc::IPC_STAT as usize,
                    &raw mut status as usize,
                ],
            );
            status.shm_segsz
        };
        log_and_place(start, whole_pages(bytes), b"System V shared memory");
    }
    start
}

#[unsafe(no_mangle)]
extern "C" fn shmdt(start: Memory) -> c_int {
    log_unmap(start, 0);
    placement::mappings::detaching(start as usize);
    let result = forward!(SHMDT(start), -1);
    if result != 0 {
        log_unless_starting(RareEvent::Undo);
    }
    result
}

fn log_break(old: Memory, new: Memory) {
    match (new as isize).wrapping_sub(old as isize) {
        0 => {}
        growth @ 1.. => log_map(old, growth as u64, MapKind::Anonymous, b"program break"),
        shrinkage => log_unmap(new, shrinkage.unsigned_abs() as u64),
    }
}

#[unsafe(no_mangle)]
extern "C" fn sbrk(change: isize) -> Memory {
    let old = forward!(SBRK(change), MAP_FAILED);
    if old != MAP_FAILED {
        log_break(old, old.wrapping_byte_offset(change));
    }
    old
}

#[unsafe(no_mangle)]
extern "C" fn brk(wanted: Memory) -> c_int {
    let (old, result) = (forward!(SBRK(0), MAP_FAILED), forward!(BRK(wanted), -1));
    if result == 0 && old != MAP_FAILED {
        log_break(old, forward!(SBRK(0), old));
    }
    result
}
