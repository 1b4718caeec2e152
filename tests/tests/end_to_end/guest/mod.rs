//! These tests need root or several nodes, so `tests/run` runs them in the *guest*: a virtual
//! machine that `tests/guest/run` starts. Its nodes 0 and 1 have two CPUs each. Node 2 has none,
//! and is in a slower tier.

mod applying;
mod causes;
mod cpusets;
mod diagnosis;
mod kernel;
mod locality;
mod names;
mod page_placement;
mod plans;
mod promises;
mod setting;
mod shared_memory;
mod surroundings;

/// A program works for this long if a census must see its memory. The first census may come before
/// that exists, and emulation makes it so slow that the second follows about a second later.
const SECONDS_FOR_A_CENSUS: &str = "2";
