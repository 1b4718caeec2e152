//! Finds the real functions that our hooks stand in front of.
//!
//! The *next* definition of a symbol is the one that the program would have called without us.
//! `dlsym` finds it, but takes the loader's lock and may itself call malloc. So start-up looks
//! every function up, and no hook has to afterwards. The one exception is a `new` that fails.

use super::{arch, sys, this_thread};
use core::ffi::{CStr, c_int, c_void};
use core::marker::PhantomData;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

// The two values of a cached address that are not addresses.
const NOT_LOOKED_UP: usize = 0;
const MISSING: usize = 1;

/// The next definition of a symbol, which is a function pointer of type `F`.
pub struct NextFunction<F> {
    name: &'static CStr,
    address: AtomicUsize,
    function: PhantomData<F>,
}

impl<F: Copy> NextFunction<F> {
    /// Names a function without looking it up.
    ///
    /// # Safety
    /// `F` must be the type of the C function called `name`.
    pub const unsafe fn new(name: &'static CStr) -> Self {
        NextFunction {
            name,
            address: AtomicUsize::new(NOT_LOOKED_UP),
            function: PhantomData,
        }
    }

    /// Returns the function's symbol.
    pub fn name(&self) -> &'static CStr {
        self.name
    }

    /// Looks the function up, unless that has been done.
    pub fn resolve(&self) {
        self.address();
    }

    /// Returns the function's address, looking it up if need be.
    ///
    /// It is `None` if there is no such function, or if `dlsym` itself has called back into a hook.
    #[inline(always)]
    pub fn address(&self) -> Option<usize> {
        match self.address.load(Relaxed) {
            NOT_LOOKED_UP | MISSING => look_up(self.name, &self.address),
            address => Some(address),
        }
    }

    /// Returns the function at [`Self::address`].
    #[inline(always)]
    pub fn get(&self) -> Option<F> {
        let address = self.address()?;
        // SAFETY: `new` requires that `F` is this function's pointer type.
        Some(unsafe { core::mem::transmute_copy(&address) })
    }

    /// Returns the function if it has already been found. It makes no call, so the caller needs no
    /// stack frame.
    #[inline(always)]
    pub fn get_if_found(&self) -> Option<F> {
        match self.address.load(Relaxed) {
            NOT_LOOKED_UP | MISSING => None,
            // SAFETY: `new` requires that `F` is this function's pointer type.
            address => Some(unsafe { core::mem::transmute_copy(&address) }),
        }
    }
}

/// Finds the next definition of `name` and caches it, unless it is known to be missing.
#[cold]
fn look_up(name: &CStr, cache: &AtomicUsize) -> Option<usize> {
    static IS_FIRST_LOOK_UP: AtomicBool = AtomicBool::new(true);

    if cache.load(Relaxed) == MISSING {
        return None;
    }

    let is_in_dlsym = this_thread::dlsym_flag();
    if is_in_dlsym.replace(true) {
        return None;
    }
    let address = find_symbol(libc::RTLD_NEXT, name)
        .map(|found| or_debugging_version(name, found))
        .map(|found| or_current_version(name, found));
    is_in_dlsym.set(false);
    cache.store(address.unwrap_or(MISSING), Relaxed);

    // The first look-up does those of all the memory functions too. `dlsym` clears the pending
    // error, so a later one could lose an error that the program has yet to fetch with `dlerror`.
    if IS_FIRST_LOOK_UP.swap(false, Relaxed) {
        resolve_memory_functions();
    }
    address
}

/// glibc's debugging malloc has only symbols with an explicit version, which `dlsym` passes over on
/// its way to the C library's. This returns that one's function where a program would get it.
fn or_debugging_version(name: &CStr, found: usize) -> usize {
    let Some(version) = arch::version_of_heap_function(name) else {
        return found;
    };
    let versioned = find_next_version(name, version);
    // Another allocator's function has no version at all, and `dlvsym` may pass over that.
    let is_in_libc =
        || module_of(found) == module_of(libc::gnu_get_libc_version as *const () as usize);
    versioned
        .filter(|&other| other != found && is_in_libc())
        .unwrap_or(found)
}

/// Before glibc 2.36, `dlsym` may find a function's obsolete version, which takes other arguments.
fn or_current_version(name: &CStr, found: usize) -> usize {
    match arch::changed_function(name) {
        Some(versions) if find_next_version(name, versions.obsolete) == Some(found) => {
            find_next_version(name, versions.current).unwrap_or(found)
        }
        _ => found,
    }
}

fn find_next_version(name: &CStr, version: &CStr) -> Option<usize> {
    // SAFETY: the handle is a pseudo-handle, and both texts are C strings.
    quietly(|| unsafe { libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr()) })
}

/// Returns where the module that has this address is loaded, or 0.
fn module_of(address: usize) -> usize {
    // SAFETY: zero is valid for every field.
    let mut info: libc::Dl_info = unsafe { core::mem::zeroed() };
    // SAFETY: it writes at most one `Dl_info`.
    unsafe { libc::dladdr(address as *const c_void, &mut info) };
    info.dli_fbase as usize
}

/// Calls `dlsym`, but leaves no error for the program's `dlerror` and no block in its recording.
pub fn find_symbol(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the handle is a pseudo-handle or came from `dlopen`, and the name is a C string.
    quietly(|| unsafe { libc::dlsym(handle, name.as_ptr()) })
}

fn quietly(look_up: impl FnOnce() -> *mut c_void) -> Option<usize> {
    let _not_logged = this_thread::enter_allocator();
    sys::keeping_errno(|| {
        let address = look_up();
        if !address.is_null() {
            return Some(address as usize);
        }

        // The first call takes the error, and the second frees its message.
        // SAFETY: the function has no arguments, and we do not use what it returns.
        unsafe {
            libc::dlerror();
            libc::dlerror();
        }
        None
    })
}

/// Declares a [`NextFunction`] for each C prototype, and a function that looks them all up.
macro_rules! next_functions {
    (
        $(#[$attribute:meta])*
        pub fn $resolve:ident;
        $($visibility:vis $constant:ident = $name:literal: fn($($argument:ty),*) -> $result:ty;)*
    ) => {
        $(
            #[doc = concat!("The next definition of `", stringify!($name), "`.")]
            $visibility static $constant:
                $crate::runtime::next::NextFunction<
                    unsafe extern "C" fn($($argument),*) -> $result
                > =
                // SAFETY: the type is the function's C prototype.
                unsafe { $crate::runtime::next::NextFunction::new($name) };
        )*

        $(#[$attribute])*
        pub fn $resolve() {
            $($constant.resolve();)*
        }
    };
}
pub(crate) use next_functions;

/// Calls a [`NextFunction`] with the program's own arguments, or evaluates the fallback if there is
/// no such function: `forward!(BRK(address), else -1)`. No pointer of our own may be among them.
macro_rules! forward {
    ($next:ident($($argument:expr),*), else $fallback:expr) => {
        match $next.get() {
            // SAFETY: every pointer is one that the program passed for this very function.
            Some(real) => unsafe { real($($argument),*) },
            None => $fallback,
        }
    };
}
pub(crate) use forward;

/// Turns an identifier into a C string, at compile time.
macro_rules! c_name {
    ($name:ident) => {
        match core::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
            Ok(name) => name,
            // An identifier has no NUL in it, so this cannot happen.
            Err(_) => c"",
        }
    };
}
pub(crate) use c_name;

next_functions! {
    /// Looks up the functions that an allocator or `dlsym` may call. They always exist, so looking
    /// them up does not allocate.
    pub fn resolve_memory_functions;

    pub MALLOC = c"malloc": fn(usize) -> *mut c_void;
    pub FREE = c"free": fn(*mut c_void) -> ();
    pub CALLOC = c"calloc": fn(usize, usize) -> *mut c_void;
    pub REALLOC = c"realloc": fn(*mut c_void, usize) -> *mut c_void;
    pub POSIX_MEMALIGN = c"posix_memalign": fn(*mut *mut c_void, usize, usize) -> c_int;
    pub ALIGNED_ALLOC = c"aligned_alloc": fn(usize, usize) -> *mut c_void;
    pub MEMALIGN = c"memalign": fn(usize, usize) -> *mut c_void;
    pub VALLOC = c"valloc": fn(usize) -> *mut c_void;
    pub PVALLOC = c"pvalloc": fn(usize) -> *mut c_void;
    pub MALLOC_USABLE_SIZE = c"malloc_usable_size": fn(*mut c_void) -> usize;

    pub MMAP = c"mmap": fn(*mut c_void, usize, c_int, c_int, c_int, libc::off_t) -> *mut c_void;
    pub MUNMAP = c"munmap": fn(*mut c_void, usize) -> c_int;
    // It is variadic, but Linux's ABIs pass a fifth integer argument in the same way.
    pub MREMAP = c"mremap": fn(*mut c_void, usize, usize, c_int, *mut c_void) -> *mut c_void;
    pub SHMAT = c"shmat": fn(c_int, *mut c_void, c_int) -> *mut c_void;
    pub SHMDT = c"shmdt": fn(*mut c_void) -> c_int;
    pub SBRK = c"sbrk": fn(isize) -> *mut c_void;
    pub BRK = c"brk": fn(*mut c_void) -> c_int;
}
