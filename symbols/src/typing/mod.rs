//! Works out which variable holds a block, and what type an instruction accesses.
//!
//! | Module | Job |
//! |---|---|
//! | `source` | One module's code and debug information, with the functions that have been traced |
//! | `function` | Ties a function's variables to the values that flow through its code |
//! | `place` | Steps from a variable through its members and pointers |
//! | `pointers` | Says what any value of a function points to |
//! | `derived`, `recipients`, `holders` | Follow a new block through one function |
//! | `holding` | Follows it outward through the callers |
//! | `accesses` | Says what a sampled instruction reaches into |
//! | `declared` | Describes statics, and the large variables of a stack frame |
//! | `store` | Gives types the form in which they are saved |
//!
//! Whatever cannot be traced is left unknown.

mod accesses;
mod declared;
mod derived;
mod function;
mod holders;
mod holding;
mod place;
mod pointers;
mod recipients;
mod source;
mod store;

pub use holding::{CALLS_FOLLOWED, CallKey, follow_block};
pub use source::ModuleSource;
pub use store::TypeStore;
