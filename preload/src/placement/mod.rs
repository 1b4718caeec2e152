//! This layer applies a *plan*: a list of rules that say on which nodes objects and threads belong.
//!
//! `activation` takes a plan up and fills `rules`. Then `sites` recognises an allocation by its
//! stack, and `policy` gives its pages a memory policy. `blocks` and `mappings` remember what has
//! been placed, and take the policy away again before anyone else can have the addresses.
//! `pinning` does the same job for threads.

pub mod activation;
pub mod blocks;
pub mod functions;
mod layout;
pub mod mappings;
pub mod pinning;
pub mod policy;
pub mod rules;
mod sites;
mod symbol_files;
mod table;
