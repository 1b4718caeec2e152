//! One type for each kind of number, so that a CPU is never taken for a node.

use serde::{Deserialize, Serialize};
use std::fmt;

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

macro_rules! table_index {
    ($(#[$doc:meta])* $name:ident) => {
        number!($(#[$doc])* $name(u32));

        impl $name {
            pub fn at(index: usize) -> Self {
                Self(index as u32)
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

number!(NodeId(u16));
number!(CpuId(u32));
number!(Pid(u32));
number!(Tid(u32));
number!(
    /// A virtual address in the profiled program.
    Address(u64)
);
number!(
    /// Nanoseconds of `CLOCK_MONOTONIC`.
    Time(u64)
);
number!(
    /// The library's cheap clock; [`ClockPoint`]s relate it to [`Time`].
    Ticks(u64)
);

table_index!(
    /// One program image: a pid gets a new one at each exec.
    ProcessId
);
table_index!(ThreadId);
table_index!(ModuleId);
table_index!(
    /// A node in the tree of call stacks; the default is the empty stack.
    StackId
);
table_index!(OriginId);

impl Address {
    pub fn page(self) -> u64 {
        self.0 / crate::PAGE_SIZE
    }
}

impl Time {
    pub fn since(self, earlier: Time) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    pub fn plus(self, nanoseconds: u64) -> Time {
        Time(self.0.saturating_add(nanoseconds))
    }
}

/// Both clocks, read at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockPoint {
    pub ticks: Ticks,
    pub time: Time,
}
