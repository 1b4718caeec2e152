//! The functions that our hooks stand in front of.

use crate::{sys, thread};
use core::ffi::{CStr, c_void};
use core::marker::PhantomData;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The next definition of a symbol, a function pointer of type `F`.
pub struct Next<F> {
    name: &'static CStr,
    address: AtomicUsize,
    is_the_allocators: AtomicBool,
    function: PhantomData<F>,
}

const MISSING: usize = 1;

impl<F: Copy> Next<F> {
    /// # Safety
    /// `F` must be the type of the C function called `name`.
    pub const unsafe fn new(name: &'static CStr) -> Self {
        Next {
            name,
            address: AtomicUsize::new(0),
            is_the_allocators: AtomicBool::new(false),
            function: PhantomData,
        }
    }

    /// `None` if there is no such function, or if `dlsym` itself has called back into a hook.
    #[inline(always)]
    pub fn get(&self) -> Option<F> {
        // SAFETY: `new` requires that `F` is this function's pointer type.
        self.address()
            .map(|address| unsafe { core::mem::transmute_copy(&address) })
    }

    /// The same, but only if it has already been found.
    #[inline(always)]
    pub fn known(&self) -> Option<F> {
        let address = self.address.load(Relaxed);
        // SAFETY: as in `get`.
        (address > MISSING).then(|| unsafe { core::mem::transmute_copy(&address) })
    }

    #[inline(always)]
    pub fn address(&self) -> Option<usize> {
        match self.address.load(Relaxed) {
            0 => look_up(self.name, &self.address),
            MISSING => None,
            address => Some(address),
        }
    }

    /// Looks the function up, and withdraws our hook for it unless it is in the same library as the real malloc.
    pub fn keep_hook_if_the_allocators(&self) {
        self.is_the_allocators.store(
            self.address()
                .is_some_and(crate::hooks::heap::is_in_allocator),
            Relaxed,
        );
        if !self.is_the_allocators() {
            crate::hooks::withdraw::withdraw(self.name);
        }
    }

    #[inline(always)]
    pub fn is_the_allocators(&self) -> bool {
        self.is_the_allocators.load(Relaxed)
    }
}

#[cold]
fn look_up(name: &CStr, cache: &AtomicUsize) -> Option<usize> {
    let local = thread::local();
    if local.in_dlsym.replace(true) {
        return None;
    }
    let address = find(libc::RTLD_NEXT, name);
    local.in_dlsym.set(false);
    cache.store(address.unwrap_or(MISSING), Relaxed);
    // A look-up later on would clear an error that the program has yet to fetch with `dlerror`.
    static IS_FIRST: AtomicBool = AtomicBool::new(true);
    if IS_FIRST.swap(false, Relaxed) {
        crate::hooks::resolve_memory_functions();
    }
    address
}

/// `dlsym`, leaving no error behind for the program's `dlerror` and no allocation in its recording.
pub fn find(handle: *mut c_void, name: &CStr) -> Option<usize> {
    let _unlogged = thread::local().enter_allocator();
    // SAFETY: the handle is a pseudo-handle or came from `dlopen`, and the name is a C string.
    sys::keeping_errno(|| unsafe {
        let address = libc::dlsym(handle, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
            libc::dlerror();
        }
        (!address.is_null()).then_some(address as usize)
    })
}

/// Declares a [`Next`] for each C prototype, and `resolve` to look them all up. Start-up calls it, because `dlsym`
/// takes the loader's lock and so must not run later, inside a hook.
macro_rules! next_functions {
    ($($constant:ident = $name:literal: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        $(
            static $constant: crate::next::Next<unsafe extern "C" fn($($argument),*) $(-> $result)?> =
                // SAFETY: the type is the function's C prototype.
                unsafe { crate::next::Next::new($name) };
        )*

        pub fn resolve() {
            $($constant.get();)*
        }
    };
}
pub(crate) use next_functions;

/// An identifier as a C string.
macro_rules! c_name {
    ($name:ident) => {
        match core::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
            Ok(name) => name,
            Err(_) => c"",
        }
    };
}
pub(crate) use c_name;
