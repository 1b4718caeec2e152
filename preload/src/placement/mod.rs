//! This layer applies a *plan*: a list of rules that say on which nodes objects and threads belong,
//! how large their pages are, and which blocks are kept for reuse when they are freed.
//!
//! `activation` takes a plan up and fills `rules`. Then `sites` recognises an allocation by its
//! stack, and `treatment` does what its rules say: `policy` gives its pages a memory policy, and
//! `page_size` advises the kernel about them. `blocks`, `advised_blocks`, `mappings` and
//! `named_ranges` remember what has been done, and undo it before anyone else can have the
//! addresses. `retention` keeps freed blocks as they are, `pinning` places threads, and `audit`
//! checks where pages really are.

pub mod activation;
mod advised_blocks;
mod audit;
pub mod block_table;
mod blocks;
mod budget;
pub mod functions;
mod layout;
mod ledger;
pub mod mapped_memory;
pub mod mapping_table;
pub mod mappings;
mod moving;
pub mod named_ranges;
mod page_size;
pub mod pinning;
mod policy;
pub mod retention;
pub mod rules;
pub mod sites;
mod spreading;
mod symbol_files;
mod table;
pub mod treatment;
mod variables;
