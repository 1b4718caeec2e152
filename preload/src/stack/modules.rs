//! The loaded modules, found from the loader's own list.
//!
//! `dl_iterate_phdr` takes a lock that a fork can strand, and hooking `dlopen` breaks `RUNPATH`. So a library is
//! looked for when its code first appears on a stack, and forgotten when the loader frees its list entry.

use super::elf::Image;
use super::rules;
use crate::log::Writer;
use crate::text::Path;
use crate::{sys, thread};
use core::ffi::{CStr, c_char};
use core::ops::Range;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};
use memprof_trace::Address;
use memprof_trace::log::event::RareEvent;
use memprof_unwind::UnwindTables;

const MAX_MODULES: usize = 4096;

/// Raised whenever a library is unloaded.
pub static GENERATION: AtomicU32 = AtomicU32::new(0);
static KNOWN: [Module; MAX_MODULES] = [const { Module::vacant() }; MAX_MODULES];
static KNOWN_COUNT: AtomicU32 = AtomicU32::new(0);
static LOADER: Module = Module::vacant();

struct Module {
    /// The address of its [`Link`]; 0 for a vacant entry.
    link: AtomicU64,
    bias: AtomicU64,
    start: AtomicU64,
    /// Written last and cleared first.
    length: AtomicU64,
}

/// The public start of glibc's `struct link_map`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Link {
    bias: u64,
    name: *const c_char,
    dynamic: u64,
    next: u64,
}

unsafe extern "C" {
    /// A version, then the first [`Link`].
    static _r_debug: [u64; 2];
}

impl Module {
    const fn vacant() -> Module {
        Module {
            link: AtomicU64::new(0),
            bias: AtomicU64::new(0),
            start: AtomicU64::new(0),
            length: AtomicU64::new(0),
        }
    }

    #[inline(always)]
    fn contains(&self, address: u64) -> bool {
        let length = self.length.load(Acquire);
        address.wrapping_sub(self.start.load(Relaxed)) < length
    }

    fn extent(&self) -> Range<u64> {
        let length = self.length.load(Acquire);
        self.start.load(Relaxed)..self.start.load(Relaxed).wrapping_add(length)
    }

    fn fill(&self, image: Image) {
        let Range { start, end } = image.extent();
        self.bias.store(image.bias, Relaxed);
        self.start.store(start, Relaxed);
        self.length.store(end.saturating_sub(start), Release);
    }
}

fn known() -> impl Iterator<Item = &'static Module> {
    KNOWN.iter().take(KNOWN_COUNT.load(Acquire) as usize)
}

fn first_link() -> u64 {
    // SAFETY: the loader sets it before any other code runs.
    unsafe { _r_debug[1] }
}

/// Another thread may be changing the list, so each entry is probed before it is read.
fn links() -> impl Iterator<Item = (u64, Link)> {
    let read = |address: u64| {
        let readable = address.is_multiple_of(8)
            && sys::is_readable(address)
            && sys::is_readable(address + 24);
        // SAFETY: both ends of the entry are readable.
        readable.then(|| (address, unsafe { (address as *const Link).read_volatile() }))
    };
    core::iter::successors(read(first_link()), move |(_, link)| read(link.next)).take(MAX_MODULES)
}

fn image_of(link: u64, bias: u64) -> Option<Image> {
    if link == first_link() {
        Some(Image::of_program(bias))
    } else {
        Image::of_library(bias)
    }
}

/// Logs the modules that the program starts with, and returns the size of their thread-local variables.
pub fn log_all(writer: &mut Writer) -> u64 {
    let images =
        links().filter_map(|(address, link)| Some((address, link, image_of(address, link.bias)?)));
    let log = |(address, link, image): (u64, Link, Image)| {
        // The debugger's variable may have been copied into the program, but this function is the loader's own.
        if image
            .extent()
            .contains(&(__tls_get_addr as *const () as u64))
        {
            LOADER.fill(image);
        }
        add(address, link, image, writer);
        image.thread_local_bytes()
    };
    images.map(log).sum()
}

unsafe extern "C" {
    fn __tls_get_addr();
}

#[inline(never)]
fn add(address: u64, link: Link, image: Image, writer: &mut Writer) {
    let path = path_of(address, link);
    let Range { start, end } = image.extent();
    let (start, end) = (Address(start), Address(end));
    // Logged before others can find it, so that no stack refers to it earlier.
    writer.rare(&RareEvent::Module {
        path: path.bytes(),
        build_id: image.build_id(),
        start,
        end,
        bias: image.bias,
    });
    let claim = |module: &Module| {
        module
            .link
            .compare_exchange(0, address, AcqRel, Relaxed)
            .is_ok()
    };
    if let Some((index, module)) = KNOWN.iter().enumerate().find(|(_, module)| claim(module)) {
        module.fill(image);
        KNOWN_COUNT.fetch_max(index as u32 + 1, AcqRel);
    }
}

fn path_of(address: u64, link: Link) -> Path {
    if address == first_link() {
        return Path::of(&[sys::read_link(c"/proc/self/exe", &mut [0; 1024])]);
    }
    // SAFETY: the loader keeps a loaded module's name.
    let name = unsafe { CStr::from_ptr(link.name) }.to_bytes();
    if name.contains(&b'/') {
        Path::absolute(name)
    } else {
        Path::of(&[name])
    }
}

/// The unwind tables for an instruction that is on this thread's stack, and whose module therefore stays loaded.
pub fn tables_at(instruction: u64, writer: &mut Writer) -> Option<UnwindTables<'static>> {
    if let Some(module) = known().find(|module| module.contains(instruction)) {
        return image_of(module.link.load(Relaxed), module.bias.load(Relaxed))?.tables();
    }
    let (address, link) = links()
        .filter(|(_, link)| link.bias <= instruction)
        .max_by_key(|(_, link)| link.bias)?;
    let image =
        image_of(address, link.bias).filter(|image| image.extent().contains(&instruction))?;
    add(address, link, image, writer);
    image.tables()
}

/// A known module, and the way to its file.
#[derive(Clone, Copy)]
pub struct Located {
    pub image: Image,
    link: u64,
}

impl Located {
    /// The module must stay loaded meanwhile.
    pub fn path(self) -> Path {
        if self.link == first_link() {
            return Path::of(&[b"/proc/self/exe"]);
        }
        // SAFETY: the loader keeps a loaded module's entry.
        path_of(self.link, unsafe { *(self.link as *const Link) })
    }
}

/// The modules whose extents `is_wanted` accepts, which must stay loaded meanwhile.
pub fn located(is_wanted: impl Fn(Range<u64>) -> bool) -> impl Iterator<Item = Located> {
    known()
        .filter(move |module| is_wanted(module.extent()))
        .filter_map(|module| {
            let link = module.link.load(Acquire);
            Some(Located {
                image: image_of(link, module.bias.load(Relaxed))?,
                link,
            })
        })
}

pub fn same_module(first: usize, second: usize) -> bool {
    known().any(|module| module.contains(first as u64) && module.contains(second as u64))
}

/// Where this library was loaded from.
pub fn own_path() -> Option<Path> {
    let here = own_path as *const () as u64;
    links()
        .filter(|(_, link)| link.bias <= here)
        .max_by_key(|(_, link)| link.bias)
        .map(|(at, link)| path_of(at, link))
}

#[inline(always)]
pub fn is_loader(address: u64) -> bool {
    LOADER.contains(address)
}

/// The loader frees a module's list entry after unmapping it, while it still holds the lock that `dlopen` needs.
#[cold]
pub fn loader_frees(block: u64) {
    for module in known().filter(|module| module.link.load(Acquire) == block) {
        crate::placement::symbols::forget(module.extent());
        module.length.store(0, Release);
        let start = Address(module.start.load(Relaxed));
        module.link.store(0, Release);
        rules::forget_all();
        GENERATION.fetch_add(1, AcqRel);
        thread::local().log(RareEvent::ModuleUnloaded { start });
    }
}
