//! Why events could not be logged, in words for the user. The library uses these too, so nothing
//! here allocates.

use std::fmt;

/// What kept the library from logging an event. The log's header stores these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossCause {
    /// The file system had no space for more of the log.
    DiskFull = 1,
    /// The log had reached its greatest length.
    LogFull,
    /// The process could map nothing more.
    NoAddressSpace,
    /// The kernel refused both `madvise` and `futex`, by which the log gets its disk space.
    ReservingRefused,
    /// The kernel refused `mremap`, by which more of the log is mapped.
    MappingRefused,
}

impl LossCause {
    /// Returns `None` for 0, which is what format 1 has, and for a later release's cause.
    pub(super) fn from_word(word: u64) -> Option<LossCause> {
        let all = [
            LossCause::DiskFull,
            LossCause::LogFull,
            LossCause::NoAddressSpace,
            LossCause::ReservingRefused,
            LossCause::MappingRefused,
        ];
        all.into_iter().find(|&cause| cause as u64 == word)
    }

    fn explanation(self) -> &'static str {
        match self {
            LossCause::DiskFull => "the disk was full; free some space, or record elsewhere",
            LossCause::LogFull => {
                "the log reached the limit of a file's size; raise `ulimit -f`, or use --min-size"
            }
            LossCause::NoAddressSpace => {
                "the program had no address space left; raise `ulimit -v` or vm.max_map_count"
            }
            LossCause::ReservingRefused => {
                "the kernel refused `madvise` and `futex`; allow them in the program's seccomp filter"
            }
            LossCause::MappingRefused => {
                "the kernel refused `mremap`; allow it in the program's seccomp filter"
            }
        }
    }
}

/// The events of a recording that could not be logged. It prints as a sentence for the user.
#[derive(Clone, Copy, Debug)]
pub struct LostEvents {
    /// How many there were.
    pub count: u64,
    /// Why the first was lost, if the log says.
    pub cause: Option<LossCause>,
}

impl fmt::Display for LostEvents {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let explanation = match self.cause {
            Some(cause) => cause.explanation(),
            None => "the disk was full, or `ulimit -f` or `-v` is too low",
        };
        let count = self.count;
        write!(
            formatter,
            "{count} allocations and frees were not logged: {explanation}"
        )
    }
}
