//! The hooks for the ways out of a process that run no fork handlers and no destructors: `_Fork`,
//! the exec family and `_exit`.

use crate::process::lifecycle::{self, before_exec, before_exit};
use crate::runtime::arch::hook_then_jump;
use crate::runtime::next::{NextFunction, c_name, forward, next_functions};
use crate::runtime::sys;
use crate::startup::begin::ensure_started;
use core::ffi::c_int;

next_functions! {
    /// Looks up the real `_Fork`, which glibc has had since 2.34.
    pub fn resolve_fork;

    FORK = c"_Fork": fn() -> libc::pid_t;
}

#[unsafe(no_mangle)]
extern "C" fn _Fork() -> libc::pid_t {
    ensure_started();
    lifecycle::before_fork();
    let pid = forward!(FORK(), else -1);
    if pid == 0 {
        lifecycle::after_fork_in_child();
    }
    pid
}

/// Stands in for a function that this C library does not have.
extern "C" fn unavailable() -> c_int {
    sys::set_errno(libc::ENOSYS);
    -1
}

/// Exports a hook for each name, from a module of that name. The hook calls the function after the
/// arrow, and then jumps to the real one with the program's arguments.
macro_rules! announcing_hooks {
    ($($name:ident => $announce:path,)*) => {
        $(
            #[allow(non_snake_case)]
            mod $name {
                use super::*;

                pub(super) static REAL: NextFunction<unsafe extern "C" fn()> =
                    // SAFETY: it is only ever jumped to, with the program's own registers.
                    unsafe { NextFunction::new(c_name!($name)) };

                hook_then_jump!($name, announce_and_find_real);

                extern "C" fn announce_and_find_real() -> usize {
                    $announce();
                    REAL.address().unwrap_or(unavailable as *const () as usize)
                }
            }
        )*

        /// Looks up the real function for each of this file's hooks.
        pub fn resolve() {
            resolve_fork();
            $($name::REAL.resolve();)*
        }
    };
}

announcing_hooks! {
    execl => before_exec,
    execle => before_exec,
    execlp => before_exec,
    execv => before_exec,
    execve => before_exec,
    execveat => before_exec,
    execvp => before_exec,
    execvpe => before_exec,
    fexecve => before_exec,
    _exit => before_exit,
    _Exit => before_exit,
}
