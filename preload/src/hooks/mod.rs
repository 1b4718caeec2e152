//! The top layer has every function that the program or the loader calls.
//!
//! A *hook* has the name of a function of the C or C++ library. It passes the call on unchanged,
//! logs what that did, and lets a plan place the result.
//!
//! Another library's constructor may call a hook before ours has run. So a hook that is about to
//! log calls `ensure_started` first, which the layers below cannot do for it.

mod affinity;
mod annotations;
mod bootstrap;
mod constructor;
mod cpp;
mod extensions;
mod heap;
mod heap_calls;
mod heap_events;
mod interposition;
mod mapping_events;
mod mappings;
mod processes;
mod resizing;
mod retained_heap;
mod signals;
mod thread_creation;
mod thread_names;
