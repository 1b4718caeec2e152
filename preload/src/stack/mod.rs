//! This layer gets from a hook's caller to the *slot*: the small number that names its stack in the
//! log.
//!
//! `cache` is the way in. It first asks `memo`, which recognises a stack that it has seen before.
//! Failing that, `walk` unwinds the stack with the rules that `rule_cache` keeps for the code of
//! the loaded `modules`, and `slots` logs it if it is new.
//!
//! In a Python program, `python_stacks` gives a large block's stack the script's own frames too.
//! `python` reads those, once `interpreter` has found the interpreter among the modules.

pub mod cache;
pub mod dynamic;
pub mod elf;
mod hash;
pub mod interpreter;
pub mod link_map;
mod memo;
pub mod modules;
pub mod python;
mod python_stacks;
mod rule_cache;
mod slots;
pub mod spare_stack;
pub mod unloading;
mod walk;
