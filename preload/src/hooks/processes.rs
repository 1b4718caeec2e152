//! The ways out of a process that run no fork handlers or destructors.

use super::heap::forward;
use crate::next::{Next, c_name, next_functions};
use crate::process;

next_functions! {
    FORK = c"_Fork": fn() -> libc::pid_t;
}

#[unsafe(no_mangle)]
extern "C" fn _Fork() -> libc::pid_t {
    process::before_fork();
    let pid = forward!(FORK(), -1);
    if pid == 0 {
        process::in_forked_child();
    }
    pid
}

extern "C" fn unavailable() -> i32 {
    crate::sys::set_errno(libc::ENOSYS);
    -1
}

macro_rules! announced {
    ($($name:ident: $before:path),*) => {
        $(#[allow(non_snake_case)]
        mod $name {
            use super::*;
            // SAFETY: it is only ever jumped to, with the program's own registers.
            pub static NEXT: Next<unsafe extern "C" fn()> = unsafe { Next::new(c_name!($name)) };
            hook_then_jump!($name, before);
            extern "C" fn before() -> usize {
                $before();
                NEXT.address().unwrap_or(unavailable as *const () as usize)
            }
        })*

        pub fn resolve_all() {
            resolve();
            $($name::NEXT.address();)*
        }
    };
}

announced! {
    execl: process::before_exec, execle: process::before_exec, execlp: process::before_exec,
    execv: process::before_exec, execve: process::before_exec, execveat: process::before_exec,
    execvp: process::before_exec, execvpe: process::before_exec, fexecve: process::before_exec,
    _exit: process::before_exit, _Exit: process::before_exit
}
