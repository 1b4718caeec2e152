//! One type for each kind of number, so that a CPU is never taken for a node.

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Defines a type that is stored and printed as the bare number inside it.
macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, Encode, Decode)]
        #[cbor(transparent)]
        pub struct $name(#[n(0)] pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

/// Defines a number that is a position in one of a recording's tables.
macro_rules! table_index {
    ($(#[$doc:meta])* $name:ident) => {
        number!($(#[$doc])* $name(u32));

        impl $name {
            /// Returns the id of the table's entry at `index`.
            pub fn at(index: usize) -> Self {
                Self(index as u32)
            }

            /// Returns its position in the table.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

number!(
    /// A NUMA node, as the kernel numbers it.
    NodeId(u16)
);
number!(
    /// A CPU, as the kernel numbers it.
    CpuId(u32)
);
number!(
    /// The kernel's number for a process.
    Pid(u32)
);
number!(
    /// The kernel's number for a thread.
    Tid(u32)
);
number!(
    /// A virtual address in the profiled program.
    Address(u64)
);
number!(
    /// A moment, in nanoseconds of `CLOCK_MONOTONIC`.
    Time(u64)
);
number!(
    /// A moment on the library's cheap clock. [`ClockPoint`]s relate it to [`Time`].
    Ticks(u64)
);

table_index!(
    /// One process while it runs one program. A pid gets a new id at each exec.
    ProcessId
);
table_index!(
    /// One thread of one process. Unlike a tid, it is never reused.
    ThreadId
);
table_index!(
    /// One executable or shared library.
    ModuleId
);
table_index!(
    /// A node in the tree of call stacks. The default is the empty stack.
    StackId
);
table_index!(
    /// One source of objects, such as all the blocks that one call stack allocates.
    OriginId
);

impl Time {
    /// Returns the nanoseconds since `earlier`, or 0 if that is not earlier.
    pub fn since(self, earlier: Time) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// Returns the moment that is this many nanoseconds later.
    pub fn plus(self, nanoseconds: u64) -> Time {
        Time(self.0.saturating_add(nanoseconds))
    }
}

/// Both clocks, read at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct ClockPoint {
    /// What the library's clock read.
    #[n(0)]
    pub ticks: Ticks,
    /// What the kernel's clock read.
    #[n(1)]
    pub time: Time,
}
